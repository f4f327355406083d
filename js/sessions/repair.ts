import type { FileRepair, RepairOptions, RepairResult, RepairSessionOptions } from "../../index.js";
import type { SessionFile, SessionQuery, SessionRepair } from "../../index.js";
import * as check from "../arguments.js";
import { Call, tell, toError } from "../call.js";
import { foldersOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { ruleOptions } from "../repair/options.js";
import { unresolvedOf } from "../repair/remaining.js";
import { fileOf, locate, queryOf } from "./find.js";

export function repairOptions(options: RepairSessionOptions): Native.RepairOptions {
  const force = check.flag(options.force, "force") === true;
  check.callOptions(options);
  return {
    rules: ruleOptions(options, force),
    folders: foldersOf(options),
    dryRun: check.flag(options.dryRun, "dryRun") === true,
    force,
    keepsJournal: check.flag(options.undo, "undo") !== false,
  };
}

export function logChanges(reports: Native.FileReport[], { log }: RepairOptions): void {
  for (const { filePath, changed, counts, findings } of reports) {
    if (!changed) continue;
    const rules = [...new Set(findings.map(({ rule }) => rule))];
    tell(log, "info", "repaired the transcript", { filePath, rules, ...counts });
  }
}

/** The reports of a transcript and of the files that go with it, as one. */
export function merged(filePath: string, reports: Native.FileReport[]): RepairResult {
  const findings = reports.flatMap((report, index) =>
    index === 0 ? report.findings : report.findings.map((finding) => ({ ...finding, filePath: report.filePath })),
  );
  const changed = reports.some((report) => report.changed);
  return { filePath, changed, findings, ...unresolvedOf(reports[0]?.remaining) };
}

function fileRepair({ filePath, changed, findings, remaining, error }: Native.FileReport): FileRepair {
  const failure = error && toError(error, filePath);
  const trouble = failure && { error: { code: failure.code, message: failure.message } };
  return { filePath, changed, findings, ...unresolvedOf(remaining), ...trouble };
}

export function sessionRepair({ session, diagnosis, files }: Native.SessionReport): SessionRepair {
  // The addon reports only on the agents that can be repaired.
  const format = session.format as SessionRepair["format"];
  return { ...session, format, ...diagnosis, ...merged(session.filePath, files), files: files.map(fileRepair) };
}

export async function repairTranscript(file: SessionFile, options: RepairOptions = {}): Promise<RepairResult> {
  const settings = repairOptions(checkKeys("repairTranscript", options));
  const { path } = fileOf(file);
  const reports = await new Call(path).run((job) => native.repairFile(job, path, settings), options);
  logChanges(reports, options);
  return merged(path, reports);
}

/** What a repair needs to know when it is one step of a larger job. */
interface Step {
  /** The number of the job's operation, so that one undo takes back all its steps. */
  operation?: number;
  /** The session's subagents, if they have just been listed. */
  subagents?: string[];
  errorOrigin?: Native.ErrorOrigin;
}

export async function repairSessionAt(
  path: string,
  options: RepairSessionOptions,
  { operation, subagents, errorOrigin = "caller" }: Step = {},
): Promise<Native.SessionReport> {
  const settings = { ...repairOptions(options), operation };
  settings.rules.errorOrigin = errorOrigin;
  const report = await new Call(path).run((job) => native.repairSession(job, path, subagents, settings), options);
  logChanges(report.files, options);
  return report;
}

export async function repairSession(query: SessionQuery, options: RepairSessionOptions = {}): Promise<SessionRepair> {
  // Wrong options are refused before the session is looked for.
  repairOptions(checkKeys("repairSession", options));
  const { path } = await locate(queryOf(query), "newest-repairable", options);
  return sessionRepair(await repairSessionAt(path, options));
}
