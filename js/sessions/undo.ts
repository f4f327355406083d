// Implements the functions that undo repairs, list what can be undone, and discard undo journals.
import type { CallOptions, FindSessionOptions, SessionFile, SessionQuery, SessionUndo } from "../../index.js";
import type { UndoResult, UndoSessionOptions } from "../../index.js";
import * as check from "../arguments.js";
import { callAddon, toError } from "../call.js";
import { homesOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { fileOf, locate, queryOf, toSearchScope } from "./find.js";

export async function undoRepair(file: SessionFile, options: CallOptions = {}): Promise<UndoResult> {
  checkKeys("undoRepair", options);
  const { path } = fileOf(file);
  // As with the scrub, the caller controls the client, so the undo goes ahead even if the session is open.
  const settings = { isDryRun: false, isForced: true };
  const undone = await callAddon(native.undoSession, [path, false, homesOf({}), settings], options, path);
  throwIfIncomplete(undone);
  return { filePath: path, remaining: undone.remaining };
}

/** Throws the error of the first file that an undo could not restore. */
export function throwIfIncomplete({ files }: Native.Undone): void {
  for (const { error, filePath } of files) if (error) throw toError(error, filePath);
}

/** Lists the operations that can still be undone, newest first. */
export function listChanges(query: Native.HistoryQuery, options: FindSessionOptions): Promise<Native.Change[]> {
  return callAddon(native.listChanges, [query, toSearchScope(options)], options);
}

/** Undoes the newest operation that `query` finds, unless one of its sessions has had a reply since. */
export function undoLatest(
  query: Native.HistoryQuery,
  settings: Native.UndoSettings,
  options: FindSessionOptions,
): Promise<Native.Undone> {
  return callAddon(native.undoLatest, [query, toSearchScope(options), settings], options);
}

export function undoSessionAt(
  path: string,
  settings: Native.UndoSettings,
  options: FindSessionOptions,
): Promise<Native.Undone> {
  return callAddon(native.undoSession, [path, true, homesOf(options), settings], options, path);
}

/** Splits the files of an undo into those that were restored and those that failed. */
export function splitUndoneAndErrors({ files }: Native.Undone): Pick<SessionUndo, "undone" | "errors"> {
  const result: Pick<SessionUndo, "undone" | "errors"> = { undone: [], errors: [] };
  for (const { filePath, remaining, error } of files) {
    if (error) {
      const { code, message } = toError(error, filePath);
      result.errors.push({ code, message });
    } else {
      result.undone.push({ filePath, remaining });
    }
  }
  return result;
}

export async function undoSession(query: SessionQuery, options: UndoSessionOptions = {}): Promise<SessionUndo> {
  checkKeys("undoSession", options);
  const force = check.flag(options.force, "force");
  const { path } = await locate(queryOf(query), "last-changed", options);
  const undone = await undoSessionAt(path, { isDryRun: false, isForced: force }, options);
  const session = undone.change.sessions[0]?.session as Pick<SessionUndo, "format" | "id" | "filePath">;
  return { ...session, ...splitUndoneAndErrors(undone), remaining: undone.remaining };
}

export async function discardUndo(
  session: SessionQuery,
  options: FindSessionOptions = {},
): Promise<{ discarded: number }> {
  checkKeys("discardUndo", options);
  const query = queryOf(session);
  const search = toSearchScope(options);
  // Look for the journals by id instead of locating the session, because the host may already have deleted it.
  if ("start" in query)
    return { discarded: await callAddon(native.discardJournalsById, [query.start, search], options) };
  const { path } = await locate(query, "newest-repairable", options, search);
  return { discarded: await callAddon(native.discardJournals, [path, search.homes], options, path) };
}
