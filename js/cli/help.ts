import type { Command } from "./options.js";

const SESSION = `A session is a path, an id, or the start of an id. Without one, it is the
newest Claude Code session of the current folder.`;

const RULE_OPTIONS = `  --all                        every Claude Code session
  --skip <rule,...>            leave these rules out
  --max-image-base64 <n>       characters in one image (5242880)
  --max-image-side <n>         pixels on an image's longer side (8000)
  --max-side-over-20-images <n>  the same, past 20 images (3000)
  --max-images <n>             images in a request (600)
  --max-request-bytes <n>      bytes in a request (no limit)`;

const COMMON = `  --json                       print JSON
  --config-dir <dir>           instead of CLAUDE_CONFIG_DIR or ~/.claude`;

const OVERVIEW = `Usage: threadmend <command> [session] [options]

Gets a Claude Code session that the API refuses working again.

Commands:
  check    say what is wrong with a session, and change nothing
  repair   cure it, keeping what is replaced for an undo
  undo     take the last repair back
  list     show the sessions of Claude Code, Codex and Cursor
  export   print a session as Markdown or JSON messages

${SESSION}

Options:
${COMMON}
  -h, --help                   this, or a command's own help
  -v, --version

Examples:
  threadmend repair
  threadmend check --all
  threadmend export 3f2a > session.md

Exit status: 0 clean or repaired, 1 check found something, 2 error.`;

const HELP: Record<Command, string> = {
  check: `Usage: threadmend check [session] [options]

Says what a repair would do to a session and its subagents. Exits with 1 if
that is anything.

${SESSION}

Options:
${RULE_OPTIONS}
${COMMON}

Examples:
  threadmend check
  threadmend check --all --json`,

  repair: `Usage: threadmend repair [session] [options]

Repairs a session and its subagents. Exit Claude Code first: it keeps the
history in memory.

${SESSION}

Options:
  --dry-run                    only say what would be done
  --force                      even if Claude Code has it open, or an image
                               is too large to downscale
${RULE_OPTIONS}
${COMMON}

Examples:
  threadmend repair
  threadmend repair 3f2a --dry-run
  threadmend repair --all --max-images 100`,

  undo: `Usage: threadmend undo [session] [options]

Takes back the last repair of a session and of each of its subagents, and
keeps the turns added since.

${SESSION}

Options:
${COMMON}

Examples:
  threadmend undo
  threadmend undo 3f2a`,

  list: `Usage: threadmend list [options]

Shows the sessions of Claude Code, Codex and Cursor, newest first.

Options:
  --cwd <dir>                  only those that ran in this folder
  --limit <n>                  only the newest n
${COMMON}

Examples:
  threadmend list --limit 10
  threadmend list --cwd .`,

  export: `Usage: threadmend export [session] [options]

Prints the conversation that Claude Code, Codex or Cursor would resume.

${SESSION}

Options:
  --format <markdown|json>     Markdown unless given; --json is the same
  --history <live|full>        full keeps the turns that were compacted
  --images <omit|keep>         keep carries pictures as base64
${COMMON}

Examples:
  threadmend export > session.md
  threadmend export 3f2a --json --history full`,
};

export const helpFor = (command: Command | undefined): string => (command ? HELP[command] : OVERVIEW);
