// Builds the text of --help from the declarations in flags.ts.
import { resolve } from "node:path";
import { ALL_FLAGS, type CommandName, COMMANDS, meaningOf } from "./flags.js";
import { columns, oneLine, wrap } from "./terminal.js";

type Row = [term: string, meaning: string];

const WIDEST = 80;
/** If fewer columns than this are left beside a flag, its description goes on the next line. */
const NARROWEST_MEANING = 24;

const OVERVIEW = {
  hasSession: true,
  about: "Repair Claude Code and Codex sessions that can no longer be resumed.",
  examples: ["repair", "check --all", "export 3f2a > session.md"],
};
const SESSION = "Name a session by its id, the start of its id, or its path.";
const STUCK_OR_NEWEST =
  "If you name none, the command takes this folder's newest broken session. If none was used within a day of the newest session, it takes the newest.";
const NEWEST = "If you name none, the command takes this folder's newest session.";
const WITHOUT_SESSION: Partial<Record<CommandName, string>> = {
  check: STUCK_OR_NEWEST,
  repair: STUCK_OR_NEWEST,
  undo: "If you name none, the command undoes the latest change, in whichever project you made it.",
  export: NEWEST,
  convert:
    "If you name none, the command takes this folder's newest session, and skips the results of earlier conversions until you have resumed them.",
};
const EXIT_STATUS = "Exit status: 0 if the session works or was repaired, 1 if it needs attention, 2 on an error.";

function flagRows(command: CommandName | undefined): Row[] {
  return ALL_FLAGS.flatMap(([name, flag]): Row[] => {
    const [meaning, value] = [meaningOf(flag, command), [flag.value ?? []].flat().join("|")];
    // The only flags with a short form are --help and --version, which only the overview lists.
    if (meaning === undefined || (command && flag.short)) return [];
    return [[`${flag.short ? `-${flag.short}, ` : ""}--${name}${value && ` <${value}>`}`, meaning]];
  });
}

function table(title: string, rows: Row[], width: number): string {
  const start = Math.max(...rows.map(([term]) => term.length)) + 4;
  const line = ([term, meaning]: Row): string =>
    width - start < NARROWEST_MEANING
      ? `  ${term}\n${wrap(meaning, "      ", width)}`
      : `  ${term}`.padEnd(start) + wrap(meaning, " ".repeat(start), width).trimStart();
  return [`${title}:`, ...rows.map(line)].join("\n");
}

export function helpFor(command: CommandName | undefined): string {
  const { hasSession, about, examples } = command ? COMMANDS[command] : OVERVIEW;
  const width = Math.min(columns(), WIDEST);
  const commands = Object.entries(COMMANDS).map(([name, { summary }]): Row => [name, summary]);
  const sections = [
    wrap(`Usage: threadmend ${command ?? "<command>"}${hasSession ? " [session]" : ""} [options]`, "", width),
    wrap(about, "", width),
    !command && table("Commands", commands, width),
    hasSession && wrap(`${SESSION} ${WITHOUT_SESSION[command ?? "check"] ?? ""}`.trimEnd(), "", width),
    table("Options", flagRows(command), width),
    ["Examples:", ...examples.map((example) => `  threadmend ${example}`)].join("\n"),
    !command && wrap(EXIT_STATUS, "", width),
    !command && `The manual is in this folder:\n${oneLine(resolve(__dirname, "../docs"))}`,
  ];
  return sections.filter(Boolean).join("\n\n");
}
