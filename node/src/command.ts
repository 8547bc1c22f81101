// What to run, and where its streams lead.
import { PolicyError } from "./errors.js";
import { native, type Prepared } from "./native.js";
import { amount, assignments } from "./policy.js";

export type Argv = readonly string[];
/** A number is an open descriptor, which stays yours. */
export type Stream = "pipe" | "inherit" | "ignore" | number;

export interface CommandOptions {
  /** Laid over the sandbox's environment. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Relative to the sandbox's folder. */
  cwd?: string | undefined;
  /** Milliseconds until its whole tree is ended. */
  timeout?: number | undefined;
  /** Milliseconds of CPU time for its whole tree. */
  maxCpuTime?: number | undefined;
  /** Ends its whole tree, and only then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface RunOptions extends CommandOptions {
  /** All of stdin. */
  input?: string | Uint8Array | undefined;
  /** The bytes kept of each captured stream; 64 MiB by default. */
  captureLimit?: number | undefined;
}

/** Each stream is a pipe by default. With all three inherited, it takes the terminal. */
export interface SpawnOptions extends RunOptions {
  stdin?: Stream | undefined;
  stdout?: Stream | "capture" | undefined;
  stderr?: Stream | "capture" | undefined;
}

export interface TerminalOptions extends CommandOptions {
  rows?: number | undefined;
  cols?: number | undefined;
}

/** @internal */
export type Kind = "run" | "spawn" | "terminal";
/** @internal */
export type AnyOptions = SpawnOptions & TerminalOptions;

const COMMON = ["env", "cwd", "timeout", "maxCpuTime", "signal"];
const KEYS: Record<Kind, string[]> = {
  run: [...COMMON, "input", "captureLimit"],
  spawn: [...COMMON, "input", "captureLimit", "stdin", "stdout", "stderr"],
  terminal: [...COMMON, "rows", "cols"],
};

/** @internal The options of a fresh sandbox's command, and those of the sandbox. */
export function separate(kind: Kind, options: object): [AnyOptions, object] {
  // These two decide more in a policy: where its grants start from, and what a secret is.
  const isOfCommand = (key: string) => KEYS[kind].includes(key) && key !== "env" && key !== "cwd";
  const entries = Object.entries(options);
  return [
    Object.fromEntries(entries.filter(([key]) => isOfCommand(key))),
    Object.fromEntries(entries.filter(([key]) => !isOfCommand(key))),
  ];
}

/** @internal */
export function bytesOf(data: string | Uint8Array): Buffer {
  if (typeof data === "string") return Buffer.from(data);
  if (!ArrayBuffer.isView(data)) throw new PolicyError("expected a string or a Uint8Array");
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

/** @internal */
export function cells(key: string, count: number): number {
  if (!Number.isInteger(count)) throw new PolicyError(`${key} must be a whole number`);
  return Math.max(0, Math.min(count, 2 ** 31 - 1));
}

/** @internal Checks all of it, before anything is started. */
export function prepare(kind: Kind, argv: Argv, options: AnyOptions): Prepared {
  if (!Array.isArray(argv)) {
    throw new PolicyError('argv must be an array; for a shell line, write ["sh", "-c", line]');
  }
  for (const key of Object.keys(options)) {
    if (!KEYS[kind].includes(key)) throw new PolicyError(`${kind} has no option '${key}'`);
  }
  options.signal?.throwIfAborted();
  const isPiped = kind === "spawn";
  const isTerminal = kind === "terminal";
  return native.prepare({
    argv,
    env: assignments("env", options.env ?? {}, "="),
    cwd: options.cwd,
    timeout: amount("timeout", options.timeout),
    maxCpuTime: amount("maxCpuTime", options.maxCpuTime),
    captureLimit: amount("captureLimit", options.captureLimit),
    input: options.input === undefined ? undefined : bytesOf(options.input),
    stdin: options.stdin ?? (isPiped && options.input === undefined ? "pipe" : "ignore"),
    stdout: options.stdout ?? (isPiped ? "pipe" : "capture"),
    stderr: options.stderr ?? (isPiped ? "pipe" : "capture"),
    rows: isTerminal ? cells("rows", options.rows ?? 24) : undefined,
    cols: isTerminal ? cells("cols", options.cols ?? 80) : undefined,
  });
}
