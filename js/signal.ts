// Lets any number of calls share an AbortSignal. The calls use a single listener, because Node warns of a leak when a
// signal has more than ten.
import type { Native } from "./native.js";

const runningJobs = new WeakMap<AbortSignal, Set<Native.Job>>();

function abortJobs(this: AbortSignal): void {
  for (const job of runningJobs.get(this) ?? []) job.abort();
}

/** Aborts `job` when `signal` fires. Returns a function that cancels this subscription. */
export function abortWith(signal: AbortSignal, job: Native.Job): () => void {
  const jobs = runningJobs.get(signal) ?? new Set();
  runningJobs.set(signal, jobs.add(job));
  // Adding the same listener again has no effect.
  signal.addEventListener("abort", abortJobs);
  return () => {
    jobs.delete(job);
    if (jobs.size === 0) signal.removeEventListener("abort", abortJobs);
  };
}
