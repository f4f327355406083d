// Runs `export`, which prints a session as Markdown or JSON.
import { codedError } from "../errors.js";
import { setImmediate } from "node:timers/promises";
import type { AgentFormat, ForeignImportResult, ImportedMessage } from "../../index.js";
import { readWithTitle } from "../import/read.js";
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

/** Leaves out tool calls, their results, thinking, and the text that the agent has added in the user's name. */
function withoutTools(message: ImportedMessage): ImportedMessage[] {
  if (message.role === "tool" || message.provenance?.kind === "automation") return [];
  if (message.role === "user") return [message];
  const content = message.content.filter(({ type }) => type === "text" || type === "image");
  return content.length > 0 ? [{ ...message, content }] : [];
}

export async function exportSession(options: Options): Promise<number> {
  const { history, images, maxTokens, signal } = options;
  const { filePath, id } = await anyAgentsSession(options, "newest");
  const settings = { sessionId: id, history, images, maxTokens, signal, log };
  const { transcript, title } = await readWithTitle(filePath, settings);
  if (options.noTools) transcript.messages = transcript.messages.flatMap(withoutTools);
  if (transcript.messages.length === 0) {
    const { abandoned, compacted } = transcript.omitted ?? {};
    const hint = abandoned || compacted ? "; --history all includes compacted and rewound turns" : "";
    throw codedError(`No conversation found in ${filePath}${hint}`, "ERR_NO_CONVERSATION");
  }
  for (const piece of options.json ? toJson(transcript) : toMarkdown(transcript, id, title)) {
    const failure = await new Promise((written) => process.stdout.write(piece, written));
    // Writes to a terminal or a file finish at once, and Ctrl-C is only seen when the event loop turns.
    await setImmediate();
    if (failure || signal.aborted) break;
  }
  return 0;
}
