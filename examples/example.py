"""A captured run, a timeout, a sandbox that stays up, and a terminal."""

from sandlock import ExitReason, Sandbox

sandbox = Sandbox(clean_env=True)

result = sandbox.run(["tr", "a-z", "A-Z"], input=b"hello\n")
print("captured:", result.stdout.decode(), end="")

result = sandbox.run(["sh", "-c", "echo begun; sleep 60"], timeout=1)
if result.reason is ExitReason.TIMEOUT:
    print("timed out after:", result.stdout.decode(), end="")

with sandbox:
    sandbox.run(["sh", "-c", "echo kept > $TMPDIR/note"])
    print("same sandbox:", sandbox.run(["sh", "-c", "cat $TMPDIR/note"]).stdout.decode(), end="")

    with sandbox.terminal(["stty", "size"], rows=30, cols=100) as terminal:
        print("terminal:", b"".join(iter(terminal.read, b"")).decode().strip())
