// Detects the format of a transcript that the caller passes as a string, and imports its messages.
import type { AgentFormat, ForeignFormat, ForeignImportResult } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { CONTRACT_FORMATS, FORMATS } from "../formats.js";
import { native, type Native } from "../native.js";
import { runToEnd, runYielding } from "../steps.js";
import { withMessages } from "./batch.js";

export function detectForeignFormat(text: string): ForeignFormat | undefined {
  check.string(text, "text");
  // The first line nearly always decides the format. Send that line, and send more lines only if it does not.
  for (let length = 0; ; length *= 4) {
    length = text.indexOf("\n", length) + 1 || text.length;
    const call = new Call();
    runToEnd(call.write(text.slice(0, length)));
    const { format, isUndecided } = call.runSync(native.detectTextSync);
    if (!isUndecided || length === text.length) return CONTRACT_FORMATS.find((one) => one === format);
  }
}

function optionsFor(text: string, format: AgentFormat | undefined): Native.ImportOptions {
  check.string(text, "text");
  return {
    format: check.oneOf(format, "format", FORMATS),
    formats: [...CONTRACT_FORMATS],
    history: "live",
    keepImages: false,
  };
}

export function parseForeignTranscript(text: string, format?: ForeignFormat): ForeignImportResult;
export function parseForeignTranscript(text: string, format?: AgentFormat): ForeignImportResult<AgentFormat>;
export function parseForeignTranscript(text: string, format?: AgentFormat): ForeignImportResult<AgentFormat> {
  const options = optionsFor(text, format);
  const call = new Call();
  runToEnd(call.write(text));
  const imported = call.runSync((job) => native.importTextSync(job, options));
  return runToEnd(withMessages(call, imported));
}

export function parseOffThread(text: string, format?: ForeignFormat): Promise<ForeignImportResult>;
export function parseOffThread(text: string, format?: AgentFormat): Promise<ForeignImportResult<AgentFormat>>;
export async function parseOffThread(text: string, format?: AgentFormat): Promise<ForeignImportResult<AgentFormat>> {
  const options = optionsFor(text, format);
  const call = new Call();
  await runYielding(call.write(text));
  return runYielding(withMessages(call, await call.run((job) => native.importText(job, options))));
}

export const parseClaudeTranscript = (text: string): ForeignImportResult => parseForeignTranscript(text, "claude");
export const parseCodexTranscript = (text: string): ForeignImportResult => parseForeignTranscript(text, "codex");
export const parseCursorTranscript = (text: string): ForeignImportResult => parseForeignTranscript(text, "cursor");
