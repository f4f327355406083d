import { listSessions } from "../index.js";
import type { Options } from "./options.js";
import { whereToLook } from "./target.js";
import { columns, oneLine, paint, print, printJson, truncate } from "./terminal.js";

const SHORTEST_ID = 8;
const LONGEST_PROMPT = 200;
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

function age(modifiedAt: number): string {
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

export async function list(options: Options): Promise<number> {
  const { cwd, limit, json } = options;
  const sessions = await listSessions({ ...whereToLook(options), formats: "all", cwd, limit });
  if (json) {
    printJson(sessions);
  } else if (sessions.length === 0) {
    print("No sessions found.");
  } else {
    const idWidth = distinctLength(sessions.map(({ id }) => id));
    const agentWidth = sessions.reduce((width, { format }) => Math.max(width, format.length), 6);
    const row = (id: string, agent: string, since: string, bytes: string, prompt: string): string => {
      const text = [
        id.slice(0, idWidth).padEnd(idWidth),
        agent.padEnd(agentWidth),
        since.padStart(4),
        bytes.padStart(6),
        prompt,
      ].join("  ");
      return truncate(oneLine(text.slice(0, 4 * LONGEST_PROMPT)).trimEnd(), Math.min(columns(), LONGEST_PROMPT));
    };
    print(paint("dim", row("ID", "AGENT", "AGE", "SIZE", "TITLE OR FIRST PROMPT")));
    for (const { id, format, modifiedAt, bytes, preview, title } of sessions) {
      // A database's size says nothing of one session in it.
      print(row(id, format, age(modifiedAt), format === "opencode" ? "-" : size(bytes), title ?? preview ?? ""));
    }
  }
  return 0;
}
