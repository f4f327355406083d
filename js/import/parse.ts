// Transcripts that are already in a string.
import type { ForeignFormat, ForeignImportResult } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { atOnce, gradually } from "../steps.js";
import { withMessages } from "./batch.js";

export const FORMATS = ["claude", "codex", "cursor"] as const satisfies ForeignFormat[];

export function detectForeignFormat(text: string): ForeignFormat | undefined {
  check.string(text, "text");
  // The first line nearly always tells, so only a growing run of whole lines is handed over.
  for (let length = 0; ; length *= 4) {
    length = text.indexOf("\n", length) + 1 || text.length;
    const call = new Call("detect", {});
    atOnce(call.write(text.slice(0, length)));
    const verdict = call.runSync();
    if (verdict !== "undecided") return verdict === "unknown" ? undefined : verdict;
    if (length === text.length) return undefined;
  }
}

function importCall(text: string, format: ForeignFormat | undefined): Call<"import"> {
  check.string(text, "text");
  return new Call("import", { options: { format: check.oneOf(format, "format", FORMATS) } });
}

export function parseForeignTranscript(text: string, format?: ForeignFormat): ForeignImportResult {
  const call = importCall(text, format);
  atOnce(call.write(text));
  return atOnce(withMessages(call, call.runSync()));
}

export async function parseOffThread(text: string, format?: ForeignFormat): Promise<ForeignImportResult> {
  const call = importCall(text, format);
  await gradually(call.write(text));
  return gradually(withMessages(call, await call.run()));
}

export const parseClaudeTranscript = (text: string): ForeignImportResult => parseForeignTranscript(text, "claude");
export const parseCodexTranscript = (text: string): ForeignImportResult => parseForeignTranscript(text, "codex");
export const parseCursorTranscript = (text: string): ForeignImportResult => parseForeignTranscript(text, "cursor");
