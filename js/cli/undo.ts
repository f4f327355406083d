// Runs `undo`, which lists the operations that can be undone, or undoes one.
import { resolve } from "node:path";
import type { ThreadmendError } from "../../index.js";
import { codedError } from "../errors.js";
import type { Native } from "../native.js";
import { splitUndoneAndErrors, listChanges, undoLatest, undoSessionAt } from "../sessions/undo.js";
import { waitingForDaemon } from "./daemon.js";
import { type Options, usageError } from "./options.js";
import { targetOf, whereToLook } from "./target.js";
import { ago, counted, oneLine, paint, print, printError, printJson, titleLine, say } from "./terminal.js";

/** The history shows this many sessions of each operation. */
const SESSIONS_SHOWN = 5;

async function queryOf(options: Options): Promise<Native.HistoryQuery> {
  const { session, cwd, from } = options;
  if (session !== undefined && from !== undefined) throw usageError("undo takes a session or --from, not both");
  if (session !== undefined) return { path: (await targetOf(options, "last-changed")).path };
  return { from: from && resolve(from), cwd: cwd && resolve(cwd) };
}

const kindOf = ({ isReveal }: Native.Change): string => (isReveal ? "reveal" : "repair");

/** Returns a phrase such as "repair of 3 sessions, made 5m ago". */
function summaryOf(change: Native.Change): string {
  const { sessions, time } = change;
  const what = sessions.length > 0 ? counted(sessions.length, "session") : "a project's memory";
  return `${kindOf(change)} of ${what}, made ${ago(time)}`;
}

function printSessions({ sessions }: Native.Change, limit: number): void {
  for (const { session, title, cwd } of sessions.slice(0, limit)) {
    print(`  ${oneLine(session.id)} (${session.format})`);
    if (title) print(titleLine(title, "    "));
    if (cwd) print(`    Folder: ${oneLine(cwd)}`);
  }
  if (sessions.length > limit) print(`  and ${sessions.length - limit} more`);
}

function changeToJson(change: Native.Change): object {
  const sessions = change.sessions.map(({ session, title, cwd }) => ({ ...session, title, cwd }));
  return { kind: kindOf(change), time: change.time, sessions };
}

function printHistory(changes: Native.Change[]): void {
  print(changes.length > 0 ? "These changes can be undone, newest first." : "There is nothing to undo.");
  for (const change of changes) {
    print(`\n${paint("bold", `A ${summaryOf(change)}`)}`);
    printSessions(change, SESSIONS_SHOWN);
  }
}

/**
 * Undoes repairs, newest first, until it meets one that a reply has followed. Returns them as one, and their number.
 */
async function undoSinceReply(
  query: Native.HistoryQuery,
  settings: Native.UndoSettings,
  options: Options,
): Promise<[Native.Undone, number]> {
  const where = whereToLook(options);
  const files = new Map<string, Native.UndoneFile>();
  let last: Native.Undone | undefined;
  let count = 0;
  for (const { isReveal } of await listChanges(query, where)) {
    if (isReveal || last?.files.some(({ error }) => error)) break;
    try {
      last = await waitingForDaemon(() => undoLatest(query, settings, where), options.signal);
    } catch (error) {
      // The addon gives this code to an undo that a later reply has stopped.
      if ((error as ThreadmendError).code === "ERR_AMBIGUOUS_SESSION") break;
      throw error;
    }
    for (const file of last.files) files.set(file.filePath, file);
    count++;
  }
  if (!last) throw codedError("the session has not been repaired since its last reply", "ERR_NOTHING_TO_UNDO");
  return [{ ...last, files: [...files.values()] }, count];
}

export async function undo(options: Options): Promise<number> {
  if (options.sinceReply && (options.session === undefined || options.list || options.dryRun))
    throw usageError("--since-reply needs a session, and does not go with --list or --dry-run");
  const where = whereToLook(options);
  const query = await queryOf(options);
  if (options.list) {
    const changes = await listChanges(query, where);
    if (options.json) printJson({ operations: changes.map(changeToJson) });
    else printHistory(changes);
    return 0;
  }

  const settings = { isDryRun: options.dryRun === true, isForced: options.force === true };
  const run = (): Promise<Native.Undone> =>
    query.path === undefined ? undoLatest(query, settings, where) : undoSessionAt(query.path, settings, where);
  const [result, count] = options.sinceReply
    ? await undoSinceReply(query, settings, options)
    : [await waitingForDaemon(run, options.signal), 1];
  const { change, remaining } = result;
  const { undone, errors } = splitUndoneAndErrors(result);
  if (options.json) {
    printJson({ sessionId: change.sessions[0]?.session.id, operation: changeToJson(change), undone, errors });
  } else {
    const what = count > 1 ? `${count} repairs since the last reply` : summaryOf(change);
    say(`${options.dryRun ? "Would undo" : "Undid"} ${errors.length > 0 ? "part of " : ""}the ${what}:`);
    printSessions(change, Infinity);
    print(`${options.dryRun ? "To be restored" : "Restored"}:`);
    for (const { filePath } of undone) print(paint("dim", `  ${oneLine(filePath)}`));
    if (errors.length === 0 && remaining > 0) print("An earlier change can still be undone.");
  }
  for (const error of errors) printError(error);
  return errors.length > 0 ? 2 : 0;
}
