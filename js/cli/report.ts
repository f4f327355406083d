// What `check` and `repair` say to a person.
import type { FileRepair, Finding, Unresolved } from "../../index.js";
import type { Options } from "./options.js";
import type { Resumable } from "./shell.js";
import { counted, oneLine, paint, print, wrap } from "./terminal.js";

export interface SessionReport {
  sessionId: string;
  format?: Resumable;
  /** The session's own transcript comes first. */
  files: FileRepair[];
  unresolved?: Unresolved;
}

const LINES_SHOWN = 12;
const DETAILS_SHOWN = 5;
const LONGEST_QUOTE = 1000;
const ERROR_HINT = 'If the API refuses it all the same, pass on what it says: --error "<its words>"';
const UNRELATED_HINT = "That error is not about the conversation, or its cause is already gone.";

export const findingsOf = ({ files }: SessionReport): Finding[] => files.flatMap(({ findings }) => findings);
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

function printUnresolved(id: string, { line, message }: Unresolved): void {
  const quote = oneLine(message.length > LONGEST_QUOTE ? `${message.slice(0, LONGEST_QUOTE)}...` : message);
  print(
    wrap(`${paint("red", "No cure")} for the error in session ${paint("bold", id)}${line ? `, at line ${line}` : ""}:`),
  );
  print(`${wrap(quote, "  ")}\n`);
}

export function printSession(session: SessionReport, { all, dryRun, error }: Options): void {
  const [id, count] = [oneLine(session.sessionId), findingsOf(session).length];
  if (count > 0) {
    const problems = counted(count, "problem");
    const verdict = dryRun ? paint("red", `Found ${problems}`) : paint("green", `Repaired ${problems}`);
    print(wrap(`${verdict} in session ${paint("bold", id)}${dryRun ? ". Nothing was changed." : ""}`));
    for (const { filePath, findings } of session.files.filter((file) => file.findings.length > 0)) {
      print(paint("dim", oneLine(filePath)));
      printFindings(findings);
    }
    print("");
  }
  if (session.unresolved) {
    printUnresolved(id, session.unresolved);
  } else if (count === 0 && !all && !hasFailed(session)) {
    print(wrap(`${paint("green", "Nothing to repair")} in session ${id}.`));
    print(wrap(error === undefined ? ERROR_HINT : UNRELATED_HINT));
  }
}

export function printSummary(sessions: SessionReport[], isPartial: boolean, { dryRun }: Options): void {
  const tally = (is: (session: SessionReport) => unknown, what: string): string[] =>
    sessions.some(is) ? [`${sessions.filter(is).length} ${what}`] : [];
  const outcomes = [
    ...tally((session) => findingsOf(session).length, dryRun ? "to repair" : "repaired"),
    ...tally(({ unresolved }) => unresolved, "with no cure"),
    ...tally(hasFailed, "with errors"),
    ...(isPartial ? ["some could not be looked for"] : []),
  ];
  print(wrap(`Checked ${counted(sessions.length, "session")}: ${outcomes.join(", ") || "nothing to repair"}.`));
}
