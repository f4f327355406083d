// Implements `convertSession`, which copies any agent's session into a new Claude Code or Codex session.
import { resolve } from "node:path";
import type { ConvertedSession, ConvertSessionOptions, SessionFile } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { foldersOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { fileOf } from "../sessions/find.js";
import { historyOf, imagesOf, maxTokensOf, sessionIdOf } from "./read.js";

function providerOf({ to, provider }: ConvertSessionOptions): string | undefined {
  if (provider === undefined) return undefined;
  if (to !== "codex") throw check.invalid("provider", "left out: only a Codex thread has one");
  if (check.string(provider, "provider") === "") throw check.invalid("provider", "a name");
  return provider;
}

/** Checks the options that `convertSession` and `createSession` share. */
export function conversionOf(options: ConvertSessionOptions): Native.ConvertOptions {
  check.callOptions(options);
  return {
    to: check.choice(options.to, "to", ["claude", "codex"]),
    folders: foldersOf(options),
    cwd: options.cwd === undefined ? undefined : resolve(check.path(options.cwd, "cwd")),
    maxTokens: maxTokensOf(options),
    history: historyOf(options),
    keepsImages: imagesOf(options) !== "omit",
    provider: providerOf(options),
    handsOver: check.flag(options.handover, "handover") ?? false,
  };
}

export async function convertSession(file: SessionFile, options: ConvertSessionOptions): Promise<ConvertedSession> {
  const { path, id } = fileOf(file);
  const conversion = conversionOf(checkKeys("convertSession", options));
  const source = { path, sessionId: sessionIdOf(options) ?? id };
  return new Call(path).run((job) => native.convertSession(job, source, conversion), options);
}
