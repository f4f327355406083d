// Repairs a session and lets the host retry, until the API accepts a request. Changes that did not lead to one are undone.
import { stat } from "node:fs/promises";
import type { Finding, RecoverSessionOptions, RepairSessionOptions } from "../../index.js";
import type { SessionQuery, SessionRecovery } from "../../index.js";
import * as check from "../arguments.js";
import { Call, tell, toError } from "../call.js";
import { foldersOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { errorText } from "../repair/options.js";
import { locate, queryOf } from "./find.js";
import { merged, repairOptions, repairSessionAt } from "./repair.js";
import { listChanges, undoSessionAt } from "./undo.js";

const MOST_RETRIES = 8;

/** The changes that have been made since the API last accepted a request. They share one operation. */
class Trial {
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
    const { isOutage, isRejection } = await repairSessionAt(this.#path, { ...options, dryRun: true }, { errorOrigin });
    if (isOutage) return false;

    const lastResort = this.#hasRetriedUnchanged && isRejection && this.#options.lastResort !== false;
    const operation = (this.#operation ??= await this.#startOperation());
    const { files } = await repairSessionAt(this.#path, { ...options, lastResort }, { operation, errorOrigin });
    const { changed, findings } = merged(
      this.#path,
      files.filter((file, index) => index === 0 || file.changed),
    );
    if (changed) {
      this.findings.push(...findings);
      return true;
    }
    if (this.#hasRetriedUnchanged) return false;
    // The error may pass by itself, and then nothing has to be removed.
    this.#hasRetriedUnchanged = true;
    return true;
  }

  /** The number must be above all earlier ones even if the clock has been set back, or `undo` would take those too. */
  async #startOperation(): Promise<number> {
    const [latest] = await listChanges({ path: this.#path }, this.#options);
    return Math.max(native.startOperation(), (latest?.time ?? 0) + 1);
  }

  /** Also undoes any scrub that the host ran in between, since that lies on top of these changes. */
  async undo(): Promise<void> {
    const operation = this.#operation;
    if (operation === undefined) return;
    // Neither an abort nor a client that is slow to exit may leave the content removed.
    const options = { ...this.#options, signal: undefined };
    for (const { time } of await listChanges({ path: this.#path }, options)) {
      if (time < operation) break;
      const { files } = await undoSessionAt(this.#path, { dryRun: false, force: true }, options);
      for (const { error, filePath } of files) if (error) throw toError(error, filePath);
      tell(options.log, "info", "undid a repair that did not help", { filePath: this.#path });
    }
  }
}

/** The error at the end of the transcript, unless a repair has dealt with it. */
async function savedError(path: string, options: RepairSessionOptions): Promise<Native.LastError | undefined> {
  const settings = { ...options, error: undefined, lastResort: false, dryRun: true };
  const { diagnosis, isErrorHandled } = await repairSessionAt(path, settings);
  return isErrorHandled ? undefined : diagnosis.lastError;
}

/** Calls `retry`, and returns its error. `keepChanges` is called if the API has accepted a request, whatever comes then. */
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
    const call = new Call(path);
    hasReply = await call.run((job) => native.hasReplyAfter(job, path, size, foldersOf(options)), { timeoutMs });
    if (hasReply) keepChanges();
  }
  if (answer == null && hasReply) return undefined;

  // A host can miss an error, or swallow its own abort. Neither may pass for an accepted request.
  const after = await savedError(path, options);
  const saved = after?.line === before?.line ? undefined : after?.message;
  if (answer != null) return errorText(answer, "the result of retry") ?? saved ?? "The request failed.";
  if (saved === undefined) keepChanges();
  return saved;
}

async function recover(
  path: string,
  retry: RecoverSessionOptions["retry"],
  options: RepairSessionOptions,
): Promise<SessionRecovery> {
  const findings: Finding[] = [];
  let trial = new Trial(path, options);
  const keepChanges = (): void => {
    findings.push(...trial.findings);
    trial = new Trial(path, options);
  };
  let error = errorText(options.error);
  let attempts = 0;
  try {
    while (attempts < MOST_RETRIES && (await trial.prepare(error, attempts > 0 ? "retry" : "recovery"))) {
      attempts++;
      error = await attempt(path, retry, options, keepChanges);
      if (error === undefined) return { recovered: true, attempts, findings };
    }
    return { recovered: false, attempts, findings, error: error ?? (await savedError(path, options))?.message };
  } finally {
    await trial.undo();
  }
}

export async function recoverSession(session: SessionQuery, options: RecoverSessionOptions): Promise<SessionRecovery> {
  const { retry, ...rest } = checkKeys("recoverSession", options);
  if (typeof retry !== "function") throw check.invalid("retry", "a function");
  // Wrong options are rejected before the session is looked for.
  repairOptions(rest);
  const { path } = await locate(queryOf(session), "newest-repairable", rest);
  return recover(path, retry, rest);
}
