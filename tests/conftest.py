"""Fixtures for every test. Each test gets private folders, and must leave nothing behind."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import PATIENCE, SANDLOCK, SANITIZED, Sandlock, Shell, Terminal  # noqa: E402
from support.host import IN_GUEST, private_environment  # noqa: E402
from support.processes import Orphanage, stop_ignoring_signals  # noqa: E402
from support.servers import Server  # noqa: E402

# Fixed now, since each test changes TMPDIR.
SCRATCH = tempfile.gettempdir()


def pytest_configure():
    stop_ignoring_signals()
    os.umask(0o022)


def forbid_skip(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


@pytest.fixture(autouse=True)
def private(request, monkeypatch):
    """The folder that holds this test's run/, tmp/, home/ and cwd/. Checks for leaks afterwards."""
    folder = Path(tempfile.mkdtemp(prefix="slt-", dir=SCRATCH))
    for name, value in private_environment(folder).items():
        monkeypatch.setenv(name, value)
    # A report must fail the test even if it comes from a background process.
    for name in ("ASAN", "UBSAN", "TSAN") if SANITIZED else ():
        # ASan's usual 256 MB of freed memory would fail every test of constant memory.
        more = ":quarantine_size_mb=4" if name == "ASAN" else ""
        monkeypatch.setenv(f"{name}_OPTIONS", f"log_path={folder}/sanitizer{more}")
    if request.node.get_closest_marker("untraceable"):
        monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    (folder / "cwd").mkdir()
    monkeypatch.chdir(folder / "cwd")
    orphans = Orphanage()
    yield folder
    processes = orphans.clear(PATIENCE / 3)
    files = [str(path) for name in ("run", "tmp") for path in folder.glob(f"{name}/*")]
    reports = "".join(path.read_text() for path in folder.glob("sanitizer.*"))
    if subprocess.run(["/bin/rm", "-rf", folder], capture_output=True).returncode:
        subprocess.run(["/bin/chmod", "-R", "u+rwx", folder])
        subprocess.run(["/bin/rm", "-rf", folder])
    assert not reports, reports
    assert not processes, "processes were left running"
    assert not files or request.node.get_closest_marker("leaves_files"), "files were left"


@pytest.fixture
def runtime_dir(private):
    return private / "run"


@pytest.fixture
def home(private):
    return private / "home"


@pytest.fixture
def work(private):
    """An empty folder, which is also the current one."""
    return private / "cwd"


@pytest.fixture
def outside(private):
    """A folder for what is not granted. It holds the file `secret`."""
    folder = private / "outside"
    folder.mkdir()
    (folder / "secret").write_text("secret\n")
    return folder


@pytest.fixture
def sandlock(private):
    """The program. Sandboxes that are still up when the test ends are killed."""
    program = Sandlock()
    yield program
    program.close()


# A guest of `./dev matrix` has a real older kernel, and is too slow to imitate others as well.
@pytest.fixture
def installed(sandlock, private):
    """A copy of the programs in `folder`, which a test may let a sandbox write."""
    folder = private / "installed"
    folder.mkdir()
    for program in Path(SANDLOCK).parent.glob("sandlock*"):
        shutil.copy(program, folder)
    copy = sandlock.under("sh", "-c", 'shift; exec "$0" "$@"', folder / "sandlock")
    copy.folder = folder
    return copy


@pytest.fixture(params=[None] if IN_GUEST else [2, 4, 6, None], ids=lambda abi: f"abi{abi or ''}")
def abi(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["host", "container"])
def contained(request):
    return request.param


@pytest.fixture
def anywhere(sandlock, contained):
    """The program, as it is and under a container's filter."""
    return sandlock.in_container() if contained else sandlock


@pytest.fixture
def everywhere(anywhere, abi):
    """The same, on each generation of kernel."""
    return anywhere.at_abi(abi)


@pytest.fixture(params=["mounts", "broker"])
def guards_by(request):
    """What keeps the guards. A test marked `only_by` is run for that kind alone."""
    return request.param


def pytest_collection_modifyitems(items):
    def is_for_other_kind(item):
        only = item.get_closest_marker("only_by")
        return only and item.callspec.params["guards_by"] not in only.args

    items[:] = [item for item in items if not is_for_other_kind(item)]


@pytest.fixture
def serve():
    """serve(target, kind) gives a Server that is closed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Server(*args, **options))


@pytest.fixture
def terminal(sandlock):
    """terminal(*argv) starts a program on a PTY; terminal() starts an interactive Shell."""
    opened = []

    def start(*argv, **options):
        opened.append(Terminal(*argv, **options) if argv else Shell(**options))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
