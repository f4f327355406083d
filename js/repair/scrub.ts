// Implements the scrub, a quick repair that a host runs before every resume. A file error must not block the resume, so
// the scrub logs the error instead of rejecting.
import { resolve } from "node:path";
import type { CallOptions, ScrubTranscriptOptions, ScrubTranscriptResult, ThreadmendError } from "../../index.js";
import * as check from "../arguments.js";
import { callAddon, logSafely, toError } from "../call.js";
import { homesOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkLargerObject } from "../option-keys.js";
import { logChanges, mergeReports, repairOptions, repairSessionAt } from "../sessions/repair.js";

const WHY_IT_REMAINS: Record<Native.Remaining["reason"], string> = {
  "no-rule": "no rule fixes its error",
  untested: "no rule fixes its error, though the other changes may",
  "cannot-fit": "it cannot be shortened to limits.maxTokens",
  "needs-shortening": "only shortening it would fix its error; pass error or limits to allow that",
  repeated: "its error came back while a client had it open; reload it, or pass error",
  elsewhere: "its error points at a setting, the model or billing",
  unconfirmed: "its last request failed, and the error does not say why",
};

/** Warns if an API error remains. The error message is not logged, because it can quote the conversation. */
function warnIfRejected({ filePath, remaining }: Native.FileReport, { log }: CallOptions): void {
  if (!remaining) return;
  const { reason, rule, line } = remaining;
  const message = `the session may still be rejected: ${WHY_IT_REMAINS[reason]}${rule ? ` (rule ${rule})` : ""}`;
  logSafely(log, "warn", message, { code: "ERR_STILL_REJECTED", filePath, reason, rule, line });
}

/** Logs a file error and returns null. Throws instead if the caller has aborted. */
function warn(error: unknown, { signal, log }: CallOptions): null {
  signal?.throwIfAborted();
  const { code, message, path } = error as ThreadmendError;
  logSafely(log, "warn", `transcript left as it was (${code}): ${message}`, { code, filePath: path });
  return null;
}

function locate(configDir: string, sessionId: string, options: CallOptions): Promise<string | null> {
  const folder = check.string(configDir, "configDir");
  const id = check.string(sessionId, "sessionId");
  const located = callAddon(native.locateTranscript, [folder, id], options);
  return located.then(
    (path) => path ?? null,
    (error) => warn(error, options),
  );
}

export async function locateTranscriptPath(
  configDir: string,
  sessionId: string,
  timeoutMs?: number,
): Promise<string | null> {
  return locate(configDir, sessionId, check.callOptions({ timeoutMs }));
}

export async function scrubPoisonedTranscript(opts: ScrubTranscriptOptions): Promise<ScrubTranscriptResult> {
  const { configDir, sessionId, limits, undo, error } = check.object(opts, "options");
  checkLargerObject("scrubPoisonedTranscript", opts, ["configDir", "limits", "undo", "error", "thorough"]);
  const thorough = check.flag(opts.thorough, "thorough");
  // The scrub always sets `force`. The host controls the client itself, and even the plain scrub must replace an image
  // that is too large.
  const options = { ...check.callOptions(opts), limits, undo, error, force: true };
  const settings = repairOptions(options);
  const filePath = await locate(configDir, sessionId, options);
  const result: ScrubTranscriptResult = { filePath, corrected: 0, stubbed: 0, cacheStripped: 0, changed: false };
  if (thorough) result.findings = [];
  if (filePath === null) return result;

  const claudeDir = resolve(configDir);
  const scrub = async () => {
    if (thorough) return (await repairSessionAt(filePath, { ...options, claudeDir })).files;
    const reports = await callAddon(
      native.scrubFile,
      [filePath, { ...settings, homes: homesOf({ claudeDir }) }],
      options,
      filePath,
    );
    logChanges(reports, options);
    return reports;
  };
  const reports = (await scrub().catch((failure) => warn(failure, options))) ?? [];
  for (const { error: fileError, filePath: path, counts } of reports) {
    if (fileError) warn(toError(fileError, path), options);
    result.corrected += counts.corrected;
    result.stubbed += counts.stubbed;
    result.cacheStripped += counts.cacheStripped;
  }
  if (reports[0]) warnIfRejected(reports[0], options);
  const { changed, findings, unresolved } = mergeReports(filePath, reports);
  return { ...result, changed, ...(thorough && { findings, ...(unresolved && { unresolved }) }) };
}
