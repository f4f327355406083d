// Proves a conversation healthy from a sketch of it, which costs less than serialising the whole.
//
// Until an error or a limit brings sizes into it, rules ask of a long string only whether it is well formed, and how it
// starts and ends. A sketch keeps the two ends. It can look sick where the whole is sound, but not the reverse.
import type { Native } from "../native.js";
import type { Steps } from "../steps.js";

type Members = Record<string, unknown>;

const TEXT_END = 48;
/** Holds a picture's header, unless long metadata comes first. A multiple of 4, like base64's groups. */
const BASE64_END = 16_384;
/** The default limit. A longer picture stays whole, so that the rules see its length. */
const LONGEST_PICTURE = 5 << 20;
/** So much base64 is tested in about a millisecond. */
const BASE64_STEP = 1 << 20;
/** Without the `=`, V8 tests each range in turn, which is six times as slow. */
const NOT_BASE64 = /[^A-Za-z0-9+/=]/;
/** Members that hold free text. No id or picture is among them. */
const TEXTS = new Set(["text", "thinking", "signature", "content"]);
/** Members of an entry that are never sent, and that no rule reads without an error. */
const UNREAD = new Set(["toolUseResult", "usage"]);
/** What lies deeper stays whole, so that `JSON.stringify` is the one to meet a cycle. */
const DEEPEST = 12;

function sketchText(text: string): string {
  if (!text.isWellFormed()) return text;
  return text.slice(0, TEXT_END).toWellFormed() + text.slice(-TEXT_END).toWellFormed();
}

/** Whether the rules would ask nothing that a sketch cannot answer. */
export function isSketchEnough({ error, limits }: Native.RuleOptions): boolean {
  return [error, limits.maxTokens, limits.maxRequestBytes, limits.maxImageBase64].every((it) => it === undefined);
}

/** A conversation is healthy if the lines that `draw` gives are, and `leftOutOnlyBase64` then says yes. */
export class Sketcher {
  /** Tested afterwards, in steps, since one message can hold enough to stall the event loop. */
  private readonly middles: string[] = [];

  readonly draw = (value: unknown): string => JSON.stringify(this.sketch(value, "", false, 0)) ?? "null";

  *leftOutOnlyBase64(): Steps<boolean> {
    for (const middle of this.middles) {
      for (let start = 0; start < middle.length; start += BASE64_STEP, yield) {
        const piece = middle.slice(start, start + BASE64_STEP);
        if (NOT_BASE64.test(piece) || piece.includes("=")) return false;
      }
    }
    return true;
  }

  /** Copies only the objects that hold something long. Inside an `input`, every string is free text. */
  private sketch(value: unknown, key: string, isInput: boolean, depth: number): unknown {
    if (typeof value === "string")
      return value.length > 4 * TEXT_END && (isInput || TEXTS.has(key)) ? sketchText(value) : value;
    if (typeof value !== "object" || value === null || depth > DEEPEST || "toJSON" in value) return value;
    if (Array.isArray(value)) return value.map((item) => this.sketch(item, "", isInput, depth + 1));
    const members = value as Members;
    if (key === "source" && !isInput && members.type === "base64") return this.sketchSource(members);
    let copy: Members | undefined;
    for (const name of Object.keys(members)) {
      const member = members[name];
      const isUnread = depth < 2 && UNREAD.has(name);
      const sketched = isUnread ? undefined : this.sketch(member, name, isInput || name === "input", depth + 1);
      if (sketched !== member) (copy ??= { ...members })[name] = sketched;
    }
    return copy ?? value;
  }

  private sketchSource(source: Members): Members {
    const { data } = source;
    if (typeof data !== "string" || data.length <= 2 * BASE64_END || data.length % 4 !== 0) return source;
    if (data.length > LONGEST_PICTURE && source.media_type !== "application/pdf") return source;
    this.middles.push(data.slice(BASE64_END, -BASE64_END));
    return { ...source, data: data.slice(0, BASE64_END) + data.slice(-BASE64_END) };
  }
}
