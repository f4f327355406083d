// Lists the agents whose sessions can be read, and validates the `format` and `formats` options that choose among them.
import type { AgentChoice, AgentFormat, ForeignFormat } from "../index.js";
import * as check from "./arguments.js";
import { native } from "./native.js";

/** The supported agents, as listed in src/agents/mod.rs. */
export const AGENTS = native.agents();

/**
 * The drop-in import functions, such as `parseForeignTranscript`, detect only these formats by default, because their
 * return types allow no others.
 */
export const CONTRACT_FORMATS = ["claude", "codex", "cursor"] as const satisfies ForeignFormat[];
export const FORMATS = AGENTS.map(({ format }) => format);

const isFormat = (value: unknown): value is AgentFormat => FORMATS.includes(value as AgentFormat);

/** Returns the formats that the options select. `format` overrides `formats`. */
export function formatsOf({ format, formats = "all" }: AgentChoice): AgentFormat[] {
  const listed = formats === "all" ? FORMATS : formats;
  if (!Array.isArray(listed) || ![...listed].every(isFormat))
    throw check.invalid("formats", `"all", or a list of ${FORMATS.map((one) => `"${one}"`).join(", ")}`);
  const only = check.oneOf(format, "format", FORMATS);
  return only ? [only] : [...new Set(listed)];
}
