// Which session the person means.
import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { Call, type CodedError, codedError } from "../call.js";
import { homeOf } from "../import/list.js";
import { listSessions } from "../index.js";
import type { Options } from "./options.js";

export interface Target {
  sessionId: string;
  filePath: string;
}

export function existingClaudeHome({ configDir }: Options): string {
  const home = homeOf("claude", configDir);
  if (!existsSync(home))
    throw codedError(`${home} does not exist; name Claude Code's folder with --config-dir`, "ENOENT");
  return home;
}

/** Unlike `listSessions`, this opens nothing, so it also has the files that are too broken to be listed. */
export async function claudeSessions(options: Options): Promise<Target[]> {
  return new Call("sessions", { configDir: existingClaudeHome(options) }).run({ signal: options.signal });
}

export async function allAgentsSessions({ configDir }: Options): Promise<Target[]> {
  return (await listSessions({ claudeDir: configDir })).map(({ id, filePath }) => ({ sessionId: id, filePath }));
}

export interface Session {
  sessionId: string;
  /** The session's own transcript, then its subagents'. */
  filePaths: string[];
}

export async function withSubagents(targets: Target[], { signal }: Options): Promise<Session[]> {
  const subagents = await new Call("subagents", { sessions: targets.map(({ filePath }) => filePath) }).run({ signal });
  return targets.map(({ sessionId, filePath }, index) => ({
    sessionId,
    filePaths: [filePath, ...(subagents[index] ?? [])],
  }));
}

const notFound = (message: string): Error =>
  codedError(`${message}; threadmend list shows those there are`, "ERR_NO_SESSION");

export async function findTarget(
  options: Options,
  candidates: (options: Options) => Promise<Target[]>,
): Promise<Target> {
  const { session, configDir } = options;
  const home = homeOf("claude", configDir);
  if (session === undefined) {
    const [newest] = await listSessions({ format: "claude", claudeDir: configDir, cwd: process.cwd(), limit: 1 });
    if (!newest) throw notFound(`${home} has no Claude Code session that ran in ${process.cwd()}`);
    return { sessionId: newest.id, filePath: newest.filePath };
  }
  const asPath = { sessionId: basename(session, ".jsonl"), filePath: resolve(session) };
  if (/[\\/.]/.test(session) || (existsSync(session) && statSync(session).isFile())) return asPath;

  const matches = (await candidates(options)).filter(({ sessionId }) => sessionId.startsWith(session));
  const exact = matches.filter(({ sessionId }) => sessionId === session);
  const ids = [...new Set(matches.map(({ sessionId }) => sessionId))];
  if (exact.length === 0 && ids.length > 1) {
    const some = ids.slice(0, 3).join(", ") + (ids.length > 3 ? ", ..." : "");
    throw codedError(
      `"${session}" starts ${ids.length} session ids (${some}); give more of it`,
      "ERR_AMBIGUOUS_SESSION",
    );
  }
  // One id can be in several projects.
  const modified = ({ filePath }: Target): number => statSync(filePath, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const [newest] = (exact.length > 0 ? exact : matches).sort((first, second) => modified(second) - modified(first));
  if (!newest) throw notFound(`no session's id starts with "${session}"`);
  return newest;
}

function realPath(path: string): string | undefined {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}

/** Where links lead from the config folder to a file, its journals and its client are known by that name. */
async function nameInConfigDir(filePath: string, options: Options): Promise<string> {
  const [real, projects] = [realPath(filePath), join(homeOf("claude", options.configDir), "projects")];
  if (!real || filePath.startsWith(projects + sep) || !existsSync(projects)) return filePath;
  const sessions = (await claudeSessions(options)).map((session) => session.filePath);
  for (const project of new Set(sessions.map((session) => dirname(session)))) {
    const realProject = realPath(project);
    if (realProject && real.startsWith(realProject + sep)) return project + real.slice(realProject.length);
  }
  return sessions.find((session) => realPath(session) === real) ?? filePath;
}

/** The session to check, repair or undo. */
export async function findClaudeTarget(options: Options): Promise<Target> {
  const { filePath: found } = await findTarget(options, claudeSessions).catch(async (error: CodedError) => {
    const { session, configDir } = options;
    if (session === undefined || !["ERR_NO_SESSION", "ENOENT"].includes(error.code)) throw error;
    const other = (await listSessions({ claudeDir: configDir })).find(({ id }) => id.startsWith(session));
    if (!other) throw error;
    throw codedError(
      `${other.id} is a ${other.format} session, and only Claude Code's can be repaired`,
      "ERR_UNKNOWN_FORMAT",
    );
  });
  const filePath = await nameInConfigDir(found, options);
  return { sessionId: basename(filePath, ".jsonl"), filePath };
}
