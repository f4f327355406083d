import { setImmediate } from "node:timers/promises";
import type { AgentFormat, ForeignImportResult } from "../../index.js";
import { readForeignTranscript } from "../index.js";
import { toMarkdown } from "./markdown.js";
import type { Options } from "./options.js";
import { anyAgentsSession } from "./target.js";
import { log, safeJson } from "./terminal.js";

/** Yields one message at a time, since the whole JSON could exceed the longest possible string. */
function* toJson({ messages, ...rest }: ForeignImportResult<AgentFormat>): Generator<string> {
  yield `${safeJson(rest).slice(0, -1)},"messages":[\n`;
  for (const [index, message] of messages.entries())
    yield safeJson(message) + (index + 1 < messages.length ? ",\n" : "\n");
  yield "]}\n";
}

export async function exportSession(options: Options): Promise<number> {
  const { history, images, maxTokens, signal } = options;
  const { filePath, id } = await anyAgentsSession(options);
  const transcript = await readForeignTranscript(filePath, {
    sessionId: id,
    history,
    images,
    maxTokens,
    signal,
    log,
  });
  if (transcript.messages.length === 0) {
    const { abandoned, compacted } = transcript.omitted ?? {};
    const hint = abandoned || compacted ? "; --history all shows the turns that it has left behind" : "";
    throw Object.assign(new Error(`No conversation found in ${filePath}${hint}`), { code: "ERR_NO_CONVERSATION" });
  }
  for (const piece of options.json ? toJson(transcript) : toMarkdown(transcript)) {
    const failure = await new Promise((written) => process.stdout.write(piece, written));
    // Writes to a terminal or a file finish at once, and Ctrl-C is only seen when the event loop turns.
    await setImmediate();
    if (failure || signal.aborted) break;
  }
  return 0;
}
