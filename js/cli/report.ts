// What `check` and `repair` say to a person.
import { basename, dirname, resolve } from "node:path";
import type { Finding, RepairResult } from "../../index.js";
import { homeOf } from "../import/list.js";
import { listSessions } from "../index.js";
import type { Options } from "./options.js";
import { claudeSessions } from "./target.js";
import { counted, oneLine, paint, print, wrap } from "./terminal.js";

export interface SessionReport {
  sessionId: string;
  /** The session's own transcript, then its subagents'. */
  files: (RepairResult & { error?: { code: string; message: string } })[];
}

const LINES_SHOWN = 12;
const DETAILS_SHOWN = 5;
const SAVED_ERROR_HINT =
  "If the API refuses it, run this again straight after the error: some faults show only in what Claude Code saves of it.";

const findingsOf = ({ files }: SessionReport): Finding[] => files.flatMap(({ findings }) => findings);
const hasFailed = ({ files }: SessionReport): boolean => files.some(({ error }) => error);

function groupBy(findings: Finding[], key: "rule" | "detail"): [string, Finding[]][] {
  const groups = new Map<string, Finding[]>();
  for (const finding of findings) {
    const group = groups.get(finding[key]) ?? [];
    group.push(finding);
    groups.set(finding[key], group);
  }
  return [...groups];
}

function linesOf(findings: Finding[]): string {
  const lines = [...new Set(findings.map(({ line }) => line))];
  const more = lines.length > LINES_SHOWN ? ` and ${lines.length - LINES_SHOWN} more` : "";
  return `${lines.length === 1 ? "line" : "lines"} ${lines.slice(0, LINES_SHOWN).join(", ")}${more}`;
}

function printFindings(findings: Finding[]): void {
  for (const [rule, ofRule] of groupBy(findings, "rule")) {
    print(`  ${paint("yellow", rule)}`);
    const details = groupBy(ofRule, "detail");
    for (const [detail, alike] of details.slice(0, DETAILS_SHOWN)) print(wrap(`${linesOf(alike)}: ${detail}`, "    "));
    const rest = details.slice(DETAILS_SHOWN).flatMap(([, alike]) => alike);
    if (rest.length > 0) print(wrap(`${linesOf(rest)}: more of the same`, "    "));
  }
}

export function printSession(session: SessionReport, { all, dryRun }: Options): void {
  const [id, count] = [oneLine(session.sessionId), findingsOf(session).length];
  if (count === 0) {
    if (all || hasFailed(session)) return;
    print(wrap(`${paint("green", "Nothing to repair")} in session ${id}.`));
    print(wrap(SAVED_ERROR_HINT));
    return;
  }
  const verdict = dryRun
    ? paint("red", `Found ${counted(count, "problem")}`)
    : paint("green", `Repaired ${counted(count, "problem")}`);
  print(wrap(`${verdict} in session ${paint("bold", id)}`));
  if (dryRun) print(wrap("Nothing was changed. A repair would have done this:"));
  for (const { filePath, findings } of session.files.filter((file) => file.findings.length > 0)) {
    print(paint("dim", oneLine(filePath)));
    printFindings(findings);
  }
  print("");
}

export function printSummary(sessions: SessionReport[], { dryRun, configDir }: Options): void {
  const affected = sessions.filter((session) => findingsOf(session).length > 0).length;
  const failed = sessions.filter(hasFailed).length;
  const outcome = affected === 0 ? "nothing to repair" : `${affected} ${dryRun ? "to repair" : "repaired"}`;
  const where = oneLine(homeOf("claude", configDir));
  print(
    wrap(
      `Checked ${counted(sessions.length, "session")} in ${where}: ${outcome}${failed > 0 ? `, ${failed} with errors` : ""}.`,
    ),
  );
}

function quoted(word: string): string {
  if (process.platform === "win32") return oneLine(/^[\w:\\./-]+$/.test(word) ? word : `"${word}"`);
  return oneLine(/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
}

/** How the person would type another of our commands. */
function ownCommand(words: string[], { configDir }: Options): string {
  const config = configDir === undefined ? [] : ["--config-dir", resolve(configDir)];
  return [...(process.env.npm_command === "exec" ? ["npx"] : []), "threadmend", ...words, ...config]
    .map(quoted)
    .join(" ");
}

async function resumeCommand(sessionId: string, filePath: string, { configDir }: Options): Promise<string> {
  if (sessionId.startsWith("agent-")) return "claude --resume <id>   (of the session that this subagent worked for)";
  const projects = dirname(dirname(filePath));
  const home = dirname(projects);
  const rows = basename(projects) === "projects" ? await listSessions({ format: "claude", claudeDir: home }) : [];
  const row = rows.find((candidate) => candidate.filePath === filePath);
  if (!row) return "claude --resume <id>   (once this file is back in Claude Code's projects folder, as <id>.jsonl)";
  // Claude Code finds a session only from the folder that it ran in.
  const move = row.cwd && row.cwd !== process.cwd() ? `cd ${quoted(row.cwd)} && ` : "";
  const isElsewhere = (configDir !== undefined || home !== homeOf("claude")) && process.platform !== "win32";
  return `${move}${isElsewhere ? `CLAUDE_CONFIG_DIR=${quoted(home)} ` : ""}claude --resume ${quoted(sessionId)}`;
}

export async function printNextSteps(sessions: SessionReport[], options: Options): Promise<void> {
  const [session, ...others] = sessions.filter((candidate) => findingsOf(candidate).length > 0);
  const filePath = session?.files[0]?.filePath;
  if (!session || !filePath) return;
  const isByPath = options.session !== undefined && resolve(options.session) === filePath;
  const namesakes = isByPath
    ? []
    : (await claudeSessions(options)).filter(({ sessionId }) => sessionId === session.sessionId);
  const name = namesakes.length === 1 ? session.sessionId : filePath;
  if (options.dryRun) {
    const limits = Object.entries(options.limits).filter(([, value]) => value !== undefined);
    const same = limits.length > 0 || options.skip ? "   (with the same options)" : "";
    print(`To repair: ${ownCommand(["repair", options.all ? "--all" : name], options)}${same}`);
  } else if (others.length > 0) {
    print("To resume: claude --resume <id>   (in the session's folder)");
    print(`To undo:   ${ownCommand(["undo"], options)} <id>`);
  } else {
    print(`To resume: ${await resumeCommand(session.sessionId, filePath, options)}`);
    print(`To undo:   ${ownCommand(["undo", name], options)}`);
  }
}
