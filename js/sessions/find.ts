// Resolves a caller's path, session id or working folder to a session file. src/sessions/find.rs does the search.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { FindSessionOptions, FoundSession, SessionFile, SessionQuery } from "../../index.js";
import * as check from "../arguments.js";
import { callAddon } from "../call.js";
import { formatsOf } from "../formats.js";
import { homesOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys, checkLargerObject } from "../option-keys.js";

/** A validated query: a file path, the start of a session id, or a working folder. */
export type Query = { path: string; id?: string } | { start: string } | { cwd: string };

/** Returns where to search. If the caller names any agent's folder, the other agents' default folders are skipped. */
export function toSearchScope(options: FindSessionOptions): Native.Search {
  const asked = formatsOf(options);
  const named = asked.filter((format) => options[`${format}Dir`] !== undefined);
  return { agents: named.length > 0 ? named : asked, homes: homesOf(options) };
}

/** Returns true if `session` is a path, not an id: it has a slash or a dot, which no id has, or it names a file. */
export function isPath(session: string): boolean {
  if (/[\\/.]/.test(session)) return true;
  try {
    return statSync(session).isFile();
  } catch {
    return false;
  }
}

/** Validates a path or a row from `listSessions`. The path is returned as the caller wrote it, without resolving it. */
export function fileOf(file: SessionFile): { path: string; id?: string } {
  if (typeof file !== "object" || file === null) return { path: check.path(file, "filePath") };
  checkLargerObject("the session argument", file);
  const path = check.path(file.filePath, "session.filePath");
  return file.id === undefined ? { path } : { path, id: check.string(file.id, "session.id") };
}

export function queryOf(session: SessionQuery): Query {
  if (typeof session === "object" && session !== null) {
    if ("filePath" in session) return { ...fileOf(session), path: resolve(session.filePath) };
    checkLargerObject("the session argument", session);
    return { cwd: resolve(check.path(session.cwd, "session.cwd")) };
  }
  if (typeof session !== "string" || session === "" || session.includes("\0"))
    throw check.invalid("session", "a path, an id, the start of an id, or { cwd }");
  return isPath(session) ? { path: resolve(session) } : { start: session };
}

/** Returns the file that `query` refers to. If the query is a folder, `pick` chooses among its sessions. */
export async function locate(
  query: Query,
  pick: Native.Pick,
  options: FindSessionOptions,
  search = toSearchScope(options),
): Promise<{ path: string; id?: string }> {
  if ("path" in query) return query;
  const { filePath, id } =
    "cwd" in query
      ? (await callAddon(native.sessionsOfFolder, [query.cwd, pick, false, search], options))[0]
      : await callAddon(native.sessionWithId, [query.start, search], options);
  return { path: filePath, id };
}

export async function find(query: Query, options: FindSessionOptions, search: Native.Search): Promise<FoundSession> {
  const { path, id } = await locate(query, "newest", options, search);
  // The path is known now, so the file may be any agent's, even if the caller named only one agent's folder.
  const anywhere = { ...search, agents: formatsOf(options) };
  const { session, cwd } = await callAddon(native.sessionAt, [path, id, anywhere], options, path);
  return { ...session, ...(cwd !== undefined && { cwd }) };
}

export async function findSession(session: SessionQuery, options: FindSessionOptions = {}): Promise<FoundSession> {
  return find(queryOf(session), options, toSearchScope(checkKeys("findSession", options)));
}
