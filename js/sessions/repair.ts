// Implements `repairTranscript` and `repairSession`, and converts the addon's reports to their public results.
import type { FileRepair, RepairOptions, RepairResult, RepairSessionOptions } from "../../index.js";
import type { SessionFile, SessionQuery, SessionRepair } from "../../index.js";
import * as check from "../arguments.js";
import { callAddon, logSafely, toError } from "../call.js";
import { homesOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { ruleOptions } from "../repair/options.js";
import { toUnresolved, unresolvedOf } from "../repair/remaining.js";
import { fileOf, locate, queryOf } from "./find.js";

export function repairOptions(options: RepairSessionOptions): Native.RepairOptions {
  const force = check.flag(options.force, "force");
  return {
    rules: ruleOptions(options, force),
    homes: homesOf(options),
    isDryRun: check.flag(options.dryRun, "dryRun"),
    isForced: force,
    keepsJournal: check.flag(options.undo, "undo", true),
  };
}

export function logChanges(reports: Native.FileReport[], { log }: RepairOptions): void {
  for (const { filePath, changed, counts, findings } of reports) {
    if (!changed) continue;
    const rules = [...new Set(findings.map(({ rule }) => rule))];
    logSafely(log, "info", "repaired the transcript", { filePath, rules, ...counts });
  }
}

/** Merges the reports of a transcript and its related files into one result. The transcript's report comes first. */
export function mergeReports(filePath: string, reports: Native.FileReport[]): RepairResult {
  const findings = reports.flatMap((report, index) =>
    index === 0 ? report.findings : report.findings.map((finding) => ({ ...finding, filePath: report.filePath })),
  );
  const changed = reports.some((report) => report.changed);
  return { filePath, changed, findings, ...unresolvedOf(reports[0]?.remaining) };
}

function fileRepair({ filePath, changed, findings, remaining, error }: Native.FileReport): FileRepair {
  const failure = error && toError(error, filePath);
  const errorField = failure && { error: { code: failure.code, message: failure.message } };
  return { filePath, changed, findings, ...unresolvedOf(remaining), ...errorField };
}

export function sessionRepair({ session, state, lastError, description, files }: Native.SessionReport): SessionRepair {
  // The addon reports only on the agents that can be repaired.
  const format = session.format as SessionRepair["format"];
  const { configuredModel: _, configuredProvider: __, ...described } = description;
  return {
    ...session,
    format,
    state,
    ...described,
    ...(lastError && { lastError: toUnresolved(lastError) }),
    ...mergeReports(session.filePath, files),
    files: files.map(fileRepair),
  };
}

export async function repairTranscript(file: SessionFile, options: RepairOptions = {}): Promise<RepairResult> {
  const settings = repairOptions(checkKeys("repairTranscript", options));
  const { path } = fileOf(file);
  const reports = await callAddon(native.repairFile, [path, settings], options, path);
  logChanges(reports, options);
  return mergeReports(path, reports);
}

/** Extra settings for a repair that is one step of a larger job, such as `recoverSession`. */
interface RepairStep {
  /** The job's operation number. All steps share it, so that one undo reverts them all. */
  operation?: number;
  /** The paths of the session's subagent transcripts, if the caller has already listed them. */
  subagents?: string[];
  errorOrigin?: Native.ErrorOrigin;
}

export async function repairSessionAt(
  path: string,
  options: RepairSessionOptions,
  { operation, subagents, errorOrigin = "caller" }: RepairStep = {},
): Promise<Native.SessionReport> {
  const settings = { ...repairOptions(options), operation };
  settings.rules.errorOrigin = errorOrigin;
  const report = await callAddon(native.repairSession, [path, subagents, settings], options, path);
  logChanges(report.files, options);
  return report;
}

export async function repairSession(query: SessionQuery, options: RepairSessionOptions = {}): Promise<SessionRepair> {
  // Validate the options before searching for the session.
  repairOptions(checkKeys("repairSession", options));
  const { path } = await locate(queryOf(query), "newest-repairable", options);
  return sessionRepair(await repairSessionAt(path, options));
}
