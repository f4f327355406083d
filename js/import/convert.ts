import { resolve } from "node:path";
import type { ConvertedSession, ConvertSessionOptions } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { foldersOf } from "../homes.js";
import { native } from "../native.js";
import { maxTokensOf, sessionIdOf } from "./read.js";

export async function convertSession(filePath: string, options: ConvertSessionOptions): Promise<ConvertedSession> {
  const call = new Call(check.path(filePath, "filePath"));
  const to = check.oneOf(check.object(options, "options").to ?? null, "to", ["claude", "codex"]) ?? options.to;
  const source = { path: filePath, sessionId: sessionIdOf(options) };
  const conversion = {
    to,
    folders: foldersOf(options),
    cwd: options.cwd === undefined ? undefined : resolve(check.path(options.cwd, "cwd")),
    maxTokens: maxTokensOf(options),
  };
  return call.run((job) => native.convertSession(job, source, conversion), check.callOptions(options));
}
