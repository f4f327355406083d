// Where agents keep their sessions.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { AgentFolders, AgentFormat } from "../index.js";
import * as check from "./arguments.js";
import type { Native } from "./native.js";

const variable = (name: string): string | undefined => process.env[name] || undefined;

const HOMES: Record<AgentFormat, () => string> = {
  claude: () => variable("CLAUDE_CONFIG_DIR") ?? join(homedir(), ".claude"),
  codex: () => variable("CODEX_HOME") ?? join(homedir(), ".codex"),
  cursor: () => join(homedir(), ".cursor"),
  pi: () => piVariable("PI_CODING_AGENT_DIR") ?? join(homedir(), ".pi/agent"),
  gemini: () => join(variable("GEMINI_CLI_HOME") ?? homedir(), ".gemini"),
  copilot: () => variable("COPILOT_HOME") ?? join(homedir(), ".copilot"),
  opencode: () => join(variable("XDG_DATA_HOME") ?? join(homedir(), ".local/share"), "opencode"),
};

/** pi expands a leading `~` itself. */
function piVariable(name: string): string | undefined {
  return variable(name)?.replace(/^~(?=$|[\\/])/, () => homedir());
}

export function homeOf(format: AgentFormat, given?: string): string {
  return resolve(given === undefined ? HOMES[format]() : check.path(given, `${format}Dir`));
}

/** Everywhere that an agent's sessions may be. A folder that was given is the only place. */
export function placesOf(format: AgentFormat, given?: string): string[] {
  const home = homeOf(format, given);
  if (given !== undefined) return [home];
  const [piSessions, database] = [piVariable("PI_CODING_AGENT_SESSION_DIR"), variable("OPENCODE_DB")];
  if (format === "pi" && piSessions) return [home, resolve(piSessions)];
  if (format === "opencode" && database) return [resolve(home, database)];
  // Gemini CLI writes there from inside the macOS sandbox.
  if (format === "gemini" && process.platform === "darwin") return [home, resolve(home, "../.cache/.gemini")];
  return [home];
}

/** The folders of the agents whose sessions can be repaired. */
export function repairableHomes({ claudeDir, codexDir }: AgentFolders = {}): Native.Homes {
  try {
    return { claude: homeOf("claude", claudeDir), codex: homeOf("codex", codexDir) };
  } catch (error) {
    // A container's user may have no home folder, and so no agent's folder in it.
    if ((error as NodeJS.ErrnoException).code !== "ERR_SYSTEM_ERROR") throw error;
    return { claude: homeOf("claude", claudeDir ?? "/.claude"), codex: homeOf("codex", codexDir ?? "/.codex") };
  }
}
