const assert = require("node:assert/strict");
const fs = require("node:fs");

const sandlock = require("sandlock");
const { PolicyError, Sandbox, SandboxError, run } = sandlock;

const { DAEMON, contentOf, isAlive, sh, testBoth, testInFolder, within } = require("./helpers.js");

testBoth("a run captures bytes", async (box) => {
  const input = Buffer.from([0, 255, 10]);
  const result = await box.run(sh("cat; echo $A >&2; exit 3"), { input, env: { A: "é" } });
  assert.deepEqual(result.stdout, input);
  assert.equal(result.stderr.toString(), "é\n");
  const { success, reason, exitCode, signal, status } = result;
  assert.deepEqual([success, reason, exitCode, signal, status], [false, "exited", 3, null, 3]);
});

testBoth("output past the limit is dropped, and the result says so", async (box) => {
  const result = await box.run(["seq", "100000"], { captureLimit: 4 });
  assert.equal(result.stdout.toString(), "1\n2\n");
  assert(result.success && result.stdoutTruncated && !result.stderrTruncated);
});

testBoth("a missing program is a result", async (box) => {
  const result = await box.run(["no-such-program"]);
  assert.deepEqual([result.reason, result.status], ["setup_failed", 127]);
  assert.match(result.error, /no-such-program/);
});

testBoth("a timeout ends the tree", async (box) => {
  const result = await box.run(sh(`${DAEMON} wait`), { timeout: 1000 });
  assert.equal(result.reason, "timeout");
  assert(!isAlive(result.stdout));
});

testBoth("a cancel ends the tree before it rejects, and is no timeout", async (box) => {
  const controller = new AbortController();
  const options = { signal: controller.signal, timeout: 600_000 };
  const running = box.run(sh(`exec >pid; ${DAEMON} wait`), options);
  const pid = await contentOf("pid");
  assert(isAlive(pid));
  controller.abort();
  await assert.rejects(running, { name: "AbortError" });
  assert(!isAlive(pid));
});

testBoth("a cancel at any instant leaves nothing", async (box) => {
  const reason = new Error("mine");
  await assert.rejects(box.run(sh("echo >ran"), { signal: AbortSignal.abort(reason) }), reason);
  assert(!fs.existsSync("ran"));
  for (let turns = 0; turns < 300; turns += 10) {
    const controller = new AbortController();
    const start = box[["run", "spawn", "terminal"][turns % 3]].bind(box);
    const begun = start(sh("echo $$ >>pids; exec sleep 600"), { signal: controller.signal });
    const ended = assert.rejects(
      begun.then((child) => child.wait()),
      reason,
    );
    for (let turn = 0; turn < turns * 5; turn++) await new Promise(setImmediate);
    controller.abort(reason);
    await ended;
  }
  const pids = fs.existsSync("pids") ? fs.readFileSync("pids", "utf8").trim().split("\n") : [];
  assert.deepEqual(pids.filter(Boolean).filter(isAlive), []);
});

testInFolder("what is not granted is refused", async () => {
  const refused = await run(sh("echo >made"), { explain: true });
  assert.deepEqual(refused.denials[0].allow, ["-w", process.cwd()]);
  fs.writeFileSync("p.toml", '[filesystem]\nwrite = ["."]\n[program]\nclean_env = true\n');
  process.env.MINE = "passed";
  const line = sh("echo >made; echo $MINE");
  assert.equal((await run(line, { profileFiles: ["p.toml"] })).stdout.toString(), "\n");
  assert(fs.existsSync("made"));
  const overridden = await run(line, { profileFiles: ["p.toml"], cleanEnv: false });
  assert.equal(overridden.stdout.toString(), "passed\n");
});

testInFolder("a sandbox has the folder and the environment of the call", async () => {
  const folder = process.cwd();
  process.env.WHEN = "before";
  const running = run(sh("echo $WHEN; pwd"), { fsReadable: ["."] });
  process.env.WHEN = "after";
  process.chdir("/");
  assert.equal((await running).stdout.toString(), `before\n${folder}\n`);
});

testInFolder("bad input is refused by name, with no value in the message", async () => {
  const cases = [
    ["true", {}, /must be an array/],
    [[], {}, /no program/],
    [[1], {}, /expected a string/],
    [["a\0token"], {}, /NUL/],
    [["true"], { fsWriteable: ["."] }, /no option 'fsWriteable'/],
    [["true"], { stdout: "pipe" }, /no option 'stdout'/],
    [["true"], { isolate: "false" }, /isolate: expected true or false/],
    [["true"], { maxMemory: "lots" }, /max_memory/],
    [["true"], { timeout: 0 }, /timeout/],
    [["true"], { timeout: NaN }, /timeout must be a number/],
    [["true"], { timeout: Infinity }, /up to 3650d/],
    [["true"], { env: { "A=B": "token" } }, /env: a key holds '='/],
    [["true"], { env: new Map([["A", "token"]]) }, /env: expected an object/],
    [["true"], { env: { PATH: undefined } }, /use cleanEnv/],
    [["true"], { input: 7 }, /Uint8Array/],
    [["true"], { onAccess: "yes" }, /expected a function/],
    [["true"], { fsReadable: ["absent"] }, /absent/],
  ];
  for (const [argv, options, message] of cases) {
    await assert.rejects(run(argv, options), (error) => {
      assert(error instanceof PolicyError, error);
      assert.match(error.message, message);
      return !error.message.includes("token");
    });
  }
  await assert.rejects(Sandbox.connect("absent"), SandboxError);
});

testInFolder("every option of the table is one of ours", () =>
  within({}, async (sandbox) => {
    const names = Object.keys((await sandbox.inspect()).policy);
    const options = names.map((name) => [name.replace(/_(.)/g, (_, c) => c.toUpperCase())]);
    assert(names.length > 50 && (await run(["true"], Object.fromEntries(options))).success);
  }),
);

testInFolder("only close commits", async () => {
  const write = (name) => (sandbox) => sandbox.run(sh(`echo >${name}`)).then(() => sandbox);
  const disposed = await within({ workdir: "." }, write("left"));
  const { workspace } = await disposed.close();
  assert(!fs.existsSync("left"));
  await sandlock.commitWorkspace(workspace);
  assert(fs.existsSync("left"));

  const sandbox = await write("closed")(await Sandbox.start({ workdir: "." }));
  for (const wrong of [false, { commit: false }, { success: "false" }]) {
    await assert.rejects(sandbox.close(wrong), PolicyError);
  }
  const snapshot = await sandbox.snapshot();
  assert((await run(["cat", "closed"], { fromSnapshot: snapshot, onExit: "abort" })).success);
  await sandlock.discardWorkspace(snapshot);
  assert.deepEqual((await sandbox.close()).changes, [{ kind: "A", path: "closed" }]);
  assert(fs.existsSync("closed"));
  await assert.rejects(sandbox.run(["true"]), SandboxError);
});

testInFolder(
  "a connected handle leaves the sandbox up, and its owner ends the daemons",
  async () => {
    const pid = await within({ name: "box", fsWritable: ["."], grace: 0 }, async (owner) => {
      const guest = await Sandbox.connect("box");
      await guest.run(sh(`exec >pid 2>&1; ${DAEMON}`));
      await guest[Symbol.asyncDispose]();
      assert((await owner.run(["kill", "-0", (await contentOf("pid")).trim()])).success);
      return contentOf("pid");
    });
    assert(!isAlive(pid));
  },
);
