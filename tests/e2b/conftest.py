import os

import pytest

from .helpers import Server


@pytest.fixture
def serve(sandlock, monkeypatch):
    """serve(*flags) starts a server, and points the SDKs at it."""
    servers = []
    for name in list(os.environ):
        if name.startswith("E2B_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)

    def start(*flags, program=sandlock, env=None):
        servers.append(Server(program, *flags, env=env))
        for name, value in servers[-1].env.items():
            monkeypatch.setenv(name, value)
        return servers[-1]

    yield start
    for server in servers:
        if server.process.poll() is None:
            server.stop()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def box(server):
    """A sandbox, through the bare client."""
    return server.create()


@pytest.fixture
def profile(home):
    """profile(name, text) writes one."""
    folder = home / ".config/sandlock/profiles"
    folder.mkdir(parents=True)
    return lambda name, text: (folder / f"{name}.toml").write_text(text)
