// Run by sdk/test_javascript.py, which starts the server.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as e2b from "e2b";

// Without both, the SDK would talk to the hosted service.
for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) {
  assert.match(process.env[name] ?? "", /^http:\/\/127\.0\.0\.1:\d+$/);
}

const { Sandbox } = e2b;
const bytes = (text) => new TextEncoder().encode(text);

async function until(probe) {
  const deadline = Date.now() + 30_000;
  while (!(await probe())) {
    assert.ok(Date.now() < deadline, `timed out waiting for ${probe}`);
    await sleep(10);
  }
}

async function isRunning(sandbox, command) {
  const { stdout } = await sandbox.commands.run("ps -eo args=");
  return stdout.split("\n").includes(command);
}

function withSandbox(name, body) {
  test(name, { timeout: 60_000 }, async () => {
    const sandbox = await Sandbox.create({ envs: { WIDE: "sandbox" }, metadata: { "a b": name } });
    try {
      await body(sandbox);
    } finally {
      await sandbox.kill();
    }
  });
}

withSandbox("life & cycle", async (sandbox) => {
  const other = await Sandbox.create();
  const pages = Sandbox.list({ limit: 1 });
  const ids = [];
  while (pages.hasNext) ids.push(...(await pages.nextItems()).map((each) => each.sandboxId));
  assert.deepEqual(ids, [other.sandboxId, sandbox.sandboxId]);
  const found = await Sandbox.list({ query: { metadata: { "a b": "life & cycle" } } }).nextItems();
  assert.deepEqual(
    found.map((each) => each.sandboxId),
    [sandbox.sandboxId],
  );

  const again = await Sandbox.connect(other.sandboxId);
  await again.setTimeout(900_000);
  assert.ok((await again.getInfo()).endAt - Date.now() > 800_000);
  const running = await again.commands.run("sleep 1000", { background: true });
  const interrupted = assert.rejects(running.wait(), /was not found/);
  assert.equal(await again.kill(), true);
  await interrupted;
  assert.equal(await other.kill(), false);
  assert.equal(await other.isRunning(), false);
  await assert.rejects(other.getInfo(), e2b.SandboxNotFoundError);
  await assert.rejects(other.commands.run("true"), e2b.SandboxNotFoundError);
});

withSandbox("errors", async (sandbox) => {
  await assert.rejects(Sandbox.create({ apiKey: "e2b_00" }), e2b.AuthenticationError);
  await assert.rejects(Sandbox.create("missing"), /not 'base' or a profile/);
  await assert.rejects(sandbox.commands.run("id", { user: "root" }), /rootless/);
  await assert.rejects(e2b.Volume.create("disk"), /does not support/);
  await assert.rejects(sandbox.commands.run("exit 3"), { exitCode: 3 });
});

withSandbox("commands", async (sandbox) => {
  const result = await sandbox.commands.run("echo $WIDE $OWN; echo é >&2", {
    envs: { OWN: "own" },
  });
  assert.deepEqual([result.stdout, result.stderr], ["sandbox own\n", "é\n"]);
  const cat = await sandbox.commands.run("cat", { background: true, stdin: true });
  assert.deepEqual(
    (await sandbox.commands.list()).map((each) => each.pid),
    [cat.pid],
  );
  await sandbox.commands.sendStdin(cat.pid, "typed");
  await sandbox.commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, "typed");
});

withSandbox("a timeout ends a daemonised child", async (sandbox) => {
  const options = { background: true, timeoutMs: 1500 };
  const handle = await sandbox.commands.run("setsid -f sleep 1011; echo up; sleep 1000", options);
  await assert.rejects(handle.wait(), e2b.TimeoutError);
  assert.equal(handle.stdout, "up\n");
  await until(async () => !(await isRunning(sandbox, "sleep 1011")));
});

withSandbox("a reconnect gets what it missed", async (sandbox) => {
  const script = "read; echo missed; touch said; read";
  const handle = await sandbox.commands.run(script, { background: true, stdin: true });
  await handle.disconnect();
  await sandbox.commands.run("true");
  await sandbox.commands.sendStdin(handle.pid, "\n");
  await until(() => sandbox.files.exists("said"));
  const again = await sandbox.commands.connect(handle.pid);
  await sandbox.commands.sendStdin(handle.pid, "\n");
  assert.equal((await again.wait()).stdout, "missed\n");
});

withSandbox("Ctrl-C in a terminal across a reconnect", async (sandbox) => {
  let screen = "";
  const onData = (data) => (screen += Buffer.from(data));
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData, timeoutMs: 0 });
  await sandbox.pty.sendInput(terminal.pid, bytes("sleep 1012\n"));
  await until(() => isRunning(sandbox, "sleep 1012"));
  await terminal.disconnect();
  const again = await sandbox.pty.connect(terminal.pid, { onData });
  await sandbox.pty.sendInput(terminal.pid, bytes("\x03"));
  await until(async () => !(await isRunning(sandbox, "sleep 1012")));
  await sandbox.pty.resize(terminal.pid, { cols: 101, rows: 31 });
  await sandbox.pty.sendInput(terminal.pid, bytes("echo $? $(stty size); exit\n"));
  await again.wait();
  assert.match(screen, /130 31 101/);
});

withSandbox("files", async ({ files }) => {
  await files.write([
    { path: 'a/q"é', data: "one" },
    { path: "a/b/empty", data: "" },
  ]);
  assert.deepEqual([await files.read('a/q"é'), await files.read("a/b/empty")], ["one", ""]);
  const listed = await files.list("a", { depth: 2 });
  assert.deepEqual(
    listed.map((each) => each.type),
    ["dir", "file", "file"],
  );
  for (const options of [{}, { gzip: true }, { useOctetStream: true }]) {
    const data = randomBytes(3_000_000);
    await files.write("bytes", new Blob([data]), options);
    assert.ok(data.equals(await files.read("bytes", { format: "bytes" })));
  }
  await files.write("streamed", new Blob(["flow"]).stream(), { metadata: { kind: "note" } });
  const info = await files.getInfo("streamed");
  assert.deepEqual([info.size, info.metadata], [4, { kind: "note" }]);
  assert.deepEqual([await files.makeDir("c"), await files.makeDir("c")], [true, false]);
  await files.rename("a", "c/a");
  await files.remove("c");
  await assert.rejects(files.read("c/a/b/empty"), e2b.FileNotFoundError);
});

withSandbox("watch", async ({ files }) => {
  const events = [];
  const onEvent = (event) => events.push(`${event.type} ${event.name}`);
  const watch = await files.watchDir("~", onEvent, { recursive: true });
  await files.write("new/file", "text");
  await until(() => events.includes("create new/file"));
  await files.remove("new");
  await until(() => events.includes("remove new"));
  await watch.stop();
});

withSandbox("signed URLs", async (sandbox) => {
  const body = new FormData();
  body.append("file", new Blob(["signed"]));
  assert.equal((await fetch(await sandbox.uploadUrl("a b"), { method: "POST", body })).status, 200);
  const url = await sandbox.downloadUrl("a b", { useSignatureExpiration: 100 });
  assert.equal(await (await fetch(url)).text(), "signed");
  assert.equal((await fetch(url, { method: "POST", body })).status, 401);
});

withSandbox("pauses, snapshots & forks", async (sandbox) => {
  await sandbox.files.write("/srv/state", "first");
  assert.equal(await sandbox.pause(), true);
  assert.equal((await sandbox.getInfo()).state, "paused");
  await sandbox.connect();
  const { snapshotId } = await sandbox.createSnapshot();
  assert.equal((await sandbox.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  for (const other of [await Sandbox.create(snapshotId), ...(await sandbox.fork())]) {
    assert.equal(await other.files.read("/srv/state"), "first");
    await other.kill();
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal((await sandbox.getMetrics()).length, 1);
  await sandbox.updateNetwork({ denyOut: [e2b.ALL_TRAFFIC] });
});
