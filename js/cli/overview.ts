// What `--all` says to a person: the sessions that need them, gravest first, and the rest as numbers.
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
import { counted, fitted, oneLine, paint, print, wrap } from "./terminal.js";

const GRAVE: [SessionState, now: string, repaired: string][] = [
  ["stuck", "Stuck", "Was stuck"],
  ["failing", "Failing", "Was failing"],
  ["history-missing", "History missing", "History is back"],
];

function printEntry(outcome: Outcome, label: string, name: string): void {
  const { title, cwd, lastError, findings, notices } = outcome;
  print(`${label}: ${name}`);
  const [first] = findings;
  const why = outcome.remaining?.message ?? (first ? causeOf(first) : (lastError?.message ?? notices[0]?.detail));
  for (const line of [title, cwd && `in ${cwd}`, why]) if (line) print(fitted(line, "  "));
  print("");
}

/** The sessions whose only problem is that their agent does not list them. */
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
        [inState("untidy"), "untidy in ways that change nothing that is sent"],
      ]
    : [[read.filter(({ changed }) => changed).length, "repaired"]];
  if (dryRun) tallies.push([hiddenOf(outcomes).length, "hidden from their agent's picker"]);
  tallies.push([inState("empty"), "with no message"], [outcomes.filter(hasFailed).length, "with errors"]);
  const parts = tallies.filter(([number]) => number > 0).map(([number, what]) => `${number} ${what}`);
  if (isPartial) parts.push("some could not be looked for");
  const incurable = read.filter(isBeyondRepair).length;
  const rest = incurable > 0 ? ` A repair may not be enough for ${incurable} of them.` : "";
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
  const grave = GRAVE.flatMap(([state]) => outcomes.filter((outcome) => outcome.state === state && !isUnread(outcome)));
  const changed = outcomes.filter((outcome) => outcome.changed);
  const [hidden] = options.dryRun ? hiddenOf(outcomes) : [];
  const nameOf = grave.length > 0 || hidden ? await sessionNamer(options) : ({ id }: { id: string }) => id;
  for (const outcome of grave) {
    const [, now = "", repaired = ""] = GRAVE.find(([state]) => state === outcome.state) ?? [];
    const label = outcome.changed && !isBeyondRepair(outcome) ? paint("green", repaired) : paint("red", now);
    printEntry(outcome, label, oneLine(nameOf(outcome)));
  }
  print(wrap(summary(outcomes, count, isPartial, options)));

  const [only] = grave.length === 1 ? grave : [];
  const incurable = grave.find(isBeyondRepair);
  if (options.dryRun && only && only.findings.length > 0) {
    printStep("To repair", repairCommand(nameOf(only), options));
  } else if (options.dryRun && outcomes.some(isRepairedByAll)) {
    const within = options.cwd === undefined ? [] : ["--cwd", resolve(options.cwd)];
    printStep("To repair", ownCommand(["repair", "--all", ...within, ...ruleFlags(options)], options));
  }
  if (incurable) printStep("To see why", ownCommand(["check", nameOf(incurable)], options));
  if (hidden) printStep("To see why one is hidden", ownCommand(["check", nameOf(hidden)], options));
  if (changed.length > 1) printStep("To undo all", ownCommand(["undo"], options));
  else if (changed[0]) printStep("To undo", ownCommand(["undo", nameOf(changed[0])], options));
}
