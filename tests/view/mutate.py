"""mutate.py SEED COUNT [run|links]: changes the current folder at random, but repeatably."""

import contextlib
import os
import random
import shutil
import stat
import sys

NAMES = ["a", "b", "c", "d e", ".f", "g\n", os.fsdecode(b"\xff")]


def entries(folder="."):
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        yield path
        if is_folder(path):
            yield from entries(path)


def is_folder(path):
    return stat.S_ISDIR(os.lstat(path).st_mode)


def remove(path):
    if os.path.lexists(path):
        (shutil.rmtree if is_folder(path) else os.unlink)(path)


def step(dice, links):
    paths = list(entries())
    folders = [".", *filter(is_folder, paths)]
    files = [path for path in paths if stat.S_ISREG(os.lstat(path).st_mode)]
    fresh = f"{dice.choice(folders)}/{dice.choice(NAMES)}"
    action = dice.choice(
        ["file"] * 5
        + ["folder"] * 4
        + ["symlink", "fifo", "remove", "append", "truncate", "open", "rename", "link"]
        + ["chmod", "date", "tag", "untag"]
    )
    if action in ("file", "folder", "symlink", "fifo"):
        remove(fresh)
    if action == "file":
        with open(fresh, "wb") as file:
            file.write(dice.randbytes(dice.choice([0, 5, 70_000])))
    elif action == "folder":
        os.mkdir(fresh)
    elif action == "symlink":
        os.symlink(dice.choice(["a", "..", "../b/c", "/nowhere"]), fresh)
    elif action == "fifo":
        os.mkfifo(fresh)
    elif action == "remove" and paths:
        remove(dice.choice(paths))
    elif action == "chmod":
        os.chmod(dice.choice(files + folders), dice.choice([0o700, 0o751, 0o777, 0o1755]))
    elif action == "date":
        when = dice.randrange(10**18)
        os.utime(dice.choice([".", *paths]), ns=(when, when), follow_symlinks=False)
    elif action == "tag":
        os.setxattr(dice.choice(files + folders), "user.tag", dice.randbytes(3))
    elif action == "untag":
        with contextlib.suppress(OSError):
            os.removexattr(dice.choice(files + folders), "user.tag")
    elif files:
        change_file(dice, action, dice.choice(files), fresh, links)


def change_file(dice, action, path, fresh, links):
    if action == "append":
        with open(path, "ab") as file:
            file.write(b"more")
    elif action == "truncate":
        os.truncate(path, dice.choice([1, 200_000]))
    elif action == "open":
        os.close(os.open(path, os.O_WRONLY))
    elif action == "rename" and not (os.path.lexists(fresh) and is_folder(fresh)):
        # overlayfs may give ESTALE for a rename between two names of one file.
        if fresh != path and os.path.lexists(fresh) and os.lstat(fresh).st_nlink > 1:
            os.unlink(fresh)
        os.rename(path, fresh)
    elif action == "link" and links and not os.path.lexists(fresh):
        os.link(path, fresh)


def main():
    dice = random.Random(sys.argv[1])
    # The first tree has no hard links, since overlayfs splits those.
    is_the_run = len(sys.argv) > 3
    for _ in range(int(sys.argv[2])):
        step(dice, "links" in sys.argv)
    for path in reversed([".", *entries()]):
        if not is_the_run:
            when = dice.randrange(10**18)
            os.utime(path, ns=(when, when), follow_symlinks=False)
        elif dice.random() < 0.15 and not os.path.islink(path):
            os.chmod(path, dice.choice([0, 0o400, 0o555]))


if __name__ == "__main__":
    main()
