// Implements `createSession`, which writes a host's own messages as a session. The messages are validated in
// JavaScript, so that an error can name the invalid field.
import type { ConvertedSession, CreateSessionOptions, SessionMessage } from "../../index.js";
import * as check from "../arguments.js";
import { native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { runOnLines } from "../repair/in-memory.js";
import { conversionOf, convertedSession } from "./convert.js";

type Fields = Record<string, unknown>;

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const PARTS_OF = {
  user: ["text", "image"],
  assistant: ["text", "thinking", "image", "tool_call"],
  tool: ["tool_result"],
} as const;
const STRINGS_OF = {
  text: ["text"],
  thinking: ["text"],
  image: ["data"],
  tool_call: ["id", "name"],
  tool_result: ["toolCallId"],
};

/** Returns `content` as an array of parts. A part of an unknown type is an error, since skipping it would lose it. */
function partsOf(content: unknown, name: string, types: readonly (keyof typeof STRINGS_OF)[]): Fields[] {
  if (typeof content === "string" && types.includes("text")) return [{ type: "text", text: content }];
  if (!Array.isArray(content)) throw check.invalid(name, `${types.includes("text") ? "a string or " : ""}an array`);
  return Array.from(content, (given: Fields, index) => {
    const at = `${name}[${index}]`;
    const part = check.object(given, at);
    const type = check.choice(part.type, `${at}.type`, types);
    for (const key of STRINGS_OF[type]) check.string(part[key], `${at}.${key}`);
    if (type === "tool_call") check.object(part.args, `${at}.args`);
    return type === "tool_result" ? { ...part, content: partsOf(part.content, `${at}.content`, PARTS_OF.user) } : part;
  });
}

function toLine(message: unknown, index: number): string {
  const name = `messages[${index}]`;
  const { role, content, provenance } = check.object(message as Fields, name);
  const types = PARTS_OF[check.choice(role, `${name}.role`, ["user", "assistant", "tool"])];
  const line = { role, content: partsOf(content, `${name}.content`, types), provenance };
  return check.json(line, name);
}

function idOf({ id, to }: CreateSessionOptions): string | undefined {
  if (id === undefined) return undefined;
  if (!UUID.test(check.string(id, "id"))) throw check.invalid("id", "a UUID, since clients resume no other id");
  // Codex looks for the lowercase id in its file names.
  return to === "codex" ? id.toLowerCase() : id;
}

export async function createSession(
  messages: readonly SessionMessage[],
  options: CreateSessionOptions,
): Promise<ConvertedSession> {
  if (!Array.isArray(messages)) throw check.invalid("messages", "an array");
  check.path(checkKeys("createSession", options).cwd, "cwd");
  const title =
    options.title === undefined
      ? undefined
      : check.string(options.title, "title").replaceAll("\0", "").trim() || undefined;
  const conversion = { ...conversionOf(options), id: idOf(options), title };
  return convertedSession(
    await runOnLines(Array.from(messages), toLine, (job) => native.createSession(job, conversion), options),
  );
}
