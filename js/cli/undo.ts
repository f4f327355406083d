import { undoSession } from "../index.js";
import type { Options } from "./options.js";
import { queryOf, whereToLook } from "./target.js";
import { oneLine, print, printError, printJson } from "./terminal.js";

export async function undo(options: Options): Promise<number> {
  const { force, json } = options;
  const { id, undone, errors, remaining } = await undoSession(queryOf(options), { ...whereToLook(options), force });
  if (json) {
    printJson({ sessionId: id, undone, errors });
  } else {
    for (const { filePath } of undone) print(`Undid the last repair of ${oneLine(filePath)}`);
    if (remaining > 0 && errors.length === 0) print("An earlier repair can still be undone.");
  }
  errors.forEach(printError);
  return errors.length > 0 ? 2 : 0;
}
