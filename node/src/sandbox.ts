// Sandboxes that stay up.
import type { Argv, RunOptions, SpawnOptions, TerminalOptions } from "./command.js";
import { PolicyError, SandboxError } from "./errors.js";
import { held, native, type Place } from "./native.js";
import { open, type SandboxOptions } from "./opening.js";
import { checkHooks, Oversight, type Hooks } from "./oversight.js";
import { amount, settingsOf, type Rules } from "./policy.js";
import type { Process, Terminal } from "./process.js";
import { resultOf, warnOf, type Result } from "./result.js";
import { runAt, spawnAt, terminalAt } from "./starting.js";

export interface CloseOptions {
  /** Chooses the policy's `onExit` over its `onError`. True by default. */
  success?: boolean | undefined;
  /** Milliseconds from SIGTERM to SIGKILL. */
  grace?: number | undefined;
}

// So that the collector never decides when one ends.
const started = new Set<Sandbox>();

/** Its commands share files, and may leave daemons. It ends at the latest with its host. */
export class Sandbox implements AsyncDisposable {
  readonly name: string;
  readonly #place: Place;
  readonly #oversight: Oversight;
  #closed: Promise<Result> | undefined;

  private constructor(place: Place, oversight: Oversight) {
    this.name = native.name(place);
    this.#place = place;
    this.#oversight = oversight;
  }

  /** `signal` cancels the start alone. */
  static async start({
    signal,
    ...options
  }: SandboxOptions & { signal?: AbortSignal | undefined } = {}): Promise<Sandbox> {
    const sandbox = new Sandbox(...(await open(options, true, signal)));
    warnOf(native.warnings(sandbox.#place));
    started.add(sandbox);
    return sandbox;
  }

  /** A live sandbox of this user, however it was started. Only `close` ends it. */
  static async connect(name: string, hooks: Hooks = {}): Promise<Sandbox> {
    checkHooks(hooks);
    const sandbox = new Sandbox(await native.connect(name), new Oversight());
    try {
      await sandbox.#oversight.begin(sandbox.#place, hooks);
    } catch (error) {
      await sandbox[Symbol.asyncDispose]();
      throw error;
    }
    return sandbox;
  }

  run(argv: Argv, options: RunOptions = {}): Promise<Result> {
    return runAt(this.#site, argv, options);
  }

  spawn(argv: Argv, options: SpawnOptions = {}): Promise<Process> {
    return spawnAt(this.#site, argv, options);
  }

  terminal(argv: Argv, options: TerminalOptions = {}): Promise<Terminal> {
    return terminalAt(this.#site, argv, options);
  }

  /** What `sandlock inspect` prints. */
  async inspect(): Promise<Record<string, unknown>> {
    return JSON.parse(await native.inspect(this.#place)) as Record<string, unknown>;
  }

  /** For a sandbox with `adjustable`. Resolves to the supervisor's warnings. */
  async allow(rules: Rules): Promise<string[]> {
    return native.allow(this.#place, settingsOf(rules));
  }

  /** What is open already stays open. */
  async revoke(rules: Rules): Promise<string[]> {
    return native.revoke(this.#place, settingsOf(rules));
  }

  /** Records the workspace's files, for `fromSnapshot`. Resolves to the snapshot's name. */
  async snapshot(name = ""): Promise<string> {
    return native.snapshot(this.#place, name);
  }

  /** Ends it, and resolves once nothing is left. Rejects if its writes could not be committed. */
  async close(options: CloseOptions = {}): Promise<Result> {
    const { success = true, grace, ...unknown } = options;
    if (
      typeof options !== "object" ||
      typeof success !== "boolean" ||
      Object.keys(unknown).length > 0
    ) {
      throw new PolicyError("close takes { success, grace }: true or false, and milliseconds");
    }
    this.#closed ??= this.#finish(native.close(this.#place, success, amount("grace", grace)));
    const result = await this.#closed;
    if (result.error) throw new SandboxError(result.error);
    return result;
  }

  /** It cannot tell whether the block threw, so without a `close` nothing is committed. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#closed) {
      await this.#closed;
    } else if (started.has(this)) {
      await this.close({ success: false });
    } else {
      await this.#oversight.stop();
      await native.release(this.#place);
    }
  }

  readonly #site = () => ({ place: this.#place });

  async #finish(ending: ReturnType<typeof native.close>): Promise<Result> {
    try {
      return resultOf(await held(ending));
    } finally {
      started.delete(this);
      await native.release(this.#place);
      await this.#oversight.finish();
    }
  }
}

/** As `sandlock commit`, for a Result's `workspace`. After a conflict it is still there. */
export async function commitWorkspace(name: string): Promise<void> {
  await native.commitWorkspace(name);
}

/** As `sandlock discard`, for a workspace or a snapshot. */
export async function discardWorkspace(name: string): Promise<void> {
  await native.discardWorkspace(name);
}
