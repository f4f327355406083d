// Builds the `unresolved` field of a result. The addon reports every API error that remains after a repair, but only
// some of those count as unresolved.
import type { Unresolved } from "../../index.js";
import type { Native } from "../native.js";

export function toUnresolved({ line, message }: Unresolved): Unresolved {
  return { ...(line !== undefined && { line }), message };
}

/** Returns `{ unresolved }` if the history may have caused the remaining error and no rule fixes it, or else `{}`. */
export function unresolvedOf(remaining: Native.Remaining | null | undefined): { unresolved?: Unresolved } {
  if (!remaining || !["no-rule", "untested", "cannot-fit"].includes(remaining.reason)) return {};
  return { unresolved: toUnresolved(remaining) };
}
