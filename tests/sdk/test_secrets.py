"""Secrets and HTTP rules from Python."""

import os

import pytest

from proxy.helpers import CURL, HIDDEN, VALUE, WITH_KEY, plain_origin
from sandlock import Sandbox
from sdk.helpers import sh


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("KEY", VALUE)
    with plain_origin() as origin:
        yield origin


def test_every_command_gets_the_placeholder_and_the_host_keeps_its_variable(api):
    sandbox = Sandbox(secrets=[f"KEY@{api.place}"])
    command = sh(f"{CURL} {WITH_KEY} {api.url}; env")
    results = [sandbox.run(command)]
    with sandbox:
        results.append(sandbox.run(command))
    for result in results:
        assert f"KEY={HIDDEN}".encode() in result.stdout and VALUE.encode() not in result.stdout
    assert [request["authorization"] for request in api.requests] == [f"Bearer {VALUE}"] * 2
    assert os.environ["KEY"] == VALUE


def test_rules_can_be_given_and_added(api):
    with Sandbox(http_allow=["GET localhost/a"], http_ports=[api.port], adjustable_net=True) as box:
        fetch = sh(f"{CURL} --fail {api.url}/b")
        assert not box.run(fetch).success
        box.allow(http_allow=["GET localhost/b"])
        assert box.run(fetch).success
