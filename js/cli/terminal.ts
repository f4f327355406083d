// All output passes through here, so that control characters in a transcript never reach the terminal.
import { stripVTControlCharacters, styleText } from "node:util";
import truncatedWidth from "fast-string-truncated-width";

/** Matches control characters, and those that reorder or break a line. */
export const UNSAFE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

export const LONGEST_LINE = 200;

/** Replaces unsafe characters with U+FFFD, and keeps newlines and tabs. */
export function printable(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(UNSAFE, (character) => ("\n\t".includes(character) ? character : "\ufffd"));
}

export const oneLine = (text: string): string => printable(text.replace(/[\n\r\t]+\s*/g, " "));

/** Before Node 20.18, `styleText` does not check whether the terminal has colours. */
export function paint(style: "bold" | "dim" | "red" | "green" | "yellow", text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors?.() ? styleText(style, text) : text;
}

/** Returns the terminal's width, or no limit if the output is not a terminal. */
export const columns = (): number => (process.stdout.isTTY && process.stdout.columns) || Infinity;

let graphemes: Intl.Segmenter | undefined;

export const displayWidth = (text: string): number => truncatedWidth(text, { limit: Infinity }).width;

/** Cuts `text` to `width` columns. The width library has its own cut, but that can keep one wide character too many. */
export function truncate(text: string, width: number): string {
  if (displayWidth(text) <= width) return text;
  graphemes ??= new Intl.Segmenter();
  let [kept, used] = ["", 0];
  for (const { segment } of graphemes.segment(text)) {
    used += displayWidth(segment);
    if (used >= width) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** Puts text from a session on one line, and cuts it to the terminal's width, or to 200 columns in a pipe. */
export const fitted = (text: string, indent = "", width = Math.min(columns(), LONGEST_LINE)): string =>
  truncate(indent + oneLine(text.slice(0, 4 * width)).trimEnd(), width);

/** Returns a title in quotes, cut to fit beside the `used` columns of its line. */
export const quotedTitle = (title: string, used: number): string =>
  title ? `"${fitted(title, "", Math.max(Math.min(columns(), LONGEST_LINE) - used - 2, 1))}"` : "(no title)";

/** Returns the line that shows a session's title below the session's id. */
export function titleLine(title: string, indent = "  ", style?: "bold"): string {
  const label = `${indent}Title: `;
  const quoted = quotedTitle(title, label.length);
  return label + (style ? paint(style, quoted) : quoted);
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

const AGE_UNITS = [
  ["y", 31_536_000],
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
] as const;

/** Returns the time since `time`, such as "3h", or "now". */
export function age(time: number): string {
  const seconds = (Date.now() - time) / 1000;
  const unit = AGE_UNITS.find(([, length]) => seconds >= length);
  return unit ? `${Math.floor(seconds / unit[1])}${unit[0]}` : "now";
}

export const ago = (time: number): string => (age(time) === "now" ? "just now" : `${age(time)} ago`);

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** Prints our own sentences, broken between words. */
export const say = (text: string, indent?: string): void => print(wrap(text, indent));

/** Works like `say`, after a blank line. */
export const sayParagraph = (text: string): void => print(`\n${wrap(text)}`);

export function safeJson(value: unknown, indent?: number): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(UNSAFE, (character) =>
    character === "\n" ? character : escape(character),
  );
}

export const printJson = (value: unknown): void => print(safeJson(value, 2));

/** The library's messages name an option as `the "sessionId" option`, which the user knows as `--session-id`. */
const withFlags = (message: string): string =>
  message.replace(/the "(\w+)" option/g, (_, name: string) => `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`);

export function printError(error: { message: string }): void {
  process.stderr.write(`threadmend: ${oneLine(withFlags(error.message))}\n`);
}

/** Prints the library's warnings, and drops its other messages. */
export const log = { info() {}, warn: (message: string): void => printError({ message }) };

/** Replaces the current line of standard error, if that is a terminal. */
export function drawStatus(text: string): void {
  if (process.stderr.isTTY && process.env.TERM !== "dumb") process.stderr.write(`\r${text}\x1b[K`);
}

export function drawProgress(done: number, total: number): void {
  const label = ` ${done}/${total}`;
  const width = Math.max(0, Math.min(30, (process.stderr.columns || 80) - label.length - 1));
  drawStatus(done < total ? "█".repeat((width * done) / total).padEnd(width, "░") + label : "");
}
