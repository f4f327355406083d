// What to type next, after `check` and `repair`.
import { findSession } from "../index.js";
import { type Options, ruleFlags } from "./options.js";
import { hasFailed, hasNotice, type Outcome } from "./outcome.js";
import { agentCommand, canResume, homeAround, isFolder, isHere, ownCommand, resumeCommand } from "./shell.js";
import { sessionNamer } from "./target.js";
import { print, wrap } from "./terminal.js";

/** Notices of what keeps even a resume by id from finding the session. */
const MISPLACED = ["folder-gone", "other-folder", "too-deep"];
/** Notices of what only keeps it out of the picker, and that `reveal` cures. */
const UNLISTED = ["started-by-sdk", "team", "link", "title", "same-name"];

/** A command is never wrapped, so that it can be copied whole. */
export function printStep(label: string, command: string): void {
  print(`${`${label}:`.padEnd("To resume:".length)} ${command}`);
}

export function repairCommand(name: string, options: Options, ...more: string[]): string {
  const flags = new Set([
    ...more,
    ...(options.lastResort ? ["--last-resort"] : []),
    ...(options.force ? ["--force"] : []),
  ]);
  return ownCommand(["repair", name, ...flags, ...ruleFlags(options)], options);
}

type Source = Pick<Outcome, "format" | "filePath" | "cwd">;

/** The copy goes to the home that holds the original, and into the current folder if its own is gone. */
function printCleanCopy({ format, filePath, cwd }: Source, name: string, options: Options): void {
  const home = name === filePath ? (options[`${format}Dir`] ?? homeAround(format, filePath)) : options[`${format}Dir`];
  const folder = cwd !== undefined && isFolder(cwd) ? [] : ["--cwd", process.cwd()];
  const command = ownCommand(["convert", name, "--to", format, ...folder], { ...options, [`${format}Dir`]: home });
  printStep("To go on in a clean copy", command);
}

/** A session stays in the folder that it ran in, if that is still there. */
function revealCommand(outcome: Outcome, name: string, options: Options): string {
  const cwd = hasNotice(outcome, "same-name") ? undefined : outcome.cwd;
  const isElsewhere = cwd !== undefined && !isHere(cwd) && isFolder(cwd);
  return ownCommand(["reveal", name, ...(isElsewhere ? ["--cwd", cwd] : [])], options);
}

function printHowToGoOn(outcome: Outcome, name: string, options: Options): void {
  const { format, id, filePath, cwd } = outcome;
  if (hasNotice(outcome, ...MISPLACED)) {
    const label = cwd !== undefined && isFolder(cwd) ? "First put it back" : "First bring it here";
    printStep(label, revealCommand(outcome, name, options));
    if (canResume(format, outcome)) printStep("To resume", resumeCommand(format, outcome));
  } else if (hasNotice(outcome, "archived")) {
    printStep("To bring it back", agentCommand(format, ["codex", "unarchive", id], filePath));
  } else if (hasNotice(outcome, "provider-gone")) {
    print(wrap("Put that provider back into config.toml, or go on with another one:"));
    printCleanCopy(outcome, name, options);
  } else if (canResume(format, outcome)) {
    printStep("To resume", resumeCommand(format, outcome));
  } else if (id.startsWith("agent-")) {
    print(wrap("Resume the session that this subagent worked for."));
  } else {
    print(wrap("It can be resumed once it lies in its agent's folder, under the name that the agent gave it."));
  }
}

function printAfterRepair(outcome: Outcome, name: string, options: Options): void {
  const isUnsure = outcome.unresolved || options.lastResort;
  if (isUnsure) print(wrap("Try resuming first. If it is refused again, check it again."));
  if (outcome.format === "claude" && canResume(outcome.format, outcome) && !hasNotice(outcome, ...MISPLACED))
    print(wrap(`In a Claude Code that is open, /resume ${outcome.id} reloads it.`));
  printHowToGoOn(outcome, name, options);
  printStep("To undo", ownCommand(["undo", name], options));
}

function printWithoutCure(outcome: Outcome, name: string, options: Options): void {
  if (options.lastResort) {
    print(wrap("The last resort has nothing more to give up. Rewind to before the turn that failed, or start afresh:"));
    printCleanCopy(outcome, name, options);
  } else {
    print(wrap("The last resort gives up one kind of content at a time. What was typed stays, and it can be undone."));
    printStep("To try it", repairCommand(name, options, "--last-resort"));
    print(wrap("If it is what was said that is refused, rewind in the agent to before the turn that failed."));
  }
  if (outcome.changed) printStep("To undo", ownCommand(["undo", name], options));
}

/** Some endpoints word a refusal as an outage. */
function printIfItKeepsFailing(outcome: Outcome, name: string, options: Options): void {
  print(`\n${wrap("If other sessions work and this one keeps failing, its history may be the cause after all.")}`);
  printStep("To treat it as refused", repairCommand(name, { ...options, error: "refused" }, "--last-resort"));
  printCleanCopy(outcome, name, options);
}

export async function printNextStep(outcome: Outcome, options: Options): Promise<void> {
  const { changed, findings, unresolved, state, lastError } = outcome;
  const name = (await sessionNamer(options))(outcome);
  const needsHelp = hasNotice(outcome, ...MISPLACED, "archived", "provider-gone");
  if (findings.length > 0 && !changed) {
    print("");
    printStep("To repair", repairCommand(name, options));
  } else if (unresolved && !outcome.mayBeCured) {
    print("");
    printWithoutCure(outcome, name, options);
  } else if (changed) {
    print("");
    printAfterRepair(outcome, name, options);
  } else if (hasNotice(outcome, "missing-parent")) {
    print(`\n${wrap("Restore that file from a backup. Without it, the thread can only go on with what is left:")}`);
    printCleanCopy(outcome, name, options);
  } else if (state === "empty") {
    print("");
    printStep("To look for the session that you meant", ownCommand(["list"], options));
  } else if (hasFailed(outcome)) {
    // The failure has said what to do.
  } else if (hasNotice(outcome, ...UNLISTED) && !needsHelp) {
    print("");
    printStep("To list it", revealCommand(outcome, name, options));
  } else if (outcome.notices.length > 0 || lastError) {
    print("");
    printHowToGoOn(outcome, name, options);
    if (lastError && !outcome.isErrorAnswered && !needsHelp) printIfItKeepsFailing(outcome, name, options);
  } else if (options.error === undefined) {
    print(`\n${wrap("If the API refuses it all the same, pass on what it says:")}`);
    print(`  ${repairCommand(name, options)} --error "<its words>"`);
  }
}

/** After a repair of the session at `path` has failed with `code`. */
export async function printWayAround(code: string, path: string, options: Options): Promise<void> {
  if (code !== "ERR_SESSION_LIVE" || options.force) return;
  const session = await findSession(path, { claudeDir: options.claudeDir });
  if (session.format !== "claude" || !canResume(session.format, session)) return;
  printStep(
    "To repair it without leaving Claude Code",
    repairCommand((await sessionNamer(options))(session), options, "--force"),
  );
  printStep("Then reload it there", `/resume ${session.id}`);
}
