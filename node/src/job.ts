// The life of one command, which `run`, a Process and a Terminal share.
import { held, native, type Place, type Prepared, type Running } from "./native.js";
import { amount } from "./policy.js";
import { resultOf, type Result } from "./result.js";

/** Where a command runs. */
export interface Site {
  place: Place;
  /** For a fresh sandbox: lets go of it, once its command has ended. */
  leave?: () => Promise<void>;
  /** For a fresh sandbox that has ended: resolves once its events have been delivered. */
  hearOut?: () => Promise<void>;
}

export class Job {
  readonly #site: Site;
  readonly #signal: AbortSignal | undefined;
  #running: Running | undefined;
  #ended: Promise<Result> | undefined;
  #terminations = 0;
  #wasAborted = false;

  private constructor(site: Site, running: Running, signal: AbortSignal | undefined) {
    this.#site = site;
    this.#running = running;
    this.#signal = signal;
  }

  static async submit(site: Site, command: Prepared, signal?: AbortSignal): Promise<Job> {
    let running;
    try {
      signal?.throwIfAborted();
      running = await native.submit(site.place, command);
    } catch (error) {
      await site.leave?.();
      throw error;
    }
    const job = new Job(site, running, signal);
    signal?.addEventListener("abort", job.#abort);
    if (signal?.aborted) job.#abort();
    return job;
  }

  /** Undefined once nothing of the command can be left. */
  get running(): Running | undefined {
    return this.#running;
  }

  /** Calls `adopt` once the program is executed, or has failed to be. */
  async start<Handle>(adopt: (running: Running, pid: number) => Handle): Promise<Handle> {
    try {
      const running = this.#running as Running;
      const pid = await held(native.whenStarted(running));
      this.#signal?.throwIfAborted();
      const handle = adopt(running, pid);
      this.wait().catch(() => undefined); // it is for whoever asks
      return handle;
    } catch (error) {
      await this.terminate(this.#wasAborted ? undefined : 0).catch(() => undefined);
      throw this.#wasAborted ? this.#signal?.reason : error;
    }
  }

  async wait(): Promise<Result> {
    const result = await this.#end();
    if (this.#wasAborted) throw this.#signal?.reason;
    await this.#site.hearOut?.();
    return result;
  }

  async terminate(grace: number | undefined): Promise<Result> {
    const running = this.#running;
    if (running) {
      native.requestEnd(running, amount("grace", grace));
      this.#terminations += 1;
      // In a lasting sandbox the command may have ended already, and left daemons.
      const ends = [this.#end(), held(native.whenEnded(running))];
      await Promise.allSettled(ends);
      if (--this.#terminations === 0) await this.release();
      await Promise.all(ends);
    }
    return this.#end();
  }

  /** What a command of a lasting sandbox has left running goes on. */
  async release(): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    if (running) await native.release(running);
  }

  readonly #abort = (): void => {
    this.#wasAborted = true;
    // If this fails, so does the wait.
    try {
      if (this.#running) native.requestEnd(this.#running, undefined);
    } catch {
      return;
    }
  };

  #end(): Promise<Result> {
    return (this.#ended ??= this.#follow(this.#running as Running));
  }

  async #follow(running: Running): Promise<Result> {
    try {
      const ending = await held(native.whenEnded(running));
      // An abort may have come just after the end, which leaves the daemons to wait for.
      if (this.#wasAborted && this.#running) await held(native.whenEnded(running));
      return resultOf(ending);
    } finally {
      this.#signal?.removeEventListener("abort", this.#abort);
      if (this.#site.leave) {
        await this.release();
        await this.#site.leave();
      }
    }
  }
}
