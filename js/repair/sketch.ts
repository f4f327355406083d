// Proves a conversation healthy from a sketch of it, which costs less than serialising the whole.
//
// Until an error or a limit brings sizes into it, rules ask of a long text only whether it is blank or well formed, and
// how it starts and ends. A sketch keeps the two ends. It can look sick where the whole is sound, but never the reverse.
import type { Native } from "../native.js";

const END = 48;
/** Members that hold free text, and members that hold nothing else at any depth. No id or picture is among them. */
const TEXTS = new Set(["text", "thinking", "signature", "content"]);
const PAYLOADS = new Set(["input", "toolUseResult"]);
/** What lies deeper stays whole, so that `JSON.stringify` is the one to meet a cycle. */
const DEEPEST = 12;
/** Stands in for a picture's base64, which needs no escaping, while the rest is serialised. */
const GAP = "\0";
const GAP_AS_JSON = "\\u0000";
const NOT_BASE64 = /[^A-Za-z0-9+/=]/;

function sketchText(text: string, key: string, isFree: boolean, gaps: string[]): string {
  if (text.length <= 4 * END) return text;
  if (isFree || TEXTS.has(key))
    return text.isWellFormed() ? text.slice(0, END).toWellFormed() + text.slice(-END).toWellFormed() : text;
  if (key !== "data" || NOT_BASE64.test(text)) return text;
  gaps.push(text);
  return GAP;
}

/** Copies only the objects that hold something long. */
function sketch(value: unknown, key: string, isFree: boolean, depth: number, gaps: string[]): unknown {
  if (typeof value === "string") return sketchText(value, key, isFree, gaps);
  if (typeof value !== "object" || value === null || depth > DEEPEST || "toJSON" in value) return value;
  if (Array.isArray(value)) return value.map((item) => sketch(item, "", isFree, depth + 1, gaps));
  const members = value as Record<string, unknown>;
  let copy: Record<string, unknown> | undefined;
  for (const name of Object.keys(members)) {
    const member = members[name];
    const sketched = sketch(member, name, isFree || PAYLOADS.has(name), depth + 1, gaps);
    if (sketched !== member) (copy ??= { ...members })[name] = sketched;
  }
  return copy ?? value;
}

/** Whether the rules would ask nothing that a sketch cannot answer. */
export function isSketchEnough({ error, limits }: Native.RuleOptions): boolean {
  return error === undefined && limits.maxTokens === undefined && limits.maxRequestBytes === undefined;
}

/** A line of JSON that is healthy only if `value` is. */
export function sketchOf(value: unknown): string {
  const gaps: string[] = [];
  const json = JSON.stringify(sketch(value, "", false, 0, gaps)) ?? "null";
  if (gaps.length === 0) return json;
  const pieces = json.split(GAP_AS_JSON);
  const hasGapOfItsOwn = pieces.length !== gaps.length + 1;
  if (hasGapOfItsOwn) return JSON.stringify(value);
  return pieces.reduce((line, piece, index) => line + gaps[index - 1] + piece);
}
