// Gets the list of rule names from the addon.
import { repairMessages } from "threadmend";

/** Returns the names of all rules, which the addon lists in its error for an unknown rule. */
export async function ruleNames() {
  const { message } = await repairMessages([], { skip: ["?" as any] }).then(null, (error) => error);
  return [...message.split("one of")[1].matchAll(/`([\w-]+)`/g)].map(([, name]) => name).sort();
}
