// Which session a path, an id or a folder means.
import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import type {
  AgentFormat,
  AnyAgent,
  FindSessionOptions,
  FoundSession,
  SessionQuery,
  SessionSummary,
} from "../../index.js";
import * as check from "../arguments.js";
import { Call, tell } from "../call.js";
import { type CodedError, codedError } from "../errors.js";
import { DEFAULT_FORMATS, formatsOf } from "../formats.js";
import { repairableHomes } from "../homes.js";
import { listSessions } from "../import/list.js";
import { sessionIdOf } from "../import/read.js";
import { native } from "../native.js";

type Options = AnyAgent<FindSessionOptions>;
type Located = Pick<FoundSession<AgentFormat>, "format" | "id" | "filePath">;
type Lister = (options: Options & { cwd?: string; limit?: number }) => Promise<SessionSummary<AgentFormat>[]>;

export const REPAIRABLE = ["claude", "codex"] as const;

/** A slash or a dot means a path, since no id has one. A bare name is a path if such a file exists. */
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
async function listOrExplain(list: Lister, options: Parameters<Lister>[0]): Promise<SessionSummary<AgentFormat>[]> {
  const troubles: Error[] = [];
  const warn = (message: string, data: Record<string, unknown> = {}): void => {
    troubles.push(codedError(message, String(data.code)));
    tell(options.log, "warn", message, data);
  };
  const sessions = await list({ ...options, log: { info() {}, warn } });
  if (sessions.length === 0 && troubles[0]) throw troubles[0];
  return sessions;
}

async function withId(start: string, options: Options): Promise<Located> {
  const isExact = ({ id }: Located): boolean => id === start;
  const isMatch = ({ id }: Located): boolean => id.startsWith(start);
  const list: Lister = async (given) => {
    // Files are listed unopened first, since a session too broken to be read is the one that most needs finding.
    const unopened = await listSessions({ ...given, unopened: true }).catch((error: CodedError) => {
      // A file system error is ignored here: the listing below skips the unreadable folder, and warns of it.
      if (given.signal?.aborted || !/^E[A-Z]+$/.test(error.code)) throw error;
      return [];
    });
    return [...unopened, ...(unopened.some(isExact) ? [] : await listSessions(given))].filter(isMatch);
  };
  const matches: Located[] = await listOrExplain(list, options);
  if (matches.length === 0 && (options.format ?? "codex") === "codex" && formatsOf(options).includes("codex")) {
    const archived = await new Call().run((job) => native.archivedSessions(job, repairableHomes(options)), options);
    matches.push(...archived.filter(isMatch));
  }
  const ids = [...new Set(matches.map(({ id }) => id))];
  // One id can be in several projects, and the newest comes first.
  const found = matches.find(isExact) ?? (ids.length === 1 ? matches[0] : undefined);
  if (found) return found;
  if (ids.length === 0) throw codedError(`no session's id starts with "${start}"`, "ERR_NO_SESSION");
  const some = ids.slice(0, 3).join(", ") + (ids.length > 3 ? ", ..." : "");
  throw codedError(`"${start}" starts ${ids.length} session ids (${some}); give more of it`, "ERR_AMBIGUOUS_SESSION");
}

async function newestIn(cwd: string, lists: Lister[], options: Options): Promise<Located> {
  const list: Lister = async (given) => (await Promise.all(lists.map((one) => one(given)))).flat();
  const sessions = await listOrExplain(list, { ...options, cwd, limit: 1 });
  const [newest] = sessions.sort((first, second) => second.modifiedAt - first.modifiedAt);
  if (!newest) throw codedError(`no session ran in ${cwd}`, "ERR_NO_SESSION");
  return newest;
}

/** The path that a query gives, or the session that it finds. A folder's newest is looked for with `lists`. */
async function locate(session: SessionQuery, lists: Lister[], options: Options): Promise<Located | string> {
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

export function findSession(session: SessionQuery, options?: FindSessionOptions): Promise<FoundSession>;
export function findSession(session: SessionQuery, options: Options): Promise<FoundSession<AgentFormat>>;
export async function findSession(session: SessionQuery, options: Options = {}): Promise<FoundSession<AgentFormat>> {
  const found = await locate(session, [listSessions], options);
  const source =
    typeof found === "string"
      ? {
          path: found,
          sessionId: sessionIdOf({
            sessionId: typeof session === "object" && "id" in session ? session.id : undefined,
          }),
        }
      : { path: found.filePath, sessionId: found.id };
  const { path } = source;
  const { detection, id, cwd } = await new Call(path).run((job) => native.describeFile(job, source), options);
  const folder = cwd === undefined ? {} : { cwd };
  if (typeof found !== "string") return { format: found.format, id: found.id, filePath: path, ...folder };
  const { format, isUndecided } = detection;
  if (!format && !isUndecided) throw codedError(`Unrecognized transcript format (${path})`, "ERR_UNKNOWN_FORMAT", path);
  if (format && !DEFAULT_FORMATS.some((one) => one === format)) {
    if (formatsOf(options).includes(format))
      return { format, id: id ?? basename(path, ".jsonl"), filePath: path, ...folder };
    const message = `Unrecognized transcript format: it is a ${format} session, which is found only with \`formats\` (${path})`;
    throw codedError(message, "ERR_UNKNOWN_FORMAT", path);
  }
  const known = await new Call(path).run((job) => native.identifySession(job, path, repairableHomes(options)), options);
  return { ...known, format: format ?? known.format, ...folder };
}
