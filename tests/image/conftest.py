import pytest

from support import has_user_namespaces, require
from support.images import Image, busybox


@pytest.fixture(autouse=True)
def namespaces(monkeypatch):
    require(has_user_namespaces(), "user namespaces")
    for name in ("https_proxy", "HTTPS_PROXY", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def make(private):
    """make(*layers, **settings) gives the reference of busybox with those layers on it."""

    def in_layout(*layers, tag="latest", **settings):
        return Image(busybox(), *layers, **settings).layout(private / "oci", tag)

    return in_layout


@pytest.fixture
def ref(make):
    return make()
