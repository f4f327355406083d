// Declares every command and flag once. The parser, the help and the printed next steps all use these declarations.
import type { Limits } from "../../index.js";

export interface Command {
  /** Whether the command takes a session as its argument. */
  hasSession: boolean;
  summary: string;
  about: string;
  examples: string[];
}

export const COMMANDS = {
  check: {
    hasSession: true,
    summary: "show what is wrong with a session, without changing it",
    about:
      "Shows whether a session can be resumed, what is wrong with it, and what to do next. Exits with 1 if the session needs attention.",
    examples: ["check", "check --all --json"],
  },
  repair: {
    hasSession: true,
    summary: "repair a session; this can be undone",
    about:
      "Repairs a session and its subagents. Exit the agent first, because a running agent keeps the old history in memory.",
    examples: ["repair", "repair 3f2a --dry-run", "repair --all --max-images 100"],
  },
  undo: {
    hasSession: true,
    summary: "undo the last repair or reveal",
    about: "Undoes a repair or a reveal, and keeps the turns that were added since.",
    examples: ["undo --list", "undo", "undo 3f2a --dry-run", "undo 3f2a --since-reply"],
  },
  reveal: {
    hasSession: true,
    summary: "make a hidden session appear in Claude Code's /resume list",
    about:
      "Makes a hidden Claude Code session appear in the /resume list of this folder. If you have renamed or moved a project, --from does that for all its sessions.",
    examples: ["reveal 3f2a", "reveal --from ../old-name"],
  },
  list: {
    hasSession: false,
    summary: "list the sessions of all supported agents",
    about: "Lists the sessions of all supported agents, newest first.",
    examples: ["list --limit 10", "list --cwd .", "list --agent codex --search login"],
  },
  export: {
    hasSession: true,
    summary: "print a session as Markdown or JSON",
    about: "Prints a session as Markdown or JSON. By default it leaves out turns that were compacted or rewound.",
    examples: ["export > session.md", "export 3f2a --no-tools", "export 3f2a --json --history full"],
  },
  convert: {
    hasSession: true,
    summary: "copy a session, to continue it in Claude Code or Codex",
    about:
      "Copies any agent's session into a new Claude Code or Codex session, and shows how to resume the copy. The original is not changed.",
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
  /** If this is set, the value must be a whole number that is at least this large. */
  least?: number;
  /** The flag may be given several times, and with several values between commas. */
  isList?: true;
  /** The library's limit that the flag sets. */
  limit?: keyof Limits;
}

const DRY_RUN = "show what would be done, and change nothing";
const TO_FIT = "shorten the session to fit a context window of n tokens";
const WHICH_TURNS = "live is what the agent would send; full adds compacted turns; all adds rewound turns too";
const IN_DATABASE = "the session to read, if the path is an opencode database";

const forRules = (meaning: string): Flag["help"] => ({ check: meaning, repair: meaning });

const limit = (name: keyof Limits, meaning: string, least = 1) =>
  ({ value: "n", least, limit: name, help: forRules(meaning) }) satisfies Flag;

export const FLAGS = {
  "dry-run": { help: { repair: DRY_RUN, undo: DRY_RUN, reveal: DRY_RUN } },
  list: { help: { undo: "show the changes that can be undone" } },
  "since-reply": { help: { undo: "undo all of the session's repairs since its last reply" } },
  force: {
    help: {
      repair: "repair even if Claude Code has the session open, and remove any image that is too large to downscale",
      undo: "go ahead even if Claude Code has the session open",
      reveal: "go ahead even if Claude Code has the session open",
    },
  },
  all: { help: forRules("do this for every Claude Code and Codex session") },
  error: { value: "text", help: forRules("the API's error message, if the agent has not saved it") },
  "last-resort": {
    help: {
      check: "show what `repair --last-resort` would remove",
      repair: "if the cause of the error is unknown, remove some more content on each run; prompts and replies stay",
    },
  },
  from: {
    value: "dir",
    help: {
      reveal: "move all sessions and the memory of this old project folder",
      undo: "undo the reveal that moved sessions from this old folder",
    },
  },
  skip: {
    value: "rule,...",
    isList: true,
    help: forRules("do not make these kinds of fix, such as image-size; rules.md in the manual lists them"),
  },
  to: { value: ["claude", "codex"], help: { convert: "the agent in which to continue" } },
  "session-id": { value: "id", help: { export: IN_DATABASE, convert: IN_DATABASE } },
  "max-tokens": {
    ...limit("maxTokens", TO_FIT),
    help: {
      check: TO_FIT,
      repair: TO_FIT,
      export: TO_FIT,
      convert: "fit the copy to a context window of n tokens, instead of the agent's usual one",
    },
  },
  "max-image-base64": limit("maxImageBase64", "most base64 characters in one image (default for Claude Code: 5242880)"),
  "max-image-side": limit("maxImageSide", "most pixels on an image's longer side (default for Claude Code: 8000)"),
  "max-side-over-20-images": limit(
    "maxSideOver20Images",
    "like --max-image-side, in a request with over 20 images (default for Claude Code: 3000)",
  ),
  "max-images": limit("maxImages", "most images in a request", 0),
  "max-request-bytes": limit("maxRequestBytes", "most bytes in a request (default for Codex: 16515072)"),
  cwd: {
    value: "dir",
    help: {
      check: "look for sessions that ran in this folder",
      repair: "look for sessions that ran in this folder",
      undo: "consider only the sessions that ran in this folder",
      reveal: "add the session to this folder's /resume list (default: the current folder)",
      list: "list only sessions that ran in this folder",
      convert: "continue in this folder, instead of the one that the session ran in",
    },
  },
  limit: { value: "n", least: 1, help: { list: "list only the newest n sessions" } },
  search: { value: "words", help: { list: "list only sessions with all these words in the title or first prompt" } },
  agent: {
    value: "name",
    help: { list: "list only sessions of this agent: claude, codex, cursor, pi, gemini, copilot or opencode" },
  },
  "no-tools": { help: { export: "print only prompts, replies and summaries" } },
  format: { value: ["markdown", "json"], help: { export: "the output format (default: markdown)" } },
  history: {
    value: ["live", "full", "all"],
    help: { export: WHICH_TURNS, convert: WHICH_TURNS },
  },
  images: {
    value: ["omit", "keep"],
    help: {
      export: "keep includes images as base64 (default: omit)",
      convert: "omit leaves images out (default: keep)",
    },
  },
  provider: { value: "name", help: { convert: "the model provider that Codex uses for the copy" } },
  "no-handover": { help: { convert: "do not add a message that tells the model where the conversation came from" } },
  json: { help: "print JSON" },
  "config-dir": {
    value: "dir",
    help: "look only in this Claude Code folder, instead of CLAUDE_CONFIG_DIR or ~/.claude",
  },
  "codex-dir": { value: "dir", help: "look only in this Codex folder, instead of CODEX_HOME or ~/.codex" },
  help: { short: "h", help: "show this help, or the help of a command" },
  version: { short: "v", help: "print the version" },
} as const satisfies Record<string, Flag>;

export const ALL_FLAGS: [name: string, flag: Flag][] = Object.entries(FLAGS);

/** Returns the help text of a flag for a command, or nothing if the command does not take that flag. */
export const meaningOf = ({ help }: Flag, command: CommandName | undefined): string | undefined =>
  typeof help === "string" ? help : command && help[command];
