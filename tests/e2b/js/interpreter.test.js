// Run by sdk/test_javascript.py, which starts a server that has the prepared template.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, TimeoutError } from "@e2b/code-interpreter";

test("cells and contexts", { timeout: 120_000 }, async () => {
  const sandbox = await Sandbox.create();
  await sandbox.runCode("x = 1");
  assert.equal((await sandbox.runCode("x+=1; x")).text, "2");

  const lines = [];
  const code = 'import pandas; print("said"); pandas.DataFrame({"a": [1, 2]})';
  const table = await sandbox.runCode(code, { onStdout: ({ line }) => lines.push(line) });
  assert.deepEqual([lines, table.results[0].data], [["said\n"], { a: [1, 2] }]);
  assert.equal((await sandbox.runCode("1 / 0")).error.name, "ZeroDivisionError");

  await assert.rejects(sandbox.runCode("while True: pass", { timeoutMs: 300 }), TimeoutError);
  assert.equal((await sandbox.runCode("x")).text, "2");

  const context = await sandbox.createCodeContext({ language: "javascript" });
  await sandbox.runCode("let y = 20", { context });
  const sum = await sandbox.runCode("console.log(y + +process.env.MORE)", {
    context,
    envs: { MORE: "2" },
  });
  assert.match(sum.logs.stdout.join(""), /22/);
  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.listCodeContexts()).length, 2);
  await sandbox.removeCodeContext(context);
  assert.equal((await sandbox.listCodeContexts()).length, 1);
  await sandbox.kill();
});
