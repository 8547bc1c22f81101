"""File calls have the sandbox's rights, and no more."""

import gzip
import os

import pytest

from support import wait_for

from .helpers import RAW


def call(box, method, **fields):
    return box.call(f"/filesystem.Filesystem/{method}", fields)


def put(box, path, data, headers=RAW):
    return box.open("POST", f"/files?path={path}", data, headers).status


def attempts(box):
    return [
        box.open("GET", "/files?path=link/secret").status,
        call(box, "ListDir", path="link")[0],
        call(box, "CreateWatcher", path="link")[0],
        put(box, "link/secret", b"changed"),
        put(box, "link/new/file", b"new"),
        call(box, "MakeDir", path="link/folder")[0],
        call(box, "Move", source="link/secret", destination="link/moved")[0],
    ]


@pytest.mark.parametrize("container", [False, True])
def test_a_planted_link_reaches_nothing_outside(serve, sandlock, outside, container):
    program = sandlock.in_container() if container else sandlock
    box = serve(program=program).create()
    box.sh(f"ln -s {outside} link")
    assert set(attempts(box)) <= {403, 404}
    call(box, "Remove", path="link/secret")
    assert call(box, "Remove", path="link")[0] == 200
    assert os.listdir(outside) == ["secret"] and (outside / "secret").read_text() == "secret\n"

    box = serve("-w", outside, program=program).create()
    box.sh(f"ln -s {outside} link")
    assert set(attempts(box)) == {200}


def test_a_read_only_grant_stays_so(serve, outside):
    box = serve("-r", outside).create()
    assert box.open("GET", f"/files?path={outside}/secret").read() == b"secret\n"
    assert put(box, f"{outside}/secret", b"") == 403
    assert call(box, "Remove", path=f"{outside}/secret")[0] == 403
    assert (outside / "secret").read_text() == "secret\n"


def test_a_fifo_or_a_device_blocks_nothing(box):
    box.sh("mkfifo fifo; ln -s /dev/zero zero")
    for path in ("fifo", "zero", "~"):
        assert box.open("GET", f"/files?path={path}").status == 400
        assert put(box, path, b"data") == 400
    assert call(box, "ListDir", path="fifo")[0] == call(box, "CreateWatcher", path="fifo")[0] == 400


def test_uploads_obey_the_file_size_limit(serve):
    box = serve("--max-file-size", "1M").create()
    assert put(box, "fits", bytes(1 << 20)) == 200
    assert put(box, "large", bytes(8 << 20)) == 507
    assert box.sh("ls") == (0, "fits\n")


def test_a_broken_upload_changes_nothing(server, box):
    box.sh("echo old >old")
    for path in ("old", "new"):
        head = box.head(f"/files?path={path}", RAW | {"Content-Length": 1000})
        assert server.raw(head + b"partial").startswith(b"HTTP/1.1 400")
        assert put(box, path, gzip.compress(b"x")[:-3], RAW | {"Content-Encoding": "gzip"}) == 400
        part = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + bytes(100)
        assert put(box, path, part, {"Content-Type": "multipart/form-data; boundary=b"}) == 400
    assert box.sh("ls -A; cat old") == (0, "old\nold\n")


def test_overwriting_keeps_the_file_itself(box):
    box.sh("echo a longer text >file; chmod 751 file; ln file hard; ln -s file soft")
    assert put(box, "soft", b"short") == 200
    assert box.sh("stat -c %a file; cat hard") == (0, "751\nshort")


def test_a_move_crosses_mounts(serve, outside):
    box = serve("-r", outside).create()
    _, folder = box.sh("mkdir $TMPDIR/d; echo moved >$TMPDIR/d/file; echo -n $TMPDIR/d")
    assert call(box, "Move", source=folder, destination="here")[0] == 200
    assert box.sh("cat here/file; ls $TMPDIR/d 2>/dev/null")[1] == "moved\n"
    assert call(box, "Move", source=f"{outside}/secret", destination="taken")[0] == 403
    assert (outside / "secret").exists()


def test_ranges_and_files_without_a_size(box):
    put(box, "file", b"0123456789")
    for wanted, status, data in (("2-4", 206, b"234"), ("7-", 206, b"789"), ("-2", 206, b"89")):
        response = box.open("GET", "/files?path=file", None, {"Range": f"bytes={wanted}"})
        assert (response.status, response.read()) == (status, data)
    assert box.open("GET", "/files?path=file", None, {"Range": "bytes=10-"}).status == 416
    assert b"Pid:" in box.open("GET", "/files?path=/proc/self/status").read()


def test_odd_entries_are_listed(box):
    box.sh(r"touch $'\xff'; ln -s nowhere dangling; ln -s . loop; mkdir d; touch d/{1..2000}")
    entries = call(box, "ListDir", depth=9)[1]["entries"]
    types = {entry["name"]: entry["type"] for entry in entries}
    assert len(entries) == 2004 and "\ufffd" in types
    assert (types["dangling"], types["loop"]) == ("FILE_TYPE_SYMLINK", "FILE_TYPE_DIRECTORY")


def test_an_empty_path_removes_nothing(box):
    box.sh("touch file")
    assert call(box, "Remove")[0] == call(box, "Remove", path="file\0")[0] == 400
    assert box.sh("ls") == (0, "file\n")


def test_a_watch_keeps_alive_and_ends_with_its_client(server, box):
    events = box.stream("/filesystem.Filesystem/WatchDir", {}, {"Keepalive-Ping-Interval": "1"})
    assert [events.step(), events.step()] == [{"start": {}}, {"keepalive": {}}]
    assert server.running("WatchDir")
    events.close()
    wait_for(lambda: not server.running("WatchDir"))


def test_a_download_has_its_type_and_name(box):
    box.sh("touch page.html $'é\\r\\n\".bin'")
    for path, kind, name in (
        ("page.html", "text/html; charset=utf-8", "filename=page.html"),
        ("%C3%A9%0D%0A%22.bin", "application/octet-stream", "filename*=utf-8''%c3%a9%0d%0a%22.bin"),
    ):
        headers = box.open("GET", f"/files?path={path}").headers
        assert (headers["Content-Type"], headers["Content-Disposition"]) == (
            kind,
            f"inline; {name}",
        )
        assert headers["Content-Security-Policy"] == "sandbox"


def test_a_tree_too_deep_to_list_is_an_error(box):
    assert box.sh(f"for _ in {{1..20}}; do mkdir {'n' * 250}; cd n*; done")[0] == 0
    listing = "/filesystem.Filesystem/ListDir"
    assert len(box.call(listing, {"path": "~", "depth": 10})[1]["entries"]) == 10
    assert "fewer levels" in box.call(listing, {"path": "~", "depth": 5000})[1]["message"]
