const assert = require("node:assert/strict");
const { createHash, randomBytes } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const { text } = require("node:stream/consumers");

const { DAEMON, isAlive, readUntil, sh, testBoth, waitFor } = require("./helpers.js");

const isWriting = (pid) => /pipe_write/.test(fs.readFileSync(`/proc/${pid}/wchan`, "utf8"));

testBoth("pipes carry any bytes", async (box) => {
  const data = randomBytes(8 << 20);
  const child = await box.spawn(["sha256sum"]);
  child.stdin.end(data);
  assert((await child.wait()).success);
  assert.equal(await text(child.stdout), `${createHash("sha256").update(data).digest("hex")}  -\n`);
  await child[Symbol.asyncDispose]();
});

testBoth("a reader that stops holds the command up, and loses nothing", async (box) => {
  const child = await box.spawn(["head", "-c", "50000000", "/dev/zero"]);
  await waitFor(() => child.stdout.readableLength > 0 && isWriting(child.pid));
  assert(child.stdout.readableLength < 1 << 20);
  let total = 0;
  for await (const chunk of child.stdout) total += chunk.length;
  assert.equal(total, 50_000_000);
  assert((await child.wait()).success);
});

testBoth("a command that does not read holds the writer up", async (box) => {
  const child = await box.spawn(sh("while [ ! -e go ]; do sleep 0.01; done; wc -c"));
  assert.equal(child.stdin.write(Buffer.alloc(1 << 20)), false);
  assert(child.stdin.writableLength > 0);
  fs.writeFileSync("go", "");
  await once(child.stdin, "drain");
  child.stdin.end();
  assert.equal(await text(child.stdout), "1048576\n");
  await child.wait();
});

testBoth("a broken pipe fails the write, and not the host", async (box) => {
  const child = await box.spawn(sh("exec 0<&-; echo closed; exec sleep 600"));
  await readUntil(child.stdout, "closed");
  const error = await new Promise((resolve) => child.stdin.write("x", resolve));
  assert.equal(error.code, "EPIPE");
  await child.signal("SIGUSR1");
  assert.equal((await child.wait()).signal, 10);
});

testBoth("a stream can be a file, or captured", async (box) => {
  const file = fs.openSync("out", "w");
  const options = { input: "in", stdout: file, stderr: "capture" };
  const spawning = box.spawn(sh("cat; echo err >&2"), options);
  fs.closeSync(file); // at once, as is usual with child_process
  const child = await spawning;
  assert.deepEqual([child.stdin, child.stdout, child.stderr], [null, null, null]);
  assert.equal((await child.wait()).stderr.toString(), "err\n");
  assert.equal(fs.readFileSync("out", "utf8"), "in");
});

testBoth("disposing ends the tree, also what an exited command left", async (box) => {
  for (const rest of ["wait", "read x"]) {
    const child = await box.spawn(sh(DAEMON + rest));
    const pid = await readUntil(child.stdout, "\n");
    if (rest !== "wait") await (child.stdin.end(), child.wait());
    await child[Symbol.asyncDispose]();
    assert(!isAlive(pid) && child.stdout.destroyed);
    assert.equal((await child.wait()).reason, rest === "wait" ? "killed" : "exited");
  }
});

testBoth("a kill overtakes a patient terminate", async (box) => {
  const child = await box.spawn(sh(`${DAEMON} wait`));
  const pid = await readUntil(child.stdout, "\n");
  const results = await Promise.all([child.terminate(600_000), child.kill()]);
  assert(!isAlive(pid) && results.every((result) => result.reason === "killed"));
});

testBoth("a terminal has job control", async (box) => {
  const shell = await box.terminal(["bash", "--norc"], { env: { PS1: "> " } });
  await shell.resize(30, 100);
  await shell.write("stty size; sleep 600\n");
  await readUntil(shell.output, "30 100");
  const name = (pid) => isAlive(pid) && fs.readFileSync(`/proc/${pid}/comm`, "utf8");
  await waitFor(async () => name((await shell.foreground()).pgid) === "sleep\n");
  assert.equal((await shell.foreground()).inputWaiting, false);
  await shell.signalForeground("SIGINT");
  await waitFor(async () => (await shell.foreground()).inputWaiting);
  await shell.write("exit 7\n");
  assert.equal((await shell.wait()).exitCode, 7);
  assert.equal((await shell.foreground()).pgid, 0);
  await assert.rejects(shell.write("late"));
});

testBoth("a long write to a terminal waits for it, or fails at its end", async (box) => {
  const reader = await box.terminal(sh("stty raw -echo; echo ready; head -c 300000 | wc -c"));
  await readUntil(reader.output, "ready");
  await reader.write("x".repeat(300_000));
  await readUntil(reader.output, "300000");
  await reader.wait();

  const deaf = await box.terminal(sh("stty raw -echo; echo ready; exec sleep 600"));
  await readUntil(deaf.output, "ready");
  await Promise.all([assert.rejects(deaf.write("x".repeat(300_000))), deaf.kill()]);
});

testBoth("a missing program has no pid", async (box) => {
  for (const child of [await box.spawn(["absent"]), await box.terminal(["absent"])]) {
    assert.equal(child.pid, undefined);
    assert.equal((await child.wait()).status, 127);
    assert.equal(await text(child.stdout ?? child.output), "");
  }
});
