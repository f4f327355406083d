// Hands the addon what a host holds in memory, and fetches its repairs a batch at a time.
import type { CallOptions } from "../../index.js";
import { Call } from "../call.js";
import type { Native } from "../native.js";
import { runYielding, type Steps } from "../steps.js";

/** Runs `operation` on `values`, which it gets as one line of JSON each. */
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

export function* findingsOf(result: Native.Repaired): Steps<Native.Finding[]> {
  const findings: Native.Finding[] = [];
  for (let batch; (batch = result.nextFindings()).length > 0; yield) findings.push(...batch);
  return findings;
}

/** Values that need no repair are the caller's own objects; the others are new ones. */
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
