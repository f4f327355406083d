// Prints what `check` and `repair` found in one session: the verdict, the session, its error, and the causes.
import type { Finding, Notice, SessionState, SessionSummary, Unresolved } from "../../index.js";
import type { Native } from "../native.js";
import { AGENT_NAMES } from "./agents.js";
import { hasFailed, hasNotice, isHidden, type Outcome } from "./outcome.js";
import { ago, counted, oneLine, paint, print, titleLine, say, sayParagraph, wrap } from "./terminal.js";

const NUMBERS_SHOWN = 8;
const CAUSES_SHOWN = 5;
export const LONGEST_QUOTE = 1000;

type Verdict = [colour: "red" | "green" | "yellow", word: string, rest: string];

const WHAT_A_REPAIR_DID: Record<SessionState, string> = {
  stuck: "this session was stuck, and can be resumed now.",
  failing: "the file has been fixed, but its last request failed for another reason.",
  "history-missing": "the session's history is complete and in order again.",
  empty: "the file has been fixed, but it holds no message.",
  untidy: "the file had harmless damage. The conversation has not changed.",
  healthy: "the conversation has not changed.",
};

/** Returns the verdict on a session with an error that no rule fixes. */
function verdictOnError({ changed }: Outcome, { reason }: Native.Remaining): Verdict {
  if (reason === "repeated")
    return ["red", "Stuck", "the same error came back after a repair. Claude Code may not have loaded that repair."];
  if (reason === "cannot-fit") return ["red", "Stuck", "this session cannot be shortened to the limit that you gave."];
  if (changed && reason === "untested")
    return ["yellow", "Changed", "the history has changed. Only a resume can tell if that fixes the error."];
  if (reason === "elsewhere")
    return ["red", "Failing", "the last error is about a setting, the model or billing, not about the history."];
  if (reason === "unconfirmed")
    return ["red", "Failing", "the last request failed, perhaps because of the connection. Resuming may be enough."];
  return ["red", "Failing", "the last request failed, and threadmend found no cause for that in the history."];
}

function verdictOf(outcome: Outcome): Verdict {
  const { state, changed, findings, lastError, remaining, subagents } = outcome;
  const isInSubagents = findings.length > 0 && findings.every(({ filePath = "" }) => subagents.includes(filePath));
  if (changed && findings.some(({ rule }) => rule === "last-resort"))
    return ["yellow", "Changed", "some content was removed. Only a resume can tell if that was enough."];
  if (remaining && (changed || findings.length === 0 || state === "failing")) return verdictOnError(outcome, remaining);
  if (changed && isInSubagents) return ["green", "Repaired", "the transcript of a subagent has changed."];
  if (changed) return ["green", "Repaired", WHAT_A_REPAIR_DID[state]];
  switch (state) {
    case "stuck":
    case "failing":
      if (remaining) return ["red", "Stuck", "the history has a fault. Repairing it may not fix the error below."];
      if (isInSubagents)
        return [
          "red",
          "Stuck",
          "the API would reject the history of one of this session's subagents. It can be repaired.",
        ];
      return ["red", "Stuck", `the API ${lastError ? "rejects" : "would reject"} this session. It can be repaired.`];
    case "history-missing":
      return ["red", "History missing", "if you resume this session, a part of its history will be missing."];
    case "empty":
      return ["yellow", "Empty", "this file holds no message, so there is nothing to resume."];
    case "untidy":
      if (isInSubagents) return ["yellow", "Untidy", "this session works. Only a finished subagent has a fault."];
      return ["yellow", "Untidy", "this session works. Its file has harmless damage, which a repair can tidy up."];
    case "healthy":
      if (hasFailed(outcome)) return ["yellow", "Unsure", "a file of this session could not be checked."];
      if (outcome.isErrorHandled)
        return ["green", "Repaired earlier", "the API has not rejected this session since that repair."];
      if (hasNotice(outcome, "provider-gone", "archived", "too-deep"))
        return ["yellow", "Cannot be opened", "the history is fine, but the agent will not open this session."];
      if (hasNotice(outcome, "no-provider"))
        return ["yellow", "Cannot be opened", "the history is fine, but the agent may fail to open this session."];
      if (isHidden(outcome))
        return ["yellow", "Hidden", "the history is fine, but the agent may not show this session in its list."];
      if (lastError)
        return ["yellow", "No fault found", "the last request failed, but its error is not about the history."];
      return ["green", "Healthy", "Nothing to repair."];
  }
}

type Identity = Pick<SessionSummary, "format" | "id" | "title" | "cwd">;

/** `modifiedAt` is given if the command chose the session, so that the user can tell whether it is the right one. */
export function printIdentity({ format, id, title, cwd }: Identity, modifiedAt?: number): void {
  say(`${AGENT_NAMES[format]} session ${oneLine(id)}`, "  ");
  if (title) print(titleLine(title, "  ", "bold"));
  if (cwd) print(`  Folder: ${oneLine(cwd)}`);
  if (modifiedAt !== undefined) print(`  Last used: ${ago(modifiedAt)}`);
}

function printQuote({ line, message }: Unresolved, about: string): void {
  const quote = oneLine(message.length > LONGEST_QUOTE ? `${message.slice(0, LONGEST_QUOTE)}…` : message);
  sayParagraph(`${about}${line ? ` (line ${line})` : ""}:`);
  say(quote, "  ");
}

function printErrorOf({ remaining, lastError, isErrorHandled }: Outcome): void {
  if (remaining) printQuote(remaining, "The error");
  else if (!lastError) return;
  else if (isErrorHandled) printQuote(lastError, "The error from before that repair");
  else printQuote(lastError, "The last error");
}

function listed(noun: string, all: number[]): string {
  const numbers = [...new Set(all)];
  const more = numbers.length > NUMBERS_SHOWN ? ` and ${numbers.length - NUMBERS_SHOWN} more` : "";
  return `${noun}${numbers.length === 1 ? "" : "s"} ${numbers.slice(0, NUMBERS_SHOWN).join(", ")}${more}`;
}

/** Describes findings that have the same detail in one line, with the turns and the tool that they are in. */
export function causeOf(...alike: [Finding, ...Finding[]]): string {
  const [{ tool, file, detail }] = alike;
  const turns = alike.flatMap(({ turn }) => turn ?? []);
  const where = turns.length > 0 ? [listed("Turn", turns)] : [];
  if (tool && alike.every((finding) => finding.tool === tool))
    where.push(file && alike.every((finding) => finding.file === file) ? `${tool} of ${file}` : tool);
  return oneLine(where.length > 0 ? `${where.join(", ")}: ${detail}` : detail);
}

function groupBy(findings: Finding[], key: "rule" | "detail"): [Finding, ...Finding[]][] {
  const groups = new Map<string, [Finding, ...Finding[]]>();
  for (const finding of findings) {
    const group = groups.get(finding[key]);
    if (group) group.push(finding);
    else groups.set(finding[key], [finding]);
  }
  return [...groups.values()];
}

function printFindings(findings: Finding[]): void {
  const printItem = (text: string, of: Finding[]): void => {
    const lines = of.map(({ line }) => line);
    print(
      wrap(`${text} ${paint("dim", `(${of[0]?.rule}, ${listed("line", lines)})`)}`, "    ").replace("    ", "  - "),
    );
  };
  for (const ofRule of groupBy(findings, "rule")) {
    const causes = groupBy(ofRule, "detail");
    for (const alike of causes.slice(0, CAUSES_SHOWN)) printItem(causeOf(...alike), alike);
    const rest = causes.slice(CAUSES_SHOWN).flat();
    if (rest.length > 0) printItem(`${counted(rest.length, "more problem")} of that kind`, rest);
  }
}

export function printNotices(notices: Notice[]): void {
  for (const { detail } of notices) sayParagraph(oneLine(detail));
}

export function printSession(outcome: Outcome, modifiedAt?: number): void {
  const [colour, word, rest] = verdictOf(outcome);
  say(`${paint(colour, word)}${word === "Healthy" ? "." : ":"} ${rest}`);
  printIdentity(outcome, modifiedAt);
  printErrorOf(outcome);
  for (const [index, { filePath, findings, changed }] of outcome.files.entries()) {
    if (findings.length === 0) continue;
    const heading = changed ? "What was repaired" : "What is wrong";
    if (index === 0) print(`\n${heading}:`);
    else
      print(
        `\n${heading} in ${outcome.subagents.includes(filePath) ? "a subagent" : "the thread that this one was forked from"}:`,
      );
    if (index > 0) print(paint("dim", `  ${oneLine(filePath)}`));
    printFindings(findings);
  }
  if (outcome.files[0]?.changed) print(`\nThe file that was rewritten:\n${paint("dim", oneLine(outcome.filePath))}`);
  printNotices(outcome.notices);
}
