// Runs `reveal`, for one session or for a project that has moved.
import { resolve } from "node:path";
import type { RevealSessionOptions, ThreadmendError } from "../../index.js";
import type { Native } from "../native.js";
import { repairSession } from "../sessions/repair.js";
import { revealOne, revealProject, sessionReveal } from "../sessions/reveal.js";
import { printStep } from "./advice.js";
import { codexThreadsOf, printCodexThreads, printInnerProjects } from "./moved.js";
import { type Options, usageError } from "./options.js";
import { printNotices } from "./report.js";
import { agentCommand, canResume, isHere, ownCommand, resumeCommand } from "./shell.js";
import { sessionNamer, whereToLook } from "./target.js";
import { counted, oneLine, paint, print, printJson, say, sayParagraph, wrap } from "./terminal.js";

function verdictOf({ isNeeded, notices }: Native.Revealed, { dryRun }: Options): string {
  if (dryRun && isNeeded)
    return `${paint("yellow", "Not yet revealed")}: the session would be added to this folder's /resume list.`;
  if (notices.length > 0) return `${paint("yellow", "Still hidden")}: threadmend cannot fix what hides this session.`;
  if (isNeeded) return `${paint("green", "Revealed")}: the session is in this folder's /resume list now.`;
  return `${paint("green", "Nothing to do")}: the session is in this folder's /resume list already.`;
}

async function revealNamed(session: string, options: Options, settings: RevealSessionOptions): Promise<number> {
  const revealed = await revealOne(session, settings);
  const { filePath, cwd, isNeeded, notices } = revealed;
  const status = Number(!options.dryRun && notices.length > 0);
  if (options.json) {
    printJson(sessionReveal(revealed, settings));
    return status;
  }
  say(verdictOf(revealed, options));
  print(`  ${oneLine(cwd)}`);
  print(paint("dim", `  ${oneLine(filePath)}`));
  printNotices(notices);
  if (options.dryRun) return status;
  print("");

  const name = (await sessionNamer(options))(revealed);
  // The reveal has worked even if the session cannot be checked, so that failure is ignored.
  const checked = await repairSession(filePath, { ...whereToLook(options), dryRun: true }).catch(() => undefined);
  if (checked?.state === "stuck" || checked?.state === "failing" || checked?.state === "history-missing") {
    const isPartial = checked.state === "history-missing";
    say(isPartial ? "A part of its history is missing." : `The session is also ${checked.state}.`);
    printStep("To see why", ownCommand(["check", name], options));
  } else if (canResume("claude", revealed)) {
    printStep("To resume", resumeCommand("claude", revealed));
  }
  if (isNeeded) printStep("To undo", ownCommand(["undo", name], options));
  return status;
}

async function revealFrom(from: string, options: Options, settings: RevealSessionOptions): Promise<number> {
  const cwd = resolve(options.cwd ?? ".");
  const threads = await codexThreadsOf(from, options);
  const { sessions, shared, left } = await revealProject(from, settings).catch((error: ThreadmendError) => {
    // A project may have only Codex threads.
    if (threads.length === 0 || !["ERR_NO_SESSION", "ERR_UNKNOWN_FORMAT"].includes(error.code)) throw error;
    return { sessions: [], shared: 0, left: [] };
  });
  const status = sessions.length + shared > 0 ? 0 : 1;
  if (options.json) {
    const leftThreads = threads.map(({ filePath: path }) => ({ path, reason: "it is a Codex thread" }));
    printJson({ sessions: sessions.map((one) => sessionReveal(one, settings)), left: [...left, ...leftThreads] });
    return status;
  }
  const memory = shared > 0 ? ` and ${counted(shared, "memory file")}` : "";
  const moved = `${counted(sessions.length, "session")}${memory} from ${oneLine(resolve(from))}`;
  say(`${options.dryRun ? paint("yellow", "Would move") : paint("green", "Moved")} ${moved}.`);
  if (left.length > 0) print(`\n${options.dryRun ? "These would not be" : "These were not"} moved:`);
  for (const { path, reason } of left) print(`  ${oneLine(path)}\n${wrap(oneLine(reason), "    ")}`);
  await printInnerProjects(from, cwd, options);
  printCodexThreads(threads, cwd);
  if (status !== 0 || options.dryRun) return status;

  const hidden = sessions.filter(({ notices }) => notices.length > 0);
  if (hidden.length > 0)
    sayParagraph("These sessions were moved but are still hidden. To show one, run `threadmend reveal <id>`:");
  for (const { id, notices } of hidden) print(`  ${oneLine(id)}\n${wrap(oneLine(notices[0]?.detail ?? ""), "    ")}`);
  print("");
  const [first] = sessions;
  const folder = isHere(cwd) ? undefined : cwd;
  if (first) printStep("To resume", agentCommand("claude", ["claude", "--resume"], first.filePath, folder));
  if (shared > 0 || sessions.some(({ isNeeded }) => isNeeded))
    printStep("To undo", ownCommand(["undo", "--from", resolve(from), "--cwd", cwd], options));
  return 0;
}

export function reveal(options: Options): Promise<number> {
  const { session, from, cwd, force, dryRun } = options;
  const settings = { ...whereToLook(options), cwd, force, dryRun };
  if (session !== undefined && from === undefined) return revealNamed(session, options, settings);
  if (from !== undefined && session === undefined) return revealFrom(from, options, settings);
  throw usageError("reveal takes either a session or --from <the project's old folder>");
}
