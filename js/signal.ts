// Lets any number of calls share an AbortSignal. The calls use a single listener, because Node warns of a leak when a
// signal has more than ten.

interface Abortable {
  abort(): void;
}

interface Subscription {
  jobs: Set<Abortable>;
  listener: () => void;
}

const subscriptions = new WeakMap<AbortSignal, Subscription>();

/** Aborts `job` when `signal` fires. Returns a function that cancels this subscription. */
export function abortWith(signal: AbortSignal, job: Abortable): () => void {
  const { jobs, listener } = subscriptions.get(signal) ?? listenTo(signal);
  jobs.add(job);
  return () => {
    jobs.delete(job);
    if (jobs.size > 0) return;
    subscriptions.delete(signal);
    signal.removeEventListener("abort", listener);
  };
}

function listenTo(signal: AbortSignal): Subscription {
  const jobs = new Set<Abortable>();
  const listener = (): void => {
    for (const job of jobs) job.abort();
  };
  signal.addEventListener("abort", listener);
  subscriptions.set(signal, { jobs, listener });
  return { jobs, listener };
}
