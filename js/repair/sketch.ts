// Checks that a conversation is healthy from a sketch: a copy in which each long string keeps only its start and end.
// Serialising a sketch is much cheaper than serialising the whole conversation.
//
// Unless an error or a size limit is given, the rules only check whether a long string is well formed, and how it
// starts and ends. A healthy conversation can have a sketch that looks damaged, but a damaged one never looks healthy.
import type { Native } from "../native.js";
import type { Steps } from "../steps.js";

type Fields = Record<string, unknown>;

/** A sketch keeps this many characters at each end of a long text. */
const TEXT_END = 48;
/**
 * A sketch keeps this many characters at each end of base64 data. That includes an image's header, unless long metadata
 * comes first. The number is a multiple of 4, so that base64 groups stay whole.
 */
const BASE64_END = 16_384;
/** This is the default `maxImageBase64`. A longer image is not shortened, so that the rules see its real length. */
const MAX_IMAGE_CHARS = 5 << 20;
/** Validating this many base64 characters takes about a millisecond. */
const BASE64_STEP = 1 << 20;
/** The class includes `=` for speed. Without it, V8 tests each range in turn, which is six times as slow. */
const NOT_BASE64 = /[^A-Za-z0-9+/=]/;
/** These fields hold free text, never an id or an image, so they can be shortened. */
const TEXTS = new Set(["text", "thinking", "signature", "content"]);
/** A sketch omits these fields of an entry. They are never sent, and rules read them only when there is an error. */
const UNREAD = new Set(["toolUseResult", "usage"]);
/** Deeper values are left as they are, so that a cycle makes `JSON.stringify` throw instead of recursing here. */
const MAX_DEPTH = 12;

function sketchText(text: string): string {
  if (!text.isWellFormed()) return text;
  return text.slice(0, TEXT_END).toWellFormed() + text.slice(-TEXT_END).toWellFormed();
}

/** Returns true if the rules can work from a sketch. With an error or a size limit, they need the real sizes. */
export function isSketchEnough({ error, limits }: Native.RuleOptions): boolean {
  return [error, limits.maxTokens, limits.maxRequestBytes, limits.maxImageBase64].every((it) => it === undefined);
}

/**
 * Makes sketches. A conversation is healthy if the lines from `serialise` are, and `leftOutOnlyBase64` returns true.
 */
export class Sketcher {
  /**
   * The removed base64 data. It is validated later, in steps, because one message can hold enough to stall the event
   * loop.
   */
  private readonly middles: string[] = [];

  readonly serialise = (value: unknown): string => JSON.stringify(this.sketch(value, "", false, 0));

  *leftOutOnlyBase64(): Steps<boolean> {
    for (const middle of this.middles) {
      for (let start = 0; start < middle.length; start += BASE64_STEP, yield) {
        const piece = middle.slice(start, start + BASE64_STEP);
        if (NOT_BASE64.test(piece) || piece.includes("=")) return false;
      }
    }
    return true;
  }

  /**
   * Returns the sketch of `value`, copying only what must change. Inside a tool's `input`, every string is free text.
   */
  private sketch(value: unknown, key: string, isInput: boolean, depth: number): unknown {
    if (typeof value === "string")
      return value.length > 4 * TEXT_END && (isInput || TEXTS.has(key)) ? sketchText(value) : value;
    if (typeof value !== "object" || value === null || depth > MAX_DEPTH || "toJSON" in value) return value;
    if (Array.isArray(value)) return value.map((item) => this.sketch(item, "", isInput, depth + 1));
    const fields = value as Fields;
    if (key === "source" && !isInput && fields.type === "base64") return this.sketchSource(fields);
    let copy: Fields | undefined;
    for (const name of Object.keys(fields)) {
      const field = fields[name];
      const isUnread = depth < 2 && UNREAD.has(name);
      const sketched = isUnread ? undefined : this.sketch(field, name, isInput || name === "input", depth + 1);
      if (sketched !== field) (copy ??= { ...fields })[name] = sketched;
    }
    return copy ?? value;
  }

  private sketchSource(source: Fields): Fields {
    const { data } = source;
    if (typeof data !== "string" || data.length <= 2 * BASE64_END || data.length % 4 !== 0) return source;
    if (data.length > MAX_IMAGE_CHARS && source.media_type !== "application/pdf") return source;
    this.middles.push(data.slice(BASE64_END, -BASE64_END));
    return { ...source, data: data.slice(0, BASE64_END) + data.slice(-BASE64_END) };
  }
}
