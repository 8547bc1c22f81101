"""The cure for Ubuntu's rule on user namespaces. tests/matrix has AppArmor itself judge it."""

import shlex
import shutil
import subprocess

from support import BUILD, SANDLOCK, has_user_namespaces, require

# The rule's switch is imitated, and a chroot makes the kernel refuse the namespaces.
RESTRICTED = """set -e; mkdir root; mount -t tmpfs none /proc/sys/kernel
    echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
    mount --rbind / root; exec chroot root setpriv --bounding-set=-all "$@" """


def test_check_prints_a_cure_for_sandlock_alone(sandlock):
    require(has_user_namespaces(), "user namespaces")
    restricted = sandlock.under("unshare", "-Urm", "sh", "-c", RESTRICTED, "sh")
    reason = restricted("check", "--json").json()["namespaces"]["reason"]
    assert "sysctl" not in reason
    program, *rest = shlex.split(reason.split("`")[1])
    assert [program, *rest[:3]] == [SANDLOCK, "check", "--apparmor-profile", "|"]
    assert rest[-3:] == ["sudo", "apparmor_parser", "-r"]


def test_the_profile_names_this_program_and_nothing_else(work):
    folder = work / 'a "b" *{c}\n'
    folder.mkdir()
    program = shutil.copy(SANDLOCK, folder)
    profile = subprocess.check_output([program, "check", "--apparmor-profile"], text=True)
    (line,) = (line for line in profile.splitlines() if line.startswith("profile"))
    assert line.split('"')[1].endswith(r"/a\040\042b\042\040\052\173c\175\012/sandlock")
    packaged = (BUILD / "packaging/usr.bin.sandlock").read_text()
    assert profile.replace(line, 'profile sandlock "/usr/bin/sandlock" flags=(unconfined) {') == (
        packaged
    )
