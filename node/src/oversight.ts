// `onAccess` and `onEvent`.
import { inspect } from "node:util";

import { PolicyError } from "./errors.js";
import { held, native, type Handle, type Place, type Question } from "./native.js";

/** Something that waits for an answer. */
export interface AccessRequest {
  operation: string;
  target: string;
  program: string;
  pid: number;
  /** The flags that the answer "sandbox" adds. */
  allow: string[];
  /** What those would open, as in "keys or credentials"; may be empty. */
  sensitive: string;
}

/** True means "once". */
export type Answer = "no" | "once" | "sandbox" | boolean;

/** One line of `sandlock events`. */
export interface SandboxEvent {
  v: number;
  time: string;
  sandbox: string;
  event: string;
  [field: string]: unknown;
}

export interface Hooks {
  /** Decides what would be refused, and implies `ask`. If it throws, the answer is no. */
  onAccess?: ((request: AccessRequest) => Answer | Promise<Answer>) | undefined;
  /** Is told what the sandbox runs, reaches and is refused. The next waits for its promise. */
  onEvent?: ((event: SandboxEvent) => unknown) | undefined;
}

function reportFailure(hook: string, error: unknown): void {
  process.emitWarning(`${hook} failed`, { type: "SandlockWarning", detail: inspect(error) });
}

/** @internal */
export function checkHooks(hooks: Hooks): void {
  for (const [key, hook] of Object.entries(hooks)) {
    if (key !== "onAccess" && key !== "onEvent") throw new PolicyError(`there is no hook '${key}'`);
    if (hook !== undefined && typeof hook !== "function") {
      throw new PolicyError(`${key}: expected a function`);
    }
  }
}

/** @internal Serves one sandbox's hooks until it ends. */
export class Oversight {
  #questions: Handle<"questions"> | undefined;
  #events: Handle<"events"> | undefined;
  #loops: Promise<void>[] = [];

  async begin(place: Place, { onAccess, onEvent }: Hooks): Promise<void> {
    if (onAccess) {
      this.#questions = await native.openQuestions(place);
      this.#loops.push(this.#serveQuestions(this.#questions, onAccess));
    }
    if (onEvent) {
      this.#events = await native.openEvents(place);
      this.#loops.push(this.#serveEvents(this.#events, onEvent));
    }
  }

  /** For a sandbox that has ended. Every event has been delivered afterwards. */
  async finish(): Promise<void> {
    if (this.#loops.length > 0) await held(Promise.all(this.#loops));
  }

  /** For one that goes on without us. */
  async stop(): Promise<void> {
    if (this.#questions) native.closeQuestions(this.#questions);
    if (this.#events) native.closeEvents(this.#events);
    await this.finish();
  }

  async #serveQuestions(questions: Handle<"questions">, onAccess: NonNullable<Hooks["onAccess"]>) {
    const decide = async ({ question, ...request }: Question) => {
      let answer: unknown = "no";
      try {
        answer = await onAccess(request);
      } catch (error) {
        reportFailure("onAccess", error);
      }
      const word = answer === true ? "once" : answer;
      if (this.#questions)
        native.answer(questions, question, typeof word === "string" ? word : "no");
    };
    try {
      for (let next; (next = await native.nextQuestion(questions));) void decide(next);
    } catch (error) {
      reportFailure("onAccess", error);
    }
    this.#questions = undefined;
    await native.release(questions);
  }

  async #serveEvents(events: Handle<"events">, onEvent: NonNullable<Hooks["onEvent"]>) {
    const deliver = async (line: string) => {
      try {
        await onEvent(JSON.parse(line) as SandboxEvent);
      } catch (error) {
        reportFailure("onEvent", error);
      }
    };
    try {
      for (let lines; (lines = await native.nextEvents(events));) {
        for (const line of lines.split("\n").filter(Boolean)) await deliver(line);
      }
    } catch (error) {
      reportFailure("onEvent", error);
    }
    this.#events = undefined;
    await native.release(events);
  }
}
