import contextlib

import pytest

from network.island import PUBLIC, PUBLIC_TOO, Island
from proxy.helpers import VALUE, plain_origin
from support import has_user_namespaces, require
from support.authority import Authority
from support.origin import Origin
from support.servers import Server


@pytest.fixture
def authority(outside):
    return Authority(outside)


@pytest.fixture
def sandlock(sandlock, authority):
    """Its caller has KEY, trusts the test's authority, and has no proxy of its own."""
    proxies = [f"{kind}_proxy" for kind in ("http", "https", "all", "no")]
    unset = dict.fromkeys([*proxies, *map(str.upper, proxies)])
    return sandlock.under(KEY=VALUE, SSL_CERT_FILE=authority.pem, **unset)


@pytest.fixture
def origins():
    """origins(context, listener) gives an Origin that is closed when the test ends."""
    with contextlib.ExitStack() as stack:

        def start(context=None, listener=None, **options):
            origin = Origin(listener or stack.enter_context(Server()), context, **options)
            return stack.enter_context(contextlib.closing(origin))

        yield start


@pytest.fixture
def api(origins, authority):
    """Over TLS on loopback. `flags` give it KEY."""
    origin = origins(authority.context("localhost", "127.0.0.1"))
    origin.place = f"localhost:{origin.port}"
    origin.url = f"https://{origin.place}"
    origin.flags = ["--secret", f"KEY@{origin.place}"]
    return origin


@pytest.fixture
def plain():
    with plain_origin() as origin:
        yield origin


@pytest.fixture
def island(outside):
    require(has_user_namespaces(), "user namespaces")
    made = Island(outside)
    made.records |= {"api.test": PUBLIC, "twin.test": PUBLIC, "other.test": PUBLIC_TOO}
    yield made
    made.close()


@pytest.fixture
def web(island, origins, authority):
    """api.test and twin.test share a server, and other.test has its own, on 443 and on 80."""
    context = authority.context("api.test", "twin.test", "other.test", PUBLIC)
    return {
        f"{scheme}{name}": origins(tls, island.serve(address, port))
        for name, address in (("api", PUBLIC), ("other", PUBLIC_TOO))
        for scheme, tls, port in (("", context, 443), ("plain ", None, 80))
    }


@pytest.fixture
def ashore(sandlock, island):
    return sandlock.under(*island.enter)
