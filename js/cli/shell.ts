// Builds commands that the user can paste, quoted for a POSIX shell, or for PowerShell on Windows.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { AgentFormat } from "../../index.js";
import { homesOf, defaultAgentDir } from "../homes.js";
import { native } from "../native.js";
import { UNSAFE } from "./terminal.js";

const isPowerShell = process.platform === "win32";

/** Whether an id is safe on a command line, where it cannot be mistaken for an option or a path. */
export const isPlainId = (id: string): boolean => /^\w[\w-]*$/.test(id);

function forPowerShell(word: string): string {
  // PowerShell treats curly quotes as quotes too.
  if (word.search(UNSAFE) < 0) return `'${word.replace(/['\u2018-\u201b]/g, "$&$&")}'`;
  const escaped = word.replace(/[`$"\u201c-\u201e]/g, "`$&");
  return `"${escaped.replace(UNSAFE, (character) => `$([char]${character.charCodeAt(0)})`)}"`;
}

function forPosix(word: string): string {
  if (word.search(UNSAFE) < 0) return `'${word.replaceAll("'", "'\\''")}'`;
  const escaped = (prefix: string): string => {
    const asOctal = (character: string): string =>
      [...Buffer.from(character)].map((byte) => prefix + byte.toString(8).padStart(3, "0")).join("");
    return word.replace(/['"\\!]/g, asOctal).replace(UNSAFE, asOctal);
  };
  // printf also works in shells that lack $'…', but a shell drops the newlines at the end of its output.
  return word.endsWith("\n") ? `$'${escaped("\\")}'` : `"$(printf %b '${escaped("\\0")}')"`;
}

/** Quotes a word for the shell if it needs that. Control characters are written as escapes. */
export function quoted(word: string): string {
  if (isPowerShell) return /^[\w:\\./-]+$/.test(word) ? word : forPowerShell(word);
  return /^[\w@%+:,./-]+$/.test(word) ? word : forPosix(word);
}

/** Returns a threadmend command, with the same --config-dir and --codex-dir that the user gave. */
export function ownCommand(words: string[], folders: { claudeDir?: string; codexDir?: string }): string {
  const all = process.env.npm_command === "exec" ? ["npx", "threadmend", ...words] : ["threadmend", ...words];
  if (folders.claudeDir !== undefined) all.push("--config-dir", resolve(folders.claudeDir));
  if (folders.codexDir !== undefined) all.push("--codex-dir", resolve(folders.codexDir));
  return all.map(quoted).join(" ");
}

/** Returns the agent's folder that holds `filePath`, if one does. */
export const homeAround = (format: AgentFormat, filePath: string): string | undefined =>
  native.homeAround(format, filePath, homesOf({})) ?? undefined;

export function isFolder(path: string | undefined): boolean {
  try {
    return path !== undefined && statSync(path).isDirectory();
  } catch {
    return false;
  }
}

export const isHere = (folder: string): boolean => native.isSameFolder(folder, process.cwd());

interface Resumable {
  id: string;
  filePath: string;
  cwd?: string;
}

/**
 * Returns a command that runs the agent on the agent folder that holds `filePath`. It first changes to `folder`, if
 * that is given.
 */
export function agentCommand(format: AgentFormat, words: string[], filePath: string, folder?: string): string {
  const home = homeAround(format, filePath);
  const variable = format === "claude" ? "CLAUDE_CONFIG_DIR" : "CODEX_HOME";
  const command = words.map(quoted).join(" ");
  const otherHome = home === undefined || native.isSameFolder(home, defaultAgentDir(format)) ? undefined : home;
  if (isPowerShell) {
    // PowerShell 5 has no &&.
    const setHome = otherHome && `$env:${variable} = ${forPowerShell(otherHome)}`;
    return [folder && `cd -LiteralPath ${quoted(folder)}`, setHome, command].filter(Boolean).join("; ");
  }
  return `${folder ? `cd ${quoted(folder)} && ` : ""}${otherHome ? `${variable}=${quoted(otherHome)} ` : ""}${command}`;
}

/** Whether the agent can be told to resume this file by its id. */
export const canResume = (format: AgentFormat, { id, filePath }: Resumable): boolean =>
  isPlainId(id) && !id.startsWith("agent-") && homeAround(format, filePath) !== undefined;

export function resumeCommand(format: AgentFormat, { id, filePath, cwd }: Resumable): string {
  if (format === "codex") return agentCommand(format, ["codex", "resume", id], filePath);
  // Claude Code finds a session only from the folder that it ran in.
  const mustChangeFolder = cwd !== undefined && isFolder(cwd) && !isHere(cwd);
  return agentCommand(format, ["claude", "--resume", id], filePath, mustChangeFolder ? resolve(cwd) : undefined);
}
