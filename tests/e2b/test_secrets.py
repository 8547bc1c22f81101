"""The server's secrets reach each sandbox, and no request sends them elsewhere."""

import pytest

from proxy.helpers import CURL, HIDDEN, VALUE, WITH_KEY, plain_origin


@pytest.fixture
def origins():
    with plain_origin() as first, plain_origin() as second:
        yield first, second


def test_a_sandbox_has_the_secret_and_no_more_network(serve, origins):
    api, other = origins
    server = serve(*api.flags, env={"KEY": VALUE})
    box = server.create()
    _, output = box.sh(f"{CURL} {WITH_KEY} {api.url}; env")
    assert api.requests[0]["authorization"] == f"Bearer {VALUE}"
    assert f"Bearer {HIDDEN}" in output and VALUE not in output
    for url in (other.url, server.env["E2B_API_URL"]):
        assert box.sh(f"{CURL} {url}")[0] != 0
    status, body = server.api("POST", "/v2/sandboxes", {"allow_internet_access": False})
    assert status == 400 and "--secret" in body["message"]


def test_a_template_cannot_send_it_elsewhere(serve, origins, home):
    api, other = origins
    folder = home / ".config/sandlock/profiles"
    folder.mkdir(parents=True)
    (folder / "wide.toml").write_text(f'[http]\nsecrets = ["KEY@{other.place}"]\n')
    (folder / "narrow.toml").write_text("[limits]\nprocesses = 50\n")
    server = serve(*api.flags, "--net-allow", other.place, env={"KEY": VALUE})
    for name, expected in (("wide", 400), ("narrow", 201)):
        assert server.api("POST", "/v2/sandboxes", {"templateID": name})[0] == expected
