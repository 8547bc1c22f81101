"""--ask and `approve`."""

import signal
import subprocess

import pytest

from live.helpers import Approver, Servant, fields, parse_events
from support import SANDLOCK, read_line, wait_for
from support.servers import free_port
from view.helpers import populate


def test_with_nobody_listening_the_answer_is_no(anywhere, outside):
    servant = Servant(anywhere, "--ask", "--ask-timeout", "1h")
    assert servant("read", outside / "secret") == "EACCES"
    with Approver() as approver:
        servant.begin("read", outside / "secret")
        approver.question()
    assert servant.result() == "EACCES"
    with Approver() as approver:
        servant.begin("read", outside / "secret")
        approver.answer("once")
        assert servant.result() == "secret"


def test_once_no_and_for_this_sandbox(everywhere, outside, work):
    populate(outside, {"other": "other"})
    (work / "link").symlink_to(outside / "secret")
    servant = Servant(everywhere, "--ask")
    with Approver() as approver:
        for answer in ("once", "sandbox"):
            servant.begin("read", "link")
            question = approver.answer(answer)
            assert servant.result() == "secret"
        assert (question["operation"], question["target"]) == ("read", str(outside / "secret"))
        assert "python" in question["program"] and question["allow"] == ["-r", question["target"]]
        assert servant("read", "link") == "secret"
        servant.begin("read", outside / "other")
        approver.answer("no")
        assert [servant.result(), servant("read", outside / "other")] == ["EACCES", "EACCES"]
    assert everywhere.inspect("box")["policy"]["fs_readable"] == [str(outside / "secret")]


@pytest.mark.parametrize("answer", ["once", "sandbox", "no"])
def test_every_kind_of_access_is_asked(anywhere, outside, serve, answer):
    server, local = serve(), serve(outside / "socket")
    populate(outside, {"a/file": "", "b/file": "", "c/file": "", "d/file": ""})
    servant = Servant(anywhere, "--ask")
    with Approver() as approver:
        for operation, *call in (
            ("create", "write", outside / "a/new"),
            ("remove", "os.remove", outside / "b/file"),
            ("chmod", "os.chmod", outside / "c/file", 0o600),
            ("write", "write", outside / "d/file"),
            ("connect", "dial", server.port),
            ("connect", "dial_unix", local.target),
            ("bind", "serve", free_port(), "127.0.0.1"),
        ):
            servant.begin(*call)
            assert approver.answer(answer)["operation"] == operation
            assert (servant.result() == "ok") == (answer != "no"), operation
    assert (outside / "a/new").exists() == server.reached == (answer != "no")


def test_once_gives_nothing_else_in_that_folder(sandlock, outside):
    servant = Servant(sandlock, "--ask")
    with Approver() as approver:
        servant.begin("write", outside / "new")
        approver.answer("once")
        assert servant.result() == "ok"
    assert {servant("read", outside / "secret"), servant("write", outside / "new")} == {"EACCES"}


def test_a_target_that_is_swapped_meanwhile_is_asked_anew(sandlock, outside, work):
    populate(outside, {"harmless": "harmless"})
    (work / "link").symlink_to(outside / "harmless")
    servant = Servant(sandlock, "--ask", "-w", ".")
    with Approver() as approver:
        servant.begin("read", "link")
        first = approver.question()
        sandlock("exec", "box", "--", "ln", "-sfn", outside / "secret", "link").ok()
        approver.answer("once", first)
        assert approver.answer("no")["target"] == str(outside / "secret")
        assert servant.result() == "EACCES"


def test_a_guard_is_never_asked_about(sandlock, outside):
    servant = Servant(sandlock, "--ask", "--ask-timeout", "1h", "--fs-deny", outside)
    with Approver():
        assert servant("read", outside / "secret") == "EACCES"


def test_what_a_private_place_covers_is_asked_for(anywhere, home):
    populate(home, {"notes": "notes", ".toolrc": "state"})
    servant = Servant(anywhere, "--ask", "--ask-timeout", "1h", "-p", "project")
    with Approver() as approver:
        assert servant("read", home / ".toolrc") == "ENOENT"
        for answer in ("once", "sandbox"):
            servant.begin("read", home / "notes")
            approver.answer(answer)
            assert servant.result() == "notes"
        assert servant("read", home / "notes") == "notes"


def test_silence_means_no(sandlock, outside):
    servant = Servant(sandlock, "--ask", "--ask-timeout", "50ms")
    with Approver():
        assert servant("read", outside / "secret") == "EACCES"
    assert fields(parse_events(sandlock("events", "box").stdout), "answer", "reason") == ["timeout"]


def test_allow_ends_the_wait_too(sandlock, outside):
    servant = Servant(sandlock, "--ask")
    with Approver() as approver:
        servant.begin("read", outside / "secret")
        approver.question()
        sandlock("allow", "box", "-r", outside).ok()
        assert servant.result() == "secret" and approver.receive()["type"] == "settled"


def test_repeats_are_merged_a_flood_is_bounded_and_other_calls_go_on(sandlock, outside):
    populate(outside, {str(number): "" for number in range(40)})
    sandlock.start("--name", "box", "--ask", "--ask-timeout", "1h")
    with Approver() as approver:
        script = (
            f"for n in $(seq 0 39); do for twice in 1 2; do cat {outside}/$n & done; done; wait"
        )
        flood = sandlock.popen("exec", "box", "-e", script)
        asked = [approver.question() for _ in range(16)]
        wait_for(lambda: sum(one["count"] for one in sandlock.inspect("box")["denials"]) == 48)
        assert sandlock("exec", "box", "-e", "cat /dev/null; echo free").ok().stdout == "free\n"
        assert len({question["target"] for question in asked}) == 16
        for question in asked:
            approver.answer("sandbox", question)
        assert flood.communicate()[1].count(b"denied") == 48


def test_an_interrupt_ends_the_wait(sandlock, outside):
    servant = Servant(sandlock, "--ask")
    with Approver() as approver:
        servant.begin("read", outside / "secret")
        approver.question()
        sandlock("signal", "box", "INT").ok()
        assert approver.receive()["type"] == "settled"
    assert servant.process.wait() == -signal.SIGINT


def test_approve_at_a_terminal(sandlock, terminal, home):
    key = home / ".ssh/id\x1b[2J\nforged"
    populate(home, {key: "key"})
    person = terminal(SANDLOCK, "approve")
    servant = Servant(sandlock, "--ask")
    person.expect("Listening to box")
    person.send("s")  # typed ahead, so it must not count
    person.expect("s")
    servant.begin("read", key)
    person.expect(r"python.*wants to read")
    person.expect(r"\.ssh/id\\x1b\[2J\\x0aforged")
    person.expect("keys or credentials")
    person.expect(r"\[n\]o\? ")
    person.line("")
    person.expect(r"\[n\]o\? ")
    person.line("o")
    assert servant.result() == "key"
    servant.end()
    person.expect("box is gone")


def test_approve_takes_answers_from_a_script(sandlock, outside):
    servant = Servant(sandlock, "--ask")
    person = sandlock.popen("approve", "box", stdin=subprocess.PIPE)
    person.stdin.write(b"once\nn\n")
    person.stdin.flush()
    assert "Listening" in read_line(person.stdout)
    assert [servant("read", outside / "secret") for _ in range(2)] == ["secret", "EACCES"]
    servant.end()
    assert person.wait() == 0


def test_no_question_appears_on_the_sandboxs_own_terminal(terminal):
    shell = terminal()
    shell.line(f"{SANDLOCK} run --ask --name box -- sh -c 'echo u$?p; exec sleep 600' </dev/null &")
    shell.expect("u0p")
    shell.line(f"{SANDLOCK} approve box")
    shell.expect("uses this terminal")


def test_approve_needs_a_sandbox_that_asks(sandlock):
    sandlock("approve", sandlock.start("--adjustable")).refused("--ask")
    sandlock.sh("true", "--ask-timeout", "1").refused("needs --ask")


def test_a_call_with_two_paths_shows_both(sandlock, outside, work):
    populate(outside, {"a/file": "", "b/file": ""})
    (work / "mine").touch()
    servant = Servant(sandlock, "--ask", "--ask-timeout", "1h", "-w", ".")
    with Approver() as approver:
        assert servant("os.link", "mine", outside / "twin") == "EXDEV"
        servant.begin("os.symlink", "/etc", outside / "link")
        assert approver.answer("once")["target"] == f"{outside}/link -> /etc"
        assert servant.result() == "ok"
        servant.begin("os.rename", outside / "a/file", outside / "b/moved")
        asked = [approver.answer("sandbox") for _ in range(2)]
        assert servant.result() == "ok"
    assert {one["target"] for one in asked} == {f"{outside}/a/file -> {outside}/b/moved"}
    assert [one["allow"][1] for one in asked] == [str(outside / name) for name in "ab"]


def test_a_listener_on_a_port_of_the_kernels_choice(sandlock):
    servant = Servant(sandlock, "--ask", "--net-allow", "127.0.0.1:1")
    with Approver() as approver:
        servant.begin("serve", 0, "127.0.0.1")
        assert approver.answer("once")["operation"] == "listen" and servant.result() == "ok"


def test_a_denied_address_is_not_asked_about_after_a_revoke(sandlock, serve):
    servant = Servant(sandlock, "--ask", "--ask-timeout", "1h", "--net-deny", "127.0.0.1")
    sandlock("revoke", "box", "--net-allow", "*").ok()
    with Approver():
        assert servant("dial", serve().port) == "EACCES"


def test_approve_refuses_a_terminal_that_is_granted(sandlock, terminal):
    sandlock.start("--name", "box", "--ask", "-w", "/dev/pts")
    terminal(SANDLOCK, "approve", "box").expect("may write this terminal")


def test_the_callers_resolver_options_stay(sandlock):
    result = sandlock.sh("echo $RES_OPTIONS", "--ask", "--env", "RES_OPTIONS=ndots:3")
    assert {"ndots:3", "timeout:30"} <= set(result.ok().stdout.split())
