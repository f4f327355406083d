// Aborts calls, and terminates their worker threads, at random moments.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { repairTranscript, undoRepair } from "threadmend";
import { time } from "../bench/measure.mjs";
import {
  type Agent,
  AGENTS,
  assertUntouched,
  type Context,
  descriptors,
  idle,
  poisonedSession,
  threads,
  until,
} from "./support.mjs";

const WORKER = `const { parentPort, workerData } = require("node:worker_threads");
require(workerData.entry).repairTranscript(workerData.file);
parentPort.postMessage("started");`;

async function terminateAfter(file: string, afterMs: number): Promise<void> {
  const worker = new Worker(WORKER, {
    eval: true,
    workerData: { file, entry: createRequire(import.meta.url).resolve("threadmend") },
  });
  await once(worker, "message");
  await sleep(afterMs);
  await worker.terminate();
}

async function interruptRepairs({ folder, random }: Context, agent: Agent, rounds: number): Promise<string> {
  const [it, content] = poisonedSession(agent, join(folder, agent), 8);
  const duration = await time(() => repairTranscript(it.file));
  await undoRepair(it.file);
  const stopped = { aborts: 0, workers: 0 };
  for (let round = 0; round < rounds; round++) {
    const signal = AbortSignal.timeout(Math.floor(random() * duration));
    const wasRepaired = await repairTranscript(it.file, { signal }).then(Boolean, (error) =>
      assert.equal(error, signal.reason),
    );
    if (wasRepaired) await undoRepair(it.file);
    else stopped.aborts++;
    await until(() => fs.readdirSync(dirname(it.file)).length === 1, "an aborted repair to end");
    assertUntouched(it, content);

    await terminateAfter(it.file, random() * duration);
    // A repair that has begun its rename finishes it. Any other repair must never reach the rename.
    await sleep(20);
    const wasRenamed = !fs.readFileSync(it.file).equals(content);
    await sleep(duration);
    await until(() => fs.readdirSync(dirname(it.file)).length === 1, "a terminated worker's repair to end");
    if (wasRenamed) await undoRepair(it.file);
    else stopped.workers++;
    assertUntouched(it, content);
  }
  return `${rounds} of each for ${agent} (${stopped.aborts} and ${stopped.workers} in time)`;
}

export async function interrupt(context: Context): Promise<string> {
  // The first large scan and the first worker start threads and open descriptors that the process keeps.
  const [first] = poisonedSession("claude", join(context.folder, "first"), 8);
  await repairTranscript(first.file);
  await terminateAfter(first.file, 0);
  await idle();
  const [before, seen] = [[descriptors(), threads()], [] as string[]];
  for (const agent of AGENTS) seen.push(await interruptRepairs(context, agent, context.scaled(50)));
  await idle();
  assert.deepEqual([descriptors(), threads()], before);
  return `aborts and terminated workers, ${seen.join(", ")}: no late rename, descriptor or thread`;
}
