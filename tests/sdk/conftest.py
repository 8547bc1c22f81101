"""The Python package, as the CMake build leaves it."""

import gc
import sys

import pytest

from support import BUILD

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(autouse=True)
def package(private, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    yield
    gc.collect()  # a caught exception's frames may still hold a handle


@pytest.fixture(params=["fresh", "lasting"])
def box(request, work):
    """A Sandbox that may write the current folder, outside and inside `with`."""
    from sandlock import Sandbox

    sandbox = Sandbox(fs_writable=[work], grace=0.2)
    if request.param == "fresh":
        yield sandbox
        sandbox.kill()
    else:
        with sandbox:
            yield sandbox
