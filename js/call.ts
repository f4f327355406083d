// One call into the addon: text in, then an answer or a coded error out, with the log delivered first.
import type { CallOptions, ScrubLogger } from "../index.js";
import { type Batch, native, type Operations } from "./native.js";
import type { Steps } from "./steps.js";

const DEFAULT_TIMEOUT_MS = 10_000;
const LONGEST_TIMEOUT_MS = 2 ** 32 - 1;
/** A slice of this many characters stays in the processor's cache on its way across. */
const SLICE = 2 ** 15;

interface Reply<T> {
  log: { level: keyof ScrubLogger; message: string; data: Record<string, unknown> }[];
  value: T;
  error?: { code: string; message: string };
}

export interface CodedError extends Error {
  code: string;
  path?: string;
}

export function codedError(message: string, code: string, path?: string): CodedError {
  return Object.assign(new Error(message), { code }, path === undefined ? {} : { path });
}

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

/** A call that is collected is aborted, so each is held here until it settles. */
const running = new Set<object>();

export class Call<Op extends keyof Operations> {
  readonly #native = new native.Call();
  readonly #request: string;
  readonly #path: string | undefined;

  constructor(op: Op, args: Operations[Op][0]) {
    this.#request = JSON.stringify({ op, ...args }, (_, value) =>
      typeof value === "string" ? value.toWellFormed() : value,
    );
    this.#path = "path" in args ? args.path : undefined;
  }

  /** Hands over text for the operation to work on. */
  *write(text: string): Steps<void> {
    for (let start = 0, end: number; start < text.length; start = end) {
      end = start + SLICE;
      if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
      this.#native.write(text.slice(start, end), text.length);
      yield;
    }
  }

  runSync(): Operations[Op][1] {
    return this.#open(this.#native.runSync(this.#request));
  }

  async run({ timeoutMs = DEFAULT_TIMEOUT_MS, signal, log }: CallOptions = {}): Promise<Operations[Op][1]> {
    signal?.throwIfAborted();
    const abort = (): void => this.#native.abort();
    running.add(this);
    signal?.addEventListener("abort", abort);
    try {
      return this.#open(await this.#native.run(this.#request, Math.min(Math.ceil(timeoutMs), LONGEST_TIMEOUT_MS)), log);
    } catch (error) {
      signal?.throwIfAborted();
      throw error;
    } finally {
      running.delete(this);
      signal?.removeEventListener("abort", abort);
    }
  }

  nextBatch(): Batch | null {
    return this.#native.nextBatch();
  }

  #open(json: string, log?: ScrubLogger): Operations[Op][1] {
    const reply = JSON.parse(json) as Reply<Operations[Op][1]>;
    for (const { level, message, data } of reply.log) tell(log, level, message, data);
    if (!reply.error) return reply.value;
    const { code, message } = reply.error;
    if (code === "ERR_INVALID_ARG_VALUE") throw Object.assign(new TypeError(message), { code });
    throw codedError(this.#path === undefined ? message : this.#locate(message, code), code, this.#path);
  }

  /** Callers match on how an unknown format's message begins. */
  #locate(message: string, code: string): string {
    return code === "ERR_UNKNOWN_FORMAT" ? `${message} (${this.#path})` : `${this.#path}: ${message}`;
  }
}
