import { exportSession } from "./export.js";
import { list } from "./list.js";
import { check, repair } from "./mend.js";
import type { Command, Options } from "./options.js";
import { undo } from "./undo.js";

/** Each resolves with the exit status. */
export const COMMANDS: Record<Command, (options: Options) => Promise<number>> = {
  check,
  repair,
  undo,
  list,
  export: exportSession,
};
