// Which session the person means.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { FindSessionOptions, SessionQuery } from "../../index.js";
import type { Options } from "./options.js";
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
