"""The image `host`: a root of its own around this machine's programs."""

import os

from support import PYTHON
from view.helpers import succeeding


def test_it_runs_this_machines_programs_on_a_root_of_its_own(sandlock, outside, work):
    allowed = [f"{PYTHON} -c pass", "mkdir /made", "echo >>/etc/passwd", "test $(whoami) = user"]
    refused = ["touch /usr/new", "cat /etc/shadow", f"cat {outside}/secret"]
    assert succeeding(sandlock, allowed + refused, "--image", "host") == allowed
    assert not os.path.exists("/made")
    # The image has a /tmp too, but a grant always means this machine's.
    sandlock.sh(f"cat {outside}/secret", "--image", "host", "-r", outside.parents[1]).ok()
    sandlock.sh("true", "--image", "host", "-r", "/").refused("grant the folders")


def test_a_snapshot_of_it_keeps_its_files_and_finds_the_programs(sandlock):
    flags = ["--image", "host", "--isolate", "--on-exit", "keep", "--name", "w"]
    sandlock.sh("echo kept >/tmp/file", *flags).ok()
    sandlock("snapshot", "w", "env").ok()
    assert sandlock.sh("cat /tmp/file", "--from", "env", "--isolate").ok().stdout == "kept\n"


def test_it_copies_what_is_public_in_etc_and_follows_it(sandlock, outside):
    script = 'echo "$0" >/etc/app/open; ln -s "$1" /etc/profile.d; shift; exec "$@"'
    for text in ("first", "second"):
        program = sandlock.with_own_etc().under("sh", "-c", script, text, outside)
        shown = program.sh(
            "cat /etc/app/open; find /etc -name key -o -name inner", "--image", "host"
        )
        assert shown.ok().stdout == f"{text}\n"
    assert len(sandlock("image", "list", "--json").json()) == 1
    assert os.listdir(outside) == ["secret"]


def test_the_broker_keeps_a_read_only_fifo_closed(sandlock, ref, outside):
    os.mkfifo(outside / "fifo")
    for flag, works in (("-r", False), ("-w", True)):
        result = sandlock.sh(
            f"exec 3<>{outside}/fifo", "--image", ref, "--fs-broker", flag, outside
        )
        assert (result.returncode == 0) == works
