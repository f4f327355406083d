import type { CallOptions, FindSessionOptions, SessionQuery, SessionUndo } from "../../index.js";
import type { UndoResult, UndoSessionOptions } from "../../index.js";
import * as check from "../arguments.js";
import { Call, toError } from "../call.js";
import type { CodedError } from "../errors.js";
import { foldersOf } from "../homes.js";
import { native } from "../native.js";
import { refuseRestraints } from "../repair/options.js";
import { locate, queryOf, searchOf } from "./find.js";

export async function undoRepair(filePath: string, options: CallOptions = {}): Promise<UndoResult> {
  refuseRestraints(check.object(options, "options"), "dryRun");
  const path = check.path(filePath, "filePath");
  const undo = new Call(path).run((job) => native.undoFile(job, path, foldersOf({})), check.callOptions(options));
  const { files, remaining } = await undo;
  for (const { error, filePath: failed } of files) if (error) throw toError(error, failed);
  return { filePath, remaining };
}

export async function undoSession(query: SessionQuery, options: UndoSessionOptions = {}): Promise<SessionUndo> {
  refuseRestraints(check.object(options, "options"), "dryRun");
  const [force, folders] = [check.flag(options.force, "force") === true, foldersOf(options)];
  const { path } = await locate(queryOf(query), "last-changed", options);
  const { session, undone } = await new Call(path).run((job) => native.undoSession(job, path, folders, force), options);
  const format = session.format as SessionUndo["format"];
  const result: SessionUndo = { ...session, format, undone: [], errors: [], remaining: undone.remaining };
  for (const { filePath, remaining, error } of undone.files) {
    if (error) {
      const { code, message } = toError(error, filePath) as CodedError;
      result.errors.push({ code, message });
    } else {
      result.undone.push({ filePath, remaining });
    }
  }
  return result;
}

export async function discardUndo(
  session: SessionQuery,
  options: FindSessionOptions = {},
): Promise<{ discarded: number }> {
  refuseRestraints(check.object(options, "options"), "dryRun");
  check.callOptions(options);
  const [query, search] = [queryOf(session), searchOf(options)];
  // The host may have deleted the session first, so its id is not looked for as other calls do.
  if ("start" in query)
    return { discarded: await new Call().run((job) => native.discardJournalsById(job, query.start, search), options) };
  const { path } = await locate(query, "newest-repairable", options, search);
  return { discarded: await new Call(path).run((job) => native.discardJournals(job, path, search.folders), options) };
}
