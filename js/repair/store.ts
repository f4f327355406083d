// Repairs sessions that live in an Agent SDK SessionStore, on their way out of it.
import type { HealingOptions, SessionKey } from "../../index.js";
import * as check from "../arguments.js";
import { Call, type CodedError, tell } from "../call.js";
import type { NativeRepairOptions } from "../native.js";
import { gradually, type Steps } from "../steps.js";
import { checkRuleNames, limitsOf, skipOf } from "./options.js";

type Entries = readonly object[];

function* writeLines(call: Call<"heal">, entries: Entries): Steps<void> {
  for (const entry of entries) yield* call.write(`${JSON.stringify(entry)}\n`);
}

/** Entries that need no repair are the store's own objects; the others are new ones. */
function* replaceLines(entries: Entries, lines: [number, string | null][]): Steps<Entries> {
  const healed: (object | undefined)[] = [...entries];
  for (const [line, json] of lines) {
    healed[line - 1] = json === null ? undefined : JSON.parse(json);
    yield;
  }
  return healed.filter((entry) => entry !== undefined);
}

export function healingSessionStore<Store extends { load(key: SessionKey): Promise<Entries | null> }>(
  store: Store,
  options: HealingOptions = {},
): Store {
  check.withMethods(store, "store", ["load"]);
  const { log } = check.callOptions(check.object(options, "options"));
  const repair: NativeRepairOptions = {
    mode: "store",
    limits: limitsOf(options.limits),
    skip: skipOf(options.skip),
    stubHugeImages: true,
  };
  checkRuleNames(options.skip);

  async function load(...args: Parameters<Store["load"]>): Promise<Entries | null> {
    const entries = await store.load(...(args as [SessionKey]));
    if (!Array.isArray(entries)) return entries;
    const loaded = [...entries];
    try {
      const call = new Call("heal", { options: repair });
      await gradually(writeLines(call, loaded));
      const { lines, findings } = await call.run({ log });
      if (lines.length === 0) return entries;
      tell(log, "info", "healed a stored session", { key: args[0], findings });
      return await gradually(replaceLines(loaded, lines));
    } catch (error) {
      const { code, message } = error as CodedError;
      tell(log, "warn", `stored session loaded as it is: ${message}`, { code, key: args[0] });
      return entries;
    }
  }

  function get(key: PropertyKey): unknown {
    if (key === "load") return load;
    const value: unknown = Reflect.get(store, key);
    // Methods may use private fields, which a proxy lacks.
    return typeof value === "function" && key !== "constructor" ? value.bind(store) : value;
  }

  // The target is a stand-in because a proxy may not replace a member of a frozen object.
  return new Proxy(Object.create(store), {
    get: (_, key) => get(key),
    set: (_, key, value) => Reflect.set(store, key, value),
    ownKeys: () => Reflect.ownKeys(store),
    getOwnPropertyDescriptor(_, key) {
      const own = Reflect.getOwnPropertyDescriptor(store, key);
      return own && { value: get(key), enumerable: own.enumerable, writable: true, configurable: true };
    },
  });
}
