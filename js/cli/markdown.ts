// Writes a conversation as Markdown. Prompts are shown as they were typed, and replies keep their own formatting.
import type {
  AgentFormat,
  ForeignImportDropped,
  ForeignImportResult,
  ImportedMessage,
  ToolResultPart,
} from "../../index.js";
import { describeDropped, describeOmitted } from "../index.js";
import { native } from "../native.js";
import { AGENT_NAMES } from "./agents.js";
import { oneLine, printable, truncate } from "./terminal.js";

type Part = Exclude<ImportedMessage["content"], string>[number];

const SPEAKERS = {
  prompt: "User",
  automation: "Added by the agent",
  compaction_summary: "Summary of earlier turns",
};
const LONGEST_TITLE = 100;
const FENCED = /^(`{3,})([\w+#.-]*)[ \t]*\n([^]*?)\n\1[ \t]*$/my;

function fenced(text: string, language = ""): string {
  let longest = 2;
  for (const [run] of text.matchAll(/`{3,}/g)) longest = Math.max(longest, run.length);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${printable(text).replace(/\n$/, "")}\n${fence}`;
}

function escapeLine(line: string): string {
  return line
    .replace(/[\\`*[\]<|~$]|&(?=#?\w+;)|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])/gu, "\\$&")
    .replace(/^(\s*)([#>+=-])/, "$1\\$2")
    .replace(/^(\s*\d+)([.)])/, "$1\\$2")
    .replace(/^[ \t]+/, (indent) => indent.replaceAll("\t", "    ").replaceAll(" ", "\u00a0"));
}

/** Escapes a prompt so that it is displayed as typed, with its line breaks. Code blocks stay code blocks. */
function prose(original: string): string {
  const text = printable(original);
  const lines: string[] = [];
  // An unclosed fence costs a search to the end of the text, so only a few such searches are allowed.
  let unclosed = 0;
  for (let start = 0; start < text.length;) {
    FENCED.lastIndex = start;
    const isFence = unclosed < 8 && text.startsWith("```", start);
    const code = isFence ? FENCED.exec(text) : null;
    const end = code ? FENCED.lastIndex : (text.indexOf("\n", start) + 1 || text.length + 1) - 1;
    const line = text.slice(start, end).trimEnd();
    unclosed += Number(isFence && !code);
    lines.push(code ? fenced(code[3] ?? "", code[2]) : escapeLine(line) + (line && text[end + 1]?.trim() ? "  " : ""));
    start = end + 1;
  }
  return lines.join("\n");
}

/** Makes a reply's Markdown safe. The text is trimmed, because an indented start could continue a list before it. */
function formatted(original: string): string {
  const text = printable(original).trim();
  return native.sanitizeMarkdown(text) ?? fenced(text);
}

const inline = (text: string): string => escapeLine(oneLine(text));

function result({ content, isError }: ToolResultPart): string {
  const parts = typeof content === "string" ? [fenced(content)] : content.map((one) => part(one, fenced));
  return [isError ? "**Result (failed)**" : "**Result**", ...parts].join("\n\n");
}

function part(one: Part, write: (text: string) => string): string {
  switch (one.type) {
    case "text":
      return write(one.text);
    case "thinking":
      return formatted(`> *Thinking*\n>\n> ${one.text.trim().replaceAll("\n", "\n> ")}`);
    case "image":
      return `![image](data:${one.mediaType};base64,${one.data})`;
    case "tool_call":
      return `**Tool call:** ${inline(one.name)}\n\n${fenced(JSON.stringify(one.args, null, 2), "json")}`;
    case "tool_result":
      return result(one);
  }
}

/** Describes what could not be read. Skipped history is left out here, because it is reported under "Left out". */
export function unreadable({ toolResults, messages, records }: ForeignImportDropped): string | undefined {
  return toolResults + messages + records > 0 ? describeDropped({ toolResults, messages, records }) : undefined;
}

export function* toMarkdown(
  transcript: ForeignImportResult<AgentFormat>,
  id: string,
  title?: string,
): Generator<string> {
  const { format, messages, preview, cwd, startedAt, dropped, omitted } = transcript;
  const facts = {
    Agent: AGENT_NAMES[format],
    Session: id,
    Folder: cwd,
    Started: startedAt === undefined ? undefined : new Date(startedAt).toJSON(),
    "Could not be read": unreadable(dropped),
    "Left out": omitted && describeOmitted(omitted),
  };
  const heading = truncate(oneLine((title ?? preview ?? "").trim().slice(0, 4 * LONGEST_TITLE)), LONGEST_TITLE);
  yield `# ${inline(heading).replace(/#$/, "\\#") || `${AGENT_NAMES[format]} session`}\n\n`;
  for (const [name, value] of Object.entries(facts)) if (value) yield `- ${name}: ${inline(value)}\n`;
  let previous = "";
  for (const { provenance, content } of messages) {
    const speaker = provenance ? SPEAKERS[provenance.kind] : "Assistant";
    if (provenance || speaker !== previous) yield `\n## ${speaker}\n`;
    previous = speaker;
    const write = provenance && provenance.kind !== "compaction_summary" ? prose : formatted;
    for (const piece of typeof content === "string" ? [write(content)] : content.map((one) => part(one, write)))
      yield `\n${piece}\n`;
  }
}
