// Starting a sandbox.
import { PolicyError } from "./errors.js";
import { held, native, type Place } from "./native.js";
import { checkHooks, Oversight, type Hooks } from "./oversight.js";
import { settingsOf, type Policy } from "./policy.js";

export interface SandboxOptions extends Policy, Hooks {
  /** For `sandlock list` and `Sandbox.connect`. By default one is generated. */
  name?: string | undefined;
}

/** @internal The supervisor is launched before the first `await`, with the environment of now. */
export async function open(
  { name, onAccess, onEvent, ...policy }: SandboxOptions,
  lasts: boolean,
  signal: AbortSignal | undefined,
): Promise<[Place, Oversight]> {
  const hooks = { onAccess, onEvent };
  checkHooks(hooks);
  if (name === "") throw new PolicyError("the name is empty; leave it out to have one generated");
  signal?.throwIfAborted();
  const place = native.launch(settingsOf(onAccess ? { ...policy, ask: true } : policy), name ?? "");
  const oversight = new Oversight();
  const abandon = () => {
    native.abandon(place);
  };
  try {
    signal?.addEventListener("abort", abandon);
    try {
      await held(native.whenCreated(place));
    } finally {
      signal?.removeEventListener("abort", abandon);
    }
    signal?.throwIfAborted();
    await native.accept(place, lasts);
    await oversight.begin(place, hooks);
    signal?.throwIfAborted();
    return [place, oversight];
  } catch (error) {
    await native.release(place);
    await oversight.stop();
    throw error;
  }
}
