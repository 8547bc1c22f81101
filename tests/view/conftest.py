import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import has_user_namespaces, require


@pytest.fixture(autouse=True)
def namespaces():
    require(has_user_namespaces(), "user namespaces")


@pytest.fixture
def tmpfs_stores():
    """For a test that stores a workspace on a tmpfs of its own."""
    with open(os.memfd_create("probe"), "rb") as file:
        try:
            os.setxattr(file.fileno(), "user.probe", b"")
        except OSError:
            require(False, "extended attributes on tmpfs, which it has from Linux 6.6")


@pytest.fixture
def elsewhere(work):
    """A folder on another file system than `work`."""
    folder = Path(tempfile.mkdtemp(prefix="slt-", dir="/dev/shm"))
    require(folder.stat().st_dev != work.stat().st_dev, "/dev/shm on a file system of its own")
    try:
        os.setxattr(folder, "user.probe", b"")
    except OSError:
        folder.rmdir()
        require(False, "extended attributes in /dev/shm, which tmpfs has from Linux 6.6")
    yield folder
    subprocess.run(["chmod", "-R", "u+rwx", folder], check=True)
    subprocess.run(["rm", "-rf", folder], check=True)
