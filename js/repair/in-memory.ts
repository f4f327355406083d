// Sends a host's in-memory messages or entries to the addon, and fetches the repaired ones in batches.
import type { CallOptions } from "../../index.js";
import { Call } from "../call.js";
import type { Native } from "../native.js";
import { runYielding, type Steps } from "../steps.js";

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
