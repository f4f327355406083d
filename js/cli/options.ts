// Parses and checks the command line, using the declarations in flags.ts.
import { parseArgs } from "node:util";
import type { Limits, RuleName } from "../../index.js";
import { ALL_FLAGS, type CommandName, COMMANDS, type Flag, type FLAGS, meaningOf } from "./flags.js";

type CamelCase<Name> = Name extends `${infer Head}-${infer Rest}`
  ? `${Head}${Capitalize<CamelCase<Rest>>}`
  : Name & string;

type ValueOf<Declared> = Declared extends { least: number }
  ? number
  : Declared extends { isList: true }
    ? RuleName[]
    : Declared extends { value: readonly (infer Choice)[] }
      ? Choice
      : Declared extends { value: string }
        ? string
        : boolean;

type Values = { -readonly [Name in keyof typeof FLAGS as CamelCase<Name>]?: ValueOf<(typeof FLAGS)[Name]> };

export interface Options extends Values {
  command?: CommandName;
  /** A path, an id or the start of one, as typed. */
  session?: string;
  /** Aborts when the user presses Ctrl-C. */
  signal: AbortSignal;
  /** The library's name for `--config-dir`. */
  claudeDir?: string;
  limits: Limits;
}

const camelCase = (name: string): string => name.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());

export function usageError(message: string): Error {
  return Object.assign(new Error(`${message}; see threadmend <command> --help`), { code: "ERR_USAGE" });
}

function valueOf(name: string, { value, least, isList }: Flag, given: unknown): unknown {
  const text = String(given);
  if (isList) return text.split(",");
  if (least !== undefined && !(/^\d+$/.test(text) && Number(text) >= least))
    throw usageError(`--${name} takes a whole number from ${least} up`);
  if (typeof value === "object" && !value.includes(text)) throw usageError(`--${name} takes ${value.join(" or ")}`);
  return least === undefined ? given : Number(text);
}

function split(args: string[]): { values: Record<string, unknown>; positionals: string[] } {
  const options = ALL_FLAGS.map(([name, { value, short, isList }]) => [
    name,
    { type: value ? "string" : "boolean", multiple: isList === true, ...(short && { short }) },
  ]);
  try {
    return parseArgs({ args, options: Object.fromEntries(options), allowPositionals: true });
  } catch (error) {
    // Node goes on to explain `--`, which has no use here.
    throw usageError((error as Error).message.split(/\.\s/)[0] ?? "");
  }
}

export function parseCommandLine(args: string[], signal: AbortSignal): { command?: CommandName; options: Options } {
  const { values: given, positionals } = split(args);
  const isHelp = positionals[0] === "help";
  const [name, session, ...extra] = positionals.slice(isHelp ? 1 : 0);
  if (name !== undefined && !Object.hasOwn(COMMANDS, name)) throw usageError(`there is no command "${name}"`);
  const command = name as CommandName | undefined;

  const [entries, limits]: [[string, unknown][], Record<string, unknown>] = [[], {}];
  for (const [flagName, flag] of ALL_FLAGS.filter(([candidate]) => candidate in given)) {
    if (meaningOf(flag, command) === undefined)
      throw usageError(command ? `${command} has no option --${flagName}` : `--${flagName} needs a command`);
    const value = valueOf(flagName, flag, given[flagName]);
    entries.push([camelCase(flagName), value]);
    if (flag.limit) limits[flag.limit] = value;
  }
  const values = Object.fromEntries(entries) as Values;
  if (extra.length > 0) throw usageError(`${command} takes one session`);
  if (session !== undefined && (values.all || (command && !COMMANDS[command].hasSession)))
    throw usageError(`${values.all ? "--all" : command} takes no session`);
  if (session === "") throw usageError("the session is empty");
  if (values.all && (values.error !== undefined || values.lastResort))
    throw usageError(
      `${values.lastResort ? "--last-resort" : "--error"} applies to one session, so it cannot be used with --all`,
    );
  for (const flag of ["cwd", "from"] as const) if (values[flag] === "") throw usageError(`--${flag} is empty`);
  if (session !== undefined && values.cwd !== undefined && command !== "convert" && command !== "reveal")
    throw usageError(`${command} takes a session or --cwd, not both`);

  const json = values.json || values.format === "json";
  const help = values.help || isHelp;
  return { command, options: { ...values, command, session, signal, json, help, claudeDir: values.configDir, limits } };
}

/** Returns this command's limits, skipped rules and error as flags, so that a suggested command can repeat them. */
export function ruleFlags({ limits, skip, error }: Options): string[] {
  const ofLimits = ALL_FLAGS.flatMap(([name, { limit }]) =>
    limit && limits[limit] !== undefined ? [`--${name}`, String(limits[limit])] : [],
  );
  return [
    ...ofLimits,
    ...(skip ? ["--skip", skip.join(",")] : []),
    ...(error === undefined ? [] : [`--error=${error}`]),
  ];
}
