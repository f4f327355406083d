// `check` and `repair`.
import type { RepairResult } from "../../index.js";
import type { CodedError } from "../call.js";
import { checkRuleNames } from "../repair/options.js";
import { repairInRun } from "../repair/repair.js";
import type { Options } from "./options.js";
import { printNextSteps, printSession, printSummary, type SessionReport } from "./report.js";
import { claudeSessions, findClaudeTarget, type Session, withSubagents } from "./target.js";
import { drawProgress, log, printError, printJson } from "./terminal.js";

/** The addon bounds its own threads; this only keeps it supplied. */
const SESSIONS_AT_ONCE = 8;

async function mendFile(run: number, filePath: string, options: Options): Promise<RepairResult> {
  const { dryRun, force, skip, limits, signal } = options;
  try {
    return await repairInRun(run, filePath, { dryRun, force, skip, limits, signal, log });
  } catch (error) {
    if ((error as CodedError).code !== "ERR_SESSION_LIVE") throw error;
    // That a healthy session is open is nothing to complain about.
    const checked = await mendFile(run, filePath, { ...options, dryRun: true });
    if (checked.findings.length > 0) throw error;
    return checked;
  }
}

async function mendSession({ sessionId, filePaths }: Session, options: Options): Promise<SessionReport> {
  const report: SessionReport = { sessionId, files: [] };
  const run = Date.now();
  for (const filePath of filePaths) {
    try {
      report.files.push(await mendFile(run, filePath, options));
    } catch (error) {
      if (options.signal.aborted) break;
      const { code, message } = error as CodedError;
      report.files.push({
        filePath,
        changed: false,
        findings: [],
        error: { code, message: message.replace("force the repair", "use --force") },
      });
    }
  }
  return report;
}

async function mendAll(targets: Session[], options: Options): Promise<SessionReport[]> {
  const reports: SessionReport[] = [];
  const queue = targets.entries();
  let done = 0;
  const work = async (): Promise<void> => {
    for (const [index, target] of queue) {
      if (options.signal.aborted) return;
      if (options.all) drawProgress(done, targets.length);
      reports[index] = await mendSession(target, options);
      done++;
    }
  };
  await Promise.all(Array.from({ length: SESSIONS_AT_ONCE }, work));
  if (options.all) drawProgress(1, 1);
  return reports.filter(({ files }) => files.length > 0);
}

async function mend(options: Options): Promise<{ hasErrors: boolean; hasFindings: boolean }> {
  // A wrong rule name is one error, not one for each file.
  checkRuleNames(options.skip);
  const targets = options.all ? await claudeSessions(options) : [await findClaudeTarget(options)];
  const sessions = await mendAll(await withSubagents(targets, options), options);
  const files = sessions.flatMap((session) => session.files);
  if (options.json) printJson({ sessions });
  else for (const session of sessions) printSession(session, options);
  for (const { error } of files) if (error) printError(error);
  if (!options.json) {
    if (options.all) printSummary(sessions, options);
    await printNextSteps(sessions, options);
  }
  return {
    hasErrors: files.some(({ error }) => error),
    hasFindings: files.some(({ findings }) => findings.length > 0),
  };
}

export async function check(options: Options): Promise<number> {
  const { hasErrors, hasFindings } = await mend({ ...options, dryRun: true });
  return hasErrors ? 2 : Number(hasFindings);
}

export async function repair(options: Options): Promise<number> {
  return (await mend(options)).hasErrors ? 2 : 0;
}
