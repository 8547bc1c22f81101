"""The server's secrets reach each sandbox, and no request sends them elsewhere."""

import pytest

from proxy.helpers import CURL, HIDDEN, VALUE, WITH_KEY, plain_origin

from .helpers import refusal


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


def header_rule(origin, **headers):
    return {"rules": {origin.place: [{"transform": {"headers": headers}}]}}


def test_a_requests_header_is_added_outside_the_sandbox(serve, origins):
    api, other = origins
    server = serve("--net-allow", api.place, "--net-allow", other.place)
    rule = header_rule(api, Authorization=f"Bearer {VALUE}")
    box = server.create(network=rule)
    for turn in range(2):
        _, output = box.sh(f"{CURL} -H Authorization:mine {api.url} {other.url}; env")
        assert api.requests[turn]["authorization"] == f"Bearer {VALUE}"
        assert other.requests[turn]["authorization"] == "mine" and VALUE not in output
        assert box.act("pause", memory=False)[0] == 204 and box.act("connect")[0] == 201
    assert VALUE not in str(server.api("GET", f"/sandboxes/{box.id}"))
    path = f"/sandboxes/{box.id}/network"
    assert server.api("PUT", path, {})[0] == 501
    assert server.api("PUT", path, rule | {"allow_internet_access": False})[0] == 204
    assert box.sh(f"{CURL} {api.url}")[0] != 0


def test_a_header_rule_opens_nothing_and_stays_text(serve, origins):
    api, other = origins
    for flags in ([], ["--net-allow", other.place], ["--http-allow", f"GET {api.place}/open"]):
        server = serve(*flags)
        assert server.create(network=header_rule(api, Key=VALUE)).sh(f"{CURL} -f {api.url}")[0] != 0
    assert not api.requests
    for rule, mention in (
        (header_rule(api, **{"Key add-only": VALUE}), "plain name"),
        (header_rule(api, X_HTTP_Method_Override=VALUE), "what a request means"),
        (header_rule(api, Key=f"{VALUE}\r\nMore: 1"), "one line"),
        (header_rule(api, Key=VALUE, Second=VALUE), "more than one"),
        (header_rule(api, Key="${e2b.identity.tokens.aws}"), "e2b"),
        ({"rules": {"* x": [{}]}}, "not one host"),
    ):
        said = refusal(server, network=rule)
        assert mention in said and VALUE not in said
    one = [{"transform": {"headers": {"Key": VALUE}}}]
    assert "only one" in refusal(server, network={"rules": {"*.a.test": one, "x.a.test": one}})


def test_a_proxy_that_sandboxes_could_replace_is_not_run(serve, origins, installed):
    api, _ = origins
    flags = ["-w", installed.folder, "--net-allow", api.place]
    rule = header_rule(api, Key=VALUE)
    assert "--fs-protect" in refusal(serve(*flags, program=installed), network=rule)
    flags += ["--fs-protect", installed.folder]
    lifted = serve(*flags, "--fs-except", installed.folder / "sandlock-proxy", program=installed)
    assert "--fs-protect" in refusal(lifted, network=rule)
    box = serve(*flags, program=installed).create(network=rule)
    assert box.sh(f"{CURL} -f {api.url}")[0] == 0
    assert box.sh(f"rm {installed.folder}/sandlock-proxy")[0] != 0
