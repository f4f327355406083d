import type { CallOptions, FindSessionOptions, SessionQuery, SessionUndo } from "../../index.js";
import type { UndoResult, UndoSessionOptions } from "../../index.js";
import * as check from "../arguments.js";
import { Call, toError } from "../call.js";
import type { CodedError } from "../errors.js";
import { repairableHomes } from "../homes.js";
import { native } from "../native.js";
import { refuseRestraints } from "../repair/options.js";
import { repairablePath } from "./find.js";

export async function undoRepair(filePath: string, options: CallOptions = {}): Promise<UndoResult> {
  refuseRestraints(check.object(options, "options"), "dryRun");
  const path = check.path(filePath, "filePath");
  const undo = new Call(path).run((job) => native.undoFile(job, path, repairableHomes()), check.callOptions(options));
  const { files, remaining } = await undo;
  for (const { error, filePath: failed } of files) if (error) throw toError(error, failed);
  return { filePath, remaining };
}

export async function undoSession(query: SessionQuery, options: UndoSessionOptions = {}): Promise<SessionUndo> {
  refuseRestraints(check.object(options, "options"), "dryRun");
  const force = check.flag(options.force, "force") === true;
  const [homes, path] = [repairableHomes(options), await repairablePath(query, options)];
  const { session, undone } = await new Call(path).run((job) => native.undoSession(job, path, homes, force), options);
  const failures = undone.files.flatMap(({ error, filePath }) =>
    error ? [toError(error, filePath) as CodedError] : [],
  );
  return {
    ...session,
    undone: undone.files.filter(({ error }) => !error).map(({ filePath, remaining }) => ({ filePath, remaining })),
    errors: failures.map(({ code, message }) => ({ code, message })),
    remaining: undone.remaining,
  };
}

export async function discardUndo(
  query: SessionQuery,
  options: FindSessionOptions = {},
): Promise<{ discarded: number }> {
  refuseRestraints(check.object(options, "options"), "dryRun");
  const homes = repairableHomes(options);
  const path = await repairablePath(query, options).catch((error: CodedError) => {
    // The host may have deleted the session first.
    if (error.code !== "ERR_NO_SESSION" || typeof query !== "string") throw error;
  });
  const discarded = await new Call(path ?? undefined).run(
    (job) => (path ? native.discardJournals(job, path, homes) : native.discardJournalsById(job, String(query), homes)),
    options,
  );
  return { discarded };
}
