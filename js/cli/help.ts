import { resolve } from "node:path";
import { ALL_FLAGS, type CommandName, COMMANDS, meaningOf } from "./flags.js";
import { columns, oneLine, wrap } from "./terminal.js";

type Row = [term: string, meaning: string];

const WIDEST = 80;
/** With less room than this beside a term, its meaning goes below it. */
const NARROWEST_MEANING = 24;

const OVERVIEW = {
  hasSession: true,
  about: "Gets a Claude Code or Codex session that the API refuses working again.",
  examples: ["repair", "check --all", "export 3f2a > session.md"],
};
const SESSION = "A session is a path, an id, or the start of an id.";
const STUCK_OR_NEWEST =
  "Without one, it is the current folder's newest, unless another one is stuck that was used within a day of it.";
const NEWEST = "Without one, it is the current folder's newest.";
const WITHOUT_SESSION: Partial<Record<CommandName, string>> = {
  check: STUCK_OR_NEWEST,
  repair: STUCK_OR_NEWEST,
  undo: "Without one, it takes back the latest change in all of that change's sessions.",
  export: NEWEST,
  convert: "Without one, it is the current folder's newest, not counting copies that have not been used.",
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
