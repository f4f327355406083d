// Rejects unknown option keys. If a typo such as `dryrun` were ignored, a call would change files by mistake.
import type * as api from "../index.js";
import * as check from "./arguments.js";

/** Returns the list of keys that it is given. The compiler rejects a list that lacks a key of `Options`. */
const keysOf =
  <Options>() =>
  <Key extends keyof Options>(keys: [keyof Options] extends [Key] ? Key[] : never): Key[] =>
    keys;

const CALL = keysOf<api.CallOptions>()(["timeoutMs", "signal", "log"]);
const CHOICE = keysOf<api.AgentChoice>()(["format", "formats"]);
const FOLDERS = keysOf<api.AgentFolders>()([
  "claudeDir",
  "codexDir",
  "cursorDir",
  "piDir",
  "geminiDir",
  "copilotDir",
  "opencodeDir",
]);
const FIND = [...CHOICE, ...FOLDERS, ...CALL];
const RULES = ["skip", "limits", "error", "lastResort"] as const;
const REPAIR = keysOf<api.RepairOptions>()(["dryRun", "force", "undo", ...RULES, ...CALL]);
const CONTENT = ["history", "maxTokens", "images"] as const;
const WRITE = ["to", "cwd", "provider", "handover", "maxTokens", "images", "claudeDir", "codexDir", ...CALL] as const;

const KEYS = {
  repairTranscript: REPAIR,
  repairSession: keysOf<api.RepairSessionOptions>()([...REPAIR, ...CHOICE, ...FOLDERS]),
  recoverSession: keysOf<api.RecoverSessionOptions>()(["retry", "force", ...RULES, ...FIND]),
  repairMessages: keysOf<api.RepairMessagesOptions>()([...RULES, ...CALL]),
  healingSessionStore: keysOf<api.HealingOptions>()(["skip", "limits", "log", "timeoutMs", "onRepair"]),
  findSession: FIND,
  discardUndo: FIND,
  undoRepair: CALL,
  undoSession: keysOf<api.UndoSessionOptions>()(["force", ...FIND]),
  revealSession: keysOf<api.RevealSessionOptions>()(["cwd", "force", "dryRun", ...FIND]),
  listSessions: keysOf<api.ListSessionsOptions>()(["cwd", "limit", "countMessages", "unopened", ...FIND]),
  readForeignTranscript: keysOf<api.ReadForeignTranscriptOptions>()([
    "sessionId",
    ...CONTENT,
    ...CHOICE,
    "signal",
    "log",
  ]),
  convertSession: keysOf<api.ConvertSessionOptions>()(["sessionId", "history", ...WRITE]),
  createSession: keysOf<api.CreateSessionOptions>()(["id", "title", ...WRITE]),
};

/** These options change what a call does. Options that only describe a session, such as `cwd`, are not listed. */
const SWITCHES = ["dryRun", "force", "undo", "thorough", "to", "handover", ...RULES, ...CONTENT];

const normalise = (key: string): string => key.toLowerCase().replace(/[-_]/g, "");
const givenKeys = (options: object): string[] =>
  Object.keys(options).filter((key) => options[key as keyof object] !== undefined);

function notAnOption(key: string, where: string, known: readonly string[]): TypeError {
  // `scrubPoisonedTranscript` calls Claude Code's folder `configDir`. The other functions call it `claudeDir`.
  const meant = known.find((name) => normalise(name) === normalise(key === "configDir" ? "claudeDir" : key));
  return check.invalid(key, meant ? `passed as ${meant}` : `left out: ${where} has no such option`);
}

/** Returns `options`, or throws if it has a key that the function `name` does not accept, or bad call options. */
export function checkKeys<Options>(name: keyof typeof KEYS, options: Options): Options & object {
  const known: readonly string[] = KEYS[name];
  const object = check.object(options, "options");
  const unknown = givenKeys(object).find((key) => !known.includes(key));
  if (unknown !== undefined) throw notAnOption(unknown, name, known);
  check.callOptions(object);
  return object;
}

const OTHER_FUNCTIONS_OPTIONS = new Set([...SWITCHES, ...FOLDERS, "configDir"].map(normalise));

/**
 * Checks an object that may have extra keys of the caller's own, such as the options of a drop-in function or a row
 * from `listSessions`. Throws only if a key is another function's option, which this function would silently ignore.
 */
export function checkLargerObject(name: string, object: unknown, known: readonly string[] = []): void {
  if (typeof object !== "object" || object === null) return;
  const ignored = givenKeys(object).find((key) => !known.includes(key) && OTHER_FUNCTIONS_OPTIONS.has(normalise(key)));
  if (ignored !== undefined) throw notAnOption(ignored, name, known);
}
