// Lets any number of calls share a signal. Node warns of a leak at its eleventh listener, so they share one.

interface Abortable {
  abort(): void;
}

interface Waiting {
  jobs: Set<Abortable>;
  listener: () => void;
}

const waiting = new WeakMap<AbortSignal, Waiting>();

/** Aborts `job` when `signal` does, until the function that it returns is called. */
export function abortWith(signal: AbortSignal, job: Abortable): () => void {
  const { jobs, listener } = waiting.get(signal) ?? listenTo(signal);
  jobs.add(job);
  return () => {
    jobs.delete(job);
    if (jobs.size > 0) return;
    waiting.delete(signal);
    signal.removeEventListener("abort", listener);
  };
}

function listenTo(signal: AbortSignal): Waiting {
  const jobs = new Set<Abortable>();
  const listener = (): void => {
    for (const job of jobs) job.abort();
  };
  signal.addEventListener("abort", listener);
  waiting.set(signal, { jobs, listener });
  return { jobs, listener };
}
