// Proves a conversation healthy from a sketch of it, which costs less than serialising the whole.
//
// Until an error or a limit brings sizes into it, rules ask of a long string only whether it is well formed, and how it
// starts and ends. A sketch keeps the two ends. It can look sick where the whole is sound, but not the reverse.
import type { Native } from "../native.js";

const TEXT_END = 48;
/** Holds a picture's header, unless long metadata comes first. A multiple of 4, like base64's groups. */
const BASE64_END = 16_384;
/** Below the default limit on a picture. A longer one stays whole, so that the rules see its length. */
const LONGEST_CUT_BASE64 = 4 << 20;
/** Without the `=`, V8 tests each range in turn, which is six times as slow. */
const NOT_BASE64 = /[^A-Za-z0-9+/=]/;
/** Members that hold free text, as all of an `input` does. No id or picture is among them. */
const TEXTS = new Set(["text", "thinking", "signature", "content"]);
/** Members of an entry that are never sent, and that no rule reads without an error. */
const UNREAD = new Set(["toolUseResult", "usage"]);
/** What lies deeper stays whole, so that `JSON.stringify` is the one to meet a cycle. */
const DEEPEST = 12;

function sketchText(text: string): string {
  if (!text.isWellFormed()) return text;
  return text.slice(0, TEXT_END).toWellFormed() + text.slice(-TEXT_END).toWellFormed();
}

function sketchBase64(data: string): string {
  if (data.length <= 2 * BASE64_END || data.length > LONGEST_CUT_BASE64 || data.length % 4 !== 0) return data;
  const middle = data.slice(BASE64_END, -BASE64_END);
  if (NOT_BASE64.test(middle) || middle.includes("=")) return data;
  return data.slice(0, BASE64_END) + data.slice(-BASE64_END);
}

/** Copies only the objects that hold something long. */
function sketch(value: unknown, key: string, isFree: boolean, depth: number): unknown {
  if (typeof value === "string" && value.length > 4 * TEXT_END) {
    if (isFree || TEXTS.has(key)) return sketchText(value);
    return key === "data" ? sketchBase64(value) : value;
  }
  if (typeof value !== "object" || value === null || depth > DEEPEST || "toJSON" in value) return value;
  if (Array.isArray(value)) return value.map((item) => sketch(item, "", isFree, depth + 1));
  const members = value as Record<string, unknown>;
  let copy: Record<string, unknown> | undefined;
  for (const name of Object.keys(members)) {
    const member = members[name];
    const isUnread = depth < 2 && UNREAD.has(name);
    const sketched = isUnread ? undefined : sketch(member, name, isFree || name === "input", depth + 1);
    if (sketched !== member) (copy ??= { ...members })[name] = sketched;
  }
  return copy ?? value;
}

/** Whether the rules would ask nothing that a sketch cannot answer. */
export function isSketchEnough({ error, limits }: Native.RuleOptions): boolean {
  return [error, limits.maxTokens, limits.maxRequestBytes, limits.maxImageBase64].every((it) => it === undefined);
}

/** A line of JSON that is healthy only if `value` is. */
export function sketchOf(value: unknown): string {
  return JSON.stringify(sketch(value, "", false, 0)) ?? "null";
}
