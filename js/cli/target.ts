// Finds the session that the user means, and the shortest way to name a session in a printed command.
import { codedError } from "../errors.js";
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { FindSessionOptions, FoundSession, SessionSummary } from "../../index.js";
import { callAddon } from "../call.js";
import { FORMATS } from "../formats.js";
import { native, type Native } from "../native.js";
import { find, isPath, locate, queryOf, toSearchScope } from "../sessions/find.js";
import { type Options, usageError } from "./options.js";
import { isPlainId } from "./shell.js";
import { log } from "./terminal.js";

/**
 * Returns the options that say where to look for sessions. A default folder may be missing, but one that the user named
 * must exist.
 */
export function whereToLook({ claudeDir, codexDir, signal }: Options): Omit<FindSessionOptions, "format" | "formats"> {
  for (const folder of [claudeDir, codexDir]) {
    if (folder !== undefined && !statSync(folder, { throwIfNoEntry: false }))
      throw codedError(`${resolve(folder)} does not exist`, "ENOENT");
  }
  return { claudeDir, codexDir, signal, log };
}

export const titleOf = ({ title, preview }: Partial<SessionSummary>): string => title ?? preview ?? "";

export interface Target {
  path: string;
  /** If the user named no session: the one that was chosen, and then the folder's others that need repair. */
  candidates: SessionSummary[];
}

/** Finds the session that was named, or else the one that `pick` chooses in `cwd`. */
export async function targetOf(options: Options, pick: Native.Pick, cwd = "."): Promise<Target> {
  const where = whereToLook(options);
  if (options.session !== undefined) {
    const { path } = await locate(queryOf(options.session), pick, where);
    return { path, candidates: [] };
  }
  const candidates = await callAddon(native.sessionsOfFolder, [resolve(cwd), pick, true, toSearchScope(where)], where);
  return { path: candidates[0].filePath, candidates };
}

/** Like `targetOf`, for the commands that only read. A session that was not named comes with its title and age. */
export async function anyAgentsSession(options: Options, pick: Native.Pick): Promise<FoundSession | SessionSummary> {
  const { session, sessionId: id, to } = options;
  if (id !== undefined && session === undefined) throw usageError("--session-id goes with the path of a database");
  const where = whereToLook(options);
  const search = toSearchScope(where);
  // If the user named only the folder that the copy goes to, the source may still be in any agent's folder.
  if (search.agents.length === 1 && search.agents[0] === to) search.agents = [...FORMATS];
  if (session !== undefined)
    return find(queryOf(id === undefined ? session : { filePath: session, id }), where, search);
  return (await callAddon(native.sessionsOfFolder, [process.cwd(), pick, true, search], where))[0];
}

/**
 * Returns a function that names a session in a command: by its id if only one file has that id, or else by its path.
 */
export async function sessionNamer(options: Options): Promise<(session: { id: string; filePath: string }) => string> {
  const search = toSearchScope(whereToLook(options));
  const files = await callAddon(native.sessionFiles, [search], { signal: options.signal });
  const onlyPath = new Map<string, string | null>();
  for (const session of files) onlyPath.set(session.id, onlyPath.has(session.id) ? null : session.filePath);
  return ({ id, filePath }) => (isPlainId(id) && !isPath(id) && onlyPath.get(id) === filePath ? id : resolve(filePath));
}
