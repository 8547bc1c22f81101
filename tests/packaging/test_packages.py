"""`cmake --install` and each of `./dev package`'s files carry everything, and work elsewhere."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
import urllib.request
import zipfile

import pytest

from support import BUILD, ROOT, read_line, tool
from support.extras import run_with_extras
from support.real_work import build_and_commit

pytestmark = [pytest.mark.once, pytest.mark.timeout(1200)]

# Before a test replaces the home folder, which holds the compiler's cache.
ENVIRONMENT = dict(os.environ)
if ENVIRONMENT.get("LC_CTYPE") == "C.UTF-8":
    del ENVIRONMENT["LC_CTYPE"]  # Python added it, and ccache would hash it

PROGRAMS = ["sandlock", *sorted(path.name for path in BUILD.glob("bin/sandlock-*"))]
EVERYWHERE = [
    "bin/sandlock",
    *(f"libexec/sandlock/{name}" for name in PROGRAMS[1:]),
    "share/bash-completion/completions/sandlock",
    "share/fish/vendor_completions.d/sandlock.fish",
    "share/zsh/*/_sandlock",
    *(f"share/man/man{path.suffix[1]}/{path.name}" for path in ROOT.glob("man/*")),
    *(f"share/sandlock/presets/{path.name}" for path in ROOT.glob("presets/*")),
]
LIBRARY = [
    "lib*/**/libsandlock.so",
    "lib*/**/libsandlock_c.so.1",
    "lib*/**/pkgconfig/sandlock.pc",
    "lib*/**/cmake/sandlock/sandlockConfig.cmake",
    *(f"include/sandlock/{path.name}" for path in ROOT.glob("include/sandlock/*")),
]


def output(*command, **options):
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL, **options)


@pytest.fixture(scope="session")
def dist(testrun_uid):
    """Made once for all of pytest's workers."""
    folder = BUILD / "package/tested"
    with open(BUILD / "package.lock", "a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.seek(0)
        if lock.read() != testrun_uid:
            shutil.rmtree(folder, ignore_errors=True)
            output(ROOT / "dev", "package", folder, env=ENVIRONMENT)
            lock.truncate(0)
            lock.write(testrun_uid)
    return folder


def only(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def install(_dist, folder):
    output(tool("cmake"), "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved"), EVERYWHERE + LIBRARY


def unpack_deb(dist, folder):
    package = only(dist, "sandlock_*.deb")
    assert "libc6" in output("dpkg-deb", "--field", package, "Depends")
    output("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root/usr", [*EVERYWHERE, *LIBRARY, "share/sandlock/apparmor/usr.bin.sandlock"]


def unpack_tarball(dist, folder):
    output("tar", "-x", "-f", only(dist, "sandlock-*.tar.gz"), "-C", folder)
    return only(folder, "sandlock-*"), EVERYWHERE


@contextlib.contextmanager
def serving(*program):
    with subprocess.Popen([*program, "serve", "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            lines = [read_line(server.stdout) for _ in range(3)]
            yield dict(line.removeprefix("export ").split("=", 1) for line in lines)
        finally:
            server.terminate()


def assert_finds_its_proxy(program):
    command = [program, "run", "--secret=KEY@localhost:1", "--", "printenv", "KEY"]
    shown = subprocess.check_output(command, env=os.environ | {"KEY": "k" * 40}, text=True)
    assert shown.startswith("sandlock-")


def assert_serves(*program):
    """Reading a file takes all three programs."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving(*program) as variables:

        def ask(path, headers, data=None):
            url = variables["E2B_API_URL"] + path
            with direct.open(urllib.request.Request(url, data, headers)) as reply:
                return reply.read()

        key = {"X-API-Key": variables["E2B_API_KEY"], "Content-Type": "application/json"}
        box = json.loads(ask("/sandboxes", key, b"{}"))
        inside = {"E2b-Sandbox-Id": box["sandboxID"], "X-Access-Token": box["envdAccessToken"]}
        ask("/files?path=note", inside | {"Content-Type": "application/octet-stream"}, b"text")
        assert ask("/files?path=note", inside) == b"text"


@pytest.mark.parametrize("make", [install, unpack_deb, unpack_tarball])
def test_the_installed_copy_does_the_main_job(make, dist, outside, work):
    prefix, contents = make(dist, outside)
    assert [pattern for pattern in contents if not any(prefix.glob(pattern))] == []
    build_and_commit(prefix / "bin/sandlock", work, outside, "-p", "project")
    assert_serves(prefix / "bin/sandlock")
    assert_finds_its_proxy(prefix / "bin/sandlock")


def test_the_checksums_cover_every_file(dist):
    checked = output("sha256sum", "--check", "SHA256SUMS", cwd=dist).splitlines()
    assert sorted(checked) == sorted(f"{path.name}: OK" for path in dist.glob("sandlock*"))
    assert len(checked) == 4


def test_the_tarball_runs_in_a_root_that_holds_only_busybox(dist, outside):
    root = outside / "root"
    for name in ("bin", "dev", "proc", "tmp", "old", "opt", "work"):
        (root / name).mkdir(parents=True)
    shutil.copy(tool("busybox"), root / "bin")
    for name in ("sh", "cat"):
        (root / "bin" / name).symlink_to("busybox")
    (root / "secret").write_text("secret")
    prefix, _ = unpack_tarball(dist, root / "opt")
    script = f"""set -e; mount --bind {root} {root}; cd {root}
        mount --rbind /dev dev; mount --rbind /proc proc; pivot_root . old
        /bin/busybox umount -l /old; cd /work
        exec /bin/busybox env -i PATH=/bin HOME=/tmp SANDLOCK_RUNTIME_DIR=/tmp/run "$@" """
    program = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    program.append(f"/{prefix.relative_to(root)}/bin/sandlock")
    output(*program, "run", "-w", ".", "-e", "echo made >out; ! cat /secret")
    assert (root / "work/out").read_text() == "made\n"
    assert output(*program, "run", "-r", "/secret", "--", "cat", "/secret") == "secret"
    assert_serves(*program)


def test_the_wheel_holds_every_program(dist, outside, work, monkeypatch):
    wheel = only(dist, "sandlock-*manylinux*.whl")
    report = " ".join(output(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert 'consistent with the following platform tag: "manylinux_' in report
    names = zipfile.ZipFile(wheel).namelist()
    assert {"sandlock/sandlock", "sandlock/py.typed", "sandlock/_native.pyi"} <= set(names)
    assert all(name.startswith("sandlock") for name in names)

    env = outside / "env"
    output(sys.executable, "-m", "venv", "--without-pip", env)
    pip = [sys.executable, "-m", "pip", "--no-cache-dir", "--disable-pip-version-check"]
    output(*pip, "--python", env / "bin/python", "install", "--no-index", wheel)
    monkeypatch.setenv("PATH", f"{env}/bin:/usr/bin:/bin")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert [shutil.which(name) for name in PROGRAMS] == [f"{env}/bin/{n}" for n in PROGRAMS]
    example = shutil.copy(ROOT / "examples/example.py", work)
    assert output("python", example) == (ROOT / "tests/sdk/example.out").read_text()
    build_and_commit("sandlock", work, outside, "-p", "project")
    assert_serves("sandlock")


def test_the_npm_package_installs_with_no_compiler(dist, outside, work, monkeypatch):
    (outside / "bin").mkdir()
    for name in ("node", "npm", "sh", "sleep", "stty", "tr", "cat", "printenv"):
        (outside / "bin" / name).symlink_to(tool(name))
    tsc = [tool("node"), ROOT / "node_modules/.bin/tsc", "--strict", "--module", "node16"]
    tsc += ["--target", "es2022", "--typeRoots", ROOT / "node_modules/@types"]
    (work / "package.json").write_text("{}")
    with monkeypatch.context() as patched:
        patched.setenv("PATH", str(outside / "bin"))
        output("npm", "install", "--offline", "--no-audit", only(dist, "sandlock-*.tgz"))
    monkeypatch.setenv("PATH", f"{work}/node_modules/.bin:/usr/bin:/bin")
    assert {path.name for path in work.glob("node_modules/sandlock/bin/*")} > set(PROGRAMS)

    shutil.copy(ROOT / "examples/example.mts", work)
    output(*tsc, "example.mts")
    assert output(tsc[0], "example.mjs") == (ROOT / "tests/sdk/example.out").read_text()
    (work / "wrong.mts").write_text('import { run } from "sandlock"; run([], { isolate: "no" });')
    checked = subprocess.run([*tsc, "wrong.mts"], capture_output=True, text=True)
    assert "'string' is not assignable to type 'boolean" in checked.stdout
    assert_finds_its_proxy("sandlock")


@pytest.mark.parametrize(
    ("example", "shown"),
    [
        ("inspect_task.py", "accuracy: 1.0\n"),
        (
            "on_ray.py",
            "[('right', (True, 'EXITED')), ('stuck', (False, 'CPU_TIME')), "
            "('wrong', (False, 'EXITED'))]\nsent and kept\n",
        ),
    ],
    ids=["inspect", "ray"],
)
def test_the_wheels_extras_run_their_examples(dist, outside, work, monkeypatch, example, shown):
    pip = [sys.executable, "-m", "pip", "--no-cache-dir", "--disable-pip-version-check"]
    output(*pip, "install", "--no-index", "--target", outside / "site", only(dist, "*.whl"))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    copy = shutil.copy(ROOT / "examples" / example, work)
    assert run_with_extras(copy, package=outside / "site").endswith(shown)
