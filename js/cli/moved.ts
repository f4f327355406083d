// Advice for a project whose folder has been renamed or moved. Both agents know a session by the folder that it ran in.
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import type { SessionSummary, ThreadmendError } from "../../index.js";
import { listSessions } from "../index.js";
import { toSearchScope } from "../sessions/find.js";
import { printStep, titleAndAge } from "./advice.js";
import type { Options } from "./options.js";
import { agentCommand, isFolder, ownCommand } from "./shell.js";
import { whereToLook } from "./target.js";
import { counted, oneLine, print, say, sayParagraph } from "./terminal.js";

const FOLDERS_SHOWN = 3;

function sessionsOf(agents: string[], options: Options, cwd?: string): Promise<SessionSummary[]> {
  const where = whereToLook(options);
  return listSessions({ ...where, formats: toSearchScope(where).agents.filter((name) => agents.includes(name)), cwd });
}

/** Returns each folder that a Claude Code or Codex session ran in, the most recently used first. */
async function workingFolders(options: Options): Promise<string[]> {
  const sessions = await sessionsOf(["claude", "codex"], options);
  return [...new Set(sessions.flatMap((session) => session.cwd ?? []))];
}

/** Rethrows `error`. If the error is that this folder has no session, it first suggests the folder's old names. */
export async function suggestOldFolders(error: ThreadmendError, options: Options): Promise<never> {
  const cwd = resolve(options.cwd ?? ".");
  if (error.code !== "ERR_NO_SESSION" || options.session !== undefined || options.json) throw error;
  if (!isFolder(cwd) || cwd === homedir()) throw error;
  const missing = (await workingFolders(options)).filter((folder) => !isFolder(folder));
  // A folder inside another has moved along with it, to a folder inside this one.
  const gone = missing.filter((folder) => !missing.some((other) => folder.startsWith(other + sep)));
  // A rename keeps the parent folder, and a move keeps the name.
  const likely = gone.filter((folder) => dirname(folder) === dirname(cwd) || basename(folder) === basename(cwd));
  const shown = [...new Set([...likely, ...gone])].slice(0, FOLDERS_SHOWN);
  if (shown.length > 0)
    say(
      "Some sessions ran in folders that no longer exist. If this folder is one of them under a new name, run its command:",
    );
  const into = options.cwd === undefined ? [] : ["--cwd", cwd];
  for (const folder of shown) print(`  ${ownCommand(["reveal", "--from", folder, ...into], options)}`);
  throw error;
}

/** Prints a `reveal` command for each subfolder that has sessions, because the agents treat it as another project. */
export async function printInnerProjects(from: string, cwd: string, options: Options): Promise<void> {
  for (const folder of await workingFolders(options)) {
    if (!folder.startsWith(resolve(from) + sep)) continue;
    const inner = join(cwd, relative(from, folder));
    if (isFolder(inner))
      printStep("To move a subfolder's sessions", ownCommand(["reveal", "--from", folder, "--cwd", inner], options));
  }
}

export const codexThreadsOf = (folder: string, options: Options): Promise<SessionSummary[]> =>
  sessionsOf(["codex"], options, folder);

/** Prints how to move each thread. `reveal` cannot do that, because Codex keeps a thread's folder in its database. */
export function printCodexThreads(threads: SessionSummary[], cwd: string): void {
  if (threads.length === 0) return;
  const what = `The old folder has ${counted(threads.length, "Codex thread")}, which reveal cannot move.`;
  sayParagraph(`${what} To move a thread, resume it in this folder and send a prompt.`);
  for (const thread of threads) {
    print(titleAndAge(thread));
    printStep(
      "  To resume it here",
      agentCommand("codex", ["codex", "resume", oneLine(thread.id), "--cd", cwd], thread.filePath),
    );
  }
}
