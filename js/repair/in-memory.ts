// Sends a host's in-memory messages or entries to the addon, and fetches the repaired ones in batches.
import type { CallOptions } from "../../index.js";
import { Call } from "../call.js";
import { type Native, native } from "../native.js";
import { runYielding, type Steps } from "../steps.js";
import { isSketchEnough, Sketcher } from "./sketch.js";

/** Sends `values` to the addon as one line of JSON each, then runs `operation` on them. */
export async function runOnLines<T>(
  values: readonly unknown[],
  serialise: (value: unknown, index: number) => string,
  operation: (job: Native.Job) => Promise<T>,
  options: CallOptions,
): Promise<T> {
  const call = new Call();
  await runYielding(call.writeLines(values, serialise), options.signal);
  return call.run(operation, options);
}

export interface InMemoryRepair {
  /** The values are the entries of a session store, and not the messages of a request. */
  isStore: boolean;
  rules: Native.RuleOptions;
  /** Validates a value, and converts it with `stringify`. */
  serialise: (value: unknown, index: number, stringify: (value: unknown) => string) => string;
}

/** Plans a repair. Returns nothing if a sketch of the values shows that they are healthy, which is much cheaper. */
export async function repairInMemory(
  values: readonly unknown[],
  { isStore, rules, serialise }: InMemoryRepair,
  options: CallOptions,
): Promise<Native.Repaired | undefined> {
  const repair = (stringify: (value: unknown) => string): Promise<Native.Repaired> =>
    runOnLines(
      values,
      (value, index) => serialise(value, index, stringify),
      (job) => native.repairInMemory(job, isStore, rules),
      options,
    );
  if (isSketchEnough(rules) && !(isStore && values.some(mayBeError))) {
    const sketcher = new Sketcher();
    // A fix can fail on a sketch. Any failure that is real happens again below.
    const sketched = await repair(sketcher.serialise).catch(() => undefined);
    if (sketched?.isHealthy && (await runYielding(sketcher.leftOutOnlyBase64(), options.signal))) return undefined;
  }
  return repair(JSON.stringify);
}

/** Returns true if the entry may be an API error. Claude Code saves one as a reply, or as a failed `/compact`'s output. */
function mayBeError(value: unknown): boolean {
  const entry = value as { isApiErrorMessage?: unknown; content?: unknown; message?: { content?: unknown } } | null;
  const output = entry?.content ?? entry?.message?.content;
  return (
    entry?.isApiErrorMessage === true || (typeof output === "string" && output.startsWith("<local-command-stderr>"))
  );
}

export function* findingsOf(result: Native.Repaired): Steps<Native.Finding[]> {
  const findings: Native.Finding[] = [];
  for (let batch; (batch = result.nextFindings()).length > 0; yield) findings.push(...batch);
  return findings;
}

/** Returns `values` with the fixes applied. Unchanged values are the caller's own objects; fixed ones are new. */
export function* withRepairs<T>(values: readonly T[], result: Native.Repaired): Steps<T[]> {
  const repaired: T[] = [];
  let next = 0;
  for (let batch; (batch = result.nextLines()).length > 0; yield) {
    for (const { line, json } of batch) {
      while (next < line - 1) repaired.push(values[next++] as T);
      next = line;
      if (json !== undefined) repaired.push(JSON.parse(json));
    }
  }
  return repaired.concat(values.slice(next));
}
