// From JavaScript values to the text of options, which the library checks.
import { PolicyError } from "./errors.js";
import { load, type Settings } from "./native.js";
import type { PolicyOptions } from "./options.js";

/** What a sandbox may do. The options add to the profiles' lists and override the rest. */
export interface Policy extends PolicyOptions {
  /** Saved profiles or presets, by name. */
  profiles?: readonly string[] | undefined;
  /** Profiles in any files. */
  profileFiles?: readonly string[] | undefined;
}

/** What `allow` and `revoke` take. */
export type Rules = Pick<
  PolicyOptions,
  "fsReadable" | "fsWritable" | "netAllow" | "netAllowBind" | "httpAllow" | "unixAllow"
>;

interface Entry {
  name: string;
  kind: "switch" | "variable" | "mount" | "duration" | "plain";
  isList: boolean;
}

const TABLE = new Map<string, Entry>([
  ...Object.entries(load("./options.json") as Record<string, Entry>),
  ["profiles", { name: "profile", kind: "plain", isList: true }],
  ["profileFiles", { name: "profile_file", kind: "plain", isList: true }],
]);

/** @internal */
export function assignments(key: string, pairs: unknown, separator: string): string[] {
  if (typeof pairs !== "object" || pairs === null || Symbol.iterator in pairs) {
    throw new PolicyError(`${key}: expected an object`);
  }
  return Object.entries(pairs as Record<string, unknown>).flatMap(([name, value]) => {
    if (value === undefined && key === "env" && name in process.env) {
      throw new PolicyError("env: undefined removes no variable; use cleanEnv, or an empty value");
    }
    if (value === undefined) return [];
    if (name.includes(separator)) throw new PolicyError(`${key}: a key holds '${separator}'`);
    if (typeof value !== "string") throw new PolicyError(`${key}: each value must be a string`);
    return [name + separator + value];
  });
}

/** @internal Far beyond every limit, which the library then names, yet within its integers. */
export function amount(key: string, value: unknown): number | undefined {
  if (value === undefined) return undefined;
  if (typeof value !== "number" || !(value >= 0)) {
    throw new PolicyError(`${key} must be a number, and not negative`);
  }
  return Math.ceil(Math.min(value, Number.MAX_SAFE_INTEGER));
}

function textOf(key: string, entry: Entry, value: unknown): string {
  if (entry.kind === "switch") {
    if (typeof value !== "boolean") throw new PolicyError(`${key}: expected true or false`);
    return String(value);
  }
  if (typeof value === "string") return value;
  if (typeof value !== "number") throw new PolicyError(`${key}: expected a string or a number`);
  return entry.kind === "duration" ? `${String(amount(key, value))}ms` : String(value);
}

function textsOf(key: string, entry: Entry, value: unknown): string[] {
  if (entry.kind === "variable") return assignments(key, value, "=");
  if (entry.kind === "mount") return assignments(key, value, ":");
  const values: unknown[] = entry.isList && Array.isArray(value) ? value : [value];
  return values.map((one) => textOf(key, entry, one));
}

/** @internal */
export function settingsOf(policy: Policy): Settings {
  return Object.entries(policy).flatMap(([key, value]) => {
    const entry = TABLE.get(key);
    if (!entry) throw new PolicyError(`there is no option '${key}'`);
    if (value === undefined) return [];
    return textsOf(key, entry, value).map((text): Settings[number] => [entry.name, text]);
  });
}
