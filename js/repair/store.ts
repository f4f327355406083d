// Wraps an Agent SDK SessionStore so that each session is repaired in memory when it is loaded.
import type { HealingOptions, HealingReport, SessionKey, ThreadmendError } from "../../index.js";
import * as check from "../arguments.js";
import { logSafely } from "../call.js";
import { checkKeys } from "../option-keys.js";
import { runYielding } from "../steps.js";
import { findingsOf, repairInMemory, withRepairs } from "./in-memory.js";
import { ruleOptions } from "./options.js";
import { toUnresolved, unresolvedOf } from "./remaining.js";

type Entries = readonly object[];
type Method = (...args: unknown[]) => unknown;

/**
 * Returns a proxy of `store` with a different `load`. Setting a method on it, such as a spy, does not change `store`.
 */
function withLoad<Store extends object>(store: Store, load: unknown): Store {
  const own = Object.create(Object.getPrototypeOf(store)) as object;
  Object.defineProperty(own, "load", { value: load, writable: true, configurable: true, enumerable: true });
  const bound = new WeakMap<Method, Method>();

  function get(key: PropertyKey): unknown {
    if (Object.hasOwn(own, key)) return Reflect.get(own, key);
    const value: unknown = Reflect.get(store, key);
    if (typeof value !== "function" || key === "constructor") return value;
    // Methods are bound to the store, since they may use private fields, which a proxy lacks.
    if (!bound.has(value as Method)) bound.set(value as Method, value.bind(store));
    return bound.get(value as Method);
  }

  function set(key: PropertyKey, value: unknown): boolean {
    // Data is set on the store itself, so that its own methods see it.
    if (typeof value !== "function" && !Object.hasOwn(own, key)) return Reflect.set(store, key, value);
    return Reflect.defineProperty(own, key, { value, writable: true, configurable: true, enumerable: true });
  }

  return new Proxy(own, {
    get: (_, key) => get(key),
    set: (_, key, value) => set(key, value),
    has: (_, key) => key in own || key in store,
    ownKeys: () => [...new Set([...Reflect.ownKeys(store), ...Reflect.ownKeys(own)])],
    getOwnPropertyDescriptor(_, key) {
      if (Object.hasOwn(own, key)) return Reflect.getOwnPropertyDescriptor(own, key);
      const theirs = Reflect.getOwnPropertyDescriptor(store, key);
      return theirs && { value: get(key), enumerable: theirs.enumerable, writable: true, configurable: true };
    },
  }) as Store;
}

/** Calls `onRepair`. An error in that callback is only logged, so that the host still gets the repaired entries. */
function notifyHost(options: HealingOptions, report: HealingReport): void {
  const warn = (error: unknown): void =>
    logSafely(options.log, "warn", `onRepair failed: ${error}`, { key: report.key });
  try {
    Promise.resolve(options.onRepair?.(report)).catch(warn);
  } catch (error) {
    warn(error);
  }
}

export function healingSessionStore<Store extends { load(key: SessionKey): Promise<Entries | null> }>(
  store: Store,
  options: HealingOptions = {},
): Store {
  check.withMethods(store, "store", ["load"]);
  const { log, timeoutMs } = checkKeys("healingSessionStore", options);
  const { onRepair } = options;
  if (onRepair !== undefined && typeof onRepair !== "function") throw check.invalid("onRepair", "a function");
  const rules = ruleOptions({ limits: options.limits, skip: options.skip }, true);

  return withLoad(store, async (...args: Parameters<Store["load"]>): Promise<Entries | null> => {
    const entries = await store.load(...(args as [SessionKey]));
    if (!Array.isArray(entries)) return entries;
    const loaded: Entries = [...entries];
    try {
      const result = await repairInMemory(
        loaded,
        { isStore: true, rules, serialise: (entry, _, stringify) => stringify(entry) ?? "null" },
        { log, timeoutMs },
      );
      if (!result) return entries;
      const findings = await runYielding(findingsOf(result));
      const key = args[0] as SessionKey;
      const { isNew } = result;
      const remaining = result.takeRemaining();
      const isErrorRepeated = remaining?.reason === "repeated";
      // A repeated error counts as unresolved here, because the host has no other way to learn that the session is
      // stuck.
      const { unresolved } = isErrorRepeated ? { unresolved: toUnresolved(remaining) } : unresolvedOf(remaining);
      if (findings.length > 0 || unresolved)
        notifyHost(options, { key, findings, isNew, isErrorRepeated, ...(unresolved && { unresolved }) });
      if (findings.length === 0) return entries;
      // Log only these fields, because the others can hold names from the conversation.
      const logged = findings.map(({ rule, line, uuid, detail }) => ({ rule, line, uuid, detail }));
      logSafely(log, "info", "healed a stored session", { key, isNew, findings: logged });
      return await runYielding(withRepairs(loaded, result));
    } catch (error) {
      const { code, message } = error as ThreadmendError;
      logSafely(log, "warn", `stored session loaded as it is: ${message}`, { code, key: args[0] });
      return entries;
    }
  });
}
