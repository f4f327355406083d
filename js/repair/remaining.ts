// The addon reports every error that remains after a repair. The API calls only some of those `unresolved`.
import type { Unresolved } from "../../index.js";
import type { Native } from "../native.js";

export function quoted({ line, message }: Native.Remaining): Unresolved {
  return { ...(line !== undefined && { line }), message };
}

/** The `unresolved` field of a result: a rejection that may be about the history, and that no rule fixes. */
export function unresolvedOf(remaining: Native.Remaining | null | undefined): { unresolved?: Unresolved } {
  if (!remaining || !["no-rule", "untested", "cannot-fit"].includes(remaining.reason)) return {};
  return { unresolved: quoted(remaining) };
}
