"""Running in an image."""

import os

import pytest

from image.helpers import in_store, rootfs
from support import wait_for
from support.images import symlink, tar
from view.helpers import paused, populate, snapshot, states, stored, succeeding, texts


def test_its_environment_folder_user_and_command_apply(sandlock, make):
    settings = {"Entrypoint": ["sh", "-c"], "Cmd": ["id; pwd; env | sort"], "User": "app"}
    reference = make(WorkingDir="/srv/app", Env=["A=image", "B=image", "TOKEN"], **settings)
    result = sandlock.run("--image", reference, "--env", "B=flag", env={"TOKEN": "host's"}).ok()
    assert result.stdout.splitlines()[0].startswith("uid=500(app) gid=600(app)")
    assert result.stdout.splitlines()[1:] == [
        *("/srv/app", "A=image", "B=flag", "HOME=/home/app"),
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        *("PWD=/srv/app", "SHLVL=1", "TERM=xterm-256color"),
    ]
    flags = ["--image", reference, "--user", "0:0", "--cwd", "/etc"]
    assert sandlock.sh("id -u; pwd; echo ~", *flags).ok().stdout == "0\n/etc\n/root\n"


@pytest.mark.parametrize(
    ("user", "ids"), [("", "0 0"), ("500", "500 600"), ("app:staff", "500 50"), ("7:8", "7 8")]
)
def test_its_user(sandlock, make, user, ids):
    assert sandlock.sh("echo $(id -u) $(id -g)", "--image", make(User=user)).stdout == f"{ids}\n"


def test_an_unknown_user_is_refused(sandlock, make):
    sandlock.sh("true", "--image", make(User="ghost")).refused("--user")
    sandlock.sh("true", "--image", make(User="ghost"), "--user", "1:1").ok()


@pytest.mark.parametrize("flags", [[], ["--isolate"], ["--fs-broker"]], ids=" ".join)
@pytest.mark.parametrize("status", [0, 1])
def test_writes_go_to_a_layer_that_is_discarded(sandlock, ref, flags, status):
    sandlock("image", "pull", ref).ok()
    before = snapshot(rootfs(sandlock)) and snapshot(rootfs(sandlock))
    script = "touch /new /tmp/t; rm /bin/vi; mv /home /away; chown 5:5 /new; chmod 600 /etc/passwd"
    result = sandlock.sh(f"set -e; {script}; exit {status}", "--image", ref, *flags)
    assert (result.returncode, result.stderr) == (status, "")
    assert snapshot(rootfs(sandlock)) == before and stored() == []


@pytest.mark.parametrize("flags", [[], ["--isolate"], ["--fs-broker"]], ids=" ".join)
def test_the_host_is_out_of_reach(sandlock, ref, outside, private, flags):
    allowed = ["echo > /dev/null", "cat /proc/self/status", "touch /dev/shm/x"]
    refused = [f"cat {outside}/secret", f"cat /proc/{os.getpid()}/root{outside}/secret"]
    refused += ["touch /dev/new", "mknod /disk b 8 0", "mount -t tmpfs none /tmp"]
    assert succeeding(sandlock, allowed + refused, "--image", ref, *flags) == allowed
    # Root could change the host's devices and settings through any mount that took writes.
    table = sandlock.sh("cat /proc/self/mounts", "--image", ref, *flags).ok().stdout.splitlines()
    assert {row[1] for row in map(str.split, table) if row[3].startswith("rw")} <= {
        *("/", "/dev/shm", "/dev/pts", "/tmp")
    }
    with open(private / "log", "w") as log:
        sandlock.sh("chmod 777 /proc/self/fd/1", "--image", ref, *flags, stdout=log)
    assert (private / "log").stat().st_mode & 0o777 == 0o644


def test_grants_show_the_hosts_paths_under_their_own_names(sandlock, make, work, outside):
    flags = ["--image", make(WorkingDir="/etc"), "-w", ".", "-r", outside, "-r", "/bin"]
    script = f"pwd; cat {outside}/secret > copy; ! touch {outside}/new; readlink /bin/sh"
    assert sandlock.sh(script, *flags).ok().stdout == f"{work}\nbusybox\n"
    assert texts(work) == {"copy": "secret\n"}


@pytest.mark.parametrize("by", [[], ["--fs-broker"]], ids=["mounts", "broker"])
@pytest.mark.parametrize("pattern", ["data/s", "*/s", "**/s", "{work}/**/s", "{work}/data/s"])
def test_guards_name_what_grants_name(sandlock, ref, work, pattern, by):
    populate(work, {"data/s": "secret", "data/open": ""})
    attempts = [f"cat {work}/data/open", f"cat {work}/data/s", f"echo > {work}/data/s"]
    for guard, count in (("--fs-deny", 1), ("--fs-protect", 2)):
        flags = ["--image", ref, "-w", "data", guard, pattern.format(work=work), *by]
        assert succeeding(sandlock, attempts, *flags) == attempts[:count]


def test_an_image_cannot_move_a_mount(sandlock, make, work, outside):
    reference = make(tar([symlink(f"{work}/data", "/elsewhere"), symlink("src", "/out")]))
    (work / "data").mkdir()
    sandlock.sh("true", "--image", reference, "-r", "data").refused("the image has a link")
    mounts = ["--fs-mount", "/src:data", "--fs-mount", f"/out:{outside}"]
    sandlock.sh("true", "--image", reference, *mounts).refused("the image has a link")


def test_a_bundle_is_read_as_the_sandbox_has_it(sandlock, make, outside):
    flags = ["--image", make(tar([symlink("ca.pem", outside / "secret")])), "--on-exit", "keep"]
    sandlock.sh("rm /ca.pem; echo mine > /ca.pem", *flags, "--name", "w").ok()
    flags = ["--workspace", "w", "--http-allow", "GET 127.0.0.1/*", "--http-inject-ca", "/ca.pem"]
    assert sandlock.sh("cat /ca.pem", *flags).ok().stdout.startswith("mine\n\n-----BEGIN")


def test_a_read_only_mount_gives_no_device(sandlock, ref):
    for mode, writes in (("rw", True), ("ro", False)):
        flags = ["--image", ref, "--fs-mount", f"/sink:/dev/null:{mode}"]
        assert (sandlock.sh("echo > /sink", *flags).returncode == 0) == writes


def test_a_crash_loses_nothing_that_was_to_be_kept(sandlock, ref):
    run = paused(sandlock, "echo work > /f", "--image", ref, "--workdir", ".", "--on-exit", "keep")
    run.kill()
    run.communicate()
    [name] = states(sandlock)
    assert sandlock.sh("cat /f", "--workspace", name).ok().stdout == "work\n"


def test_mounts_need_no_mount_point(sandlock, make, work, outside):
    reference = make(tar([symlink("data", "/var/data")]), WorkingDir="/etc")
    mounts = ["--fs-mount", "/data/in:.", "--fs-mount", f"/a/b/key:{outside}/secret:ro"]
    script = "pwd; cat /a/b/key > /var/data/in/copy; touch /new /a/new"
    assert sandlock.sh(script, "--image", reference, *mounts).ok().stdout == "/etc\n"
    assert texts(work) == {"copy": "secret\n"}


@pytest.mark.parametrize("mount", [[], ["--fs-mount", "/src:."]])
def test_a_project_is_committed_and_the_image_is_not(sandlock, ref, work, mount):
    populate(work, {"docs/a": "1", ".env": "secret"})
    flags = ["--image", ref, "--workdir", ".", "--fs-deny", ".env", *mount]
    result = sandlock.sh("pwd; mv docs pages; touch /new; ! cat .env", *flags).ok()
    assert result.stdout == ("/src\n" if mount else f"{work}\n")
    assert texts(work) == {"pages/a": "1", ".env": "secret"} and stored() == []
    failed = sandlock.sh("echo work > f; exit 1", *flags)
    sandlock("commit", failed.status["workspace"]).ok()
    assert (work / "f").exists()


def test_the_project_preset(sandlock, ref, work):
    populate(work, {".env": "secret"})
    assert sandlock.sh("cat .env; touch f", "--image", ref, "-p", "project").ok().stdout == ""
    assert (work / "f").exists()


def test_a_snapshot_is_an_environment_for_any_project(sandlock, make, work):
    name = sandlock.start("--image", make(Cmd=["/opt/tool"], Env=["WHO=image"]))
    install = r"mkdir /opt; printf '#!/bin/sh\necho $WHO >> out' > /opt/tool; chmod +x /opt/tool"
    sandlock("exec", name, "-e", f"{install}; rm /bin/vi").ok()
    assert sandlock("diff", name).stdout == "D  bin/vi\nA  opt\nA  opt/tool\n"
    sandlock("snapshot", name, "env").ok()
    sandlock("kill", name).ok()
    assert states(sandlock) == {"env": "snapshot"}
    sandlock.sh("pwd; ! ls /bin/vi", "--from", "env", "--cwd", "/opt").ok()
    for project in ("one", "two"):
        (work / project).mkdir()
        sandlock.run("--from", "env", "--workdir", project).ok()
    assert texts(work) == {"one/out": "image\n", "two/out": "image\n"}
    sandlock.sh("true", "--from", "env", "--image", make(tag="other")).refused("another --image")


def test_a_kept_layer_goes_on(sandlock, ref):
    sandlock.sh("echo 1 > /log", "--image", ref, "--on-exit", "keep", "--name", "w").ok()
    assert sandlock.sh("echo 2 >> /log; cat /log", "--workspace", "w").ok().stdout == "1\n2\n"
    sandlock("commit", "w").refused("sandlock snapshot")
    failed = sandlock.sh("echo 3 > /log; exit 1", "--image", ref, "--on-exit", "keep")
    assert sandlock.sh("cat /log", "--workspace", failed.status["workspace"]).stdout == "3\n"


def test_network_rules_and_secrets(sandlock, ref, serve):
    server, other = serve().answer(), serve().answer()
    fetches = [f"wget -qO- http://localhost:{one.port}/" for one in (server, other)]
    flags = ["--image", ref, "--net-allow", f"127.0.0.1:{server.port}"]
    assert succeeding(sandlock, fetches, *flags) == fetches[:1]
    keyed = serve()
    flags = ["--image", ref, "--secret", f"KEY@127.0.0.1:{keyed.port}"]
    fetch = f'wget -qO- --header "Key: $KEY" 127.0.0.1:{keyed.port}'
    script = f"echo $KEY; test -s $SSL_CERT_FILE && {fetch}"
    run = sandlock.popen("run", *flags, "-e", script, env={"KEY": "the-real-value"})
    with keyed.accept()[0] as caller:
        assert b"Key: the-real-value" in caller.recv(9999)
        caller.sendall(b"HTTP/1.1 204 OK\r\nConnection: close\r\n\r\n")
    placeholder = run.communicate()[0]
    assert placeholder.strip() and b"the-real-value" not in placeholder


def test_a_grant_of_the_home_does_not_reach_the_images(sandlock, ref, home):
    sandlock("image", "pull", ref).ok()
    attempts = [f"touch {home}/f", "touch /f", f"touch {rootfs(sandlock).parent.parent}/f"]
    attempts.append(f"echo > {rootfs(sandlock).parent}/image.json")
    for flags in (["-w", home], ["--workdir", home, "--on-exit", "abort"]):
        assert succeeding(sandlock, attempts, "--image", ref, *flags) == attempts[:2]
    assert not (rootfs(sandlock) / "f").exists()


@pytest.mark.parametrize("flags", ["--adjustable", "--ask --ask-timeout 1ms"])
def test_its_rules_can_change_and_the_store_stays_out_of_reach(sandlock, ref, home, serve, flags):
    port = serve().answer().port
    name = sandlock.start("--image", ref, *flags.split())
    dial = ["exec", name, "-e", f"wget -qO- http://127.0.0.1:{port}/"]
    assert sandlock(*dial).returncode == 1
    sandlock("allow", name, "--net-allow", f"127.0.0.1:{port}").ok()
    sandlock(*dial).ok()
    sandlock("allow", name, "-w", home).refused()
    sandlock("exec", name, "-e", f"touch /new && test ! -e {home}").ok()
    sandlock.run("--image", ref, *flags.split(), "-r", home).refused("grant less")


def test_the_disk_limit_counts_the_layer(sandlock, ref):
    flags = ["--image", ref, "--max-disk", "1M"]
    assert sandlock.sh("head -c 3000000 /dev/zero > /big", *flags).status["reason"] == "disk"


def test_a_shell_on_a_terminal(terminal, ref):
    shell = terminal()
    shell.line(f"sandlock run -i --image {ref}")
    shell.wait_foreground("sh")
    shell.line("echo in-$(ls /home); exit 7")
    shell.expect("in-app")
    shell.prompt()
    assert shell.status() == 7


def test_it_says_where_namespaces_are_refused(sandlock, ref):
    contained = sandlock.in_container()
    contained.sh("true", "--image", ref).refused("--image", "namespaces")
    assert in_store() == []
    contained("image", "pull", ref).ok()
    contained.sh("true", "--image", ref).refused("--image", "namespaces")
    assert stored() == []


def test_what_cannot_combine(sandlock, ref):
    sandlock.sh("true", "--image", ref, "--chroot", "/").refused("not both")
    sandlock.sh("true", "--image", ref, "--on-exit", "commit").refused("never written")
    sandlock.sh("true", "--image", ref, "--workdir", "/").refused("copy-on-write")
    assert stored() == []


@pytest.mark.parametrize("flags", [[], ["--isolate"], ["--fs-broker"]], ids=" ".join)
def test_guards_hold_in_proc_and_dev(sandlock, ref, flags):
    attempts = ["grep -q Linux /proc/version", "head -c 1 /dev/zero", "cat /proc/self/stat"]
    guards = ["--fs-hide", "/proc/version", "--fs-deny", "/dev/zero"]
    assert succeeding(sandlock, attempts, "--image", ref, *flags) == attempts
    assert succeeding(sandlock, attempts, "--image", ref, *flags, *guards) == attempts[2:]


def test_a_grant_that_holds_the_store_drops_no_guard(sandlock, ref):
    sandlock("image", "pull", ref).ok()
    flags = ["--image", ref, "--fs-mount", f"/state:{os.environ['XDG_STATE_HOME']}"]
    sandlock.sh("cat /etc/passwd", *flags).ok()
    sandlock.sh("cat /etc/passwd", *flags, "--fs-deny", "/etc/passwd").refused("grant less")


def test_renaming_the_way_to_the_project_frees_no_secret(sandlock, ref, work):
    populate(work, {".env": "secret"})
    script = f"mv {work.parent} /moved; cat /moved/{work.name}/.env {work}/.env"
    flags = ["--image", ref, "--fs-broker", "-w", "."]
    assert "secret" not in sandlock.sh(script, *flags, "--as-project").stdout
    assert "secret" in sandlock.sh(f"cat {work}/.env", *flags).stdout


def test_a_crash_sets_its_layer_aside_if_errors_are_deferred(sandlock, ref):
    process = paused(sandlock, "echo work > /work", "--image", ref, "--on-error", "defer")
    process.kill()
    process.wait()
    process.stdin.close()
    wait_for(lambda: [*states(sandlock).values()] == ["aside"])
