// Implements the functions that undo repairs, list what can be undone, and discard undo journals.
import type { CallOptions, FindSessionOptions, SessionFile, SessionQuery, SessionUndo } from "../../index.js";
import type { UndoResult, UndoSessionOptions } from "../../index.js";
import * as check from "../arguments.js";
import { Call, toError } from "../call.js";
import { foldersOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { fileOf, locate, queryOf, toSearchScope } from "./find.js";

export async function undoRepair(file: SessionFile, options: CallOptions = {}): Promise<UndoResult> {
  check.callOptions(checkKeys("undoRepair", options));
  const { path } = fileOf(file);
  // As with the scrub, the caller controls the client, so the undo goes ahead even if the session is open.
  const settings = { dryRun: false, force: true };
  const undone = await new Call(path).run(
    (job) => native.undoSession(job, path, false, foldersOf({}), settings),
    options,
  );
  throwIfIncomplete(undone);
  return { filePath: path, remaining: undone.remaining };
}

/** Throws the error of the first file that an undo could not restore. */
export function throwIfIncomplete({ files }: Native.Undone): void {
  for (const { error, filePath } of files) if (error) throw toError(error, filePath);
}

/** Lists the operations that can still be undone, newest first. */
export function listChanges(query: Native.HistoryQuery, options: FindSessionOptions): Promise<Native.Change[]> {
  return new Call().run((job) => native.listChanges(job, query, toSearchScope(options)), options);
}

/** Undoes the newest operation that `query` finds, unless one of its sessions has had a reply since. */
export function undoLatest(
  query: Native.HistoryQuery,
  settings: Native.UndoOptions,
  options: FindSessionOptions,
): Promise<Native.Undone> {
  return new Call().run((job) => native.undoLatest(job, query, toSearchScope(options), settings), options);
}

export function undoSessionAt(
  path: string,
  settings: Native.UndoOptions,
  options: FindSessionOptions,
): Promise<Native.Undone> {
  return new Call(path).run((job) => native.undoSession(job, path, true, foldersOf(options), settings), options);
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
  const force = check.flag(options.force, "force") === true;
  const { path } = await locate(queryOf(query), "last-changed", options);
  const undone = await undoSessionAt(path, { dryRun: false, force }, options);
  const session = undone.change.sessions[0]?.session as Pick<SessionUndo, "format" | "id" | "filePath">;
  return { ...session, ...splitUndoneAndErrors(undone), remaining: undone.remaining };
}

export async function discardUndo(
  session: SessionQuery,
  options: FindSessionOptions = {},
): Promise<{ discarded: number }> {
  checkKeys("discardUndo", options);
  check.callOptions(options);
  const query = queryOf(session);
  const search = toSearchScope(options);
  // Look for the journals by id instead of locating the session, because the host may already have deleted it.
  if ("start" in query)
    return { discarded: await new Call().run((job) => native.discardJournalsById(job, query.start, search), options) };
  const { path } = await locate(query, "newest-repairable", options, search);
  return { discarded: await new Call(path).run((job) => native.discardJournals(job, path, search.folders), options) };
}
