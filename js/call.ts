// One call into the addon: text in, then an answer or a coded error out, with its warnings delivered first.
import type { CallOptions, ScrubLogger, ThreadmendError } from "../index.js";
import { codedError } from "./errors.js";
import { native, type Native } from "./native.js";
import { abortWith } from "./signal.js";
import type { Steps } from "./steps.js";

const LONGEST_TIMEOUT_MS = 2 ** 32 - 1;
/** Text goes to the addon in slices of this many characters, which fit in the processor's cache. */
const SLICE = 2 ** 15;

/** A logger's own failure must not become the call's. */
export function tell(
  log: ScrubLogger | undefined,
  level: keyof ScrubLogger,
  message: string,
  data: Record<string, unknown>,
): void {
  try {
    Promise.resolve(log?.[level](message, data)).catch(() => {});
  } catch {}
}

/** `path` is the file that the trouble is with. */
export function toError({ code, message }: Native.JobError, path?: string): ThreadmendError {
  if (code === "ERR_INVALID_ARG_VALUE") return Object.assign(new TypeError(message), { code });
  if (path === undefined) return codedError(message, code);
  // Callers match on how an unknown format's message begins.
  return codedError(code === "ERR_UNKNOWN_FORMAT" ? `${message} (${path})` : `${path}: ${message}`, code, path);
}

export class Call {
  readonly #job = new native.Job();
  readonly #path: string | undefined;

  /** Errors name `path`. */
  constructor(path?: string) {
    this.#path = path;
  }

  /** Hands over text for the operation to work on. */
  *write(text: string): Steps<void> {
    for (let start = 0, end: number; start < text.length; start = end) {
      end = start + SLICE;
      if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
      this.runSync((job) => job.write(text.slice(start, end), text.length));
      yield;
    }
  }

  /** Hands over each value as a line of JSON. */
  *writeLines(values: readonly unknown[], serialise: (value: unknown, index: number) => string): Steps<void> {
    let lines = "";
    for (const [index, value] of values.entries()) {
      const json = serialise(value, index);
      // Small lines are handed over together. A large line goes alone, since joining it to others would copy it.
      if (json.length >= SLICE) {
        yield* this.write(lines);
        yield* this.write(json);
        lines = "\n";
        continue;
      }
      lines += `${json}\n`;
      if (lines.length >= SLICE) {
        yield* this.write(lines);
        lines = "";
      }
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
    // This function's frame keeps the job from being collected, which would stop it.
    const job = this.#job;
    if (timeoutMs !== undefined) job.setTimeout(Math.min(Math.ceil(timeoutMs), LONGEST_TIMEOUT_MS));
    const release = signal && abortWith(signal, job);
    try {
      return await operation(job);
    } catch (error) {
      signal?.throwIfAborted();
      throw this.#forCaller(error);
    } finally {
      release?.();
      if (log) for (const { code, message } of job.takeWarnings()) tell(log, "warn", message, { code });
    }
  }

  /** The addon's own error lacks the path and the caller's stack, and under Jest it belongs to another realm. */
  #forCaller(error: unknown): unknown {
    if ((error as Error | null)?.name !== "AddonError") return error;
    const { retryAfterSeconds } = error as ThreadmendError;
    return Object.assign(
      toError(error as Native.JobError, this.#path),
      retryAfterSeconds !== undefined && { retryAfterSeconds },
    );
  }
}
