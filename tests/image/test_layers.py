"""Unpacking: the tree is umoci's, and a hostile layer reaches nothing outside it."""

import gzip
import os
import random
import re
import stat
import subprocess
import tarfile

import pytest

from image.helpers import in_store, rootfs
from support import BUILD, tool
from support.images import Image, busybox, digest, file, folder, hardlink, member, symlink, tar
from view.helpers import snapshot

FURNISHED = {".", "dev", "proc", "etc", "etc/hosts", "etc/resolv.conf"}
FIRST = [
    *map(folder, ["opaque", "opaque/old", "gone", "was-folder", "usr", "usr/lib"]),
    folder("shut", mode=0o555),
    *map(file, ["opaque/a", "opaque/old/b", "gone/c", "was-folder/d", "was-file", "shut/e"]),
    file("naïve 名前", "utf-8"),
    file("x" * 200, "a long name", mode=0o400),
    file("original", "shared", mtime=1234.5),
    hardlink("second", "original"),
    symlink("lib", "usr/lib"),
    symlink("absolute", "/usr/lib"),
    member("fifo", tarfile.FIFOTYPE),
]
SECOND = [
    folder("opaque"),
    file("opaque/before", "1"),
    file("opaque/.wh..wh..opq"),
    file("opaque/after", "2"),
    file(".wh.gone"),
    file(".wh.never-there"),
    file("was-folder", "now a file"),
    folder("was-file"),
    file("lib/through-a-link"),
    file("absolute/through-another"),
    folder("usr/lib"),
    file("shut/.wh.e"),
    file("shut/f"),
    folder("shut", mode=0o555),
    file("original", "replaced"),
    hardlink("third", "./second"),
]


def assert_as_umoci(sandlock, reference, work, with_folder_times=True):
    sandlock("image", "pull", reference).ok()
    unpack = [tool("umoci"), "raw", "unpack", "--rootless", "--image", reference[4:], "theirs"]
    subprocess.run(unpack, check=True, capture_output=True)
    trees = [snapshot(rootfs(sandlock)), snapshot(work / "theirs")]
    for tree in trees:
        for name in FURNISHED:
            tree.pop(name, None)
        for entry in tree.values():
            if entry["mode"][0] == "d" and not with_folder_times:
                del entry["mtime"]
    assert trees[0] == trees[1]


def test_the_tree_is_umocis(sandlock, make, work):
    assert_as_umoci(sandlock, make(tar(FIRST), tar(SECOND), tar([])), work)


@pytest.mark.parametrize("seed", range(6))
def test_random_layers_give_umocis_tree(sandlock, make, work, seed):
    dice = random.Random(seed)

    def layer(parent="r", depth=0):
        yield folder(parent, mode=dice.choice([0o755, 0o700, 0o1777]))
        if dice.random() < 0.2:
            yield file(f"{parent}/.wh..wh..opq")
        for name in dice.sample("abcd", 3):
            path, kind = f"{parent}/{name}", dice.randrange(6 if depth < 3 else 3)
            if kind > 2:
                yield from layer(path, depth + 1)
            else:
                kinds = [file(path, dice.randbytes(9)), symlink(path, "/nowhere")]
                yield [*kinds, file(f"{parent}/.wh.{name}")][kind]

    assert_as_umoci(sandlock, make(*(tar(layer()) for _ in range(5))), work, False)


@pytest.mark.parametrize("packing", ["", "gzip", "zstd"])
def test_each_packing(sandlock, make, packing):
    reference = make(tar([file("note", "hello")]), b"", packing=packing)
    assert sandlock.sh("cat /note", "--image", reference).ok().stdout == "hello"


def test_a_sparse_file_stays_sparse(sandlock, make):
    subprocess.run("truncate -s 1G holes; echo end >> holes; truncate -s 2G holes", shell=True)
    sandlock("image", "pull", make(subprocess.check_output(["tar", "-cS", "holes"]))).ok()
    info = (rootfs(sandlock) / "holes").stat()
    assert info.st_size == 2**31 and info.st_blocks < 100


ESCAPES = {
    "dots": lambda out: [file("../" * 20 + f"{out}/secret", "planted")],
    "absolute": lambda out: [file(f"{out}/secret", "planted")],
    "absolute link": lambda out: [symlink("l", out), file("l/secret", "planted")],
    "relative link": lambda out: [symlink("l", "../" * 20 + str(out)), file("l/new", "planted")],
    "link to a file": lambda out: [symlink("l", out / "secret"), file("l", "planted")],
    "mode of a link": lambda out: [symlink("l", out), folder("l", mode=0o777)],
    "folder turned link": lambda out: [folder("d"), folder("d/x", mode=0), symlink("d", out)],
    "whiteout": lambda out: [symlink("l", out), file("l/.wh.secret")],
    "opaque": lambda out: [symlink("l", out), file("l/.wh..wh..opq")],
    "etc": lambda out: [symlink("etc", out)],
    "hosts": lambda out: [symlink("etc/hosts", out / "secret"), symlink("proc", out)],
}


@pytest.mark.parametrize("apart", [False, True], ids=["one layer", "a layer each"])
@pytest.mark.parametrize("case", ESCAPES)
def test_nothing_leads_out(sandlock, make, outside, case, apart):
    snapshot(outside)
    before = snapshot(outside), os.stat(outside / "secret").st_mode
    members = ESCAPES[case](outside)
    layers = [tar([one]) for one in members] if apart else [tar(members)]
    result = sandlock.sh(f"cat /l/secret {outside}/secret /l; true", "--image", make(*layers)).ok()
    assert "secret\n" not in result.stdout
    assert (snapshot(outside), os.stat(outside / "secret").st_mode) == before


def test_devices_set_id_bits_and_attributes_are_left_out(sandlock, make):
    marks = {"SCHILY.xattr.user.overlay.redirect": "/etc", "SCHILY.xattr.security.capability": "x"}
    members = [
        member("disk", tarfile.BLKTYPE, devmajor=8, mode=0o666),
        member("whiteout", tarfile.CHRTYPE),
        hardlink("disk-again", "disk"),
        file("su", "x", mode=0o6755, uid=77, pax_headers=marks),
        folder("shared", mode=0o2775, pax_headers=marks),
    ]
    sandlock("image", "pull", make(tar(members))).ok()
    root = rootfs(sandlock)
    assert not {"disk", "whiteout", "disk-again"} & set(os.listdir(root))
    for name, mode in (("su", 0o755), ("shared", 0o775)):
        info = (root / name).stat()
        assert (stat.S_IMODE(info.st_mode), info.st_uid) == (mode, os.geteuid())
        assert os.listxattr(root / name) == []


def test_a_file_that_replaces_a_device_can_be_linked(sandlock, make):
    members = [member("a", tarfile.CHRTYPE), file("a", "text"), hardlink("b", "a")]
    sandlock("image", "pull", make(tar(members))).ok()
    assert (rootfs(sandlock) / "b").read_text() == "text"


def claiming(size):
    info, _ = file("huge", size=size)
    return info.tobuf(tarfile.GNU_FORMAT)


REFUSED = {
    "hard link out": (lambda out: tar([hardlink("l", out / "secret")]), "not in the image"),
    "hard link through a link": (
        lambda out: tar([symlink("d", out), hardlink("l", "d/secret")]),
        "not in the image",
    ),
    "whiteout of the parent": (lambda _: tar([file(".wh...")]), "names no entry"),
    "a file as the top": (lambda _: tar([file(".")]), "no folder"),
    "loop": (lambda _: tar([symlink("l", "l"), file("l/x")]), "symbolic links"),
    "too deep": (lambda _: tar([file("d/" * 2000 + "x")]), "too long"),
    "too long by its last name": (
        lambda _: tar([file(f"{'d' * 249}/" * 12 + "x" * 200)]),
        "too long",
    ),
    "too large": (lambda _: claiming(33 << 30), "32 GiB"),
    "cut short": (lambda _: claiming(5000) + b"x", "layer 2 of 2"),
    "no tar": (lambda _: b"\x1b[2J" * 999, "no tar archive"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_layer_is_refused_and_leaves_nothing(sandlock, make, outside, case):
    layer, message = REFUSED[case]
    result = sandlock("image", "pull", make(layer(outside))).refused(message)
    assert in_store() == [] and "\x1b" not in result.stderr


@pytest.mark.once
def test_too_many_entries(sandlock, private):
    thousand = folder("d")[0].tobuf() * 1000
    image = Image(gzip.compress(thousand) * 1001, packing="", diff_ids=[digest(b"")])
    sandlock("image", "pull", image.layout(private / "oci")).refused("1000000 entries")


def test_a_folder_is_cleared_once(sandlock, make):
    count = 10_000  # whose square would take far longer than a test may
    members = [file(f"d/{number}") for number in range(count)] + [file("d/.wh..wh..opq")] * count
    sandlock("image", "pull", make(tar(members))).ok()
    assert len(os.listdir(rootfs(sandlock) / "d")) == count


def test_too_many_layers(sandlock, make):
    sandlock("image", "pull", make(*[b""] * 256)).refused("256 layers")
    sandlock("image", "pull", make(*[b""] * 255)).ok()


def test_an_image_cannot_take_anothers_id(sandlock, private):
    forged = Image(tar([file("planted")]), diff_ids=[digest(busybox())])
    assert forged.id == Image(busybox()).id
    sandlock("image", "pull", forged.layout(private / "oci")).refused("does not match its digest")
    assert in_store() == []


@pytest.mark.untraceable
def test_both_jobs_are_confined_before_they_read_the_image(sandlock, ref, private):
    log = private / "trace"
    calls = "trace=execve,landlock_restrict_self,seccomp,openat"
    sandlock.under(tool("strace"), "-fo", log, "-e", calls)("image", "pull", ref).ok()
    jobs = log.read_text().split(f'execve("{BUILD}/bin/sandlock-image"')[1:]
    assert len(jobs) == 2
    for job, first_read in zip(jobs, ["index.json", "blobs/config"], strict=True):
        before = job[: job.index(first_read)]
        assert re.search(r"landlock_restrict_self\(.*= 0", before)
        assert re.search(r"seccomp\(SECCOMP_SET_MODE_FILTER, .*len=.*= 0", before)
