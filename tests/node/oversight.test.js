const assert = require("node:assert/strict");
const { once } = require("node:events");
const fs = require("node:fs");

const { Sandbox, run, spawn } = require("sandlock");

const { sh, testInFolder, within } = require("./helpers.js");

function makeFiles(...names) {
  for (const name of names) fs.writeFileSync(name, `${name}\n`);
}

testInFolder("onAccess decides", async () => {
  makeFiles("yes", "no", "odd", "throws");
  const asked = [];
  const onAccess = async (request) => {
    const name = request.target.split("/").pop();
    asked.push(request);
    await fs.promises.stat("."); // Node's pool is free meanwhile
    if (name === "throws") throw new Error("mine");
    return { yes: "sandbox", no: false, odd: "yes" }[name];
  };
  const warned = once(process, "warning");
  const result = await run(["cat", "yes", "yes", "no", "odd", "throws"], { onAccess });
  assert.equal(result.stdout.toString(), "yes\nyes\n");
  const about = asked.filter((request) => request.target === `${process.cwd()}/yes`);
  assert.deepEqual(
    about.map((request) => request.allow),
    [["-r", about[0].target]],
  );
  assert.match((await warned)[0].detail, /mine/);
});

testInFolder("a question that is never answered does not hold up the end", async () => {
  makeFiles("file");
  const controller = new AbortController();
  const onAccess = () => new Promise(() => controller.abort());
  const running = run(["cat", "file"], { onAccess, signal: controller.signal });
  await assert.rejects(running, { name: "AbortError" });
});

testInFolder("every event has come by the end", async () => {
  const events = [];
  const onEvent = async (event) => events.push(await Promise.resolve(event));
  await run(sh("/bin/true; echo >refused"), { onEvent, adjustable: true });
  const kinds = events.map((event) => event.event);
  assert.deepEqual([kinds[0], kinds.at(-1)], ["start", "end"]);
  assert(events.some((event) => event.event === "exec" && event.path.endsWith("/true")));
  assert(events.some((event) => event.event === "refusal" && event.target.endsWith("/refused")));
});

testInFolder("the rules change, and a connected handle hears of it", async () => {
  makeFiles("file");
  const kinds = [];
  await within({ adjustable: true }, async (sandbox) => {
    const guest = await Sandbox.connect(sandbox.name, { onEvent: (one) => kinds.push(one.event) });
    const canRead = async () => (await sandbox.run(["cat", "file"])).success;
    assert(!(await canRead()));
    await guest.allow({ fsReadable: ["file"] });
    assert(await canRead());
    await sandbox.revoke({ fsReadable: ["file"] });
    assert(!(await canRead()));
    await assert.rejects(sandbox.allow({ maxMemory: "1G" }), /cannot change/);
    await guest.close();
  });
  assert.deepEqual(
    kinds.filter((kind) => /allow|revoke|end/.test(kind)),
    ["allow", "revoke", "end"],
  );
});

testInFolder("onEvent may kill the command", async () => {
  const onEvent = async ({ event }) => event === "refusal" && (await spawning).kill();
  const spawning = spawn(sh("echo >refused; sleep 600"), { onEvent, adjustable: true });
  assert.equal((await (await spawning).wait()).reason, "killed");
});
