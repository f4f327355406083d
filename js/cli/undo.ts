// `undo`: lists the operations that can be taken back, or takes one back and says which.
import { resolve } from "node:path";
import { Call } from "../call.js";
import { native, type Native } from "../native.js";
import { searchOf } from "../sessions/find.js";
import { byOutcome, undoSessionAt } from "../sessions/undo.js";
import { waitingForDaemon } from "./daemon.js";
import { age } from "./list.js";
import { type Options, usageError } from "./options.js";
import { pathOf, whereToLook } from "./target.js";
import { counted, fitted, oneLine, paint, print, printError, printJson, wrap } from "./terminal.js";

/** The history shows this many sessions of each operation. */
const SESSIONS_SHOWN = 5;

async function queryOf(options: Options): Promise<Native.HistoryQuery> {
  const { session, cwd, from } = options;
  if (session !== undefined && from !== undefined) throw usageError("undo takes a session or --from, not both");
  if (session !== undefined) return { path: await pathOf(options, "last-changed") };
  if (from !== undefined) return { from: resolve(from), cwd: resolve(cwd ?? ".") };
  return { cwd: cwd && resolve(cwd) };
}

const kindOf = ({ isReveal }: Native.Change): string => (isReveal ? "reveal" : "repair");

/** For example "repair of 3 sessions, made 5m ago". */
function summaryOf(change: Native.Change): string {
  const { sessions, time } = change;
  const what = sessions.length > 0 ? counted(sessions.length, "session") : "a project's memory";
  return `${kindOf(change)} of ${what}, made ${age(time) === "now" ? "just now" : `${age(time)} ago`}`;
}

function printSessions({ sessions }: Native.Change, limit: number): void {
  for (const { session, title, cwd } of sessions.slice(0, limit)) {
    print(`  ${oneLine(session.id)} (${session.format})`);
    if (title) print(fitted(`Title: "${title}"`, "    "));
    if (cwd) print(fitted(`Folder: ${cwd}`, "    "));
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

export async function undo(options: Options): Promise<number> {
  const where = whereToLook(options);
  const query = await queryOf(options);
  if (options.list) {
    const changes = await new Call().run((job) => native.listChanges(job, query, searchOf(where)), where);
    if (options.json) printJson({ operations: changes.map(changeToJson) });
    else printHistory(changes);
    return 0;
  }

  const settings = { dryRun: options.dryRun === true, force: options.force === true };
  const run = (): Promise<Native.Undone> =>
    query.path === undefined
      ? new Call().run((job) => native.undoLatest(job, query, searchOf(where), settings), where)
      : undoSessionAt(query.path, settings, where);
  const result = await waitingForDaemon(run, options.signal);
  const { change, remaining } = result;
  const { undone, errors } = byOutcome(result);
  if (options.json) {
    printJson({ sessionId: change.sessions[0]?.session.id, operation: changeToJson(change), undone, errors });
  } else {
    print(
      wrap(
        `${settings.dryRun ? "Would undo" : "Undid"} ${errors.length > 0 ? "part of " : ""}the ${summaryOf(change)}:`,
      ),
    );
    printSessions(change, Infinity);
    print(`${settings.dryRun ? "To be restored" : "Restored"}:`);
    for (const { filePath } of undone) print(paint("dim", `  ${oneLine(filePath)}`));
    if (errors.length === 0 && remaining > 0) print("An earlier change can still be undone.");
  }
  for (const error of errors) printError(error);
  return errors.length > 0 ? 2 : 0;
}
