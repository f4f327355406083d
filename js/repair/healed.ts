// Fetches what the addon has repaired in memory, a batch at a time.
import type { Native } from "../native.js";
import type { Steps } from "../steps.js";

export type Operation<T> = (job: Native.Job, rules: Native.RuleOptions) => Promise<T>;

export function* findingsOf(healed: Native.Healed): Steps<Native.Finding[]> {
  const findings: Native.Finding[] = [];
  for (let batch; (batch = healed.nextFindings()).length > 0; yield) findings.push(...batch);
  return findings;
}

/** Values that need no repair are the caller's own objects; the others are new ones. */
export function* withRepairs<T>(values: readonly T[], healed: Native.Healed): Steps<T[]> {
  const repaired: T[] = [];
  let next = 0;
  for (let batch; (batch = healed.nextLines()).length > 0; yield) {
    for (const { line, json } of batch) {
      while (next < line - 1) repaired.push(values[next++] as T);
      next = line;
      if (json !== undefined) repaired.push(JSON.parse(json));
    }
  }
  return repaired.concat(values.slice(next));
}
