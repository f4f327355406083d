// The scrub's contract: it runs before every resume, so trouble with a file is logged and never rejects.
import { resolve } from "node:path";
import type { CallOptions, ScrubTranscriptOptions, ScrubTranscriptResult } from "../../index.js";
import * as check from "../arguments.js";
import { Call, tell, toError } from "../call.js";
import type { CodedError } from "../errors.js";
import { foldersOf } from "../homes.js";
import { native } from "../native.js";
import { logChanges, merged, repairOptions, repairSessionAt } from "../sessions/repair.js";
import { refuseRestraints } from "./options.js";

function warn(error: unknown, { signal, log }: CallOptions): null {
  signal?.throwIfAborted();
  const { code, message, path } = error as CodedError;
  tell(log, "warn", `transcript left as it was (${code}): ${message}`, { code, filePath: path });
  return null;
}

function locate(configDir: string, sessionId: string, options: CallOptions): Promise<string | null> {
  const [folder, id] = [check.string(configDir, "configDir"), check.string(sessionId, "sessionId")];
  const located = new Call().run((job) => native.locateTranscript(job, folder, id), options);
  return located.catch((error) => warn(error, options));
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
  refuseRestraints(opts, "dryRun", "skip");
  const thorough = check.flag(opts.thorough, "thorough");
  // Always forced: the host runs the client itself, and even the plain scrub replaces a picture that is too large.
  const options = { ...check.callOptions(opts), limits, undo, error, force: true };
  const settings = repairOptions(options);

  const filePath = await locate(configDir, sessionId, options);
  const result: ScrubTranscriptResult = { filePath, corrected: 0, stubbed: 0, cacheStripped: 0, changed: false };
  if (thorough) result.findings = [];
  if (filePath === null) return result;

  const claudeDir = resolve(configDir);
  const scrub = async () => {
    if (thorough) return (await repairSessionAt(filePath, { ...options, claudeDir })).files;
    const folders = foldersOf({ claudeDir });
    const reports = await new Call(filePath).run(
      (job) => native.scrubFile(job, filePath, { ...settings, folders }),
      options,
    );
    logChanges(reports, options);
    return reports;
  };
  const reports = (await scrub().catch((failure) => warn(failure, options))) ?? [];
  for (const { error: trouble, filePath: path, counts } of reports) {
    if (trouble) warn(toError(trouble, path), options);
    result.corrected += counts.corrected;
    result.stubbed += counts.stubbed;
    result.cacheStripped += counts.cacheStripped;
  }
  const { changed, findings, unresolved } = merged(filePath, reports);
  return { ...result, changed, ...(thorough && { findings, ...(unresolved && { unresolved }) }) };
}
