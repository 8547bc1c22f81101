// client.mjs RELEASE: the official TypeScript client calls tools, and cancels a call.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const isFirst = process.argv[2] === "1";
const [{ Client }, { StdioClientTransport }] = await Promise.all(
  (isFirst ? ["sdk/client/index.js", "sdk/client/stdio.js"] : ["client", "client/stdio"]).map(
    (name) => import(`@modelcontextprotocol/${name}`),
  ),
);

const client = new Client({ name: "test", version: "1" });
const args = ["mcp", "-w", "."];
await client.connect(new StdioClientTransport({ command: "sandlock", args, env: process.env }));

async function call(name, values, options) {
  const rest = isFirst ? [undefined, options] : [options];
  const result = await client.callTool({ name, arguments: values }, ...rest);
  return (result.isError ? "failed: " : "") + result.content[0].text;
}

assert((await client.listTools()).tools.some((tool) => tool.name === "terminal_open"));
await call("write_file", { path: "note", content: "é\n" });
assert.equal(await call("run", { command: "cat note" }), "é\n[exit code 0]");
assert.match(await call("read_file", { path: process.env.HOME + "/absent" }), /^failed: /);
assert.match(await call("terminal_open", { command: "cat" }), /waiting for input/);

const controller = new AbortController();
const command = "echo $$ >pid; exec sleep 600";
const cancelled = call("run", { command }, { signal: controller.signal });
const pid = () => existsSync("pid") && readFileSync("pid", "utf8").trim();
while (!pid()) await sleep(10);
controller.abort();
await assert.rejects(cancelled);
while (existsSync(`/proc/${pid()}`)) await sleep(10);

await client.close();
console.log("passed");
