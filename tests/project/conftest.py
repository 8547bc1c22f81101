"""Every test here runs in a repository, with a home that has an identity for git."""

import pytest

from profiles.helpers import put
from project.helpers import IDENTITY, make_repository
from support import has_user_namespaces, require


@pytest.fixture(autouse=True)
def repository(work, home):
    require(has_user_namespaces(), "user namespaces")
    put(home / ".gitconfig", IDENTITY)
    return make_repository(work)


@pytest.fixture
def sandlock(sandlock, guards_by):
    return sandlock.in_container() if guards_by == "broker" else sandlock


@pytest.fixture
def inside(sandlock):
    """inside(script, *flags) runs a shell line under -p project."""
    return lambda script, *flags, **options: sandlock.sh(script, "-p", "project", *flags, **options)
