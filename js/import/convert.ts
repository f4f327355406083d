// Implements `convertSession`, which copies any agent's session into a new Claude Code or Codex session.
import type { ConvertedSession, ConvertSessionOptions, SessionFile } from "../../index.js";
import * as check from "../arguments.js";
import { callAddon } from "../call.js";
import { homesOf } from "../homes.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { lossesOf } from "./describe.js";
import { contentOf, sourceOf } from "./read.js";

function providerOf({ to, provider }: ConvertSessionOptions): string | undefined {
  if (provider === undefined) return undefined;
  if (to !== "codex") throw check.invalid("provider", "left out: only a Codex thread has one");
  if (check.string(provider, "provider") === "") throw check.invalid("provider", "a name");
  return provider;
}

/** Checks the options that `convertSession` and `createSession` share. */
export function conversionOf(options: ConvertSessionOptions): Native.Conversion {
  return {
    to: check.choice(options.to, "to", ["claude", "codex"]),
    homes: homesOf(options),
    cwd: check.absolutePath(options.cwd, "cwd"),
    ...contentOf(options, true),
    provider: providerOf(options),
    handsOver: check.flag(options.handover, "handover"),
  };
}

export async function convertSession(file: SessionFile, options: ConvertSessionOptions): Promise<ConvertedSession> {
  const conversion = conversionOf(checkKeys("convertSession", options));
  const source = sourceOf(file, options);
  return convertedSession(await callAddon(native.convertSession, [source, conversion], options, source.path));
}

export function convertedSession({ dropped, omitted, ...rest }: Native.Converted): ConvertedSession {
  return { ...rest, ...lossesOf({ dropped, omitted }) };
}
