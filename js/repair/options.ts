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

/** Rejects `dryRun` or `skip` where a call lacks them. Ignoring them would write what the caller ruled out. */
export function refuseRestraints(options: object, ...names: ("dryRun" | "skip")[]): void {
  for (const name of names)
    if ((options as RepairOptions)[name]) throw check.invalid(name, "left out: only a repair has it");
}

/** The addon, which owns the rules, checks the names. */
function skipOf(skip: readonly RuleName[] = []): string[] {
  if (!Array.isArray(skip)) throw check.invalid("skip", "an array of rule names");
  const names = Array.from(skip, (name) => check.string(name, "each name in skip"));
  if (names.length > 0) new Call().runSync((job) => native.checkRuleNames(job, names));
  return names;
}

/** An SDK's error has the status and the API's words in its message, or the status beside it. */
function errorText(error: RepairOptions["error"]): string | undefined {
  if (error === undefined || typeof error === "string") return error;
  const { message, status } = (error ?? {}) as { message?: unknown; status?: unknown };
  if (typeof message !== "string") throw check.invalid("error", "a string or an Error");
  return typeof status === "number" && !message.startsWith(String(status)) ? `${status} ${message}` : message;
}

export function ruleOptions(
  { limits, skip, error, lastResort }: Pick<RepairOptions, "limits" | "skip" | "error" | "lastResort">,
  stubsHugeImages: boolean,
): Native.RuleOptions {
  return {
    limits: limitsOf(limits),
    skip: skipOf(skip),
    error: errorText(error)?.trim() || undefined,
    stubsHugeImages,
    lastResort: check.flag(lastResort, "lastResort") === true,
  };
}
