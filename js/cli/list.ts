// Runs `list`, which prints a table of sessions that fits the terminal.
import type { SessionSummary } from "../../index.js";
import { FORMATS } from "../formats.js";
import { listSessions } from "../index.js";
import { toSearchScope } from "../sessions/find.js";
import { type Options, usageError } from "./options.js";
import { titleOf, whereToLook } from "./target.js";
import { age, columns, displayWidth, fitted, LONGEST_LINE, oneLine } from "./terminal.js";
import { paint, print, printJson, truncate, say } from "./terminal.js";

const SHORTEST_ID = 8;
const WIDEST_FOLDER = 14;
/** Titles are compared up to this many characters. */
const LONGEST_TITLE = 2000;
/** The width of a title's start, when the middle is left out. */
const START_WIDTH = 12;

/**
 * Codex's and opencode's ids start with a time. All of that part is shown, because sessions from the same hour share
 * most of it.
 */
const LEADING_TIME = /^(?:[\da-f]{8}-[\da-f]{4}(?=-7)|ses_[\da-f]{12})/;

/** Returns how many characters of an id are enough to name one session. */
function distinctLength(ids: string[]): number {
  const distinct = new Set(ids).size;
  let length = ids.reduce((longest, id) => Math.max(longest, LEADING_TIME.exec(id)?.[0].length ?? 0), SHORTEST_ID);
  while (new Set(ids.map((id) => id.slice(0, length))).size < distinct) length++;
  return length;
}

/** Returns the last name in a folder's path, which identifies the project best. */
function shortFolder(cwd: string | undefined): string {
  const name = cwd ? oneLine(cwd.split(/[\\/]/).findLast(Boolean) ?? cwd) : "-";
  return truncate(name, WIDEST_FOLDER);
}

function sharedLength(first: string, second = ""): number {
  let length = 0;
  while (length < first.length && first[length] === second[length]) length++;
  return length;
}

/** Shortens each title. Titles that start alike lose their middle, so that the word in which they differ is shown. */
function shortTitles(titles: string[], width: number): Map<string, string> {
  const sorted = [...new Set(titles)].sort();
  return new Map(
    sorted.map((title, index) => {
      const shared = Math.max(sharedLength(title, sorted[index - 1]), sharedLength(title, sorted[index + 1]));
      const short = truncate(title, width);
      if (short === title || shared < short.length - 1) return [title, short];
      // The rest starts at a word if one is near. The `u` flag keeps a surrogate pair together.
      const lead = /\S{0,10}$/u.exec(title.slice(0, shared))?.[0] ?? "";
      return [title, truncate(truncate(title, START_WIDTH) + title.slice(shared - lead.length), width)];
    }),
  );
}

const padded = (text: string, width: number): string => text + " ".repeat(width - displayWidth(text));

function printTable(sessions: SessionSummary[]): void {
  const idLength = distinctLength(sessions.map(({ id }) => id));
  const rows = [
    ["ID", "AGENT", "AGE", "FOLDER"],
    ...sessions.map(({ id, format, modifiedAt, cwd }) => [
      oneLine(id.slice(0, idLength)),
      format,
      age(modifiedAt),
      shortFolder(cwd),
    ]),
  ];
  const widths = [0, 1, 2, 3].map((at) => rows.reduce((most, row) => Math.max(most, displayWidth(row[at] ?? "")), 0));
  const [heading = "", ...starts] = rows.map((row) =>
    row.map((cell, at) => padded(cell, (widths[at] ?? 0) + 2)).join(""),
  );
  const titles = sessions.map((session) => oneLine(titleOf(session).slice(0, LONGEST_TITLE)).trim());
  const short = shortTitles(titles, Math.min(columns(), LONGEST_LINE) - heading.length);
  print(paint("dim", fitted(`${heading}TITLE OR FIRST PROMPT`)));
  for (const [index, title] of titles.entries()) print(fitted(`${starts[index]}${short.get(title)}`));
  if (process.stdout.isTTY && sessions.length + 2 > (process.stdout.rows || 24))
    say(`${sessions.length} sessions, newest first. To see fewer, use --limit, --search or --cwd.`);
}

/** Drops case and accents. */
const folded = (text: string): string =>
  text
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

function matches({ title = "", preview = "" }: SessionSummary, search: string): boolean {
  const text = folded(`${title}\n${preview}`);
  return folded(search)
    .split(/\s+/)
    .every((word) => text.includes(word));
}

export async function list(options: Options): Promise<number> {
  const { cwd, limit, json, search, agent } = options;
  const format = FORMATS.find((name) => name === agent);
  if (agent !== undefined && !format) throw usageError(`--agent takes one of ${FORMATS.join(", ")}`);
  const where = whereToLook(options);
  const formats = toSearchScope(where).agents.filter((name) => name === (format ?? name));
  const all = await listSessions({ ...where, formats, cwd, limit: search === undefined ? limit : undefined });
  const sessions = search === undefined ? all : all.filter((session) => matches(session, search)).slice(0, limit);
  if (json) printJson(sessions);
  else if (sessions.length === 0)
    print(`No sessions found.${search ? " Only titles and first prompts were searched." : ""}`);
  else printTable(sessions);
  return 0;
}
