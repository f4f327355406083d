// Repairs the messages of a request to the Messages API, in memory.
import type { MessagesRepair, RepairMessagesOptions, RequestMessage } from "../../index.js";
import * as check from "../arguments.js";
import { checkKeys } from "../option-keys.js";
import { runYielding } from "../steps.js";
import { findingsOf, repairInMemory, withRepairs } from "./in-memory.js";
import { ruleOptions } from "./options.js";
import { unresolvedOf } from "./remaining.js";

/**
 * These fields and block types exist only in other APIs. They are rejected, because a repair would treat them as
 * damage.
 */
const FOREIGN_FIELDS = ["tool_calls", "function_call", "tool_call_id", "parts", "refusal", "audio"];
const FOREIGN_TYPES = new Set(["input_text", "output_text", "input_image", "tool-call", "tool-result", "tool_call"]);
const FOREIGN_UNTYPED = ["toolUse", "toolResult", "reasoningContent", "image", "document", "cachePoint"];

function isForeign(block: unknown): boolean {
  if (typeof block !== "object" || block === null) return false;
  const { type } = block as { type?: string };
  if (type === undefined) return FOREIGN_UNTYPED.some((key) => key in block);
  if (type === "image") return !("source" in block) && ("image" in block || "data" in block);
  if (type === "thinking") return !("thinking" in block) && "text" in block;
  return FOREIGN_TYPES.has(type);
}

/** Validates one message and returns it as JSON. */
function checkAndSerialise(message: unknown, index: number, serialise: (message: unknown) => string): string {
  const name = `messages[${index}]`;
  const { role, content } = check.object(message as Partial<RequestMessage>, name);
  check.choice(role, `${name}.role`, ["user", "assistant", "system"]);
  if (content != null && typeof content !== "string" && !Array.isArray(content))
    throw check.invalid(`${name}.content`, "a string or an array of blocks");
  const hasForeignField = FOREIGN_FIELDS.some((key) => (message as Record<string, unknown>)[key] != null);
  if (hasForeignField || (Array.isArray(content) && content.some(isForeign)))
    throw check.invalid(name, "a message of Anthropic's Messages API, not of another API");
  return check.json(message, name, serialise);
}

export async function repairMessages<Message extends RequestMessage>(
  messages: readonly Message[],
  options: RepairMessagesOptions = {},
): Promise<MessagesRepair<Message>> {
  if (!Array.isArray(messages)) throw check.invalid("messages", "an array");
  const rules = ruleOptions(checkKeys("repairMessages", options), true);
  options.signal?.throwIfAborted();
  // Copy the array, because the caller may change it while this function waits.
  const given = Array.from<Message>(messages);
  const result = await repairInMemory(given, { isStore: false, rules, serialise: checkAndSerialise }, options);
  if (!result) return { messages: given, changed: false, findings: [] };
  const findings = (await runYielding(findingsOf(result))).map(({ rule, line, detail }) => ({
    rule,
    index: line - 1,
    detail,
  }));
  return {
    messages: await runYielding(withRepairs(given, result)),
    changed: findings.length > 0,
    findings,
    ...unresolvedOf(result.takeRemaining()),
  };
}
