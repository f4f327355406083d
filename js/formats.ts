// The agents whose sessions can be read, and which of them a call asks for.
import type { AgentChoice, AgentFormat, ForeignFormat } from "../index.js";
import * as check from "./arguments.js";
import { native } from "./native.js";

/** The list in src/agents/mod.rs. */
export const AGENTS = native.agents();

/** All that the drop-in importer's functions see unless they are asked, since their types promise no other. */
export const CONTRACT_FORMATS = ["claude", "codex", "cursor"] as const satisfies ForeignFormat[];
export const FORMATS = AGENTS.map(({ format }) => format);

const isFormat = (value: unknown): value is AgentFormat => FORMATS.includes(value as AgentFormat);

/** `format` overrides `formats`. */
export function formatsOf({ format, formats = "all" }: AgentChoice): AgentFormat[] {
  const listed = formats === "all" ? FORMATS : formats;
  if (!Array.isArray(listed) || ![...listed].every(isFormat))
    throw check.invalid("formats", `"all", or a list of ${FORMATS.map((one) => `"${one}"`).join(", ")}`);
  const only = check.oneOf(format, "format", FORMATS);
  return only ? [only] : [...new Set(listed)];
}
