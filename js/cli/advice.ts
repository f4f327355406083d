// Prints the next step after `check` and `repair`, as a command that the user can paste.
import type { NoticeKind, SessionSummary } from "../../index.js";
import { findSession, repairSession } from "../index.js";
import { undoLatest } from "../sessions/undo.js";
import { type Options, ruleFlags } from "./options.js";
import { hasFailed, hasNotice, type Outcome } from "./outcome.js";
import { LONGEST_QUOTE } from "./report.js";
import { agentCommand, canResume, homeAround, isFolder, isHere, ownCommand, resumeCommand } from "./shell.js";
import { sessionNamer, titleOf, whereToLook } from "./target.js";
import { ago, counted, oneLine, print, quotedTitle, say, sayParagraph } from "./terminal.js";

/** With one of these notices, the client cannot find the session even by its id. */
const MISPLACED: NoticeKind[] = ["folder-gone", "other-folder", "too-deep"];
/** With one of these notices, the session is only missing from the picker, and `reveal` fixes that. */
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

/**
 * The command puts the copy into the same agent folder as the original. If the original's working folder is gone, it
 * uses the current one.
 */
function printCleanCopy({ format, filePath, cwd }: Source, name: string, options: Options, ...more: string[]): void {
  const home = name === filePath ? (options[`${format}Dir`] ?? homeAround(format, filePath)) : options[`${format}Dir`];
  const folder = isFolder(cwd) ? [] : ["--cwd", process.cwd()];
  const command = ownCommand(["convert", name, "--to", format, ...folder, ...more], {
    ...options,
    [`${format}Dir`]: home,
  });
  printStep("To continue in a clean copy", command);
}

/** A copy keeps its thread's provider unless it is given another, which is then sent the whole conversation. */
function printCopyForProvider(outcome: Outcome, name: string, options: Options): void {
  const provider = outcome.configuredProvider ?? "openai";
  say(
    `New sessions use the provider "${oneLine(provider)}". You can continue with that provider in a copy, which sends it the whole history.`,
  );
  printCleanCopy(outcome, name, options, "--provider", provider);
}

/** Returns the `reveal` command. It keeps the session in the folder that it ran in, if that folder still exists. */
function revealCommand(outcome: Outcome, name: string, options: Options): string {
  const cwd = hasNotice(outcome, "same-name") ? undefined : outcome.cwd;
  const isElsewhere = cwd !== undefined && isFolder(cwd) && !isHere(cwd);
  return ownCommand(["reveal", name, ...(isElsewhere ? ["--cwd", cwd] : [])], options);
}

function printHowToGoOn(outcome: Outcome, name: string, options: Options): void {
  const { format, id, filePath, cwd } = outcome;
  if (hasNotice(outcome, ...MISPLACED)) {
    const label = isFolder(cwd) ? "First move it to where Claude Code looks" : "First move it to this folder";
    printStep(label, revealCommand(outcome, name, options));
    if (hasNotice(outcome, "folder-gone") && cwd !== undefined)
      printStep("Or move all its project's sessions", ownCommand(["reveal", "--from", cwd], options));
    if (canResume(format, outcome)) printStep("To resume", resumeCommand(format, outcome));
  } else if (hasNotice(outcome, "archived")) {
    printStep("To unarchive it", agentCommand(format, ["codex", "unarchive", id], filePath));
  } else if (hasNotice(outcome, "provider-gone")) {
    say("To continue with that provider, put it back into config.toml.");
    printCopyForProvider(outcome, name, options);
  } else if (hasNotice(outcome, "no-provider")) {
    say("Codex remembers that in its database, so a repair cannot help. A copy gets a provider.");
    printCleanCopy(outcome, name, options);
  } else if (needsOtherModel(outcome)) {
    printForPinnedModel(outcome);
  } else if (canResume(format, outcome)) {
    printStep("To resume", resumeCommand(format, outcome));
  } else if (id.startsWith("agent-")) {
    say("Resume the session that this subagent worked for.");
  } else {
    say("To resume this session, put its file back into the agent's folder, under its original name.");
  }
}

function printAfterRepair(outcome: Outcome, name: string, options: Options): void {
  const isUnsure = outcome.remaining || options.lastResort;
  if (isUnsure) say("Resume the session now. If the API rejects it again, run `threadmend check` for the next step.");
  if (outcome.format === "claude" && canResume(outcome.format, outcome) && !hasNotice(outcome, ...MISPLACED))
    printStep("In an open Claude Code, type", `/resume ${outcome.id}`);
  printHowToGoOn(outcome, name, options);
  printStep("To undo", ownCommand(["undo", name], options));
}

/** Returns whether a step of the last resort would remove anything. */
async function canLastResortHelp({ filePath }: Outcome, options: Options): Promise<boolean> {
  const { skip, limits, error } = options;
  const settings = { ...whereToLook(options), skip, limits, error, lastResort: true, dryRun: true, force: true };
  const trial = await repairSession(filePath, settings).catch(() => undefined);
  return trial?.findings.some(({ rule }) => rule === "last-resort") === true;
}

/** Returns whether the session has had no reply since its last repair. */
async function hasUnprovenRepair({ filePath }: Outcome, options: Options): Promise<boolean> {
  const trial = undoLatest({ path: filePath }, { isDryRun: true, isForced: true }, whereToLook(options));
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
    say(`The last resort ${why}.`);
  }
  say("Try a new session with the same settings. If that fails too, the cause is a setting or the server.");
  // The last resort needs a rejection, and some endpoints report a rejection as an outage.
  const withRejection = reason === "no-rule" ? options : { ...options, error: "rejected" };
  if (reason !== "elsewhere" && (await canLastResortHelp(outcome, withRejection))) {
    const what =
      "The last resort removes some more content on each run. It keeps prompts and replies, and can be undone.";
    say(`If the new session works and this one still fails, the cause is this session's history. ${what}`);
    printStep("To try it", repairCommand(name, withRejection, "--last-resort"));
  } else {
    if (!outcome.changed && (await hasUnprovenRepair(outcome, options))) {
      say("The repairs since the last reply have not helped. Undo them to get back what they removed.");
      printStep("To undo them", ownCommand(["undo", name, "--since-reply"], options));
    }
    say("If the new session works, rewind this one in your agent to before the turn that failed, or make a copy.");
    printCleanCopy(outcome, name, options);
  }
}

/** The configured model is suggested only if the thread uses the configured provider, since no other may have it. */
const needsOtherModel = (outcome: Outcome): boolean =>
  hasNotice(outcome, "other-model") && !hasNotice(outcome, "other-provider", "provider-gone");

/** Prints a resume with `--model`. That is needed only once, because Codex then keeps the new model. */
function printForPinnedModel({ format, id, filePath, configuredModel = "" }: Outcome): void {
  printStep(
    "To resume with that model",
    agentCommand(format, ["codex", "resume", id, "--model", configuredModel], filePath),
  );
}

function printForRepeatedError(outcome: Outcome, name: string, options: Options): void {
  say("A client that was open during the repair still sends the old history, until you reload the session.");
  printStep("To reload it in Claude Code", `/resume ${outcome.id}`);
  const error = oneLine(outcome.remaining?.message.slice(0, LONGEST_QUOTE) ?? "");
  printStep("If the error stays after that", repairCommand(name, { ...options, error }));
}

async function printForRemainingError(outcome: Outcome, name: string, options: Options): Promise<void> {
  const reason = outcome.remaining?.reason;
  if (reason === "repeated") printForRepeatedError(outcome, name, options);
  else if (reason === "cannot-fit") say("Load fewer tools, or use a model with a larger context window.");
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
    sayParagraph("Restore that file from a backup. Without it, you can only continue with the rest of the history:");
    printCleanCopy(outcome, name, options);
  } else if (state === "empty") {
    print("");
    printStep("To look for the session that you meant", ownCommand(["list"], options));
  } else if (hasFailed(outcome)) {
    // The error message has already said what to do.
  } else if (hasNotice(outcome, ...UNLISTED) && !needsHelp) {
    print("");
    printStep("To make it appear in /resume", revealCommand(outcome, name, options));
  } else if (outcome.notices.length > 0 || lastError) {
    print("");
    printHowToGoOn(outcome, name, options);
    if (lastError && !outcome.isErrorHandled && !needsHelp) {
      sayParagraph("If the error does not go away by itself:");
      await printForFailing(outcome, name, options);
    }
  } else if (options.error === undefined) {
    sayParagraph("If the API still rejects this session, give threadmend the error message:");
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
  print(`\n${counted(others.length, "other session")} here ${others.length === 1 ? "needs" : "need"} attention:`);
  for (const other of others.slice(0, OTHERS_SHOWN)) {
    print(titleAndAge(other));
    print(`    ${ownCommand(["check", nameOf(other)], options)}`);
  }
  if (others.length > OTHERS_SHOWN) printStep("To see all", ownCommand(["check", "--all"], options));
}

/** If a repair failed because Claude Code has the session open, prints how to repair it without exiting. */
export async function printForOpenSession(code: string, path: string, options: Options): Promise<void> {
  if (code !== "ERR_SESSION_LIVE" || options.force) return;
  const session = await findSession(path, { claudeDir: options.claudeDir });
  if (session.format !== "claude" || !canResume(session.format, session)) return;
  printStep(
    "To repair it without leaving Claude Code",
    repairCommand((await sessionNamer(options))(session), options, "--force"),
  );
  printStep("Then reload it there", `/resume ${session.id}`);
}
