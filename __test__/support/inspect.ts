// Shows which records the crate treats as live. The addon does not expose that, so this runs inspect.rs.
import { execFileSync } from "node:child_process";
import { buildInspector } from "../../scripts/cargo.mjs";
import { isInstalled, skipWithout } from "./programs";
import { toLines } from "./transcript";

// The real-client tests run without cargo, so they pass in a prebuilt program.
// This runs on import, because cargo needs the real home folder, which each test replaces.
const inspector = process.env.THREADMEND_INSPECTOR ?? (isInstalled("cargo") ? buildInspector() : undefined);

/**
 * Returns, for each transcript, its messages as line numbers and its relinks as `[line, new parent's line, messages]`.
 */
export function inspectAll(transcripts, client = "new") {
  if (!inspector) skipWithout("cargo");
  const input = JSON.stringify(transcripts.map((records) => toLines(records)));
  return JSON.parse(execFileSync(inspector, [client], { input, encoding: "utf8", maxBuffer: Infinity }));
}

export const inspect = (records, client?) => inspectAll([records], client)[0];

/** Returns a copy of `records` in which no turn is stranded for either client. */
export function relinked(records) {
  const copy = records.map((record) => ({ ...record }));
  for (let round = 0; round < 10; round++) {
    const relinks = ["new", "old"].map((client) => inspect(copy, client).relinks).find(({ length }) => length > 0);
    if (!relinks) return copy;
    for (const [line, parent] of relinks) copy[line - 1].parentUuid = copy[parent - 1].uuid;
  }
  throw new Error("the relinks do not settle");
}
