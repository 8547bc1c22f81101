/** The base of the other two. No message holds a command's arguments or environment. */
export class SandlockError extends Error {
  override name = "SandlockError";
}

/** The request is wrong, or this host cannot enforce it. Nothing was run. */
export class PolicyError extends SandlockError {
  override name = "PolicyError";
}

/** A sandbox could not be set up, found, reached or committed. */
export class SandboxError extends SandlockError {
  override name = "SandboxError";
}
