// The command line's grammar.
import { parseArgs } from "node:util";
import type { Limits, ReadForeignTranscriptOptions, RuleName } from "../../index.js";

const LIMIT_FLAGS = {
  "max-image-base64": "maxImageBase64",
  "max-image-side": "maxImageSide",
  "max-side-over-20-images": "maxSideOver20Images",
  "max-images": "maxImages",
  "max-request-bytes": "maxRequestBytes",
} as const satisfies Record<string, keyof Limits>;

const FLAGS = {
  json: { type: "boolean" },
  help: { type: "boolean", short: "h" },
  version: { type: "boolean", short: "v" },
  "config-dir": { type: "string" },
  all: { type: "boolean" },
  "dry-run": { type: "boolean" },
  force: { type: "boolean" },
  skip: { type: "string", multiple: true },
  "max-image-base64": { type: "string" },
  "max-image-side": { type: "string" },
  "max-side-over-20-images": { type: "string" },
  "max-images": { type: "string" },
  "max-request-bytes": { type: "string" },
  cwd: { type: "string" },
  limit: { type: "string" },
  format: { type: "string" },
  history: { type: "string" },
  images: { type: "string" },
} as const;

const EVERYWHERE = ["json", "help", "version", "config-dir"];
const CHECKING = ["all", "skip", ...Object.keys(LIMIT_FLAGS)];
const FLAGS_BY_COMMAND = {
  check: CHECKING,
  repair: [...CHECKING, "dry-run", "force"],
  undo: [],
  list: ["cwd", "limit"],
  export: ["format", "history", "images"],
} satisfies Record<string, string[]>;

export type Command = keyof typeof FLAGS_BY_COMMAND;

export interface Options extends Pick<ReadForeignTranscriptOptions, "history" | "images"> {
  /** A path, an id or the start of one, as typed. */
  session?: string;
  /** Ctrl-C. */
  signal: AbortSignal;
  json: boolean;
  help: boolean;
  version?: boolean;
  configDir?: string;
  all?: boolean;
  dryRun?: boolean;
  force?: boolean;
  skip?: RuleName[];
  limits: Limits;
  cwd?: string;
  limit?: number;
}

type Words = ReturnType<typeof parseArgs<{ options: typeof FLAGS; allowPositionals: true }>>;

function usageError(message: string): Error {
  return Object.assign(new Error(`${message}; see threadmend --help`), { code: "ERR_USAGE" });
}

function count(text: string | undefined, flag: string): number | undefined {
  const least = flag === "max-images" ? 0 : 1;
  if (text !== undefined && !(/^\d+$/.test(text) && Number(text) >= least))
    throw usageError(`--${flag} takes a whole number from ${least} up`);
  return text === undefined ? undefined : Number(text);
}

function choice<const T extends string>(text: string | undefined, flag: string, choices: T[]): T | undefined {
  if (text !== undefined && !choices.includes(text as T)) throw usageError(`--${flag} takes ${choices.join(" or ")}`);
  return text as T | undefined;
}

function split(args: string[]): Words {
  try {
    return parseArgs({ args, options: FLAGS, allowPositionals: true });
  } catch (error) {
    throw usageError((error as Error).message.split(/\.\s/)[0] ?? "");
  }
}

export function parseCommandLine(args: string[], signal: AbortSignal): { command?: Command; options: Options } {
  const { values, positionals } = split(args);
  const isHelp = positionals[0] === "help";
  const [name, session, ...extra] = positionals.slice(isHelp ? 1 : 0);
  if (name !== undefined && !Object.hasOwn(FLAGS_BY_COMMAND, name)) throw usageError(`there is no command "${name}"`);
  const command = name as Command | undefined;
  const allowed = [...EVERYWHERE, ...(command ? FLAGS_BY_COMMAND[command] : [])];
  const stray = Object.keys(values).find((flag) => !allowed.includes(flag));
  if (stray) throw usageError(command ? `${command} has no option --${stray}` : `--${stray} needs a command`);
  if (extra.length > 0) throw usageError(`${command} takes one session`);
  if (session !== undefined && (values.all || command === "list"))
    throw usageError(`${values.all ? "--all" : "list"} takes no session`);
  if (session === "") throw usageError("the session is empty");

  const limits = Object.entries(LIMIT_FLAGS).map(([flag, limit]) => [
    limit,
    count(values[flag as keyof typeof LIMIT_FLAGS], flag),
  ]);
  const options: Options = {
    session,
    signal,
    json: choice(values.format, "format", ["markdown", "json"]) === "json" || Boolean(values.json),
    help: values.help || isHelp,
    version: values.version,
    configDir: values["config-dir"],
    all: values.all,
    dryRun: values["dry-run"],
    force: values.force,
    skip: values.skip?.flatMap((names) => names.split(",")) as RuleName[] | undefined,
    limits: Object.fromEntries(limits) as Limits,
    cwd: values.cwd,
    limit: count(values.limit, "limit"),
    history: choice(values.history, "history", ["live", "full"]),
    images: choice(values.images, "images", ["omit", "keep"]),
  };
  return { command, options };
}
