// Which session the person means.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { AgentFormat, FindSessionOptions, FoundSession, SessionQuery } from "../../index.js";
import { findSession } from "../index.js";
import { type Options, usageError } from "./options.js";
import { log } from "./terminal.js";

export const queryOf = ({ session }: Options): SessionQuery => session ?? { cwd: process.cwd() };

/** The agents' folders. Not everyone has every agent, but a folder that was named must be there. */
export function whereToLook({ claudeDir, codexDir, signal }: Options): FindSessionOptions {
  for (const folder of [claudeDir, codexDir]) {
    if (folder !== undefined && !statSync(folder, { throwIfNoEntry: false }))
      throw Object.assign(new Error(`${resolve(folder)} does not exist`), { code: "ENOENT" });
  }
  return { claudeDir, codexDir, signal, log };
}

export function anyAgentsSession(options: Options): Promise<FoundSession<AgentFormat>> {
  const { session, sessionId: id } = options;
  if (id !== undefined && session === undefined) throw usageError("--session-id goes with the path of a database");
  const query = id !== undefined && session !== undefined ? { filePath: session, id } : queryOf(options);
  return findSession(query, { ...whereToLook(options), formats: "all" });
}
