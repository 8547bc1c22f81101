"""The agents' presets, with a script for each agent; `./dev compat` has the real ones."""

import os

import pytest
import tomllib

from profiles.helpers import put
from proxy.helpers import CURL, HIDDEN, VALUE

# The key, the variable for a base URL, and the provider's host.
AGENTS = {
    "claude": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "api.anthropic.com"),
    "codex": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "api.openai.com"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "generativelanguage.googleapis.com"),
    "opencode": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "api.anthropic.com"),
    "aider": ("OPENAI_API_KEY", "OPENAI_API_BASE", "api.openai.com"),
}
SETTINGS = [".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"]
each_agent = pytest.mark.parametrize("agent", AGENTS)


@pytest.fixture
def sandlock(sandlock, home):
    """With none of the keys or addresses that whoever runs the tests may have."""
    theirs = [name for name in os.environ if name.endswith(("_KEY", "_TOKEN", "_URL", "_BASE"))]
    return sandlock.under(PATH=f"{home}/.local/bin:{os.environ['PATH']}", **dict.fromkeys(theirs))


def resolved(sandlock, agent, **variables):
    shown = sandlock("profile", "show", "--resolved", "-p", agent, env=variables)
    return tomllib.loads(shown.ok().stdout)


@each_agent
def test_it_reaches_a_base_url_with_a_key_that_it_never_holds(anywhere, agent, api, plain, home):
    key, base, _ = AGENTS[agent]
    script = f"""#!/bin/sh
        echo ${key}; {CURL} -H "X-Key: ${key}" ${base}/chat; {CURL} {plain.url}
        for file in {" ".join(SETTINGS)}; do cat ~/$file; echo changed >>~/$file; done
        echo changed >>$0; echo edited >file
    """
    program = put(home / ".local/bin" / agent, script, 0o755)
    own = [put(home / name, "the host's own") for name in SETTINGS]
    result = anywhere.run("-p", agent, env={key: VALUE, base: f"{api.url}/v1"}).ok()
    assert api.requests[0]["x-key"] == VALUE and not plain.requests
    assert result.stdout.startswith(HIDDEN) and VALUE not in result.stdout + result.stderr
    assert "the host's own" not in result.stdout and os.path.exists("file")
    assert {path.read_text() for path in own} == {"the host's own"}
    assert program.read_text() == script


@each_agent
def test_its_key_goes_to_its_provider_alone_and_is_optional(sandlock, agent):
    key, base, host = AGENTS[agent]
    assert "http" not in resolved(sandlock, agent)
    for variables, place in (({}, f"{host}:443"), ({base: "https://a.test:8/v1"}, "a.test:8")):
        profile = resolved(sandlock, agent, **{key: VALUE}, **variables)
        assert {rule.partition("@")[2] for rule in profile["http"]["secrets"]} == {place}
        assert profile["config"]["adjustable_net"] and VALUE not in str(profile)


@each_agent
def test_a_base_url_that_is_none_is_refused_unquoted(sandlock, agent):
    key, base, _ = AGENTS[agent]
    result = sandlock.sh("true", "-p", agent, env={key: VALUE, base: "me:hush@a.test"})
    assert "hush" not in result.refused(base).stderr


@pytest.mark.parametrize("path", ["/v1", "/'''\\nmodel = '''x"])
def test_a_base_url_stays_text_in_the_settings_of_codex(sandlock, path):
    url = f"http://localhost:1{path}"
    result = sandlock.sh("cat ~/.codex/config.toml", "-p", "codex", env={"OPENAI_BASE_URL": url})
    if path == "/v1":
        assert tomllib.loads(result.ok().stdout)["openai_base_url"] == url
    else:
        result.refused("OPENAI_BASE_URL")
