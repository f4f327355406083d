// Implements `revealSession`, which makes a hidden session appear in its agent's resume picker.
import { resolve } from "node:path";
import type { RevealSessionOptions, SessionQuery, SessionReveal } from "../../index.js";
import * as check from "../arguments.js";
import { callAddon, logSafely } from "../call.js";
import { homesOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { locate, queryOf, toSearchScope } from "./find.js";

function revealOptions(options: RevealSessionOptions): Native.RevealRequest {
  return {
    cwd: check.absolutePath(options.cwd, "cwd") ?? process.cwd(),
    isDryRun: check.flag(options.dryRun, "dryRun"),
    isForced: check.flag(options.force, "force"),
  };
}

export function sessionReveal(revealed: Native.Revealed, { dryRun }: RevealSessionOptions): SessionReveal {
  const { id, filePath, cwd, isNeeded, notices } = revealed;
  return { id, filePath, cwd, changed: isNeeded && !dryRun, notices };
}

export async function revealOne(query: SessionQuery, options: RevealSessionOptions): Promise<Native.Revealed> {
  const settings = revealOptions(options);
  const homes = homesOf(options);
  const { path } = await locate(queryOf(query), "newest-repairable", options);
  return callAddon(native.revealSession, [path, homes, settings], options, path);
}

/** Reveals all sessions of the working folder `from` in the folder `options.cwd`, for example after a rename. */
export function revealProject(from: string, options: RevealSessionOptions): Promise<Native.RevealedProject> {
  const settings = revealOptions(options);
  const search = toSearchScope(options);
  return callAddon(native.revealProject, [resolve(from), search, settings], options);
}

export async function revealSession(query: SessionQuery, options: RevealSessionOptions = {}): Promise<SessionReveal> {
  const result = sessionReveal(await revealOne(query, checkKeys("revealSession", options)), options);
  if (result.changed) logSafely(options.log, "info", "revealed the session", { filePath: result.filePath });
  return result;
}
