import { resolve } from "node:path";
import type { ListSessionsOptions, SessionSummary } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { homeOf, repairableHomes } from "../homes.js";
import { native } from "../native.js";
import { FORMATS } from "./parse.js";

async function listUnopened(options: ListSessionsOptions, limit?: number): Promise<SessionSummary[]> {
  if (options.cwd !== undefined) throw check.invalid("cwd", "left out with unopened: only a file's contents name it");
  const formats = (["claude", "codex"] as const).filter((format) => (options.format ?? format) === format);
  const files = await new Call().run((job) => native.sessionFiles(job, repairableHomes(options), formats), options);
  const rows = files.map(({ session, modifiedAt, bytes }) => ({ ...session, modifiedAt, bytes }));
  return rows.sort((first, second) => second.modifiedAt - first.modifiedAt).slice(0, limit);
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
  check.callOptions(options);
  if (check.flag(options.unopened, "unopened")) return listUnopened(options, query.limit);
  return new Call().run((job) => native.listSessions(job, query), options);
}
