import { repairMessages } from "threadmend";

/** The names of all rules, as the addon lists them when it is given one that it does not know. */
export async function ruleNames() {
  const { message } = await repairMessages([], { skip: ["?" as any] }).then(null, (error) => error);
  return [...message.split("one of")[1].matchAll(/`([\w-]+)`/g)].map(([, name]) => name).sort();
}
