import type { SessionSummary } from "../../index.js";
import { listSessions } from "../index.js";
import { searchOf } from "../sessions/find.js";
import type { Options } from "./options.js";
import { whereToLook } from "./target.js";
import { displayWidth, fitted, oneLine, paint, print, printJson, truncate } from "./terminal.js";

const SHORTEST_ID = 8;
const WIDEST_FOLDER = 14;
const AGE_UNITS = [
  ["y", 31_536_000],
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
] as const;
const SIZE_UNITS = [
  ["GB", 1e9],
  ["MB", 1e6],
  ["kB", 1e3],
] as const;

export function age(modifiedAt: number): string {
  const seconds = (Date.now() - modifiedAt) / 1000;
  const unit = AGE_UNITS.find(([, length]) => seconds >= length);
  return unit ? `${Math.floor(seconds / unit[1])}${unit[0]}` : "now";
}

function size(bytes: number): string {
  const [name, length] = SIZE_UNITS.find(([, unit]) => bytes >= unit) ?? ["B", 1];
  return `${(bytes / length).toFixed(length > 1 && bytes < 10 * length ? 1 : 0)} ${name}`;
}

/** The time that opens a version 7 UUID or an opencode id. Sessions that are not shown may share most of it. */
const LEADING_TIME = /^(?:[\da-f]{8}-[\da-f]{4}(?=-7)|ses_[\da-f]{12})/;

/** The length at which the ids all differ, from each other and very probably from those not shown. */
function distinctLength(ids: string[]): number {
  const distinct = new Set(ids).size;
  let length = ids.reduce((longest, id) => Math.max(longest, LEADING_TIME.exec(id)?.[0].length ?? 0), SHORTEST_ID);
  while (new Set(ids.map((id) => id.slice(0, length))).size < distinct) length++;
  return length;
}

/** The end of a folder's path says the most. */
function shortFolder(cwd: string | undefined): string {
  const name = cwd ? oneLine(cwd.split(/[\\/]/).findLast(Boolean) ?? cwd) : "-";
  return truncate(name, WIDEST_FOLDER);
}

function printTable(sessions: SessionSummary[]): void {
  const idWidth = distinctLength(sessions.map(({ id }) => id));
  const widthOf = (cell: (session: SessionSummary) => string, least: number): number =>
    sessions.reduce((width, session) => Math.max(width, displayWidth(cell(session))), least);
  const agentWidth = widthOf(({ format }) => format, "AGENT".length);
  const folderWidth = widthOf(({ cwd }) => shortFolder(cwd), "FOLDER".length);
  const row = (id: string, agent: string, since: string, bytes: string, folder: string, title: string): string => {
    const start = [
      id.slice(0, idWidth).padEnd(idWidth),
      agent.padEnd(agentWidth),
      since.padStart(4),
      bytes.padStart(6),
    ];
    return fitted([...start, folder + " ".repeat(folderWidth - displayWidth(folder)), title].join("  "));
  };
  print(paint("dim", row("ID", "AGENT", "AGE", "SIZE", "FOLDER", "TITLE OR FIRST PROMPT")));
  // On a terminal the top of a long list scrolls away.
  const isLong = process.stdout.isTTY && sessions.length + 2 > (process.stdout.rows || 24);
  for (const { id, format, modifiedAt, bytes, cwd, preview, title } of isLong ? sessions.toReversed() : sessions) {
    // A database's size says nothing of one session in it.
    const shownSize = format === "opencode" ? "-" : size(bytes);
    print(row(id, format, age(modifiedAt), shownSize, shortFolder(cwd), title ?? preview ?? ""));
  }
}

export async function list(options: Options): Promise<number> {
  const { cwd, limit, json } = options;
  const where = whereToLook(options);
  const sessions = await listSessions({ ...where, formats: searchOf(where).formats, cwd, limit });
  if (json) printJson(sessions);
  else if (sessions.length === 0) print("No sessions found.");
  else printTable(sessions);
  return 0;
}
