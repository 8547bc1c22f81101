// The three ways to start a command, in a fresh sandbox or a lasting one.
import { prepare, type AnyOptions, type Argv, type Kind } from "./command.js";
import { Job, type Site } from "./job.js";
import { native } from "./native.js";
import { Process, Terminal } from "./process.js";
import type { Result } from "./result.js";

/** It is called only once the command has been checked. */
export type FindSite = () => Site | Promise<Site>;

async function submit(kind: Kind, find: FindSite, argv: Argv, options: AnyOptions): Promise<Job> {
  const command = prepare(kind, argv, options);
  try {
    return await Job.submit(await find(), command, options.signal);
  } finally {
    await native.release(command);
  }
}

export async function runAt(find: FindSite, argv: Argv, options: AnyOptions): Promise<Result> {
  const job = await submit("run", find, argv, options);
  try {
    return await job.wait();
  } finally {
    await job.release();
  }
}

export async function spawnAt(find: FindSite, argv: Argv, options: AnyOptions): Promise<Process> {
  const job = await submit("spawn", find, argv, options);
  return job.start((running, pid) => new Process(job, running, pid));
}

export async function terminalAt(
  find: FindSite,
  argv: Argv,
  options: AnyOptions,
): Promise<Terminal> {
  const job = await submit("terminal", find, argv, options);
  return job.start((running, pid) => new Terminal(job, running, pid));
}
