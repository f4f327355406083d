// Tries many calls in one process, and the carry-back of one very large file.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import {
  carryBackSessionArtifacts,
  readForeignTranscript,
  repairTranscript,
  scrubPoisonedTranscript,
} from "threadmend";
import { inChild, peakMemory } from "../bench/child.mjs";
import { figure, time } from "../bench/measure.mjs";
import { type Context, descriptors, poisoned, type Session, sessionIn, injectingFault, threads } from "./support.mjs";

/** glibc gives each thread an arena that keeps some freed memory. With many arenas, that would look like a leak. */
const ONE_ARENA = ["env", "MALLOC_ARENA_MAX=1"];

const memory = (): number => process.memoryUsage.rss() / 2 ** 20;

export async function scrubAtOnce(sessions: Session[]): Promise<string> {
  const before = { threads: threads(), memory: memory() };
  let most = 0;
  const sampler = setInterval(() => (most = Math.max(most, threads() - before.threads)), 2);
  const results = await Promise.all(sessions.map((it) => scrubPoisonedTranscript(it)));
  clearInterval(sampler);
  const grown = peakMemory() - before.memory;
  assert.ok(results.every(({ corrected }) => corrected === 1));
  // Each running rewrite has a second thread, which reports its progress to calls that wait for its lock.
  assert.ok(most <= 2 * 24 && grown < 100, `${most} threads, ${grown} MB`);
  return `${sessions.length} rewrites of 2 MB at once: ${most} more threads, ${figure(grown)} MB more`;
}

/** Queues many calls with slow reads, so that most wait for a slot for longer than their timeout. */
export async function waitInLine(sessions: Session[]): Promise<string> {
  const timeoutMs = 1000;
  const duration = await time(() =>
    Promise.all(sessions.map(({ file }) => repairTranscript(file, { dryRun: true, timeoutMs }))),
  );
  assert.ok(duration > 2 * timeoutMs, "no call had to wait");
  return `${sessions.length} calls in line for ${figure(duration / 1000)} s, with a time-out of 1 s: none timed out`;
}

export async function callOften(it: Session, calls: number): Promise<string> {
  const jobs = [
    () => scrubPoisonedTranscript(it),
    () => repairTranscript(it.file),
    () => readForeignTranscript(it.file),
    () => repairTranscript(it.configDir).catch(() => {}),
  ];
  const run = async (count: number): Promise<number> => {
    for (let call = 0; call < count; call++) {
      await jobs[call % jobs.length]?.();
      // Collect garbage regularly, because accumulated garbage would hide a leak or look like one.
      if (call % 100 === 99) globalThis.gc?.();
    }
    return memory();
  };
  const [warm, open] = [await run(1000), descriptors()];
  const grown = (await run(calls)) - warm;
  assert.ok(grown < 8 && descriptors() === open, `${grown} MB, ${descriptors() - open} descriptors`);
  return `${calls} calls after 1000 to warm up: ${grown.toFixed(1)} MB more`;
}

export function carryLarge(root: string, store: string): number {
  const before = memory();
  assert.equal(carryBackSessionArtifacts(root, store).copied.length, 1);
  assert.equal(carryBackSessionArtifacts(root, store).identical.length, 1);
  return peakMemory() - before;
}

export async function load({ folder, scaled }: Context): Promise<string> {
  const content = poisoned(folder, 2);
  const sessions = Array.from({ length: 200 }, (_, index) => sessionIn(join(folder, "many"), content, `s${index}`));
  const atOnce = await inChild(import.meta.url, scrubAtOnce, [sessions]);
  const small = poisoned(folder, 0.1);
  const queued = sessions.slice(0, 60).map((it) => sessionIn(it.configDir, small, it.sessionId));
  const slowReads = injectingFault("pread64", "delay_enter=40ms", ...queued.map(({ file }) => file));
  const inLine = await inChild(import.meta.url, waitInLine, [queued], slowReads);
  const often = await inChild(
    import.meta.url,
    callOften,
    [sessionIn(join(folder, "one"), small), scaled(10_000)],
    ONE_ARENA,
  );

  const large = join(folder, "root/projects/key/large");
  fs.mkdirSync(join(large, ".."), { recursive: true });
  fs.writeFileSync(large, "");
  fs.truncateSync(large, scaled(2048) * 2 ** 20);
  const grown = await inChild(import.meta.url, carryLarge, [join(folder, "root"), join(folder, "store")]);
  assert.ok(grown < 16, `${grown} MB`);
  return `${atOnce}; ${inLine}; ${often}; ${scaled(2048)} MB carried back and compared: ${figure(grown)} MB more`;
}
