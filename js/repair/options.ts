// Validates the options that control the repair rules, and converts them to the addon's form.
import type { Limits, RepairOptions, RuleName } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { native, type Native } from "../native.js";

const LIMITS = [
  "maxImageBase64",
  "maxImageSide",
  "maxSideOver20Images",
  "maxImages",
  "maxRequestBytes",
  "maxTokens",
] as const satisfies (keyof Limits & keyof Native.Limits)[];

/** At most this many errors of a `cause` chain are read, because the chain can be a cycle. */
const MAX_CAUSE_DEPTH = 8;

function limitsOf(limits: Limits = {}): Native.Limits {
  const given = Object.entries(check.object(limits, "limits")).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    given.map(([name, value]) => {
      check.oneOf(name, `limits.${name}: the name`, LIMITS);
      const limit = check.integer(
        value === Infinity ? Number.MAX_SAFE_INTEGER : value,
        `limits.${name}`,
        name === "maxImages" ? 0 : 1,
      );
      return [name, limit];
    }),
  );
}

/** Returns the `skip` option. The addon validates the names, because it has the list of rules. */
function skipOf(skip: readonly RuleName[] = []): string[] {
  if (!Array.isArray(skip)) throw check.invalid("skip", "an array of rule names");
  const names = Array.from(skip, (name) => check.string(name, "each name in skip"));
  if (names.length > 0) new Call().runSync((job) => native.checkRuleNames(job, names));
  return names;
}

/**
 * Returns the message of `error` and of each of its causes, because a host may wrap an SDK's error in its own. If an
 * error has a `status` field, its message is made to start with that status.
 */
function messagesOf(error: unknown): string[] {
  const messages: string[] = [];
  for (let next = error; next != null && messages.length < MAX_CAUSE_DEPTH; next = (next as Error).cause) {
    const { message = next, status } = next as { message?: unknown; status?: unknown };
    if (typeof message !== "string") break;
    messages.push(typeof status === "number" && !message.startsWith(String(status)) ? `${status} ${message}` : message);
  }
  return messages;
}

export function errorText(error: RepairOptions["error"], name = "error"): string | undefined {
  if (error === undefined) return undefined;
  const messages = messagesOf(error);
  if (messages.length === 0) throw check.invalid(name, "a string or an Error");
  return messages.join("\n").trim() || undefined;
}

export function ruleOptions(
  { limits, skip, error, lastResort }: Pick<RepairOptions, "limits" | "skip" | "error" | "lastResort">,
  stubsHugeImages: boolean,
): Native.RuleOptions {
  return {
    limits: limitsOf(limits),
    skip: skipOf(skip),
    error: errorText(error),
    errorOrigin: "caller",
    stubsHugeImages,
    lastResort: check.flag(lastResort, "lastResort"),
  };
}
