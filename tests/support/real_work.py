"""The job that an installed copy must do: a build and a commit in a guarded project."""

import subprocess
from pathlib import Path

from .host import tool

MAKEFILE = """\
all:
\tgcc hello.c -o hello
\t./hello > out
\t! cat {outside}/secret
\tgit add hello.c out
\tgit -c user.name=t -c user.email=t@example.com commit -qm built
"""


def build_and_commit(program: Path | str, work: Path, outside: Path, *flags: str) -> None:
    for name in ("gcc", "git"):
        tool(name)
    subprocess.run(["git", "init", "-q", work], check=True)
    (work / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("built"); }\n')
    (work / "Makefile").write_text(MAKEFILE.format(outside=outside))
    command = [str(program), "run", *flags, "--", tool("make")]
    subprocess.run(command, check=True, cwd=work, stdin=subprocess.DEVNULL)
    assert subprocess.check_output(["git", "-C", work, "show", "HEAD:out"]) == b"built\n"
