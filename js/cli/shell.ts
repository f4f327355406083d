// Commands for the person to paste: for a POSIX shell, or for PowerShell on Windows.
import { homedir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import type { FoundSession } from "../../index.js";
import { oneLine } from "./terminal.js";

const isPowerShell = process.platform === "win32";

const AGENTS = {
  claude: { resume: ["claude", "--resume"], variable: "CLAUDE_CONFIG_DIR", holders: ["projects"] },
  codex: { resume: ["codex", "resume"], variable: "CODEX_HOME", holders: ["sessions", "archived_sessions"] },
};

export type Resumable = keyof typeof AGENTS;

/** PowerShell takes curly quotes for quotes too. */
const inPowerShellQuotes = (word: string): string => `'${word.replace(/['\u2018-\u201b]/g, "$&$&")}'`;

export function quoted(word: string): string {
  if (isPowerShell) return oneLine(/^[\w:\\./-]+$/.test(word) ? word : inPowerShellQuotes(word));
  return oneLine(/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
}

/** Another of our commands, with the agents' folders that this one was given. */
export function ownCommand(words: string[], folders: { claudeDir?: string; codexDir?: string }): string {
  const named = Object.entries({ "--config-dir": folders.claudeDir, "--codex-dir": folders.codexDir });
  const flags = named.flatMap(([flag, folder]) => (folder === undefined ? [] : [flag, resolve(folder)]));
  return [...(process.env.npm_command === "exec" ? ["npx"] : []), "threadmend", ...words, ...flags]
    .map(quoted)
    .join(" ");
}

/** The agent's folder that holds `filePath`, if one does. */
export function homeAround(format: Resumable, filePath: string): string | undefined {
  const names = dirname(filePath).split(sep);
  const holder = names.findLastIndex((name) => AGENTS[format].holders.includes(name));
  const isInPlace = format === "claude" ? holder === names.length - 2 : holder >= 0;
  return isInPlace ? names.slice(0, holder).join(sep) || sep : undefined;
}

/** The folder that the agent uses in the person's shell. */
export const usualHome = (format: Resumable): string =>
  resolve(process.env[AGENTS[format].variable] || join(homedir(), `.${format}`));

export function resumeCommand(format: Resumable, { id, filePath, cwd }: Omit<FoundSession, "format">): string {
  const { resume, variable, holders } = AGENTS[format];
  const home = homeAround(format, filePath);
  if (id.startsWith("agent-")) return `${resume.join(" ")} <id>   (of the session that this subagent worked for)`;
  if (!home) return `${resume.join(" ")} <id>   (once this file is back in the agent's ${holders[0]} folder)`;
  const command = [...resume, id].map(quoted).join(" ");
  // Claude Code finds a session only from the folder that it ran in. Codex finds it from anywhere.
  const folder = format === "claude" && cwd !== process.cwd() ? cwd : undefined;
  const isElsewhere = home !== usualHome(format);
  if (isPowerShell) {
    // PowerShell 5 has no &&.
    const setHome = isElsewhere && `$env:${variable} = ${oneLine(inPowerShellQuotes(home))}`;
    return [folder && `cd -LiteralPath ${quoted(folder)}`, setHome, command].filter(Boolean).join("; ");
  }
  return `${folder ? `cd ${quoted(folder)} && ` : ""}${isElsewhere ? `${variable}=${quoted(home)} ` : ""}${command}`;
}
