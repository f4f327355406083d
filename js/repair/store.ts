// Repairs sessions that live in an Agent SDK SessionStore, on their way out of it.
import type { HealingOptions, HealingReport, SessionKey, ThreadmendError } from "../../index.js";
import * as check from "../arguments.js";
import { tell } from "../call.js";
import { native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { runYielding } from "../steps.js";
import { findingsOf, runOnLines, withRepairs } from "./in-memory.js";
import { ruleOptions } from "./options.js";
import { quoted, unresolvedOf } from "./remaining.js";
import { isSketchEnough, Sketcher } from "./sketch.js";

type Entries = readonly object[];
type Method = (...args: unknown[]) => unknown;

/** A proxy of `store` with another `load`. Methods set on the proxy, such as spies, leave `store` untouched. */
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

/** An error is saved as a reply, or as the output of a `/compact` that failed. */
function mayBeError(entry: {
  isApiErrorMessage?: unknown;
  content?: unknown;
  message?: { content?: unknown };
}): boolean {
  const output = entry?.content ?? entry?.message?.content;
  return (
    entry?.isApiErrorMessage === true || (typeof output === "string" && output.startsWith("<local-command-stderr>"))
  );
}

/** A failure of the host's own callback must not cost it the healed entries. */
function report(options: HealingOptions, what: HealingReport): void {
  const warn = (error: unknown): void => tell(options.log, "warn", `onRepair failed: ${error}`, { key: what.key });
  try {
    Promise.resolve(options.onRepair?.(what)).catch(warn);
  } catch (error) {
    warn(error);
  }
}

export function healingSessionStore<Store extends { load(key: SessionKey): Promise<Entries | null> }>(
  store: Store,
  options: HealingOptions = {},
): Store {
  check.withMethods(store, "store", ["load"]);
  const { log, timeoutMs } = check.callOptions(checkKeys("healingSessionStore", options));
  const { onRepair } = options;
  if (onRepair !== undefined && typeof onRepair !== "function") throw check.invalid("onRepair", "a function");
  const rules = ruleOptions({ limits: options.limits, skip: options.skip }, true);

  return withLoad(store, async (...args: Parameters<Store["load"]>): Promise<Entries | null> => {
    const entries = await store.load(...(args as [SessionKey]));
    if (!Array.isArray(entries)) return entries;
    const loaded: Entries = [...entries];
    const call = { log, timeoutMs };
    try {
      if (isSketchEnough(rules) && !loaded.some(mayBeError)) {
        const sketcher = new Sketcher();
        const isHealthy = await runOnLines(loaded, sketcher.draw, (job) => native.areEntriesHealthy(job, rules), call);
        if (isHealthy && (await runYielding(sketcher.leftOutOnlyBase64()))) return entries;
      }
      const whole = (entry: unknown): string => JSON.stringify(entry) ?? "null";
      const result = await runOnLines(loaded, whole, (job) => native.repairEntries(job, rules), call);
      const findings = await runYielding(findingsOf(result));
      const key = args[0] as SessionKey;
      const { isNew } = healed;
      const remaining = result.takeRemaining();
      const isErrorRepeated = remaining?.reason === "repeated";
      // A host of a store has no other sign that the session is still stuck, so a repeated error is unresolved here.
      const { unresolved } = isErrorRepeated ? { unresolved: quoted(remaining) } : unresolvedOf(remaining);
      if (findings.length > 0 || unresolved)
        report(options, { key, findings, isNew, isErrorRepeated, ...(unresolved && { unresolved }) });
      if (findings.length === 0) return entries;
      // A log gets no name from the conversation.
      const logged = findings.map(({ rule, line, uuid, detail }) => ({ rule, line, uuid, detail }));
      tell(log, "info", "healed a stored session", { key, isNew, findings: logged });
      return await runYielding(withRepairs(loaded, result));
    } catch (error) {
      const { code, message } = error as ThreadmendError;
      tell(log, "warn", `stored session loaded as it is: ${message}`, { code, key: args[0] });
      return entries;
    }
  });
}
