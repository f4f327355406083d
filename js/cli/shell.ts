// Commands for the person to paste: for a POSIX shell, or for PowerShell on Windows.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { AgentFormat } from "../../index.js";
import { AGENTS } from "../formats.js";
import { foldersOf, defaultAgentDir } from "../homes.js";
import { native } from "../native.js";
import { UNSAFE } from "./terminal.js";

const isPowerShell = process.platform === "win32";

/** A word that no command takes for an option or a path. */
export const isPlainId = (id: string): boolean => /^\w[\w-]*$/.test(id);

function forPowerShell(word: string): string {
  // PowerShell takes curly quotes for quotes too.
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
  // Older shells lack $'…', but a command's output loses its final newlines.
  return word.endsWith("\n") ? `$'${escaped("\\")}'` : `"$(printf %b '${escaped("\\0")}')"`;
}

/** What cannot be printed is spelt with escapes. */
export function quoted(word: string): string {
  if (isPowerShell) return /^[\w:\\./-]+$/.test(word) ? word : forPowerShell(word);
  return /^[\w@%+:,./-]+$/.test(word) ? word : forPosix(word);
}

/** Another of our commands, with the agents' folders that this one was given. */
export function ownCommand(words: string[], folders: { claudeDir?: string; codexDir?: string }): string {
  const all = process.env.npm_command === "exec" ? ["npx", "threadmend", ...words] : ["threadmend", ...words];
  if (folders.claudeDir !== undefined) all.push("--config-dir", resolve(folders.claudeDir));
  if (folders.codexDir !== undefined) all.push("--codex-dir", resolve(folders.codexDir));
  return all.map(quoted).join(" ");
}

/** The agent's folder that holds `filePath`, if one does. */
export const homeAround = (format: AgentFormat, filePath: string): string | undefined =>
  native.homeAround(format, filePath, foldersOf({})) ?? undefined;

export function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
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

/** Runs the agent's own program with `words`, on the home that holds `filePath`, and in `folder` if one is given. */
export function agentCommand(format: AgentFormat, words: string[], filePath: string, folder?: string): string {
  const [home, variable] = [homeAround(format, filePath), resumeOf(format)?.homeVariable];
  const command = words.map(quoted).join(" ");
  const otherHome = home === undefined || native.isSameFolder(home, defaultAgentDir(format)) ? undefined : home;
  if (isPowerShell) {
    // PowerShell 5 has no &&.
    const setHome = otherHome && `$env:${variable} = ${forPowerShell(otherHome)}`;
    return [folder && `cd -LiteralPath ${quoted(folder)}`, setHome, command].filter(Boolean).join("; ");
  }
  return `${folder ? `cd ${quoted(folder)} && ` : ""}${otherHome ? `${variable}=${quoted(otherHome)} ` : ""}${command}`;
}

const resumeOf = (format: AgentFormat) => AGENTS.find((agent) => agent.format === format)?.resume;

/** Whether the agent can be told to resume this file by its id. */
export const canResume = (format: AgentFormat, { id, filePath }: Resumable): boolean =>
  isPlainId(id) && !id.startsWith("agent-") && homeAround(format, filePath) !== undefined;

export function resumeCommand(format: AgentFormat, { id, filePath, cwd }: Resumable): string {
  const { command = [], needsCwd = false } = resumeOf(format) ?? {};
  const mustChangeFolder = needsCwd && cwd !== undefined && !isHere(cwd) && isFolder(cwd);
  return agentCommand(format, [...command, id], filePath, mustChangeFolder ? resolve(cwd) : undefined);
}
