"""Inspect's own checks of a provider, on this machine's programs and in an image."""

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from support.images import Image, busybox, folder, symlink, tar

pytestmark = pytest.mark.anyio

# docs/inspect.md lists them.
NEED_A_SECOND_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    usr = tar([folder("usr"), symlink("usr/bin", "../bin")])
    return Image(busybox(), usr).layout(tmp_path_factory.mktemp("layout"))


@pytest.fixture(params=["host", "image"])
async def sandbox_env(request, start, image):
    if request.node.originalname in NEED_A_SECOND_USER:
        request.applymarker(pytest.mark.xfail(reason="a sandbox has one user", strict=True))
    return await start(image if request.param == "image" else None)
