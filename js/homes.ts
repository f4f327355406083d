// Collects the folder options, home folder and environment variables that src/agents/ uses to find each agent's
// sessions.
import { homedir } from "node:os";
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

export function homesOf(options: AgentFolders): Native.Homes {
  const homes: Native.Homes = { named: {}, userHome: userHome(), variables: {} };
  for (const { format, variables } of AGENTS) {
    const named = check.absolutePath(options[`${format}Dir`], `${format}Dir`);
    if (named) homes.named[format] = named;
    for (const name of variables) {
      const value = process.env[name];
      if (value) homes.variables[name] = value;
    }
  }
  return homes;
}

/** Returns the folder that the agent uses when no option names another. */
export const defaultAgentDir = (format: AgentFormat): string => native.agentHome(format, homesOf({}));
