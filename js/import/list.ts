// Implements `listSessions`, which lists the sessions of all agents, newest first.
import { resolve } from "node:path";
import type { ListSessionsOptions as Options, ScrubLogger, SessionSummary } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { formatsOf } from "../formats.js";
import { foldersOf } from "../homes.js";
import { native } from "../native.js";
import { checkKeys } from "../option-keys.js";

/** This is the default logger. Without its warnings, an unreadable folder would look like an empty one. */
const PROCESS_WARNINGS: ScrubLogger = {
  info() {},
  warn: (message, data) => process.emitWarning(`threadmend: ${message}`, { code: String(data?.code) }),
};

async function listUnopened(options: Options, limit?: number): Promise<SessionSummary[]> {
  if (options.cwd !== undefined) throw check.invalid("cwd", "left out with unopened: only a file's contents name it");
  const formats = formatsOf(options).filter((format) => format === "claude" || format === "codex");
  const files = await new Call().run(
    (job) => native.sessionFiles(job, { formats, folders: foldersOf(options) }),
    options,
  );
  const rows = files.map(({ session, modifiedAt, bytes }) => ({ ...session, modifiedAt, bytes }));
  return rows.sort((first, second) => second.modifiedAt - first.modifiedAt).slice(0, limit);
}

export async function listSessions(options: Options = {}): Promise<SessionSummary[]> {
  const query = {
    formats: formatsOf(checkKeys("listSessions", options)),
    folders: foldersOf(options),
    cwd: options.cwd === undefined ? undefined : resolve(check.path(options.cwd, "cwd")),
    limit: check.bound(options.limit, "limit"),
    countsMessages: check.flag(options.countMessages, "countMessages") ?? false,
  };
  const logged = { ...options, log: check.callOptions(options).log ?? PROCESS_WARNINGS };
  if (check.flag(options.unopened, "unopened")) return listUnopened(logged, query.limit);
  return new Call().run((job) => native.listSessions(job, query), logged);
}
