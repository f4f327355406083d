import { resolve } from "node:path";
import type { RevealSessionOptions, SessionQuery, SessionReveal } from "../../index.js";
import * as check from "../arguments.js";
import { Call, tell } from "../call.js";
import { foldersOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { locate, queryOf, searchOf } from "./find.js";

function revealOptions(options: RevealSessionOptions): Native.RevealOptions {
  check.callOptions(options);
  return {
    cwd: resolve(options.cwd === undefined ? "." : check.path(options.cwd, "cwd")),
    dryRun: check.flag(options.dryRun, "dryRun") === true,
    force: check.flag(options.force, "force") === true,
  };
}

export function sessionReveal(revealed: Native.Revealed, { dryRun }: RevealSessionOptions): SessionReveal {
  const { session, cwd, isNeeded, notices } = revealed;
  return { id: session.id, filePath: session.filePath, cwd, changed: isNeeded && !dryRun, notices };
}

export async function revealOne(query: SessionQuery, options: RevealSessionOptions): Promise<Native.Revealed> {
  const [settings, folders] = [revealOptions(options), foldersOf(options)];
  const { path } = await locate(queryOf(query), "newest-repairable", options);
  return new Call(path).run((job) => native.revealSession(job, path, folders, settings), options);
}

/** Brings along all that belonged to the working folder `from`. */
export function revealProject(from: string, options: RevealSessionOptions): Promise<Native.RevealedProject> {
  const [settings, search] = [revealOptions(options), searchOf(options)];
  return new Call().run((job) => native.revealProject(job, resolve(from), search, settings), options);
}

export async function revealSession(query: SessionQuery, options: RevealSessionOptions = {}): Promise<SessionReveal> {
  const result = sessionReveal(await revealOne(query, checkKeys("revealSession", options)), options);
  if (result.changed) tell(options.log, "info", "revealed the session", { filePath: result.filePath });
  return result;
}
