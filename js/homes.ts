// Where agents keep their sessions.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { AgentFolders, ForeignFormat } from "../index.js";
import * as check from "./arguments.js";
import type { Native } from "./native.js";

const HOME_VARIABLES: Partial<Record<ForeignFormat, string>> = { claude: "CLAUDE_CONFIG_DIR", codex: "CODEX_HOME" };

export function homeOf(format: ForeignFormat, given?: string): string {
  if (given !== undefined) return resolve(check.path(given, `${format}Dir`));
  const variable = HOME_VARIABLES[format];
  return resolve((variable && process.env[variable]) || join(homedir(), `.${format}`));
}

/** Those of the agents whose sessions can be repaired. */
export function repairableHomes({ claudeDir, codexDir }: AgentFolders = {}): Native.Homes {
  try {
    return { claude: homeOf("claude", claudeDir), codex: homeOf("codex", codexDir) };
  } catch (error) {
    // A container's user may have no home folder, and so no agent's folder in it.
    if ((error as NodeJS.ErrnoException).code !== "ERR_SYSTEM_ERROR") throw error;
    return { claude: homeOf("claude", claudeDir ?? "/.claude"), codex: homeOf("codex", codexDir ?? "/.codex") };
  }
}
