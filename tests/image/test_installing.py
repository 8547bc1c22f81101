"""apt-get and pip, in an image of Debian's own packages, from repositories on loopback."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.images import Image, file, folder, tar
from support.repository import serve_folder, write_wheel

WANTED = ["apt", "coreutils", "dash", "diffutils", "libc-bin", "python3-venv", "sed", "tar"]
UNNEEDED = re.compile(r"/usr/share/(doc|man|locale|info)|/usr/lib/.*/gconv|/etc/apt/.*\.d/.")
UNSTATED = ["bin", "sbin", "lib", "lib64", "usr/bin/sh", "usr/share/python-wheels"]
UNSTATED += ["etc/ssl/certs/ca-certificates.crt"]  # a newer pip loads it even for plain HTTP


def query(*args):
    return subprocess.run(["dpkg-query", *args], capture_output=True, text=True).stdout


def debian():
    """The layers of those packages, and of all that they depend on, as they are installed here."""
    rows = query("-Wf", "${db:Status-Status} ${Package} ${Pre-Depends}, ${Depends}\n").splitlines()
    installed = [re.sub(r"\(.*?\)|:any|[,|]", " ", row).split() for row in rows]
    needs = {row[1]: row[2:] for row in installed if row[0] == "installed"}
    packages, pending = set(), list(WANTED)
    while pending:
        if (name := pending.pop()) in needs and name not in packages:
            packages.add(name)
            pending += needs[name]
    listed = [path for path in query("-L", *packages).splitlines() if path.startswith("/")]
    listed += [f"/{name}" for name in UNSTATED]
    real = {str(Path(path).parent.resolve() / Path(path).name) for path in listed}
    paths = [p[1:] for p in sorted(real) if os.access(p, os.R_OK) and not UNNEEDED.match(p)]
    command = ["tar", "-cC/", "--no-recursion", "-T-"]
    state = [
        *map(folder, ["var/lib/dpkg/info", "var/lib/dpkg/updates", "var/lib/apt/lists/partial"]),
        file("var/lib/dpkg/status"),
        file("etc/passwd", "root:x:0:0::/root:/bin/sh\n_apt:x:42:65534::/nonexistent:/bin/false\n"),
        file("etc/group", "root:x:0:\nadm:x:4:\n"),
    ]
    return subprocess.check_output(command, input="\n".join(filter(None, paths)).encode()), tar(
        state
    )


def fill_repository(place):
    files = {
        "DEBIAN/control": "Package: tool\nVersion: 1\nArchitecture: all\n"
        "Maintainer: x\nDescription: x\n",
        "DEBIAN/postinst": "#!/bin/sh -e\ninstall -d -o _apt -g adm /var/log/tool\n",
        "usr/bin/tool": "#!/bin/sh\necho from apt\n",
    }
    for name, text in files.items():
        (place / "tool" / name).parent.mkdir(parents=True, exist_ok=True)
        (place / "tool" / name).write_text(text)
        (place / "tool" / name).chmod(0o555)
    build = "dpkg-deb --root-owner-group -b tool tool.deb && dpkg-scanpackages . > Packages"
    subprocess.run(build, shell=True, cwd=place, check=True, capture_output=True)
    write_wheel(place)


@pytest.fixture
def repository(outside):
    fill_repository(outside)
    with serve_folder(outside) as place:
        yield place


def test_a_snapshot_keeps_what_apt_and_pip_install(sandlock, private, repository):
    reference = Image(*debian(), packing="").layout(private / "oci")
    script = f"""set -e
        echo 'deb [trusted=yes] http://{repository} ./' > /etc/apt/sources.list
        apt-get update; apt-get install -y tool
        python3 $(echo /usr/share/python-wheels/pip-*.whl)/pip install --break-system-packages \\
            --no-index --find-links http://{repository}/ thing"""
    flags = ["--user", "0:0", "--net-allow", repository, "--on-exit", "keep", "--name", "w"]
    sandlock.sh(script, "--image", reference, *flags, timeout=150).ok()
    sandlock("snapshot", "w", "env").ok()
    used = sandlock.sh("tool; python3 -m thing; dpkg -s tool", "--from", "env").ok().stdout
    assert used.startswith("from apt\nfrom pip\n") and "install ok installed" in used
    assert sandlock.sh("tool", "--image", reference).returncode == 127
