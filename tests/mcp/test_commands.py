"""The tools for commands and files."""

import os
import re

import pytest

from support import alive, wait_for_file, wait_gone

DAEMON = "setsid sh -c 'trap \"\" TERM; echo $$ >pid; exec sleep 600' &"


def test_a_command_gives_both_streams_in_order_and_its_status(agent):
    text = agent.run("echo a; echo b >&2; cat; [[ 1 ]] && exit 3", stdin="c", fails=True)
    assert text == "a\nb\nc\n[exit code 3]"


def test_long_output_keeps_its_start_and_end_and_says_so(agent):
    text = agent.run("seq 3000000")
    assert text.startswith("1\n2\n") and text.endswith("3000000\n[exit code 0]")
    assert "[cut: this is the start and the end of 22888896 bytes]" in text and len(text) < 30_200


@pytest.mark.parametrize("size", [20_000, 9_000_000])
def test_controls_and_broken_text_are_escaped_within_the_bound(agent, size):
    assert agent.run(r"printf '\033[31m\377é'").startswith(r"\x1b[31m\xffé")
    text = agent.run(f"head -c {size} /dev/zero")
    assert "[cut" in text and "\0" not in text and len(text) < 30_200


def test_a_timeout_ends_the_tree_even_in_a_flood(agent, work):
    text = agent.run(f"{DAEMON} yes", timeout_seconds=1, fails=True)
    assert text.endswith("[timed out, and all that it started was ended]")
    assert not alive(int((work / "pid").read_text()))


def test_what_is_left_in_the_background_goes_on_and_can_still_write(agent, work):
    os.mkfifo(work / "go")
    agent.run("(read x <go; sleep 1.1; seq 100000 && echo done >done) &", timeout_seconds=1)
    agent.run("echo >go")
    assert wait_for_file(work / "done") == "done\n"


def test_a_cancel_ends_the_tree_and_gets_no_answer(agent, work):
    other = agent.begin("run", command="while [ ! -e go ]; do sleep 0.01; done")
    cancelled = agent.begin("run", command=f"{DAEMON} wait")
    pid = int(wait_for_file(work / "pid"))
    agent.send("notifications/cancelled", {"requestId": cancelled})
    wait_gone(pid)
    (work / "go").touch()
    answer = agent.receive()
    assert answer["id"] == other and not answer["result"]["isError"]
    assert agent.ask("ping")["result"] == {}


def test_a_refusal_says_what_was_refused(connect, outside, serve):
    server = serve()
    calls = [
        ("run", {"command": f"cat {outside}/secret"}, f"read {outside}/secret"),
        ("read_file", {"path": f"{outside}/secret"}, f"read {outside}/secret"),
        ("list_files", {"path": str(outside)}, f"list {outside}"),
        ("write_file", {"path": f"{outside}/new", "content": ""}, f"create {outside}/new"),
        ("run", {"command": f": >/dev/tcp/127.0.0.1/{server.port}"}, f"127.0.0.1:{server.port}"),
    ]
    refused, granted = connect(), connect("-w", outside, f"--net-allow=127.0.0.1:{server.port}")
    for tool, arguments, named in calls:
        text = refused.call(tool, fails=True, **arguments)
        assert re.search(rf"\[the sandbox refused: .*{named}; only the user can permit it", text)
        assert "refused" not in granted.call(tool, **arguments)


def test_a_link_leads_no_file_tool_out(agent, outside):
    agent.run(f"ln -s {outside} out")
    agent.call("read_file", path="out/secret", fails=True)
    agent.call("write_file", path="out/secret", content="mine", fails=True)
    assert (outside / "secret").read_text() == "secret\n"


@pytest.mark.parametrize("path", ["plain", "-n", "a/b c/$(touch x)'\"", "-d/e\n/f"])
def test_a_file_comes_back_as_it_was_written(agent, work, path):
    content = "\ufeffone\r\n\x1b[0m é\tno newline"
    agent.call("write_file", path=path, content=content)
    assert (work / path).read_bytes() == content.encode() and not (work / "x").exists()
    assert agent.call("read_file", path=path) == content
    assert path.split("/")[0] in agent.call("list_files")


def test_a_path_may_start_from_the_home_or_the_scratch_folder(agent, work, home):
    agent.call("write_file", path="$TMPDIR/note", content="text")
    assert agent.run("cat $TMPDIR/note").startswith("text")
    assert f"create {home}/note" in agent.call("write_file", path="~/note", content="", fails=True)
    assert list(work.iterdir()) == []


def test_a_long_file_comes_in_parts(agent, work):
    content = "".join(f"{number} é\n" for number in range(12_000))
    (work / "long").write_text(content)
    parts, first = [], 1
    while first:
        text, _, rest = agent.call("read_file", path="long", first_line=first).partition("[cut")
        parts.append(text)
        first = rest and int(re.search(r"first_line (\d+)", rest)[1])
    assert "".join(parts) == content and len(parts) > 2


def test_files_that_are_not_text(agent, work):
    (work / "line").write_text("x" + "é" * 50_000)
    (work / "empty").touch()
    assert agent.call("read_file", path="line").endswith(
        "é\n[cut: the line is longer; read the rest with `run`]"
    )
    assert agent.call("read_file", path="empty") == "[there is no text]"
    assert "not UTF-8" in agent.call("read_file", path="/dev/zero", fails=True)
    assert "folder" in agent.call("read_file", path=".", fails=True)
    assert "No such file" in agent.call("read_file", path="absent", fails=True)


def test_a_long_listing_says_that_it_was_cut(agent, work):
    for number in range(1000):
        (work / f"file-{number}").touch()
    assert agent.call("list_files").endswith("\n[cut: list the rest with `run`]")
