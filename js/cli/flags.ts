// Every command and flag, declared once. The parser, the help and the advice are all made from these.
import type { Limits } from "../../index.js";

export interface Command {
  /** Whether it takes a session. */
  hasSession: boolean;
  summary: string;
  about: string;
  examples: string[];
}

export const COMMANDS = {
  check: {
    hasSession: true,
    summary: "say what is wrong with a session, and change nothing",
    about: "Says whether a session is stuck, why, and what to do next. Exits with 1 if anything is wrong.",
    examples: ["check", "check --all --json"],
  },
  repair: {
    hasSession: true,
    summary: "cure it, keeping what is replaced for an undo",
    about: "Repairs a session and the files that go with it. Exit the agent first: it keeps the history in memory.",
    examples: ["repair", "repair 3f2a --dry-run", "repair --all --max-images 100"],
  },
  undo: {
    hasSession: true,
    summary: "take back the last repair or reveal",
    about:
      "Takes back the latest repair or reveal, in whichever project, and keeps the turns added since. Name a session to take back only that session's last change.",
    examples: ["undo --list", "undo", "undo 3f2a --dry-run", "undo 3f2a --since-reply"],
  },
  reveal: {
    hasSession: true,
    summary: "put a session into Claude Code's picker",
    about:
      "Puts a Claude Code session that the picker hides, or a moved project's sessions, into this folder's picker.",
    examples: ["reveal 3f2a", "reveal --from ../old-name"],
  },
  list: {
    hasSession: false,
    summary: "show every agent's sessions",
    about: "Shows every agent's sessions, newest first.",
    examples: ["list --limit 10", "list --cwd .", "list --agent codex --search login"],
  },
  export: {
    hasSession: true,
    summary: "print a session as Markdown or JSON messages",
    about: "Prints the conversation that the session's agent would resume.",
    examples: ["export > session.md", "export 3f2a --no-tools", "export 3f2a --json --history full"],
  },
  convert: {
    hasSession: true,
    summary: "carry a session on in Claude Code or Codex",
    about:
      "Writes any agent's session as a new one of Claude Code or Codex, and says how to resume that. The original is only read.",
    examples: ["convert --to codex", "convert 3f2a --to claude --cwd ."],
  },
} satisfies Record<string, Command>;

export type CommandName = keyof typeof COMMANDS;

export interface Flag {
  /** The flag's meaning for each command that takes it, or one meaning for all commands. */
  help: string | Partial<Record<CommandName, string>>;
  short?: string;
  /** The flag's value: a name for it in the help, or its choices. A flag without a value is a switch. */
  value?: string | readonly string[];
  /** Makes the value a whole number of at least this. */
  least?: number;
  /** It may be given several times, and with several values between commas. */
  isList?: true;
  /** The library's limit that it sets. */
  limit?: keyof Limits;
}

const DRY_RUN = "only say what would be done";
const TO_FIT = "shorten it to fit a context window of n tokens";
const WHICH_TURNS = "full keeps compacted turns, and all keeps rewound ones too";
const IN_DATABASE = "which session, where the path is that of a database";

const forRules = (meaning: string): Flag["help"] => ({ check: meaning, repair: meaning });

const limit = (name: keyof Limits, meaning: string, least = 1) =>
  ({ value: "n", least, limit: name, help: forRules(meaning) }) satisfies Flag;

export const FLAGS = {
  "dry-run": { help: { repair: DRY_RUN, undo: DRY_RUN, reveal: DRY_RUN } },
  list: { help: { undo: "show the changes that can be undone" } },
  "since-reply": { help: { undo: "undo all of the session's repairs since its last reply" } },
  force: {
    help: {
      repair: "even if Claude Code has it open, or an image is too large to downscale",
      undo: "even if Claude Code has it open",
      reveal: "even if Claude Code has it open",
    },
  },
  all: { help: forRules("every Claude Code and Codex session") },
  error: { value: "text", help: forRules("what the API said, where the agent has not saved that") },
  "last-resort": { help: forRules("if no rule answers its error, give up one more kind of content") },
  from: {
    value: "dir",
    help: {
      reveal: "the project's old folder: bring its sessions and its memory",
      undo: "take back the reveal of this old folder",
    },
  },
  skip: { value: "rule,...", isList: true, help: forRules("leave these rules out") },
  to: { value: ["claude", "codex"], help: { convert: "the agent to go on in" } },
  "session-id": { value: "id", help: { export: IN_DATABASE, convert: IN_DATABASE } },
  "max-tokens": {
    ...limit("maxTokens", TO_FIT),
    help: {
      check: TO_FIT,
      repair: TO_FIT,
      export: TO_FIT,
      convert: "the window to fit it to, instead of the agent's usual one",
    },
  },
  "max-image-base64": limit("maxImageBase64", "characters in one image (Claude Code: 5242880)"),
  "max-image-side": limit("maxImageSide", "pixels on an image's longer side (Claude Code: 8000)"),
  "max-side-over-20-images": limit("maxSideOver20Images", "the same, past 20 images (Claude Code: 3000)"),
  "max-images": limit("maxImages", "images in a request", 0),
  "max-request-bytes": limit("maxRequestBytes", "bytes in a request (Codex: 16515072)"),
  cwd: {
    value: "dir",
    help: {
      check: "the folder whose session is meant, or with --all, whose sessions",
      repair: "the folder whose session is meant, or with --all, whose sessions",
      undo: "only the changes to this folder's sessions",
      reveal: "the folder whose picker is to show it, instead of the current one",
      list: "only those that ran in this folder",
      convert: "the folder to go on in, instead of the session's own",
    },
  },
  limit: { value: "n", least: 1, help: { list: "only the newest n" } },
  search: { value: "words", help: { list: "only those with all these words in the title or first prompt" } },
  agent: {
    value: "name",
    help: { list: "only those of claude, codex, cursor, pi, gemini, copilot or opencode" },
  },
  "no-tools": { help: { export: "only prompts, replies and summaries" } },
  format: { value: ["markdown", "json"], help: { export: "Markdown unless given; --json is the same" } },
  history: {
    value: ["live", "full", "all"],
    help: { export: WHICH_TURNS, convert: WHICH_TURNS },
  },
  images: {
    value: ["omit", "keep"],
    help: { export: "keep carries pictures as base64", convert: "omit leaves pictures out" },
  },
  provider: { value: "name", help: { convert: "Codex's model provider, instead of the session's or the usual one" } },
  "no-handover": { help: { convert: "do not tell the next model where the work came from" } },
  json: { help: "print JSON" },
  "config-dir": {
    value: "dir",
    help: "look only in this Claude Code folder, instead of CLAUDE_CONFIG_DIR or ~/.claude",
  },
  "codex-dir": { value: "dir", help: "look only in this Codex folder, instead of CODEX_HOME or ~/.codex" },
  help: { short: "h", help: "this, or a command's own help" },
  version: { short: "v", help: "print the version" },
} as const satisfies Record<string, Flag>;

export const ALL_FLAGS: [name: string, flag: Flag][] = Object.entries(FLAGS);

/** What a flag means for a command; nothing if the command does not take it. */
export const meaningOf = ({ help }: Flag, command: CommandName | undefined): string | undefined =>
  typeof help === "string" ? help : command && help[command];
