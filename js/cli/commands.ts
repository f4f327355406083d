// Maps each command's name to the function that runs it.
import { convert } from "./convert.js";
import { exportSession } from "./export.js";
import type { CommandName } from "./flags.js";
import { list } from "./list.js";
import { check, repair } from "./repair.js";
import type { Options } from "./options.js";
import { reveal } from "./reveal.js";
import { undo } from "./undo.js";

/** Each function resolves to the exit status. */
export const RUNNERS: Record<CommandName, (options: Options) => Promise<number>> = {
  check,
  repair,
  undo,
  reveal,
  list,
  export: exportSession,
  convert,
};
