"""The oldest Python SDK that reads E2B_SANDBOX_URL. After `connect` it sends only a token."""

import e2b

first = e2b.Sandbox.create()
first.files.write("file", "kept")
assert first.beta_pause() in (None, True)
again = e2b.Sandbox.connect(first.sandbox_id)
assert again.is_running() and again.commands.run("cat file").stdout == "kept"
assert again.kill() and not again.is_running()
