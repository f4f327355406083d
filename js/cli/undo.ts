// `undo`: takes back a session's last repair, in each file that it touched and in no other.
import type { UndoResult } from "../../index.js";
import { Call, type CodedError, codedError } from "../call.js";
import { undoRepair } from "../index.js";
import type { Options } from "./options.js";
import { findClaudeTarget, withSubagents } from "./target.js";
import { log, oneLine, print, printError, printJson } from "./terminal.js";

export async function undo(options: Options): Promise<number> {
  const { signal, json } = options;
  const target = await findClaudeTarget(options);
  const errors: CodedError[] = [];

  async function forEachFile<T>(filePaths: string[], work: (filePath: string) => Promise<T>): Promise<T[]> {
    const results: T[] = [];
    for (const filePath of filePaths) {
      try {
        results.push(await work(filePath));
      } catch (error) {
        if (signal.aborted) break;
        if ((error as CodedError).code !== "ERR_NOTHING_TO_UNDO") errors.push(error as CodedError);
      }
    }
    return results;
  }

  const filePaths = (await withSubagents([target], options)).flatMap((session) => session.filePaths);
  const repaired = await forEachFile(filePaths, async (path) => ({
    path,
    run: await new Call("lastRun", { path }).run({ signal }),
  }));
  const lastRun = repaired.reduce((last, { run }) => Math.max(last, run), 0);
  const inLastRun = repaired.filter(({ run }) => run === lastRun).map(({ path }) => path);
  const undone: UndoResult[] = await forEachFile(inLastRun, (path) => undoRepair(path, { signal, log }));
  if (undone.length === 0)
    throw errors[0] ?? codedError(`${target.filePath}: there is no repair to undo`, "ERR_NOTHING_TO_UNDO");

  if (json) {
    printJson({ sessionId: target.sessionId, undone, errors: errors.map(({ code, message }) => ({ code, message })) });
  } else {
    for (const { filePath } of undone) print(`Undid the last repair of ${oneLine(filePath)}`);
    if (inLastRun.length < repaired.length || undone.some(({ remaining }) => remaining > 0))
      print("An earlier repair can still be undone.");
  }
  errors.forEach(printError);
  return errors.length > 0 ? 2 : 0;
}
