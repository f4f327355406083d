// What to type next, after `check` and `repair`.
import type { NoticeKind, SessionSummary } from "../../index.js";
import { findSession, repairSession } from "../index.js";
import { undoLatest } from "../sessions/undo.js";
import { type Options, ruleFlags } from "./options.js";
import { hasFailed, hasNotice, type Outcome } from "./outcome.js";
import { LONGEST_QUOTE } from "./report.js";
import { agentCommand, canResume, homeAround, isFolder, isHere, ownCommand, resumeCommand } from "./shell.js";
import { sessionNamer, titleOf, whereToLook } from "./target.js";
import { ago, counted, oneLine, print, quotedTitle, wrap } from "./terminal.js";

/** Notices of what keeps even a resume by id from finding the session. */
const MISPLACED: NoticeKind[] = ["folder-gone", "other-folder", "too-deep"];
/** Notices of what only keeps it out of the picker, and that `reveal` cures. */
const UNLISTED: NoticeKind[] = ["started-by-sdk", "team", "nested", "link", "title", "same-name"];

const OTHERS_SHOWN = 3;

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
function printCleanCopy({ format, filePath, cwd }: Source, name: string, options: Options, ...more: string[]): void {
  const home = name === filePath ? (options[`${format}Dir`] ?? homeAround(format, filePath)) : options[`${format}Dir`];
  const folder = cwd !== undefined && isFolder(cwd) ? [] : ["--cwd", process.cwd()];
  const command = ownCommand(["convert", name, "--to", format, ...folder, ...more], {
    ...options,
    [`${format}Dir`]: home,
  });
  printStep("To go on in a clean copy", command);
}

/** A copy keeps its thread's provider unless it is given another, which is then sent the whole conversation. */
function printCopyForProvider(outcome: Outcome, name: string, options: Options): void {
  const provider = outcome.configuredProvider ?? "openai";
  print(wrap(`New sessions use the provider "${oneLine(provider)}". A copy can go on there, with all its history.`));
  printCleanCopy(outcome, name, options, "--provider", provider);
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
    if (hasNotice(outcome, "folder-gone") && cwd !== undefined)
      printStep("Or bring its whole project", ownCommand(["reveal", "--from", cwd], options));
    if (canResume(format, outcome)) printStep("To resume", resumeCommand(format, outcome));
  } else if (hasNotice(outcome, "archived")) {
    printStep("To bring it back", agentCommand(format, ["codex", "unarchive", id], filePath));
  } else if (hasNotice(outcome, "provider-gone")) {
    print(wrap("To go on with that provider, put it back into config.toml."));
    printCopyForProvider(outcome, name, options);
  } else if (hasNotice(outcome, "no-provider")) {
    print(wrap("Once Codex has filed it so, changing the header does not help. A copy has a provider."));
    printCleanCopy(outcome, name, options);
  } else if (needsOtherModel(outcome)) {
    printForPinnedModel(outcome);
  } else if (canResume(format, outcome)) {
    printStep("To resume", resumeCommand(format, outcome));
  } else if (id.startsWith("agent-")) {
    print(wrap("Resume the session that this subagent worked for."));
  } else {
    print(wrap("It can be resumed once it lies in its agent's folder, under the name that the agent gave it."));
  }
}

function printAfterRepair(outcome: Outcome, name: string, options: Options): void {
  const isUnsure = outcome.remaining || options.lastResort;
  if (isUnsure) print(wrap("Try resuming first. If it is refused again, check it again."));
  if (outcome.format === "claude" && canResume(outcome.format, outcome) && !hasNotice(outcome, ...MISPLACED))
    print(wrap(`In a Claude Code that is open, /resume ${outcome.id} reloads it.`));
  printHowToGoOn(outcome, name, options);
  printStep("To undo", ownCommand(["undo", name], options));
}

/** Whether a step of the last resort would remove anything. */
async function canLastResortHelp({ filePath }: Outcome, options: Options): Promise<boolean> {
  const { skip, limits, error } = options;
  const settings = { ...whereToLook(options), skip, limits, error, lastResort: true, dryRun: true, force: true };
  const trial = await repairSession(filePath, settings).catch(() => undefined);
  return trial?.findings.some(({ rule }) => rule === "last-resort") === true;
}

/** Whether the session has had no reply since its last repair. */
async function hasUnprovenRepair({ filePath }: Outcome, options: Options): Promise<boolean> {
  const trial = undoLatest({ path: filePath }, { dryRun: true, force: true }, whereToLook(options));
  return trial.then(
    ({ change }) => !change.isReveal,
    () => false,
  );
}

/** No rule explains the error, so only a test can show whether the history is to blame. */
async function printForFailing(outcome: Outcome, name: string, options: Options): Promise<void> {
  const reason = outcome.remaining?.reason;
  // Removing content cannot help a thread that Codex will not open.
  if (hasNotice(outcome, "provider-gone", "no-provider")) return printHowToGoOn(outcome, name, options);
  if (reason !== "no-rule" && hasNotice(outcome, "other-provider")) return printCopyForProvider(outcome, name, options);
  if (options.lastResort) {
    const why =
      reason === "no-rule"
        ? "has nothing more to remove"
        : "did not run, because nothing shows that the API rejected the history";
    print(wrap(`The last resort ${why}.`));
  }
  print(wrap("Try a new session with the same settings. If that fails too, the cause is a setting or the endpoint."));
  // The last resort needs a rejection, and some endpoints word one as an outage.
  const withRejection = reason === "no-rule" ? options : { ...options, error: "rejected" };
  if (reason !== "elsewhere" && (await canLastResortHelp(outcome, withRejection))) {
    const what =
      "The last resort removes one kind of content at a time. It keeps prompts and replies, and can be undone.";
    print(wrap(`If the new session works and this one still fails, the cause is this session's history. ${what}`));
    printStep("To try it", repairCommand(name, withRejection, "--last-resort"));
  } else {
    if (!outcome.changed && (await hasUnprovenRepair(outcome, options))) {
      print(wrap("The repairs since the last reply have not helped, so put back what they removed."));
      printStep("To undo them", ownCommand(["undo", name, "--since-reply"], options));
    }
    print(wrap("If the new session works, rewind this one to before the turn that failed, or make a copy."));
    printCleanCopy(outcome, name, options);
  }
}

/** The configured model belongs to the configured provider, so it is no use to a thread of another. */
const needsOtherModel = (outcome: Outcome): boolean =>
  hasNotice(outcome, "other-model") && !hasNotice(outcome, "other-provider", "provider-gone");

/** Once a model has been named on resuming, Codex keeps that one. */
function printForPinnedModel({ format, id, filePath, configuredModel = "" }: Outcome): void {
  printStep(
    "To resume with that model",
    agentCommand(format, ["codex", "resume", id, "--model", configuredModel], filePath),
  );
}

function printForRepeatedError(outcome: Outcome, name: string, options: Options): void {
  print(wrap("A client that was open during the repair still sends the old history, until you reload the session."));
  printStep("To reload it in Claude Code", `/resume ${outcome.id}`);
  const error = oneLine(outcome.remaining?.message.slice(0, LONGEST_QUOTE) ?? "");
  printStep("If the error stays after that", repairCommand(name, { ...options, error }));
}

async function printForRemainingError(outcome: Outcome, name: string, options: Options): Promise<void> {
  const reason = outcome.remaining?.reason;
  if (reason === "repeated") printForRepeatedError(outcome, name, options);
  else if (reason === "cannot-fit") print(wrap("Load fewer tools, or use a model with a larger context window."));
  else if (needsOtherModel(outcome)) printForPinnedModel(outcome);
  else await printForFailing(outcome, name, options);
  if (outcome.changed) printStep("To undo", ownCommand(["undo", name], options));
}

export async function printNextStep(outcome: Outcome, options: Options): Promise<void> {
  const { changed, findings, remaining, state, lastError } = outcome;
  const name = (await sessionNamer(options))(outcome);
  const needsHelp = hasNotice(outcome, ...MISPLACED, "archived", "provider-gone", "no-provider");
  if (findings.length > 0 && !changed) {
    print("");
    printStep("To repair", repairCommand(name, options));
  } else if (remaining && remaining.reason !== "untested") {
    print("");
    await printForRemainingError(outcome, name, options);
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
    if (lastError && !outcome.isErrorHandled && !needsHelp) {
      print(`\n${wrap("If the error does not pass by itself:")}`);
      await printForFailing(outcome, name, options);
    }
  } else if (options.error === undefined) {
    print(`\n${wrap("If the API refuses it all the same, pass on what it says:")}`);
    print(`  ${repairCommand(name, options)} --error "<the error message>"`);
  }
}

export function titleAndAge(session: SessionSummary): string {
  const used = `, last used ${ago(session.modifiedAt)}`;
  return `  ${quotedTitle(titleOf(session), used.length + 2)}${used}`;
}

/** Names the folder's sessions that need repair, apart from the one that was chosen. */
export async function printOthersInNeed(others: SessionSummary[], options: Options): Promise<void> {
  if (others.length === 0) return;
  const nameOf = await sessionNamer(options);
  print(`\n${counted(others.length, "other session")} here ${others.length === 1 ? "needs" : "need"} repair:`);
  for (const other of others.slice(0, OTHERS_SHOWN)) {
    print(titleAndAge(other));
    print(`    ${ownCommand(["repair", nameOf(other)], options)}`);
  }
  if (others.length > OTHERS_SHOWN) printStep("To see all", ownCommand(["check", "--all"], options));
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
