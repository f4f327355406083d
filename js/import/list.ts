// Implements `listSessions`, which lists the sessions of all agents, newest first.
import type { ListSessionsOptions as Options, ScrubLogger, SessionSummary } from "../../index.js";
import * as check from "../arguments.js";
import { callAddon } from "../call.js";
import { formatsOf } from "../formats.js";
import { homesOf } from "../homes.js";
import { native } from "../native.js";
import { checkKeys } from "../option-keys.js";

/** This is the default logger. Without its warnings, an unreadable folder would look like an empty one. */
const PROCESS_WARNINGS: ScrubLogger = {
  info() {},
  warn: (message, data) => process.emitWarning(`threadmend: ${message}`, { code: String(data?.code) }),
};

export async function listSessions(options: Options = {}): Promise<SessionSummary[]> {
  const query = {
    agents: formatsOf(checkKeys("listSessions", options)),
    homes: homesOf(options),
    cwd: check.absolutePath(options.cwd, "cwd"),
    searchesTurns: false,
    limit: check.bound(options.limit, "limit", 0),
    countMessages: check.flag(options.countMessages, "countMessages"),
  };
  const logged = { ...options, log: options.log ?? PROCESS_WARNINGS };
  if (!check.flag(options.unopened, "unopened")) return callAddon(native.listSessions, [query], logged);
  if (query.cwd) throw check.invalid("cwd", "left out with unopened: only a file's contents name it");
  const rows = await callAddon(native.sessionFiles, [query], logged);
  return rows.sort((first, second) => second.modifiedAt - first.modifiedAt).slice(0, query.limit);
}
