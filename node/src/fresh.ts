// Commands that each get a fresh sandbox, which ends with them.
import { separate, type AnyOptions, type Argv, type Kind } from "./command.js";
import type { RunOptions, SpawnOptions, TerminalOptions } from "./command.js";
import { native } from "./native.js";
import { open, type SandboxOptions } from "./opening.js";
import type { Process, Terminal } from "./process.js";
import type { Result } from "./result.js";
import { runAt, spawnAt, terminalAt, type FindSite } from "./starting.js";

function inFresh(kind: Kind, argv: Argv, options: object): [FindSite, Argv, AnyOptions] {
  const [command, sandbox] = separate(kind, options);
  const find = async () => {
    const [place, oversight] = await open(sandbox, false, command.signal);
    return { place, leave: () => native.release(place), hearOut: () => oversight.finish() };
  };
  return [find, argv, command];
}

/** Runs a command to its end, and captures its output. One that fails gives a Result too. */
export async function run(argv: Argv, options: SandboxOptions & RunOptions = {}): Promise<Result> {
  return runAt(...inFresh("run", argv, options));
}

/** Resolves once the program has been executed. */
export async function spawn(
  argv: Argv,
  options: SandboxOptions & SpawnOptions = {},
): Promise<Process> {
  return spawnAt(...inFresh("spawn", argv, options));
}

/** Starts a command on a PTY of its own. */
export async function terminal(
  argv: Argv,
  options: SandboxOptions & TerminalOptions = {},
): Promise<Terminal> {
  return terminalAt(...inFresh("terminal", argv, options));
}
