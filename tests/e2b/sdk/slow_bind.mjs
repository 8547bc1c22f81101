// Loaded before tslab. Its sockets of the kind in SLOW_KIND accept connections but never finish
// binding, as when a busy host sets aside a thread of Node's pool.
import { execFileSync } from "node:child_process";
import { open, realpathSync } from "node:fs";
import { createRequire } from "node:module";

const zmq = createRequire(realpathSync(process.argv[1]))("zeromq");
const { bind } = zmq.Socket.prototype;
const POOL_SIZE = 4;

function bindForEver(address) {
  this.bindSync(address);
  if (!(this instanceof zmq[process.env.SLOW_KIND])) return undefined;
  for (let thread = 0; thread < POOL_SIZE; thread++) open("no-writer", () => {});
  return bind.call(this, `inproc://${address}`);
}

if (process.env.SLOW_KIND) {
  execFileSync("mkfifo", ["no-writer"]);
  for (const kind of ["Publisher", "Router", "Reply"]) {
    Object.defineProperty(zmq[kind].prototype, "bind", { value: bindForEver });
  }
}
