// Main-thread work in small steps, so that one piece of code serves a synchronous function and its asynchronous twin.
// The clock and the timer are Node's own, so that a host's fake ones do not stop the work.
import { performance } from "node:perf_hooks";
import { setImmediate } from "node:timers";

/** How long the main thread works before it lets the event loop turn. */
const STINT_MS = 4;

export type Steps<T> = Generator<void, T>;

export function atOnce<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

export async function runYielding<T>(steps: Steps<T>, signal?: AbortSignal): Promise<T> {
  for (let stintEnd = performance.now() + STINT_MS; ;) {
    signal?.throwIfAborted();
    const step = steps.next();
    if (step.done) return step.value;
    if (performance.now() < stintEnd) continue;
    await new Promise((resume) => setImmediate(resume));
    stintEnd = performance.now() + STINT_MS;
  }
}
