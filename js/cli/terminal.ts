// Everything that reaches the terminal passes through here, so that no text of a transcript can drive it.
import { stripVTControlCharacters } from "node:util";

/** Control characters, and those that reorder or break a line. */
const UNSAFE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
const WIDE =
  /\p{Emoji_Presentation}|\ufe0f|[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60\u{20000}-\u{3fffd}]/u;
const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 };

/** Keeps newlines and tabs. */
export function printable(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(UNSAFE, (character) => ("\n\t".includes(character) ? character : "\ufffd"));
}

export const oneLine = (text: string): string => printable(text.replace(/[\n\r\t]+\s*/g, " "));

export function paint(style: keyof typeof STYLES, text: string): string {
  const hasColour = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  return hasColour ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}

/** No limit unless a person is looking. */
export const columns = (): number => (process.stdout.isTTY && process.stdout.columns) || Infinity;

export function truncate(text: string, width: number): string {
  let [kept, used] = ["", 0];
  for (const character of text) {
    used += WIDE.test(character) ? 2 : 1;
    if (used >= width) return kept + character === text && used === width ? text : `${kept}…`;
    kept += character;
  }
  return kept;
}

/** Breaks our own sentences between words. */
export function wrap(text: string, indent = "", width = columns()): string {
  const lines = [""];
  for (const word of text.split(" ")) {
    const line = lines.pop() ?? "";
    if (line && stripVTControlCharacters(indent + line + word).length >= width) lines.push(line, word);
    else lines.push(line ? `${line} ${word}` : word);
  }
  return lines.map((line) => indent + line).join("\n");
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function safeJson(value: unknown, indent?: number): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(UNSAFE, (character) =>
    character === "\n" ? character : escape(character),
  );
}

export const printJson = (value: unknown): void => print(safeJson(value, 2));

export function printError(error: { message: string }): void {
  process.stderr.write(`threadmend: ${oneLine(error.message)}\n`);
}

/** The library's warnings are for the person too. */
export const log = { info() {}, warn: (message: string): void => printError({ message }) };

/** Drawn on standard error, and only for a person. */
export function drawProgress(done: number, total: number): void {
  if (!process.stderr.isTTY || process.env.TERM === "dumb") return;
  const label = ` ${done}/${total}`;
  const width = Math.max(0, Math.min(30, (process.stderr.columns || 80) - label.length - 1));
  const bar = "█".repeat((width * done) / total).padEnd(width, "░") + label;
  process.stderr.write(`\r${done < total ? bar : ""}\x1b[K`);
}
