// Collects the folder options, home folder and environment variables that src/agents/ uses to find each agent's
// sessions.
import { homedir } from "node:os";
import { resolve } from "node:path";
import type { AgentFolders, AgentFormat } from "../index.js";
import * as check from "./arguments.js";
import { AGENTS } from "./formats.js";
import { native, type Native } from "./native.js";

function userHome(): string {
  try {
    return homedir();
  } catch {
    // A container's user may have no home folder.
    return "/";
  }
}

export function foldersOf(options: AgentFolders): Native.Folders {
  const folders: Native.Folders = { named: [], userHome: userHome(), variables: {} };
  for (const { format, variables } of AGENTS) {
    const named = options[`${format}Dir`];
    if (named !== undefined) folders.named.push({ format, path: resolve(check.path(named, `${format}Dir`)) });
    for (const name of variables) {
      const value = process.env[name];
      if (value) folders.variables[name] = value;
    }
  }
  return folders;
}

/** Returns the folder that the agent uses when no option names another. */
export const defaultAgentDir = (format: AgentFormat): string => native.agentHome(format, foldersOf({}));
