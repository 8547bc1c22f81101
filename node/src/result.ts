// What commands and sandboxes report.
import type { Ending } from "./native.js";

/** The first cause stands: a timeout stays a timeout after the kill. */
export type ExitReason =
  | "exited"
  | "signaled"
  | "killed"
  | "timeout"
  | "memory"
  | "processes"
  | "cpu_time"
  | "disk"
  | "setup_failed";

/** Something that the sandbox refused. */
export interface Denial {
  operation: string;
  target: string;
  program: string;
  count: number;
  /** The flags that would permit it. */
  allow: string[];
  guard?: string;
}

/** A path in the workdir that was added, modified or deleted. */
export interface Change {
  kind: "A" | "M" | "D";
  path: string;
}

export interface Result {
  /** It exited with 0, and there is no `error`. */
  success: boolean;
  reason: ExitReason;
  /** Null unless it exited. */
  exitCode: number | null;
  /** The number of the signal that ended it. */
  signal: number | null;
  /** What `sandlock run` would exit with. */
  status: number;
  stdout: Buffer;
  stderr: Buffer;
  stdoutTruncated: boolean;
  stderrTruncated: boolean;
  /** What went wrong on sandlock's side, such as a missing program. */
  error: string | null;
  wallMs: number;
  cpuMs: number;
  peakMemoryBytes: number;
  denials: Denial[];
  changes: Change[];
  warnings: string[];
  /** The name under which the writes are kept or set aside. */
  workspace: string | null;
}

interface StatusLine extends Pick<Result, "reason" | "status" | "error" | "denials" | "changes"> {
  exit_code: number;
  signal: number;
  wall_ms: number;
  cpu_ms: number;
  peak_memory_bytes: number;
  warnings?: string[];
  workspace?: string;
}

const MOST_REMEMBERED = 1000;
const shown = new Set<string>();

/** @internal Each distinct message is shown once, and not once for each run. */
export function warnOf(messages: string[]): void {
  if (shown.size > MOST_REMEMBERED) shown.clear();
  for (const message of messages) {
    if (!shown.has(message)) process.emitWarning(message, "SandlockWarning");
    shown.add(message);
  }
}

/** @internal */
export function resultOf({ outcome, ...captured }: Ending): Result {
  const line = JSON.parse(outcome) as StatusLine;
  warnOf(line.warnings ?? []);
  return {
    ...captured,
    reason: line.reason,
    exitCode: line.exit_code < 0 ? null : line.exit_code,
    signal: line.signal < 0 ? null : line.signal,
    status: line.status,
    error: line.error,
    wallMs: line.wall_ms,
    cpuMs: line.cpu_ms,
    peakMemoryBytes: line.peak_memory_bytes,
    denials: line.denials,
    changes: line.changes,
    warnings: line.warnings ?? [],
    workspace: line.workspace ?? null,
  };
}
