// Benchmarks the full check of a large Codex rollout.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { repairTranscript } from "threadmend";
import * as baseline from "./baseline.mjs";
import { inChild, peakMemory } from "./child.mjs";
import { writeRollout } from "./corpus.mjs";
import { compare, figure, row } from "./measure.mjs";

const findingsIn = async (file: string): Promise<number> =>
  (await repairTranscript(file, { dryRun: true })).findings.length;

export async function memoryOfCheck(file: string): Promise<{ grown: number; peak: number }> {
  const before = process.memoryUsage.rss() / 2 ** 20;
  await findingsIn(file);
  return { grown: peakMemory() - before, peak: peakMemory() };
}

export async function codex(folder: string): Promise<void> {
  const [healthy, poisoned] = [join(folder, "rollout-healthy.jsonl"), join(folder, "rollout-poisoned.jsonl")];
  writeRollout(poisoned, { megabytes: 1, isPoisoned: true });
  assert.equal(await findingsIn(poisoned), 1, "a check that misses the poison is not worth timing");
  writeRollout(healthy, { megabytes: 100 });
  execFileSync("sync");
  await compare(
    "Full check, a 100 MB Codex rollout",
    async () => assert.equal(await findingsIn(healthy), 0),
    () => baseline.scan(healthy),
  );
  const { grown, peak } = await inChild(import.meta.url, memoryOfCheck, [healthy]);
  row("Its memory: growth (whole process)", `${figure(grown)} (${figure(peak)}) MB`, "", "");
}
