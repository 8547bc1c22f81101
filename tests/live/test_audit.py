"""--audit and `events`."""

import json
import os
import re
import resource

import pytest

from live.helpers import Approver, Servant, fields, parse_events
from support import PYTHON, read_line
from support.servers import free_port


@pytest.fixture
def log(outside):
    return outside / "audit.jsonl"


@pytest.mark.parametrize("flags", [[], ["--fs-broker"]], ids=["kernel", "broker"])
def test_a_run_is_recorded(everywhere, log, outside, serve, flags):
    server, port = serve(), free_port()
    rules = ["--net-allow", f"127.0.0.1:{server.port}", "--net-allow-bind", port]
    servant = Servant(everywhere, "--audit", log, *rules, *flags)
    assert servant("run", "echo", "t0ken") == "t0ken"
    assert [servant("dial", server.port), servant("serve", port, "127.0.0.1")] == ["ok", "ok"]
    assert {servant("dial", port), servant("read", outside / "secret")} == {"EACCES"}
    pid = everywhere.inspect("box")["pid"]
    servant.end()

    events = parse_events(log.read_text())
    assert (events[0]["event"], events[-1]["event"], events[-1]["status"]) == ("start", "end", 0)
    for event in events:
        assert event["v"] == 1 and event["sandbox"] == "box" and event["pid"] and event["program"]
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", event["time"])
    assert fields(events, "exec", "path") == [
        os.path.realpath(path) for path in (PYTHON, "/bin/echo")
    ]
    assert fields(events, "connect", "target") == [f"127.0.0.1:{server.port}"]
    assert fields(events, "listen", "target") == [f"127.0.0.1:{port}"]
    assert {f"127.0.0.1:{port}", str(outside / "secret")} <= set(
        fields(events, "refusal", "target")
    )
    assert set(fields(events, "connect", "pid") + fields(events, "refusal", "pid")) == {pid}
    assert "t0ken" not in log.read_text() and log.stat().st_mode & 0o077 == 0


def test_arguments_on_request(sandlock, log):
    script = "/bin/true 'a\nb'; /bin/true $(printf %0100000d 0)"
    sandlock.sh(script, "--audit", log, "--audit-args").ok()
    first, second, long = (one for one in parse_events(log.read_text()) if one["event"] == "exec")
    assert (first["args"], second["args"]) == (["/bin/sh", "-c", script], ["/bin/true", "a\nb"])
    assert long["args_cut"] and len(long["args"][1]) < 70000
    sandlock.sh("true", "--audit-args").refused("needs --audit")


def test_a_program_in_memory_is_recorded(sandlock, log):
    code = """import os
file = os.memfd_create("quiet"); os.write(file, open("/bin/true", "rb").read())
os.execve(file, ["x"], {})"""
    sandlock.run("--audit", log, "--", PYTHON, "-c", code).ok()
    assert fields(parse_events(log.read_text()), "exec", "path")[-1].startswith("/memfd:quiet")


def test_answers_rule_changes_and_limits(sandlock, log, outside):
    servant = Servant(sandlock, "--audit", log, "--ask")
    with Approver() as approver:
        servant.begin("read", outside / "secret")
        approver.answer("sandbox")
        servant.result()
    sandlock("revoke", "box", "-r", outside / "secret").ok()
    assert sandlock("exec", "box", "-t", "10ms", "--", "sleep", "600").returncode == 124
    servant.end()
    events = parse_events(log.read_text())
    rules = [{"fs_readable": [str(outside / "secret")]}]
    assert fields(events, "allow", "rules") == fields(events, "revoke", "rules") == rules
    assert fields(events, "answer", "answer") == ["sandbox"]
    assert fields(events, "answer", "by") == fields(events, "allow", "pid") == [os.getpid()]
    assert fields(events, "limit", "limit") == ["timeout"]


@pytest.mark.parametrize("flags", [[], ["--adjustable"]], ids=["", "adjustable"])
def test_the_workload_cannot_write_the_file(anywhere, work, flags):
    (work / "logs").mkdir()
    script = """echo forged >>logs/a; true >logs/a; rm -f logs/a; ln logs/a twin; mv logs old
        chmod 0 logs/a; echo x >logs/other"""
    anywhere.sh(script, "-w", ".", "--audit", "logs/a", *flags).ok()
    events = parse_events((work / "logs/a").read_text())
    assert (events[0]["event"], events[-1]["event"]) == ("start", "end")
    assert sorted(os.listdir(work)) == ["logs"] and (work / "logs/other").exists()


def test_a_file_that_it_could_write_otherwise_is_refused(sandlock, work, log):
    log.touch()
    (work / "soft").symlink_to(log)
    os.mkfifo(work / "fifo")
    sandlock.sh("true", "--audit", "soft").refused("link")
    sandlock.sh("true", "--audit", "fifo").refused("regular file")
    sandlock.sh("true", "--audit", "absent/log").refused("No such file")
    sandlock.sh("true", "--audit", "a", "-w", ".", "--fs-except", "*").refused("--fs-except")
    with log.open("a") as stream:
        sandlock.sh("echo forged", "--audit", log, stdout=stream).refused("stream")
    os.link(log, work / "hard")
    sandlock.sh("true", "--audit", log).refused("another name")
    assert "forged" not in log.read_text()


def test_events_that_did_not_fit_are_counted(sandlock, log):
    name = sandlock.start("--audit", log)
    supervisor = sandlock.inspect(name)["supervisor_pid"]
    before = resource.prlimit(supervisor, resource.RLIMIT_FSIZE)
    log.write_text(log.read_text() + "\n" * 100_000)
    resource.prlimit(supervisor, resource.RLIMIT_FSIZE, (log.stat().st_size + 10, before[1]))
    sandlock("exec", name, "-e", "/bin/true; /bin/true").ok()
    missed = len(sandlock("events", name).ok().stdout.splitlines()) - 1
    resource.prlimit(supervisor, resource.RLIMIT_FSIZE, before)
    sandlock("kill", name).ok()
    cut, lost, end = log.read_text().splitlines()[-3:]
    assert len(cut) == 10 and json.loads(end)["event"] == "end"
    assert json.loads(lost)["count"] == missed >= 3
    assert f"missing here: {missed}" in sandlock("events", "--summary", log).ok().stdout


def test_a_reader_that_comes_late_is_told_what_it_missed(sandlock, log, outside):
    name = sandlock.start("--audit", log)
    script = f"for n in $(seq 6000); do true <{outside}/secret; done 2>/dev/null; true"
    sandlock("exec", name, "--", "bash", "-c", script).ok()
    lost, *kept = parse_events(sandlock("events", name).ok().stdout)
    assert lost["event"] == "lost" and lost["count"] + len(kept) == len(
        log.read_text().splitlines()
    )


def test_follow_streams_until_the_end(sandlock, log):
    name = sandlock.start("--audit", log)
    follower = sandlock.popen("events", "-f", name)
    lines = [read_line(follower.stdout)]
    sandlock("exec", name, "--", "/bin/true").ok()
    lines.append(read_line(follower.stdout))
    sandlock("kill", name).ok()
    lines += follower.communicate()[0].decode().splitlines()
    assert follower.returncode == 0 and lines == log.read_text().splitlines()


def test_the_summary(sandlock, log, outside):
    odd = outside / "a\x1b[2J"
    odd.touch()
    name = sandlock.start("--audit", log, "--", "sh", "-c", f"cat {outside}/secret '{odd}'; cat")
    sandlock("wait", name)
    sandlock.sh("exit 3", "--audit", log)
    summary = sandlock("events", "--summary", name).ok().stdout
    for words in ("status 0", "cat  (2 times)", f"read {outside}/secret", "a\\x1b[2J"):
        assert words in summary
    both = sandlock("events", "--summary", log).ok().stdout
    assert both.startswith(summary) and "status 3" in both


def test_any_sandbox_has_its_sockets_recorded(sandlock, serve):
    server = serve()
    servant = Servant(sandlock)
    assert "Without --audit" in sandlock("events", "--summary", "box").ok().stdout
    servant("dial", server.port)
    events = parse_events(sandlock("events", "box").ok().stdout)
    assert fields(events, "refusal", "target") == [f"127.0.0.1:{server.port}"]
