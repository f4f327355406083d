import type { SessionUndo } from "../../index.js";
import type { Native } from "../native.js";
import { undoProject } from "../sessions/reveal.js";
import { byOutcome, undoSessionAt } from "../sessions/undo.js";
import { type Options, usageError } from "./options.js";
import { pathsOf, whereToLook } from "./target.js";
import { oneLine, print, printError, printJson, wrap } from "./terminal.js";

type Result = { session?: Native.Session; undone: Native.Undone };

/** Failures that come after a success go to `errors`. */
async function undoEach(options: Options, errors: SessionUndo["errors"]): Promise<Result[]> {
  const { session, from, cwd, force } = options;
  const settings = { ...whereToLook(options), force };
  if (from !== undefined) {
    if (session !== undefined) throw usageError("undo takes a session or --from, not both");
    return [{ undone: await undoProject(from, { ...settings, cwd }) }];
  }
  const results: Result[] = [];
  // There are several only where a whole project was revealed.
  for (const path of await pathsOf(options, "last-changed", cwd)) {
    try {
      results.push(await undoSessionAt(path, settings));
    } catch (failure) {
      if (results.length === 0 || options.signal.aborted) throw failure;
      const { code, message } = failure as SessionUndo["errors"][number];
      errors.push({ code, message });
    }
  }
  return results;
}

export async function undo(options: Options): Promise<number> {
  const errors: SessionUndo["errors"] = [];
  const results = await undoEach(options, errors);
  const undone = results.flatMap((result) => byOutcome(result.undone).undone);
  errors.push(...results.flatMap((result) => byOutcome(result.undone).errors));
  if (options.json) {
    printJson({ sessionId: results[0]?.session?.id, undone, errors });
  } else if (results.some((result) => result.undone.wasReveal)) {
    print(wrap("Undid the reveal. What it brought has left the picker, and is back as it was:"));
    for (const { filePath } of undone) print(`  ${oneLine(filePath)}`);
  } else {
    for (const { filePath } of undone) print(`Undid the last repair of ${oneLine(filePath)}`);
  }
  if (!options.json && errors.length === 0 && results.some((result) => result.undone.remaining > 0))
    print("An earlier change can still be undone.");
  for (const error of errors) printError(error);
  return errors.length > 0 ? 2 : 0;
}
