import type { Command } from "./options.js";
import { columns, wrap } from "./terminal.js";

type Row = [term: string, meaning: string];

interface Page {
  usage: string;
  about: string;
  commands?: Row[];
  options: Row[];
  examples: string[];
}

const WIDEST = 80;
/** With less room than this beside a term, its meaning goes below it. */
const NARROWEST_MEANING = 24;

const SESSION =
  "A session is a path, an id, or the start of an id. Without one, it is the newest Claude Code session of the current folder.";
const EXIT_STATUS = "Exit status: 0 clean or repaired, 1 check found something, 2 error.";

const RULE_OPTIONS: Row[] = [
  ["--all", "every Claude Code session"],
  ["--skip <rule,...>", "leave these rules out"],
  ["--max-image-base64 <n>", "characters in one image (5242880)"],
  ["--max-image-side <n>", "pixels on an image's longer side (8000)"],
  ["--max-side-over-20-images <n>", "the same, past 20 images (3000)"],
  ["--max-images <n>", "images in a request (600)"],
  ["--max-request-bytes <n>", "bytes in a request (no limit)"],
];

const COMMON_OPTIONS: Row[] = [
  ["--json", "print JSON"],
  ["--config-dir <dir>", "instead of CLAUDE_CONFIG_DIR or ~/.claude"],
];

const OVERVIEW: Page = {
  usage: "<command> [session]",
  about: "Gets a Claude Code session that the API refuses working again.",
  commands: [
    ["check", "say what is wrong with a session, and change nothing"],
    ["repair", "cure it, keeping what is replaced for an undo"],
    ["undo", "take back its last repair"],
    ["list", "show the sessions of Claude Code, Codex and Cursor"],
    ["export", "print a session as Markdown or JSON messages"],
  ],
  options: [
    ["-h, --help", "this, or a command's own help"],
    ["-v, --version", "print the version"],
  ],
  examples: ["repair", "check --all", "export 3f2a > session.md"],
};

const PAGES: Record<Command, Page> = {
  check: {
    usage: "check [session]",
    about: "Says what a repair would do to a session and its subagents. Exits with 1 if that is anything.",
    options: RULE_OPTIONS,
    examples: ["check", "check --all --json"],
  },
  repair: {
    usage: "repair [session]",
    about: "Repairs a session and its subagents. Exit Claude Code first: it keeps the history in memory.",
    options: [
      ["--dry-run", "only say what would be done"],
      ["--force", "even if Claude Code has it open, or an image is too large to downscale"],
      ...RULE_OPTIONS,
    ],
    examples: ["repair", "repair 3f2a --dry-run", "repair --all --max-images 100"],
  },
  undo: {
    usage: "undo [session]",
    about: "Takes back the last repair of a session and its subagents, and keeps the turns added since.",
    options: [],
    examples: ["undo", "undo 3f2a"],
  },
  list: {
    usage: "list",
    about: "Shows the sessions of Claude Code, Codex and Cursor, newest first.",
    options: [
      ["--cwd <dir>", "only those that ran in this folder"],
      ["--limit <n>", "only the newest n"],
    ],
    examples: ["list --limit 10", "list --cwd ."],
  },
  export: {
    usage: "export [session]",
    about: "Prints the conversation that Claude Code, Codex or Cursor would resume.",
    options: [
      ["--format <markdown|json>", "Markdown unless given; --json is the same"],
      ["--history <live|full>", "full keeps the turns that were compacted"],
      ["--images <omit|keep>", "keep carries pictures as base64"],
    ],
    examples: ["export > session.md", "export 3f2a --json --history full"],
  },
};

function table(title: string, rows: Row[], width: number): string {
  const start = Math.max(...rows.map(([term]) => term.length)) + 4;
  const line = ([term, meaning]: Row): string =>
    width - start < NARROWEST_MEANING
      ? `  ${term}\n${wrap(meaning, "      ", width)}`
      : `  ${term}`.padEnd(start) + wrap(meaning, " ".repeat(start), width).trimStart();
  return [`${title}:`, ...rows.map(line)].join("\n");
}

export function helpFor(command: Command | undefined): string {
  const { usage, about, commands, options, examples } = command ? PAGES[command] : OVERVIEW;
  const width = Math.min(columns(), WIDEST);
  const sections = [
    wrap(`Usage: threadmend ${usage} [options]`, "", width),
    wrap(about, "", width),
    commands && table("Commands", commands, width),
    usage.includes("[session]") && wrap(SESSION, "", width),
    table("Options", [...options, ...COMMON_OPTIONS], width),
    ["Examples:", ...examples.map((example) => `  threadmend ${example}`)].join("\n"),
    !command && wrap(EXIT_STATUS, "", width),
  ];
  return sections.filter(Boolean).join("\n\n");
}
