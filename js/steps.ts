// Runs main-thread work that is written as a generator, either all at once or with pauses for the event loop. This lets
// the synchronous and asynchronous versions of a function share their code.
//
// The clock and the timer are imported from Node's modules, so that a host's fake timers cannot stall the work.
import { performance } from "node:perf_hooks";
import { setImmediate } from "node:timers";

/** The main thread works for this long before it yields to the event loop. */
const TIME_SLICE_MS = 4;

export type Steps<T> = Generator<void, T>;

export function runToEnd<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

export async function runYielding<T>(steps: Steps<T>, signal?: AbortSignal): Promise<T> {
  for (let sliceEnd = performance.now() + TIME_SLICE_MS; ;) {
    signal?.throwIfAborted();
    const step = steps.next();
    if (step.done) return step.value;
    if (performance.now() < sliceEnd) continue;
    await new Promise((resume) => setImmediate(resume));
    sliceEnd = performance.now() + TIME_SLICE_MS;
  }
}
