// Wraps one call into the Rust addon: sends its input, applies its timeout and abort signal, logs its warnings, and
// converts its failure to an error with a `code`.
import type { CallOptions, ScrubLogger, ThreadmendError } from "../index.js";
import { codedError } from "./errors.js";
import { native, type Native } from "./native.js";
import { abortWith } from "./signal.js";
import type { Steps } from "./steps.js";

const MAX_TIMEOUT_MS = 2 ** 32 - 1;
/** Text is sent to the addon in slices of this many characters, so that each slice fits in the CPU cache. */
const SLICE = 2 ** 15;

/** Writes to the caller's logger. Errors from the logger are ignored, so that they cannot fail the call. */
export function logSafely(
  log: ScrubLogger | undefined,
  level: keyof ScrubLogger,
  message: string,
  data: Record<string, unknown>,
): void {
  try {
    Promise.resolve(log?.[level](message, data)).catch(() => {});
  } catch {}
}

/** Converts an error from the addon to a public error. `path` is the file that the error is about. */
export function toError(report: Native.ErrorReport, path?: string): ThreadmendError {
  const { code, message } = report as ThreadmendError;
  if (code === "ERR_INVALID_ARG_VALUE") return Object.assign(new TypeError(message), { code });
  if (path === undefined) return codedError(message, code);
  // Callers match the start of the ERR_UNKNOWN_FORMAT message, so that message has the path at its end.
  return codedError(code === "ERR_UNKNOWN_FORMAT" ? `${message} (${path})` : `${path}: ${message}`, code, path);
}

export class Call {
  readonly #job = new native.Job();
  readonly #path: string | undefined;

  /** If `path` is given, the errors of this call name that file. */
  constructor(path?: string) {
    this.#path = path;
  }

  /** Sends input text to the addon in slices, without splitting a surrogate pair. */
  *write(text: string): Steps<void> {
    for (let start = 0, end: number; start < text.length; start = end) {
      end = start + SLICE;
      if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
      this.runSync((job) => job.write(text.slice(start, end), text.length));
      yield;
    }
  }

  /** Sends each value to the addon as one line of JSON. */
  *writeLines(values: readonly unknown[], serialise: (value: unknown, index: number) => string): Steps<void> {
    let lines = "";
    for (const [index, value] of values.entries()) {
      const json = serialise(value, index);
      // Small lines are sent together. A line that does not fit is sent alone, because joining it would copy it.
      if (lines.length + json.length < SLICE) {
        lines += `${json}\n`;
        continue;
      }
      yield* this.write(lines);
      yield* this.write(json);
      lines = "\n";
    }
    yield* this.write(lines);
  }

  runSync<T>(operation: (job: Native.Job) => T): T {
    try {
      return operation(this.#job);
    } catch (error) {
      throw this.#forCaller(error);
    }
  }

  async run<T>(operation: (job: Native.Job) => Promise<T>, options: CallOptions = {}): Promise<T> {
    const { timeoutMs, signal, log } = options;
    signal?.throwIfAborted();
    // This variable keeps the job alive during the `await`. A job stops if it is garbage collected.
    const job = this.#job;
    if (timeoutMs !== undefined) job.setTimeout(Math.min(Math.ceil(timeoutMs), MAX_TIMEOUT_MS));
    const release = signal && abortWith(signal, job);
    try {
      return await operation(job);
    } catch (error) {
      signal?.throwIfAborted();
      throw this.#forCaller(error);
    } finally {
      release?.();
      if (log) for (const { code, message } of job.takeWarnings()) logSafely(log, "warn", message, { code });
    }
  }

  /**
   * Rebuilds an error that the addon threw. The original lacks the path and the caller's stack, and under Jest it
   * belongs to another realm.
   */
  #forCaller(error: unknown): unknown {
    if ((error as Error | null)?.name !== "AddonError") return error;
    const { retryAfterSeconds } = error as ThreadmendError;
    return Object.assign(
      toError(error as Native.ErrorReport, this.#path),
      retryAfterSeconds !== undefined && { retryAfterSeconds },
    );
  }
}

/** Runs one of the addon's asynchronous functions. If `path` is given, the call's errors name that file. */
export function callAddon<Args extends unknown[], T>(
  operation: (job: Native.Job, ...args: Args) => Promise<T>,
  args: NoInfer<Args>,
  options?: CallOptions,
  path?: string,
): Promise<T> {
  return new Call(path).run((job) => operation(job, ...args), options);
}
