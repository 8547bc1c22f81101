"""The TypeScript package, beside child_process."""

import os
import subprocess
from functools import partial

from bench.harness import Bench
from support import BUILD, tool

# Times the contender that each line names.
HOST = """
const execFile = require("node:util").promisify(require("node:child_process").execFile);
(async () => {
  const sandbox = await require("sandlock").Sandbox.start();
  for await (const name of require("node:readline").createInterface({ input: process.stdin })) {
    const start = performance.now();
    if (name === "execFile") await execFile("/bin/true");
    else if (!(await sandbox.run(["/bin/true"])).success) throw new Error("it failed");
    console.log(performance.now() - start);
  }
  await sandbox.close();
})();
"""


def measure(bench: Bench) -> None:
    with subprocess.Popen(
        [tool("node"), "-e", HOST],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env={**os.environ, "NODE_PATH": str(BUILD / "node")},
    ) as host:

        def sample(name: str) -> float:
            assert host.stdin and host.stdout
            host.stdin.write(f"{name}\n".encode())
            return float(host.stdout.readline())

        bench.compare(
            "TypeScript: a captured run in a lasting sandbox",
            {name: partial(sample, name) for name in ("sandlock", "execFile")},
            against="execFile",
            rounds=1000,
            at_most=1.5,
        )
