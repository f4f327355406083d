// `check` and `repair`.
import { basename } from "node:path";
import type { RepairSessionOptions, SessionQuery, SessionRepair, SessionSummary } from "../../index.js";
import { listSessions, repairSession } from "../index.js";
import { printNextSteps } from "./advice.js";
import type { Options } from "./options.js";
import { printSession, printSummary, type SessionReport } from "./report.js";
import { usualHome } from "./shell.js";
import { queryOf, whereToLook } from "./target.js";
import { drawProgress, printError, printJson } from "./terminal.js";

type Failure = Error & { code: string; path?: string };

/** Enough to keep the addon busy. The addon limits its own threads. */
const SESSIONS_AT_ONCE = 8;

async function mendSession(query: SessionQuery, options: RepairSessionOptions): Promise<SessionReport> {
  const repair = await repairSession(query, options).catch(async (error: Failure): Promise<SessionRepair> => {
    if (error.code !== "ERR_SESSION_LIVE") throw error;
    // An open session is an error only if it needs repair.
    const checked = await repairSession(query, { ...options, dryRun: true });
    if (checked.findings.length > 0) throw error;
    return checked;
  });
  const { format, id, files, unresolved } = repair;
  return { sessionId: id, format, files, ...(unresolved && { unresolved }) };
}

function failed(sessionId: string, filePath: string, { code, message }: Failure): SessionReport {
  return { sessionId, files: [{ filePath, changed: false, findings: [], error: { code, message } }] };
}

/** Trouble with the session's file is part of the report. Not finding a session is the command's own failure. */
async function mendOne(options: Options, settings: RepairSessionOptions): Promise<SessionReport> {
  return mendSession(queryOf(options), settings).catch((error: Failure) => {
    if (error.path === undefined) throw error;
    return failed(basename(error.path, ".jsonl"), error.path, error);
  });
}

async function mendAll(targets: SessionSummary[], settings: RepairSessionOptions): Promise<SessionReport[]> {
  const reports: SessionReport[] = [];
  const queue = targets.entries();
  let done = 0;
  const work = async (): Promise<void> => {
    for (const [index, { id, filePath }] of queue) {
      if (settings.signal?.aborted) return;
      drawProgress(done++, targets.length);
      await mendSession(filePath, settings).then(
        (report) => (reports[index] = report),
        (error: Failure) => {
          // A wrong option is one error, not one for each file.
          if (error instanceof TypeError) throw error;
          if (!settings.signal?.aborted) reports[index] = failed(id, filePath, error);
        },
      );
    }
  };
  await Promise.all(Array.from({ length: SESSIONS_AT_ONCE }, work)).finally(() => drawProgress(1, 1));
  return reports.filter(Boolean);
}

/** Every session, and whether some folder could not be read. */
async function everySession(options: Options): Promise<{ targets: SessionSummary[]; isPartial: boolean }> {
  const { claudeDir, codexDir } = options;
  let isPartial = false;
  const warn = (message: string): void => {
    isPartial = true;
    printError({ message });
  };
  // Someone who names one agent's folder does not want the other agent's default folder searched too.
  const [hasClaude, hasCodex] = [claudeDir ?? process.env.CLAUDE_CONFIG_DIR, codexDir ?? process.env.CODEX_HOME];
  const only = claudeDir && !hasCodex ? "claude" : codexDir && !hasClaude ? "codex" : undefined;
  const targets = await listSessions({
    ...whereToLook(options),
    format: only,
    unopened: true,
    log: { info() {}, warn },
  });
  if (targets.length === 0 && !isPartial && claudeDir === undefined && codexDir === undefined) {
    const message = `there is no session in ${usualHome("claude")} or ${usualHome("codex")}`;
    throw Object.assign(new Error(`${message}; name the folder with --config-dir or --codex-dir`), { code: "ENOENT" });
  }
  return { targets: targets.sort((first, second) => (first.filePath < second.filePath ? -1 : 1)), isPartial };
}

async function mend(options: Options): Promise<{ hasErrors: boolean; hasFindings: boolean; isStuck: boolean }> {
  const { dryRun, force, skip, limits, error } = options;
  const settings = { ...whereToLook(options), dryRun, force, skip, limits, error };
  const { targets, isPartial } = options.all ? await everySession(options) : { targets: undefined, isPartial: false };
  const sessions = targets ? await mendAll(targets, settings) : [await mendOne(options, settings)];
  const files = sessions.flatMap((session) => session.files);
  if (options.json) printJson({ sessions });
  else for (const session of sessions) printSession(session, options);
  for (const file of files) if (file.error) printError(file.error);
  if (!options.json && !options.signal.aborted) {
    if (options.all) printSummary(sessions, isPartial, options);
    await printNextSteps(sessions, options);
  }
  return {
    hasErrors: isPartial || files.some((file) => file.error),
    hasFindings: files.some(({ findings }) => findings.length > 0),
    isStuck: sessions.some(({ unresolved }) => unresolved),
  };
}

export async function check(options: Options): Promise<number> {
  const { hasErrors, hasFindings, isStuck } = await mend({ ...options, dryRun: true });
  return hasErrors ? 2 : Number(hasFindings || isStuck);
}

export async function repair(options: Options): Promise<number> {
  const { hasErrors, isStuck } = await mend(options);
  return hasErrors ? 2 : Number(isStuck);
}
