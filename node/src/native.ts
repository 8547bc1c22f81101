// The addon, whose sources are in native/.
import { createRequire } from "node:module";

import { PolicyError, SandboxError } from "./errors.js";
import type { AccessRequest } from "./oversight.js";

export interface Handle<Kind extends string> {
  readonly kind: Kind;
}
export type Place = Handle<"place">;
export type Running = Handle<"running">;
export type Prepared = Handle<"command">;
export type Settings = [name: string, value: string][];

export interface Command {
  argv: readonly string[];
  env: string[];
  cwd: string | undefined;
  timeout: number | undefined;
  maxCpuTime: number | undefined;
  captureLimit: number | undefined;
  input: Buffer | undefined;
  stdin: string | number;
  stdout: string | number;
  stderr: string | number;
  rows: number | undefined;
  cols: number | undefined;
}

export interface Ending {
  /** The line of --status-fd. */
  outcome: string;
  success: boolean;
  stdout: Buffer;
  stderr: Buffer;
  stdoutTruncated: boolean;
  stderrTruncated: boolean;
}

export interface Question extends AccessRequest {
  question: number;
}

interface Addon {
  makeErrorsWith(make: (isOfPolicy: boolean, message: string) => Error): void;
  keepAlive(wanted: boolean): void;
  release(handle: Handle<string>): Promise<void>;

  launch(settings: Settings, name: string): Place;
  whenCreated(place: Place): Promise<void>;
  abandon(place: Place): void;
  accept(place: Place, lasts: boolean): Promise<void>;
  connect(name: string): Promise<Place>;
  name(place: Place): string;
  warnings(place: Place): string[];
  inspect(place: Place): Promise<string>;
  allow(place: Place, rules: Settings): Promise<string[]>;
  revoke(place: Place, rules: Settings): Promise<string[]>;
  snapshot(place: Place, name: string): Promise<string>;
  close(place: Place, success: boolean, grace: number | undefined): Promise<Ending>;
  commitWorkspace(name: string): Promise<void>;
  discardWorkspace(name: string): Promise<void>;

  prepare(command: Command): Prepared;
  submit(place: Place, command: Prepared): Promise<Running>;
  whenStarted(running: Running): Promise<number>;
  whenEnded(running: Running): Promise<Ending>;
  requestEnd(running: Running, grace: number | undefined): void;
  take(running: Running, stream: 0 | 1 | 2): number;
  signal(running: Running, signal: number, toForeground: boolean): Promise<void>;
  resize(running: Running, rows: number, cols: number): Promise<void>;
  foreground(running: Running): Promise<{ pgid: number; inputWaiting?: boolean }>;
  type(running: Running, data: Buffer): Promise<void>;

  openQuestions(place: Place): Promise<Handle<"questions">>;
  nextQuestion(questions: Handle<"questions">): Promise<Question | undefined>;
  answer(questions: Handle<"questions">, question: number, answer: string): void;
  closeQuestions(questions: Handle<"questions">): void;
  openEvents(place: Place): Promise<Handle<"events">>;
  nextEvents(events: Handle<"events">): Promise<string>;
  closeEvents(events: Handle<"events">): void;
}

export const load = createRequire(__filename);
export const native = load("../bin/sandlock.node") as Addon;
native.makeErrorsWith((isOfPolicy, message) =>
  isOfPolicy ? new PolicyError(message) : new SandboxError(message),
);

let holds = 0;

/** Keeps the process alive until `promise` settles. */
export async function held<Value>(promise: Promise<Value>): Promise<Value> {
  if (holds++ === 0) native.keepAlive(true);
  try {
    return await promise;
  } finally {
    if (--holds === 0) native.keepAlive(false);
  }
}

// Node has it from 20.5 on, under this key.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("nodejs.asyncDispose");
