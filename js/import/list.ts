import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { ForeignFormat, ListSessionsOptions, SessionSummary } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { FORMATS } from "./parse.js";

const HOME_VARIABLES: Partial<Record<ForeignFormat, string>> = { claude: "CLAUDE_CONFIG_DIR", codex: "CODEX_HOME" };

/** Where an agent keeps its sessions. */
export function homeOf(format: ForeignFormat, given?: string): string {
  if (given !== undefined) return resolve(check.path(given, `${format}Dir`));
  const variable = HOME_VARIABLES[format];
  return resolve((variable && process.env[variable]) || join(homedir(), `.${format}`));
}

export async function listSessions(options: ListSessionsOptions = {}): Promise<SessionSummary[]> {
  const only = check.oneOf(check.object(options, "options").format, "format", FORMATS);
  const query = {
    homes: Object.fromEntries(
      (only ? [only] : FORMATS).map((format) => [format, homeOf(format, options[`${format}Dir`])]),
    ),
    cwd: options.cwd === undefined ? undefined : resolve(check.path(options.cwd, "cwd")),
    limit: check.bound(options.limit, "limit"),
  };
  return new Call("list", { query }).run();
}
