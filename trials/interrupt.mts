// Calls that are aborted, or whose worker thread is terminated, at random moments.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { repairTranscript, undoRepair } from "threadmend";
import { time } from "../bench/measure.mjs";
import { assertUntouched, type Context, descriptors, idle, poisoned, sessionIn, threads, until } from "./support.mjs";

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

export async function interrupt({ folder, random, scaled }: Context): Promise<string> {
  const content = poisoned(folder, 8);
  const it = sessionIn(join(folder, "config"), content);
  const duration = await time(() => repairTranscript(it.file));
  await undoRepair(it.file);
  // The first worker makes Node open descriptors that it keeps.
  await terminateAfter(sessionIn(join(folder, "empty"), "").file, 0);
  await idle();
  const before = [descriptors(), threads()];

  const stopped = { aborts: 0, workers: 0 };
  for (let round = 0; round < scaled(100); round++) {
    const signal = AbortSignal.timeout(Math.floor(random() * duration));
    const wasRepaired = await repairTranscript(it.file, { signal }).then(Boolean, (error) =>
      assert.equal(error, signal.reason),
    );
    if (wasRepaired) await undoRepair(it.file);
    else stopped.aborts++;
    await until(() => fs.readdirSync(dirname(it.file)).length === 1, "an aborted repair to end");
    assertUntouched(it, content);

    await terminateAfter(it.file, random() * duration);
    // A repair that had begun its rename finishes it. No other may come to one.
    await sleep(20);
    const wasRenamed = !fs.readFileSync(it.file).equals(content);
    await sleep(duration);
    await until(() => fs.readdirSync(dirname(it.file)).length === 1, "a terminated worker's repair to end");
    if (wasRenamed) await undoRepair(it.file);
    else stopped.workers++;
    assertUntouched(it, content);
  }
  await idle();
  assert.deepEqual([descriptors(), threads()], before);
  return `${scaled(100)} aborts and as many terminated workers, ${stopped.aborts} and ${stopped.workers} in time: no late rename, descriptor or thread`;
}
