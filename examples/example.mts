// A captured run, a timeout, a sandbox that stays up, and a terminal.
import { text } from "node:stream/consumers";
import { run, Sandbox } from "sandlock";

let result = await run(["tr", "a-z", "A-Z"], { cleanEnv: true, input: "hello\n" });
process.stdout.write(`captured: ${result.stdout.toString()}`);

result = await run(["sh", "-c", "echo begun; sleep 60"], { timeout: 1000 });
if (result.reason === "timeout")
  process.stdout.write(`timed out after: ${result.stdout.toString()}`);

await using sandbox = await Sandbox.start({ maxMemory: "512M" });
await sandbox.run(["sh", "-c", "echo kept > $TMPDIR/note"]);
await using reader = await sandbox.spawn(["sh", "-c", "cat $TMPDIR/note"]);
if (reader.stdout) process.stdout.write(`same sandbox: ${await text(reader.stdout)}`);

await using terminal = await sandbox.terminal(["stty", "size"], { rows: 30, cols: 100 });
process.stdout.write(`terminal: ${await text(terminal.output)}`);
