// Handles on running commands.
import { Socket } from "node:net";
import { constants } from "node:os";
import { PassThrough, pipeline, type Readable, type Writable } from "node:stream";

import { bytesOf, cells } from "./command.js";
import { PolicyError, SandboxError } from "./errors.js";
import type { Job } from "./job.js";
import { held, native, type Running } from "./native.js";
import type { Result } from "./result.js";

const PIPE_BYTES = 65536;

export type Signal = NodeJS.Signals | number;

/** Who holds a terminal. */
export interface Foreground {
  /** 0 once the command has ended. */
  pgid: number;
  /** Whether that group is blocked on input, if that is known. */
  inputWaiting?: boolean;
}

function numberOf(signal: Signal): number {
  const known: Partial<Record<string, number>> = constants.signals;
  const number = typeof signal === "number" ? signal : known[signal];
  if (number === undefined || !Number.isInteger(number)) {
    throw new PolicyError("a signal is a number, or a name such as 'SIGINT'");
  }
  return number;
}

function takeInput(running: Running): Writable | null {
  const fd = native.take(running, 0);
  return fd < 0 ? null : new Socket({ fd, readable: false, writable: true });
}

// A socket keeps its descriptor until all of it has been read, which may be never.
function takeOutput(running: Running, stream: 1 | 2): Readable | null {
  const fd = native.take(running, stream);
  if (fd < 0) return null;
  const socket = new Socket({ fd, readable: true, writable: false });
  const output = new PassThrough({ highWaterMark: PIPE_BYTES });
  pipeline(socket, output, () => undefined);
  return output.on("error", () => undefined);
}

/** What a Process and a Terminal share. */
export abstract class Child implements AsyncDisposable {
  /** Undefined if the program could not be executed; `wait` then says why. */
  readonly pid: number | undefined;
  /** @internal */
  protected readonly job: Job;

  /** @internal */
  constructor(job: Job, pid: number) {
    this.job = job;
    this.pid = pid || undefined;
  }

  /** Its end. As with any child, output that nobody reads holds it up. */
  wait(): Promise<Result> {
    return this.job.wait();
  }

  /** SIGTERM, and SIGKILL after `grace` milliseconds. Resolves once its whole tree is gone. */
  terminate(grace?: number): Promise<Result> {
    return this.job.terminate(grace);
  }

  /** `terminate` with no grace. */
  kill(): Promise<Result> {
    return this.terminate(0);
  }

  /** Signals the command's process group. */
  async signal(signal: Signal): Promise<void> {
    const number = numberOf(signal);
    if (this.job.running) await native.signal(this.job.running, number, false);
  }

  /** Kills its tree, and destroys its streams. */
  abstract [Symbol.asyncDispose](): Promise<void>;
}

/** A command from `spawn`. A stream that is no pipe is null. */
export class Process extends Child {
  readonly stdin: Writable | null;
  readonly stdout: Readable | null;
  readonly stderr: Readable | null;

  /** @internal */
  constructor(job: Job, running: Running, pid: number) {
    super(job, pid);
    this.stdin = takeInput(running);
    this.stdout = takeOutput(running, 1);
    this.stderr = takeOutput(running, 2);
    // A command that stops reading must not bring its host down. Each write is still told.
    this.stdin?.on("error", () => undefined);
    const closeInput = () => this.stdin?.destroy();
    job.wait().then(closeInput, closeInput);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    try {
      await this.kill();
    } finally {
      for (const stream of [this.stdin, this.stdout, this.stderr]) stream?.destroy();
    }
  }
}

/** A command on a PTY of its own. */
export class Terminal extends Child {
  readonly output: Readable;
  #typing: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(job: Job, running: Running, pid: number) {
    super(job, pid);
    this.output = takeOutput(running, 1) as Readable;
  }

  /** Types all of `data`, after what was written before. "\x03" is Ctrl-C. */
  async write(data: string | Uint8Array): Promise<void> {
    const bytes = Buffer.from(bytesOf(data));
    const typed = this.#typing.then(() => {
      if (!this.job.running) throw new SandboxError("the command has ended");
      return held(native.type(this.job.running, bytes));
    });
    this.#typing = typed.catch(() => undefined);
    await typed;
  }

  async resize(rows: number, cols: number): Promise<void> {
    const size = [cells("rows", rows), cells("cols", cols)] as const;
    if (this.job.running) await native.resize(this.job.running, ...size);
  }

  async foreground(): Promise<Foreground> {
    return this.job.running ? native.foreground(this.job.running) : { pgid: 0 };
  }

  async signalForeground(signal: Signal): Promise<void> {
    const number = numberOf(signal);
    if (this.job.running) await native.signal(this.job.running, number, true);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    try {
      await this.kill();
    } finally {
      this.output.destroy();
    }
  }
}
