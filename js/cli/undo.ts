import type { SessionUndo } from "../../index.js";
import { undoSession } from "../index.js";
import type { Options } from "./options.js";
import { pathsOf, whereToLook } from "./target.js";
import { oneLine, print, printError, printJson } from "./terminal.js";

export async function undo(options: Options): Promise<number> {
  const { force, json } = options;
  const results: SessionUndo[] = [];
  const errors: SessionUndo["errors"] = [];
  // There are several only where a whole project was revealed.
  for (const path of await pathsOf(options, "last-changed", options.cwd)) {
    try {
      const result = await undoSession(path, { ...whereToLook(options), force });
      results.push(result);
      errors.push(...result.errors);
    } catch (failure) {
      if (results.length === 0 || options.signal.aborted) throw failure;
      const { code, message } = failure as SessionUndo["errors"][number];
      errors.push({ code, message });
    }
  }
  const undone = results.flatMap((result) => result.undone);
  if (json) {
    printJson({ sessionId: results[0]?.id, undone, errors });
  } else {
    for (const { filePath } of undone) print(`Undid the last change to ${oneLine(filePath)}`);
    if (errors.length === 0 && results.some(({ remaining }) => remaining > 0))
      print("An earlier repair can still be undone.");
  }
  for (const error of errors) printError(error);
  return errors.length > 0 ? 2 : 0;
}
