import { resolve } from "node:path";
import type { ConvertedSession, ConvertSessionOptions } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { foldersOf } from "../homes.js";
import { native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { historyOf, imagesOf, maxTokensOf, sessionIdOf } from "./read.js";

function providerOf({ to, provider }: ConvertSessionOptions): string | undefined {
  if (provider === undefined) return undefined;
  if (to !== "codex") throw check.invalid("provider", "left out: only a Codex thread has one");
  if (check.string(provider, "provider") === "") throw check.invalid("provider", "a name");
  return provider;
}

export async function convertSession(filePath: string, options: ConvertSessionOptions): Promise<ConvertedSession> {
  const call = new Call(check.path(filePath, "filePath"));
  const to = check.oneOf(checkKeys("convertSession", options).to ?? null, "to", ["claude", "codex"]) ?? options.to;
  const source = { path: filePath, sessionId: sessionIdOf(options) };
  const conversion = {
    to,
    folders: foldersOf(options),
    cwd: options.cwd === undefined ? undefined : resolve(check.path(options.cwd, "cwd")),
    maxTokens: maxTokensOf(options),
    history: historyOf(options),
    keepsImages: imagesOf(options) !== "omit",
    provider: providerOf(options),
    handsOver: check.flag(options.handover, "handover") ?? false,
  };
  return call.run((job) => native.convertSession(job, source, conversion), check.callOptions(options));
}
