"""--workdir, and the life of a kept workspace."""

import json
import os
import random
import shutil
import stat
import subprocess

import pytest

from support import require, tool, wait_for
from view.helpers import changes, git, keep, paused, populate, stored, texts

BEFORE = {"edited": "1\n", "gone": "2\n", "same": "3\n"}
SCRIPT = "echo more >> edited; rm gone; mkdir src; echo new > src/new; : >> same"
AFTER = {"edited": "1\nmore\n", "same": "3\n", "src/new": "new\n"}
CHANGES = {"M edited", "D gone", "A src", "A src/new"}
LISTING = "M  edited\nD  gone\nA  src\nA  src/new\n"


@pytest.fixture
def project(work):
    populate(work, BEFORE)
    return work


@pytest.mark.parametrize(
    ("status", "flags", "fate"),
    [
        (0, [], "commit"),
        (3, ["--on-error", "abort"], "abort"),
        (3, ["--on-exit", "abort"], "abort"),
        (0, ["--on-exit", "abort"], "abort"),
        (0, ["--on-exit", "keep"], "keep"),
        (0, ["--on-error", "keep"], "commit"),
        (3, ["--on-error", "commit"], "commit"),
        (3, ["--on-error", "keep"], "keep"),
        (0, ["--isolate"], "commit"),
        (0, ["--user", "0:0"], "commit"),
    ],
)
def test_the_outcome_decides(sandlock, project, status, flags, fate):
    result = sandlock.sh(f"{SCRIPT}; exit {status}", "--workdir", ".", "--name", "draft", *flags)
    assert result.returncode == status
    assert changes(result) == CHANGES
    assert texts(project) == (AFTER if fate == "commit" else BEFORE)
    assert stored() == (["draft"] if fate == "keep" else [])


def test_dry_run_lists_and_discards(sandlock, project):
    result = sandlock.sh(SCRIPT, "--workdir", ".", "--dry-run").ok()
    assert result.stdout == LISTING
    assert texts(project) == BEFORE and stored() == []


def test_a_wider_grant_does_not_reach_the_real_folder(sandlock, work):
    populate(work, {"above/project/a": "1"})
    script = "echo 2 > above/project/a && echo 3 > beside && ! mv above moved"
    sandlock.sh(script, "-w", ".", "--workdir", "above/project", "--on-exit", "abort").ok()
    assert texts(work) == {"above/project/a": "1", "beside": "3\n"}


def test_commands_of_a_live_sandbox_share_the_layer(sandlock, project):
    name = sandlock.start("--workdir", ".", "--on-error", "keep", "--on-exit", "keep")
    sandlock("exec", name, "--", "sh", "-c", SCRIPT).ok()
    assert sandlock("exec", name, "--", "cat", "src/new").stdout == "new\n"
    sandlock("commit", name).refused("in use")
    sandlock("discard", name).refused("in use")
    sandlock("kill", name).ok()
    assert texts(project) == BEFORE
    sandlock("commit", name).ok()
    assert texts(project) == AFTER


def test_an_interactive_shell(terminal, project):
    shell = terminal()
    shell.line("sandlock run -i --workdir . --isolate --fs-deny same -- sh")
    shell.wait_foreground("sh")
    shell.line("echo typed > new; cat same; exit 0")
    shell.expect("Permission denied")
    shell.prompt()
    assert shell.status() == 0
    assert (project / "new").read_text() == "typed\n"


@pytest.mark.parametrize("ending", ["commit", "discard"])
def test_a_kept_workspace_outlives_the_runtime_folder(sandlock, project, runtime_dir, ending):
    keep(sandlock, project, SCRIPT)
    shutil.rmtree(runtime_dir)
    assert sandlock("diff", "draft").ok().stdout == LISTING
    assert sandlock("list", "--json").json() == []
    [entry] = sandlock("list", "--all", "--json").json()
    assert (entry["name"], entry["state"], entry["workdir"]) == ("draft", "kept", str(project))
    assert "draft" in sandlock("list", "--all").ok().stdout
    sandlock(ending, "drafy").refused("did you mean 'draft'")
    sandlock(ending, "draft").ok()
    assert texts(project) == (AFTER if ending == "commit" else BEFORE)
    sandlock("diff", "draft").refused("draft")


def test_a_kept_name_is_not_taken_again(sandlock, project):
    keep(sandlock, project, SCRIPT)
    sandlock.sh("true", "--workdir", ".", "--name", "draft").refused("sandlock discard draft")
    sandlock.sh("true", "--name", "draft").ok()
    sandlock("commit", "draft").ok()
    assert texts(project) == AFTER


def test_the_store_is_never_inside_the_project(sandlock, home):
    with_home = paused(sandlock, "ls -A > list", "--workdir", home)
    assert list(home.iterdir()) == []
    with_home.communicate()
    assert texts(home) == {"list": "list\n"}
    sandlock.sh("true", "--workdir", home, "--fs-storage", home / "layers").refused("outside")


def test_a_later_sandbox_cannot_alter_a_kept_workspace(sandlock, home):
    project = home / "project"
    populate(project, BEFORE)
    keep(sandlock, project, SCRIPT)
    [file] = home.glob(".local/state/sandlock/workspaces/draft/*/upper/edited")
    for grant in (["-w", project], ["--workdir", project, "-w", home], ["--workdir", home]):
        assert "denied" in sandlock.sh(f"echo planted > {file}", *grant).stderr
    sandlock("commit", "draft").ok()
    assert texts(project) == AFTER


def test_a_sandbox_cannot_reach_its_own_layer(sandlock, work, private):
    (work / "project").mkdir()
    flags = ["-w", private, "--workdir", "project", "--fs-storage", "layers"]
    script = 'ls layers && ! ls layers/* && ! mv layers x && ! ls "$XDG_STATE_HOME"/sandlock/w*'
    sandlock.sh(script, *flags).ok()
    assert list((work / "layers").iterdir()) == []


@pytest.mark.parametrize("on_error", ["abort", "keep"])
def test_after_a_crash(sandlock, project, elsewhere, on_error):
    flags = ["--workdir", ".", "--fs-storage", elsewhere, "--on-error", on_error]
    run = paused(sandlock, SCRIPT, "--name", "draft", *flags)
    run.kill()
    run.communicate()
    assert texts(project) == BEFORE
    listed = sandlock("list", "--all", "--json").json()
    assert [entry["name"] for entry in listed] == (["draft"] if on_error == "keep" else [])
    if listed:
        sandlock("commit", "draft").ok()
        assert texts(project) == AFTER
    wait_for(lambda: stored() == [] and list(elsewhere.iterdir()) == [])


def test_any_next_run_removes_a_crashed_layer(sandlock, project):
    run = paused(sandlock, SCRIPT, "--workdir", ".", "--on-error", "abort")
    run.kill()
    run.communicate()
    sandlock.sh("true").ok()
    assert stored() == []


def test_a_generated_name_is_told(sandlock, project):
    told = sandlock.sh(SCRIPT, "--workdir", ".", "--on-exit", "keep").ok().stderr
    assert stored()[0] in told


def test_a_failed_start_leaves_no_workspace(sandlock, project):
    flags = ["--workdir", ".", "--on-error", "keep"]
    assert sandlock.run(*flags, "--", "/nowhere").returncode == 127
    sandlock.in_container().sh("true", *flags).refused("--workdir", "namespaces")
    sandlock.sh("true", "--workdir", "edited").refused("not a folder")
    sandlock.sh("true", "--workdir", "missing").refused("missing")
    sandlock.sh("true", "--workdir", "/dev").refused("mount point")
    assert stored() == []


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("workspace.json", lambda data: data.update(version=99), "version 99"),
        ("workspace.json", lambda data: data.pop("folder"), "damaged"),
        ("plan.json", lambda data: data["steps"][1].__setitem__(0, "../escaped"), "damaged"),
    ],
)
def test_a_record_that_cannot_be_read(sandlock, project, home, file, damage, message):
    keep(sandlock, project, SCRIPT)
    path = home / ".local/state/sandlock/workspaces/draft" / file
    data = json.loads(path.read_text())
    damage(data)
    path.write_text(json.dumps(data))
    sandlock("commit", "draft").refused(message)
    assert texts(project) == BEFORE and stored() == ["draft"]
    sandlock("discard", "draft").ok()
    assert stored() == []


@pytest.mark.parametrize("applier", [["git", "apply"], ["patch", "-p1"]])
def test_the_patch_applies(sandlock, work, outside, applier):
    dice = random.Random(1)

    def text():
        lines = dice.choices(["a", "b", "", "c c", "--- d"] + ["x"] * 9, k=dice.randrange(1, 60))
        return "\n".join(lines) + dice.choice(["\n", "end"])

    names = [*map(str, range(60)), "with space", 'quote"\t', "é", "deep/er/file"]
    populate(work, {name: text() for name in names[5:]} | {"script": "x\n"})
    wanted = {name: text() for name in names[:5] + names[10:]} | {"script": "x\n"}
    wanted["large"] = "".join(f"{n}\n" for n in range(3000))
    populate(work, {"large": wanted["large"].replace("\n", "old\n")})
    populate(outside / "new", wanted)
    script = f"rm -r ./*; cp -r {outside}/new/. .; chmod +x script; ln -s script link"
    keep(sandlock, work, script, "-r", outside)
    patch = sandlock("diff", "--patch", "draft").ok().raw_stdout
    subprocess.run([tool(applier[0]), *applier[1:]], input=patch, check=True, capture_output=True)
    assert texts(work) == wanted | {"link": "x\n"}
    assert (work / "link").is_symlink() and (work / "script").stat().st_mode & 0o100


def test_the_patch_is_short_and_safe_to_show(sandlock, terminal, work):
    populate(work, {"a": "".join(f"{n}\n" for n in range(20))})
    script = r"""sed -i 's/^10$/\x1b[2Jten/' a; printf '\0' > binary; touch "$(printf 'x\ny')" """
    keep(sandlock, work, script)
    patch = sandlock("diff", "--patch", "draft").ok().stdout
    assert "@@ -8,7 +8,7 @@\n 7\n 8\n 9\n-10\n+\x1b[2Jten\n 11\n 12\n 13\n" in patch
    assert sandlock("diff", "draft").stdout.splitlines() == ["M  a", "A  binary", r"A  x\x0ay"]
    shown = terminal().run("sandlock diff --patch draft")
    assert r"+\x1b[2Jten" in shown and "Binary files /dev/null and b/binary differ" in shown


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_the_patch_applies_binary_files_and_leaves_out_gits_own(sandlock, work, object_format):
    noise = random.Random(1).randbytes
    for name in ("a.bin", "gone.bin", "to-text"):
        (work / name).write_bytes(b"\0" + noise(5000))
    populate(work, {"b.txt": "old\n"})
    git("init", "--object-format", object_format)
    git("add", ".")
    script = """head -c 999 a.bin >> a.bin.new; cat a.bin.new >> a.bin; rm gone.bin
        echo text > to-text; echo new > b.txt; chmod +x a.bin; git add -A"""
    keep(sandlock, work, script)
    patch = sandlock("diff", "--patch", "draft").ok().raw_stdout
    assert b".git/" not in patch
    git("apply", input=patch)
    left = sandlock("diff", "--patch", "draft").ok()
    assert left.stdout == "" and (work / "a.bin").stat().st_size == 6000
    git("apply", "--reverse", input=patch)
    assert git("diff") == "" and git("ls-files", "--others") == ""


def test_diff_counts_lines(sandlock, project):
    keep(sandlock, project, SCRIPT + r"; printf '\0' > blob; printf -- '--x\n++y\n' > same")
    assert [
        line.split() for line in sandlock("diff", "--stat", "draft").ok().stdout.splitlines()
    ] == [
        ["blob", "|", "binary"],
        ["edited", "|", "+1", "-0"],
        ["gone", "|", "+0", "-1"],
        ["same", "|", "+2", "-1"],
        ["src/new", "|", "+1", "-0"],
        ["5", "files", "changed,", "4", "insertions(+),", "2", "deletions(-)"],
    ]


def test_diff_of_a_live_sandbox(sandlock, project):
    name = sandlock.start("--workdir", ".", "--on-error", "abort")
    assert sandlock("diff", name).ok().stdout == ""
    sandlock("exec", name, "-e", SCRIPT).ok()
    assert sandlock("diff", name).ok().stdout == LISTING
    assert "+more" in sandlock("diff", "--patch", name).ok().stdout
    assert sandlock.listed()[name]["state"] == "running"
    sandlock("pause", name).ok()
    assert sandlock("diff", name).ok().stdout == LISTING
    assert sandlock.listed()[name]["state"] == "paused"
    sandlock("diff", sandlock.start()).refused("has no workspace")


@pytest.mark.once
def test_a_real_device_is_not_taken_for_a_deletion(sandlock, work):
    require(os.geteuid() == 0, "root")
    os.mknod("device", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    result = sandlock.sh("chmod 640 device", "--workdir", ".")
    assert "D device" not in changes(result)
    assert (work / "device").is_char_device()
