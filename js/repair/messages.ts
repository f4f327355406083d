// Repairs the messages of a request to the Messages API, in memory.
import type { MessagesRepair, RepairMessagesOptions, RequestMessage } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { native } from "../native.js";
import { gradually } from "../steps.js";
import { findingsOf, withRepairs } from "./healed.js";
import { ruleOptions } from "./options.js";

function serialise(message: unknown, index: number): string {
  const name = `messages[${index}]`;
  const { role, content } = check.object(message as Partial<RequestMessage>, name);
  check.oneOf(role ?? null, `${name}.role`, ["user", "assistant", "system"]);
  if (content != null && typeof content !== "string" && !Array.isArray(content))
    throw check.invalid(`${name}.content`, "a string or an array of blocks");
  try {
    return JSON.stringify(message);
  } catch (cause) {
    throw Object.assign(check.invalid(name, "something that JSON can hold"), { cause });
  }
}

export async function repairMessages<Message extends RequestMessage>(
  messages: readonly Message[],
  options: RepairMessagesOptions = {},
): Promise<MessagesRepair<Message>> {
  if (!Array.isArray(messages)) throw check.invalid("messages", "an array");
  const rules = ruleOptions(check.object(options, "options"), true);
  check.callOptions(options).signal?.throwIfAborted();
  // Copied, since the caller may change its array while this function waits.
  const [given, call] = [Array.from<Message>(messages), new Call()];
  await gradually(call.writeLines(given, serialise), options.signal);
  const healed = await call.run((job) => native.healMessages(job, rules), options);
  const findings = (await gradually(findingsOf(healed))).map(({ rule, line, detail }) => ({
    rule,
    index: line - 1,
    detail,
  }));
  const unresolved = healed.takeUnresolved();
  return {
    messages: await gradually(withRepairs(given, healed)),
    changed: findings.length > 0,
    findings,
    ...(unresolved && { unresolved: { message: unresolved.message } }),
  };
}
