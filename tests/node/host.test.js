const assert = require("node:assert/strict");
const { once } = require("node:events");
const fs = require("node:fs");
const { Worker } = require("node:worker_threads");

const { run, spawn } = require("sandlock");

const { count, isAlive, sh, testBoth, testInFolder, waitFor, within } = require("./helpers.js");

testBoth("a hundred commands at once need no more threads than one", async (box) => {
  await box.run(["true"]);
  const [threads, descriptors] = [count("task"), count("fd")];
  const children = await Promise.all(Array.from({ length: 100 }, () => box.spawn(["cat"])));
  assert.equal(count("task"), threads);
  await fs.promises.stat("."); // and they leave Node's pool free
  await Promise.all(children.map((child) => child[Symbol.asyncDispose]()));
  await waitFor(() => count("fd") <= descriptors);
});

testBoth("runs leave no descriptor and no child", async (box) => {
  await box.run(["true"]);
  const children = () => fs.readFileSync(`/proc/self/task/${process.pid}/children`, "utf8");
  const [descriptors, before] = [count("fd"), children()];
  await Promise.all(Array.from({ length: 100 }, () => box.run(["true"])));
  await waitFor(() => count("fd") <= descriptors);
  assert.equal(children(), before);
});

testInFolder("handles that nobody disposes of do not pile up", () =>
  within({}, async (sandbox) => {
    const options = { stdin: "ignore", stdout: "ignore", stderr: "ignore" };
    for (let at = 0; at < 800; at++) await (await sandbox.spawn(["true"], options)).wait();
    assert(count("fd") < 1200, count("fd"));
  }),
);

// Only the loop can continue the supervisor, so a call that held it up would fail or never end.
testInFolder("the event loop runs while a supervisor does not answer", () =>
  within({ adjustable: true, workdir: ".", onError: "abort" }, async (sandbox) => {
    const { supervisor_pid: supervisor } = await sandbox.inspect();
    const terminal = await sandbox.terminal(["cat"]);
    const calls = [
      () => sandbox.run(["true", ...Array(10).fill("x".repeat(100_000))]),
      () => sandbox.spawn(["true"]),
      () => sandbox.terminal(["true"]),
      () => sandbox.inspect(),
      () => sandbox.allow({ netAllow: ["127.0.0.1:1"] }),
      () => terminal.resize(5, 5),
      () => terminal.foreground(),
      () => terminal.kill(),
    ];
    for (const call of calls) {
      process.kill(supervisor, "SIGSTOP");
      await waitFor(() => /\) T/.test(fs.readFileSync(`/proc/${supervisor}/stat`, "utf8")));
      const answer = call();
      for (let turn = 0; turn < 100; turn++) await new Promise(setImmediate);
      process.kill(supervisor, "SIGCONT");
      await answer;
    }
  }),
);

testInFolder("a worker's commands end with it", async () => {
  const script = `
    const { Sandbox, spawn } = require("sandlock");
    (async () => {
      const sandbox = await Sandbox.start({ onEvent() {}, onAccess() {} });
      const children = [await spawn(["sleep", "600"]), await sandbox.spawn(["sleep", "600"])];
      require("node:worker_threads").parentPort.postMessage(children.map((child) => child.pid));
      for (;;) await sandbox.run(["true"]);
    })();`;
  for (let round = 0; round < 5; round++) {
    const worker = new Worker(script, { eval: true });
    const [pids] = await once(worker, "message");
    assert(pids.every(isAlive));
    await worker.terminate();
    await waitFor(() => !pids.some(isAlive));
  }
  assert((await run(sh("true"))).success);
});

testInFolder("so do those that it was only starting", async () => {
  const script = `
    const { Sandbox, run, spawn } = require("sandlock");
    for (const begun of [Sandbox.start(), run(["sleep", "600"]), spawn(["sleep", "600"])]) begun.then();
    require("node:worker_threads").parentPort.postMessage("begun");`;
  const children = () =>
    fs.readdirSync("/proc/self/task").map((task) => `/proc/self/task/${task}/children`);
  for (let round = 0; round < 20; round++) {
    const worker = new Worker(script, { eval: true });
    await once(worker, "message");
    for (let turn = 0; turn < round * 200; turn++) await new Promise(setImmediate);
    await worker.terminate();
  }
  await waitFor(() => children().every((list) => fs.readFileSync(list, "utf8") === ""));
});

testInFolder("output that nobody reads holds no descriptor, and is still there", async () => {
  await run(["true"]);
  const descriptors = count("fd");
  const child = await spawn(["echo", "kept"]);
  await child.wait();
  await waitFor(() => count("fd") <= descriptors);
  assert.equal(child.stdout.read().toString(), "kept\n");
});
