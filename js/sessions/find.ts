// Which session a path, an id or a folder means.
import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import type { FindSessionOptions, FoundSession, SessionQuery, SessionSummary } from "../../index.js";
import * as check from "../arguments.js";
import { Call, tell } from "../call.js";
import { codedError } from "../errors.js";
import { repairableHomes } from "../homes.js";
import { listSessions } from "../import/list.js";
import { native } from "../native.js";

type Located = Pick<FoundSession, "format" | "id" | "filePath">;
type Lister = (options: FindSessionOptions & { cwd?: string; limit?: number }) => Promise<SessionSummary[]>;

export const REPAIRABLE = ["claude", "codex"] as const;

/** No id has a slash or a dot, but a file may have neither. */
export async function isPath(session: string): Promise<boolean> {
  return (
    /[\\/.]/.test(session) ||
    stat(session).then(
      (stats) => stats.isFile(),
      () => false,
    )
  );
}

/** Lists with `list`, and throws the first warning if that finds nothing: the session may be where it could not look. */
async function listOrExplain(list: Lister, options: Parameters<Lister>[0]): Promise<SessionSummary[]> {
  const troubles: Error[] = [];
  const warn = (message: string, data: Record<string, unknown> = {}): void => {
    troubles.push(codedError(message, String(data.code)));
    tell(options.log, "warn", message, data);
  };
  const sessions = await list({ ...options, log: { info() {}, warn } });
  if (sessions.length === 0 && troubles[0]) throw troubles[0];
  return sessions;
}

async function withId(start: string, options: FindSessionOptions): Promise<Located> {
  const starting =
    (more: { unopened?: true }): Lister =>
    async (given) =>
      (await listSessions({ ...given, ...more })).filter(({ id }) => id.startsWith(start));
  // A file that is too broken to be listed is the one most in need of being found.
  const unopened = await listOrExplain(starting({ unopened: true }), options);
  const isExact = ({ id }: Located): boolean => id === start;
  const matches = unopened.some(isExact) ? unopened : [...unopened, ...(await starting({})(options))];
  const ids = [...new Set(matches.map(({ id }) => id))];
  // One id can be in several projects, and the newest comes first.
  const found = matches.find(isExact) ?? (ids.length === 1 ? matches[0] : undefined);
  if (found) return found;
  if (ids.length === 0) throw codedError(`no session's id starts with "${start}"`, "ERR_NO_SESSION");
  const some = ids.slice(0, 3).join(", ") + (ids.length > 3 ? ", ..." : "");
  throw codedError(`"${start}" starts ${ids.length} session ids (${some}); give more of it`, "ERR_AMBIGUOUS_SESSION");
}

async function newestIn(cwd: string, lists: Lister[], options: FindSessionOptions): Promise<Located> {
  const list: Lister = async (given) => (await Promise.all(lists.map((one) => one(given)))).flat();
  const sessions = await listOrExplain(list, { ...options, cwd, limit: 1 });
  const [newest] = sessions.sort((first, second) => second.modifiedAt - first.modifiedAt);
  if (!newest) throw codedError(`no session ran in ${cwd}`, "ERR_NO_SESSION");
  return newest;
}

/** The path that a query gives, or the session that it finds. A folder's newest is looked for with `lists`. */
async function locate(session: SessionQuery, lists: Lister[], options: FindSessionOptions): Promise<Located | string> {
  check.callOptions(check.object(options, "options"));
  if (typeof session === "object" && session !== null) {
    if ("filePath" in session) return resolve(check.path(session.filePath, "session.filePath"));
    return newestIn(resolve(check.path(session.cwd, "session.cwd")), lists, options);
  }
  if (typeof session !== "string" || session === "" || session.includes("\0"))
    throw check.invalid("session", "a path, an id, the start of an id, or { cwd }");
  return (await isPath(session)) ? resolve(session) : withId(session, options);
}

/** The transcript of a session that can be repaired. */
export async function repairablePath(session: SessionQuery, options: FindSessionOptions): Promise<string> {
  const formats = REPAIRABLE.filter((format) => (options.format ?? format) === format);
  const lists = formats.map(
    (format): Lister =>
      (given) =>
        listSessions({ ...given, format }),
  );
  const found = await locate(session, lists, options);
  if (typeof found === "string") return found;
  if (formats.some((format) => format === found.format)) return found.filePath;
  const message = `${found.id} is a ${found.format} session, and only Claude Code's and Codex's can be repaired`;
  throw codedError(message, "ERR_UNKNOWN_FORMAT", found.filePath);
}

export async function findSession(session: SessionQuery, options: FindSessionOptions = {}): Promise<FoundSession> {
  const found = await locate(session, [listSessions], options);
  const path = typeof found === "string" ? found : found.filePath;
  const { detection, cwd } = await new Call(path).run((job) => native.describeFile(job, path), options);
  const folder = cwd === undefined ? {} : { cwd };
  if (typeof found !== "string") return { format: found.format, id: found.id, filePath: path, ...folder };
  if (!detection.format && !detection.isUndecided)
    throw codedError(`Unrecognized transcript format (${path})`, "ERR_UNKNOWN_FORMAT", path);
  const known = await new Call(path).run((job) => native.identifySession(job, path, repairableHomes(options)), options);
  return { ...known, format: detection.format ?? known.format, ...folder };
}
