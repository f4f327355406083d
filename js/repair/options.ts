import type { Limits, RepairOptions, RuleName } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";

const LIMITS = ["maxImageBase64", "maxImageSide", "maxSideOver20Images", "maxImages", "maxRequestBytes"] as const;

export function limitsOf(limits: Limits = {}): Limits {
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

/** To ignore an option that holds `repairTranscript` back would be to write against the caller's wish. */
export function refuseRestraints(options: object, ...names: ("dryRun" | "skip")[]): void {
  for (const name of names)
    if ((options as RepairOptions)[name]) throw check.invalid(name, "left out: only repairTranscript has it");
}

/** The addon, which owns the rules, checks the names. */
export function skipOf(skip: readonly RuleName[] = []): string[] {
  if (!Array.isArray(skip)) throw check.invalid("skip", "an array of rule names");
  return Array.from(skip, (name) => check.string(name, "each name in skip"));
}

/** For callers that must not wait for a repair to learn of a wrong name. It heals an empty transcript. */
export function checkRuleNames(skip?: readonly RuleName[]): void {
  if (skip) new Call("heal", { options: { mode: "store", limits: {}, skip: skipOf(skip) } }).runSync();
}
