import socket

import pytest

from ..installs import PREPARED


@pytest.fixture(autouse=True)
def _offline():
    assert [name for _, name in socket.if_nameindex() if name != "lo"] == [], "use test_sdks.py"


@pytest.fixture
def prepared(serve):
    """A server that has the template of `serve --prepare`."""
    return serve(env={"XDG_STATE_HOME": PREPARED})
