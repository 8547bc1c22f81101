/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
export type { Argv, CommandOptions, RunOptions, SpawnOptions } from "./command.js";
export type { Stream, TerminalOptions } from "./command.js";
export { PolicyError, SandboxError, SandlockError } from "./errors.js";
export { run, spawn, terminal } from "./fresh.js";
export type { SandboxOptions } from "./opening.js";
export type { AccessRequest, Answer, Hooks, SandboxEvent } from "./oversight.js";
export type { Policy, Rules } from "./policy.js";
export type { Child, Foreground, Process, Signal, Terminal } from "./process.js";
export type { Change, Denial, ExitReason, Result } from "./result.js";
export { commitWorkspace, discardWorkspace, Sandbox, type CloseOptions } from "./sandbox.js";
