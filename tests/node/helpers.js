const { once } = require("node:events");
const fs = require("node:fs");
const { test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");

const sandlock = require("sandlock");

const sh = (line) => ["sh", "-c", line];

// Prints the pid of a daemon that ignores SIGTERM, and goes on.
const DAEMON = `setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' & `;

function isAlive(pid) {
  return fs.existsSync(`/proc/${Number(pid)}`);
}

async function waitFor(probe) {
  for (;;) {
    const found = await probe();
    if (found) return found;
    await sleep(5);
  }
}

const contentOf = (path) => waitFor(() => fs.existsSync(path) && fs.readFileSync(path, "utf8"));

// Reads until `text` has come, and gives all of it.
async function readUntil(stream, text) {
  let seen = "";
  while (!seen.includes(text)) {
    const chunk = stream.read();
    if (chunk === null) await once(stream, "readable");
    seen += chunk ?? "";
  }
  return seen;
}

async function within(options, use) {
  const sandbox = await sandlock.Sandbox.start(options);
  try {
    return await use(sandbox);
  } finally {
    await sandbox[Symbol.asyncDispose]();
  }
}

// Runs a test in a folder of its own, with fresh sandboxes and with a lasting one.
function testBoth(title, body) {
  const policy = { fsWritable: ["."], grace: 100 };
  const fresh = {};
  for (const name of ["run", "spawn", "terminal"]) {
    fresh[name] = (argv, options) => sandlock[name](argv, { ...policy, ...options });
  }
  testInFolder(`${title}, fresh`, () => body(fresh));
  testInFolder(`${title}, lasting`, () => within(policy, body));
}

const START = process.cwd();

function testInFolder(title, body) {
  test(title, { timeout: 60_000 }, () => {
    process.chdir(fs.mkdtempSync(`${START}/test-`));
    return body();
  });
}

const count = (what) => fs.readdirSync(`/proc/self/${what}`).length;

module.exports = {
  ...{ DAEMON, contentOf, count, isAlive, readUntil },
  ...{ sh, testBoth, testInFolder, waitFor, within },
};
