// Implements `recoverSession`, which repairs a session and lets the host retry until the API accepts a request. Changes
// that did not lead to an accepted request are undone.
import { stat } from "node:fs/promises";
import type { Finding, RecoverSessionOptions, RepairSessionOptions } from "../../index.js";
import type { SessionQuery, SessionRecovery } from "../../index.js";
import * as check from "../arguments.js";
import { callAddon, logSafely } from "../call.js";
import { homesOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { errorText } from "../repair/options.js";
import { locate, queryOf } from "./find.js";
import { mergeReports, repairOptions, repairSessionAt } from "./repair.js";
import { listChanges, throwIfIncomplete, undoSessionAt } from "./undo.js";

const MAX_RETRIES = 8;

/** Tracks the changes made since the API last accepted a request. The changes are recorded as one undo operation. */
class PendingChanges {
  readonly findings: Finding[] = [];
  readonly #path: string;
  readonly #options: RepairSessionOptions;
  #operation: number | undefined;
  #hasRetriedUnchanged = false;

  constructor(path: string, options: RepairSessionOptions) {
    this.#path = path;
    this.#options = options;
  }

  /** Prepares the session for the next retry. Returns false if no retry is worth making. */
  async prepare(error: string | undefined, errorOrigin: Native.ErrorOrigin): Promise<boolean> {
    const options = { ...this.#options, error, lastResort: false };
    const { lastError } = await repairSessionAt(this.#path, { ...options, dryRun: true }, { errorOrigin });
    if (lastError?.isOutage) return false;

    const lastResort = this.#hasRetriedUnchanged && lastError?.isRejection && this.#options.lastResort !== false;
    const operation = (this.#operation ??= await this.#startOperation());
    const { files } = await repairSessionAt(this.#path, { ...options, lastResort }, { operation, errorOrigin });
    const { changed, findings } = mergeReports(
      this.#path,
      files.filter((file, index) => index === 0 || file.changed),
    );
    if (changed) {
      this.findings.push(...findings);
      return true;
    }
    if (this.#hasRetriedUnchanged) return false;
    // Retry once without a change. If the error was temporary, no content has to be removed.
    this.#hasRetriedUnchanged = true;
    return true;
  }

  /**
   * Returns a new operation number. The number must be above all earlier ones even if the clock was set back, or `undo`
   * would also revert earlier operations.
   */
  async #startOperation(): Promise<number> {
    const [latest] = await listChanges({ path: this.#path }, this.#options);
    return Math.max(native.startOperation(), (latest?.time ?? 0) + 1);
  }

  /** Undoes these changes. Any scrub that the host ran since then is undone too, because undo goes newest first. */
  async undo(): Promise<void> {
    const operation = this.#operation;
    if (operation === undefined) return;
    // Ignore the signal and force the undo, so that an abort or a client that is slow to exit cannot leave content
    // removed.
    const options = { ...this.#options, signal: undefined };
    for (const { time } of await listChanges({ path: this.#path }, options)) {
      if (time < operation) break;
      throwIfIncomplete(await undoSessionAt(this.#path, { isDryRun: false, isForced: true }, options));
      logSafely(options.log, "info", "undid a repair that did not help", { filePath: this.#path });
    }
  }
}

/** Returns the API error at the end of the transcript, unless a repair has already handled it. */
async function savedError(path: string, options: RepairSessionOptions): Promise<Native.QuotedError | undefined> {
  const settings = { ...options, error: undefined, lastResort: false, dryRun: true };
  const { lastError } = await repairSessionAt(path, settings);
  return lastError?.isHandled ? undefined : lastError;
}

/**
 * Calls `retry` and returns its error message, or `undefined` on success. Calls `keepChanges` if the API accepted a
 * request, even if the turn failed later.
 */
async function attempt(
  path: string,
  retry: RecoverSessionOptions["retry"],
  options: RepairSessionOptions,
  keepChanges: () => void,
): Promise<string | undefined> {
  const { signal, timeoutMs } = options;
  const before = await savedError(path, options);
  const { size } = await stat(path);
  signal?.throwIfAborted();
  let answer;
  let hasReply;
  try {
    answer = await retry();
  } finally {
    // A turn can get replies and fail later. The changes have then worked, and an undo would break the session again.
    hasReply = await callAddon(native.hasReplyAfter, [path, size, homesOf(options)], { timeoutMs }, path);
    if (hasReply) keepChanges();
  }
  if (answer == null && hasReply) return undefined;
  // A host may swallow its own abort, which must not count as a success.
  signal?.throwIfAborted();
  const reported = errorText(answer ?? undefined, "the result of retry");
  if (reported !== undefined) return reported;

  // A host can also miss an error, so check whether the client has saved one.
  const after = await savedError(path, options);
  const saved = after?.line === before?.line ? undefined : after?.message;
  if (answer != null) return saved ?? "The request failed.";
  if (saved === undefined) keepChanges();
  return saved;
}

async function recover(
  path: string,
  retry: RecoverSessionOptions["retry"],
  options: RepairSessionOptions,
): Promise<SessionRecovery> {
  const findings: Finding[] = [];
  let pending = new PendingChanges(path, options);
  const keepChanges = (): void => {
    findings.push(...pending.findings);
    pending = new PendingChanges(path, options);
  };
  let error = errorText(options.error);
  let attempts = 0;
  try {
    while (attempts < MAX_RETRIES && (await pending.prepare(error, attempts > 0 ? "retry" : "recovery"))) {
      attempts++;
      error = await attempt(path, retry, options, keepChanges);
      if (error === undefined) return { recovered: true, attempts, findings };
    }
    return { recovered: false, attempts, findings, error: error ?? (await savedError(path, options))?.message };
  } finally {
    await pending.undo();
  }
}

export async function recoverSession(session: SessionQuery, options: RecoverSessionOptions): Promise<SessionRecovery> {
  const { retry, ...rest } = checkKeys("recoverSession", options);
  if (typeof retry !== "function") throw check.invalid("retry", "a function");
  // Validate the options before searching for the session.
  repairOptions(rest);
  const { path } = await locate(queryOf(session), "newest-repairable", rest);
  return recover(path, retry, rest);
}
