// Repairs a session and lets the host retry, until the API accepts a request. Changes that did not lead to one are undone.
import { stat } from "node:fs/promises";
import type { Finding, RecoverSessionOptions, RepairSessionOptions } from "../../index.js";
import type { SessionQuery, SessionRecovery } from "../../index.js";
import * as check from "../arguments.js";
import { Call, tell, toError } from "../call.js";
import { foldersOf } from "../homes.js";
import { native } from "../native.js";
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
  async prepare(error: string | undefined, isErrorNew: boolean): Promise<boolean> {
    const options = { ...this.#options, error, lastResort: false };
    const { isOutage, isRejection } = await repairSessionAt(this.#path, { ...options, dryRun: true }, { isErrorNew });
    if (isOutage) return false;

    const lastResort = this.#hasRetriedUnchanged && isRejection && this.#options.lastResort !== false;
    const operation = (this.#operation ??= await this.#startOperation());
    const { files } = await repairSessionAt(this.#path, { ...options, lastResort }, { operation, isErrorNew });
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

async function recover(
  path: string,
  retry: RecoverSessionOptions["retry"],
  options: RepairSessionOptions,
): Promise<SessionRecovery> {
  const findings: Finding[] = [];
  let trial = new Trial(path, options);
  let error = errorText(options.error);
  let attempts = 0;
  const keepChanges = (): void => {
    findings.push(...trial.findings);
    trial = new Trial(path, options);
  };
  const hasReplyAfter = (size: number): Promise<boolean> =>
    new Call(path).run((job) => native.hasReplyAfter(job, path, size, foldersOf(options)), {
      timeoutMs: options.timeoutMs,
    });

  try {
    while (attempts < MOST_RETRIES && (await trial.prepare(error, attempts > 0))) {
      const { size } = await stat(path);
      options.signal?.throwIfAborted();
      attempts++;
      let isAccepted = false;
      try {
        const answer = await retry();
        isAccepted = answer == null;
        error = errorText(answer ?? undefined);
      } finally {
        // A turn can get replies and fail later. The changes have then worked, and an undo would break the session again.
        if (isAccepted || (await hasReplyAfter(size))) keepChanges();
      }
      if (isAccepted) return { recovered: true, attempts, findings };
    }
    return { recovered: false, attempts, findings, ...(error !== undefined && { error }) };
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
