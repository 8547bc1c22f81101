"""Repositories for the tests of -p project."""

import subprocess

from profiles.helpers import put

IDENTITY = "[user]\n\tname = Tester\n\temail = tester@example.com\n"


def git(*arguments, cwd=None):
    command = ["git", "-c", "protocol.file.allow=always", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def commit_all(cwd=None):
    git("add", "-A", cwd=cwd)
    git("commit", "-qm", "more", cwd=cwd)


def make_repository(folder, *flags):
    git("init", "-qb", "main", *flags, folder)
    put(folder / "README", "one\n")
    put(folder / "sub/file", "one\n")
    commit_all(folder)
    return folder
