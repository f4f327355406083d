// Prints the result of `--all`: the sessions that need attention, worst first, and then a count of each kind.
import { resolve } from "node:path";
import type { SessionState } from "../../index.js";
import { printStep, repairCommand } from "./advice.js";
import { type Options, ruleFlags } from "./options.js";
import {
  hasFailed,
  isBeyondRepair,
  isHidden,
  isRepairedByAll,
  isUnread,
  needsAttention,
  type Outcome,
} from "./outcome.js";
import { causeOf } from "./report.js";
import { ownCommand } from "./shell.js";
import { sessionNamer } from "./target.js";
import { counted, fitted, oneLine, paint, print, titleLine, say } from "./terminal.js";

const PROBLEM_STATES: [SessionState, now: string, repaired: string][] = [
  ["stuck", "Stuck", "Was stuck"],
  ["failing", "Failing", "Was failing"],
  ["history-missing", "History missing", "History is back"],
];

function printEntry(outcome: Outcome, label: string, name: string): void {
  const { title, cwd, lastError, findings, notices } = outcome;
  print(`${label}: ${name}`);
  const [first] = findings;
  const why = outcome.remaining?.message ?? (first ? causeOf(first) : (lastError?.message ?? notices[0]?.detail));
  if (title) print(titleLine(title));
  if (cwd) print(`  Folder: ${oneLine(cwd)}`);
  if (why) print(fitted(`Problem: ${why}`, "  "));
  print("");
}

/** Returns the sessions whose only problem is that their agent does not list them. */
const hiddenOf = (outcomes: Outcome[]): Outcome[] =>
  outcomes.filter((outcome) => isHidden(outcome) && !needsAttention(outcome));

function summary(outcomes: Outcome[], count: number, isPartial: boolean, { dryRun }: Options): string {
  const read = outcomes.filter((outcome) => !isUnread(outcome));
  const inState = (state: SessionState): number => read.filter((outcome) => outcome.state === state).length;
  const tallies: [number, string][] = dryRun
    ? [
        [inState("stuck"), "stuck"],
        [inState("failing"), "failing"],
        [inState("history-missing"), "with history missing"],
        [inState("untidy"), "with harmless damage"],
      ]
    : [[read.filter(({ changed }) => changed).length, "repaired"]];
  if (dryRun) tallies.push([hiddenOf(outcomes).length, "hidden from their agent's list"]);
  tallies.push([inState("empty"), "with no message"], [outcomes.filter(hasFailed).length, "with errors"]);
  const parts = tallies.filter(([number]) => number > 0).map(([number, what]) => `${number} ${what}`);
  if (isPartial) parts.push("some folders could not be searched");
  const unrepairable = read.filter(isBeyondRepair).length;
  const rest = unrepairable > 0 ? ` A plain repair cannot fix ${counted(unrepairable, "session")}.` : "";
  return `Checked ${counted(count, "session")}: ${parts.join(", ") || (rest ? "none repaired" : "nothing to repair")}.${rest}`;
}

export function printInterrupted(outcomes: Outcome[], options: Options): void {
  const repaired = outcomes.filter(({ changed }) => changed).length;
  print(`Stopped after repairing ${counted(repaired, "session")}.`);
  if (repaired > 0) printStep("To undo", ownCommand(["undo"], options));
}

export async function printOverview(
  outcomes: Outcome[],
  count: number,
  isPartial: boolean,
  options: Options,
): Promise<void> {
  const problems = PROBLEM_STATES.flatMap(([state]) =>
    outcomes.filter((outcome) => outcome.state === state && !isUnread(outcome)),
  );
  const changed = outcomes.filter((outcome) => outcome.changed);
  const [hidden] = options.dryRun ? hiddenOf(outcomes) : [];
  const nameOf = problems.length > 0 || hidden ? await sessionNamer(options) : ({ id }: { id: string }) => id;
  for (const outcome of problems) {
    const [, now = "", repaired = ""] = PROBLEM_STATES.find(([state]) => state === outcome.state) ?? [];
    const label = outcome.changed && !isBeyondRepair(outcome) ? paint("green", repaired) : paint("red", now);
    printEntry(outcome, label, oneLine(nameOf(outcome)));
  }
  say(summary(outcomes, count, isPartial, options));

  const [only] = problems.length === 1 ? problems : [];
  const unrepairable = problems.find(isBeyondRepair);
  if (options.dryRun && only && only.findings.length > 0) {
    printStep("To repair", repairCommand(nameOf(only), options));
  } else if (options.dryRun && outcomes.some(isRepairedByAll)) {
    const within = options.cwd === undefined ? [] : ["--cwd", resolve(options.cwd)];
    printStep("To repair", ownCommand(["repair", "--all", ...within, ...ruleFlags(options)], options));
  }
  if (unrepairable) printStep("To see what else to try", ownCommand(["check", nameOf(unrepairable)], options));
  if (hidden) printStep("To see why one is hidden", ownCommand(["check", nameOf(hidden)], options));
  if (changed.length > 1) printStep("To undo all", ownCommand(["undo"], options));
  else if (changed[0]) printStep("To undo", ownCommand(["undo", nameOf(changed[0])], options));
}
