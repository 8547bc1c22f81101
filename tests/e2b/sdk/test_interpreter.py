"""e2b-code-interpreter, unmodified, on the template of `serve --prepare`."""

import asyncio
import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import e2b
import pytest
from e2b_code_interpreter import AsyncSandbox, Sandbox

from support import PATIENCE, wait_for

from ..helpers import wheel_index
from ..installs import PREPARED

# It says when it has begun, and then never ends.
SPIN = "print('begun', flush=True)\nwhile True: pass"


class Left(Exception):
    pass


def leave(_):
    raise Left


@pytest.fixture
def sandbox(prepared):
    return Sandbox.create(envs={"WIDE": "sandbox"})


def test_the_quick_start(prepared):
    with Sandbox.create() as sandbox:
        sandbox.run_code("x = 1")
        execution = sandbox.run_code("x+=1; x")
    assert (execution.text, execution.execution_count) == ("2", 2)

    async def the_same():
        sandbox = await AsyncSandbox.create()
        await sandbox.run_code("x = 1")
        return (await sandbox.run_code("x+=1; x")).text

    assert asyncio.run(the_same()) == "2"


def test_results(sandbox):
    assert sandbox.run_code("'plain'").text == "plain"
    assert sandbox.run_code("{'a': [1, None]}").results[0].json == {"a": [1, None]}
    assert sandbox.run_code("[object()]").results[0].json is None
    (table,) = sandbox.run_code("import pandas; pandas.DataFrame({'a': [1.5, None]})").results
    assert table.data == {"a": [1.5, None]} and "<table" in table.html
    (picture,) = sandbox.run_code("import matplotlib.pyplot as p; p.plot([1, 2]); p.show()").results
    assert base64.b64decode(picture.png).startswith(b"\x89PNG") and not picture.is_main_result
    assert "".join(sandbox.run_code("print('é' * 3_000_000)").logs.stdout) == "é" * 3_000_000 + "\n"

    error = sandbox.run_code("def fails(): raise KeyError('why')\nfails()").error
    assert (error.name, error.value) == ("KeyError", "'why'")
    assert "in fails()" in error.traceback and "\x1b" not in error.traceback
    assert sandbox.run_code("input()").error.name == "StdinNotImplementedError"


def test_output_streams_while_the_cell_runs(sandbox):
    code = """import os, sys, time
print("out", flush=True)
while not os.path.exists("seen"): time.sleep(0.01)
print("err", file=sys.stderr)"""
    logs = sandbox.run_code(code, on_stdout=lambda _: sandbox.files.write("seen", "")).logs
    assert (logs.stdout, logs.stderr) == (["out\n"], ["err\n"])


def test_a_timeout_or_a_disconnect_interrupts_the_cell_and_keeps_the_state(sandbox):
    sandbox.run_code("kept = 7")
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code(SPIN, timeout=0.5)
    assert sandbox.run_code("kept", timeout=PATIENCE).text == "7"
    with pytest.raises(Left):
        sandbox.run_code(SPIN, on_stdout=leave)
    assert sandbox.run_code("kept", timeout=PATIENCE).text == "7"
    sandbox.pause()
    assert sandbox.connect().run_code("kept").text == "7"


def test_contexts(prepared, sandbox):
    sandbox.run_code("owner = 'usual'")
    context = sandbox.create_code_context(cwd="/etc")
    assert sandbox.run_code("owner", context=context).error.name == "NameError"
    assert sandbox.run_code("import os; owner = os.getcwd(); owner", context=context).text == "/etc"
    assert [one.cwd for one in sandbox.list_code_contexts()] == ["/home/user", "/etc"]

    with ThreadPoolExecutor() as pool:
        begun = threading.Event()
        busy = pool.submit(sandbox.run_code, SPIN, context=context, on_stdout=lambda _: begun.set())
        assert begun.wait(PATIENCE) and sandbox.run_code("owner").text == "usual"
        sandbox.restart_code_context(context)
        assert busy.result().error.name == "KernelDied"
    assert sandbox.run_code("owner", context=context).error.name == "NameError"

    assert len(prepared.running("ipykernel_launcher")) == 2
    sandbox.remove_code_context(context)
    wait_for(lambda: len(prepared.running("ipykernel_launcher")) == 1)
    with pytest.raises(e2b.NotFoundException):
        sandbox.run_code("1", context=context)
    with pytest.raises(e2b.SandboxException, match="nowhere"):
        sandbox.create_code_context(cwd="nowhere")
    assert len(sandbox.list_code_contexts()) == 1


@pytest.mark.parametrize(
    "language, code",
    [
        ("python", "import os; print(os.environ['WIDE'], os.environ.get('ONCE', 'unset'))"),
        ("bash", 'echo "$WIDE" "${ONCE-unset}"'),
        ("js", "console.log(process.env.WIDE + ' ' + (process.env.ONCE ?? 'unset'))"),
    ],
)
def test_variables_last_for_one_cell_in_each_language(sandbox, language, code):
    def shown(**options):
        execution = sandbox.run_code(code, language=language, **options)
        return "".join(execution.logs.stdout).replace("\r", "")

    odd = "é'\"$(x)\\ `y`\n!z"
    assert shown(envs={"WIDE": "cell", "ONCE": odd}) == f"cell {odd}\n"
    assert shown() == "sandbox unset\n"


def test_a_kernel_that_dies_says_why_and_is_replaced(prepared):
    sandbox = Sandbox.create(memory_mb=300)
    assert "status 3" in sandbox.run_code("import os; os._exit(3)").error.value
    hog = "import time; data = b'x' * (600 << 20); time.sleep(30)"
    assert "--max-memory" in sandbox.run_code(hog).error.value
    assert sandbox.run_code("1 + 1").text == "2"


def install_kernel(sandbox, language, script):
    """It comes before the template's, and adds a line to ~/starts each time."""
    argv = ["sh", "-c", f"echo >>~/starts; {script}", "{connection_file}"]
    spec = json.dumps({"argv": argv, "language": language})
    sandbox.files.write(".local/share/jupyter/kernels/a/kernel.json", spec)


@pytest.mark.parametrize("kind", ["Publisher", "Router"])
def test_tslab_starts_again_if_it_was_asked_while_it_bound_a_socket(prepared, sandbox, kind):
    sandbox.files.write("slow.mjs", (Path(__file__).parent / "slow_bind.mjs").read_text())
    script = f"""[ $(wc -l <~/starts) -gt 1 ] || export SLOW_KIND={kind}
        exec node --import ~/slow.mjs $(command -v tslab) kernel --js --config-path $0"""
    install_kernel(sandbox, "javascript", script)
    assert sandbox.run_code("console.log(6 * 7)", language="js").logs.stdout == ["42\n"]
    assert len(sandbox.files.read("starts")) > 1
    assert len(prepared.running("slow.mjs")) == 1


def test_a_kernel_that_keeps_stumbling_is_given_up(sandbox):
    install_kernel(sandbox, "javascript", "echo UnhandledPromiseRejection: x >&2; exec sleep 600")
    with pytest.raises(e2b.SandboxException, match="did not start: UnhandledPromiseRejection: x"):
        sandbox.run_code("1", language="js")
    assert sandbox.files.read("starts") == "\n" * 8


def test_a_kernel_that_dies_as_it_starts_says_why(sandbox):
    install_kernel(sandbox, "bash", "echo last words >&2; exit 1")
    with pytest.raises(e2b.SandboxException, match="did not start: last words"):
        sandbox.run_code("true", language="bash")
    assert sandbox.files.read("starts") == "\n"


def test_a_cell_imports_what_pip_installs(serve, outside):
    with wheel_index(outside) as place:
        serve("--net-allow", place, env={"XDG_STATE_HOME": PREPARED})
        sandbox = Sandbox.create()
        sandbox.run_code(f"!pip install --no-index --find-links http://{place}/ thing")
    assert sandbox.run_code("import thing").logs.stdout == ["from pip\n"]


def test_what_is_missing_is_named(server):
    sandbox = Sandbox.create()
    with pytest.raises(e2b.SandboxException, match="`sandlock serve --prepare`"):
        sandbox.run_code("1")
    with pytest.raises(e2b.SandboxException, match=r"501.*'r'.*python, bash and javascript"):
        sandbox.run_code("1", language="r")


def test_without_namespaces_it_uses_the_hosts_kernel(serve, sandlock):
    (packages,) = PREPARED.glob("sandlock/workspaces/code-interpreter-v1/*/root/home/user/.local")
    serve("-r", packages, "--env", f"PYTHONUSERBASE={packages}", program=sandlock.in_container())
    assert Sandbox.create().run_code("6 * 7").text == "42"
