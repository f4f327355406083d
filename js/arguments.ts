// Validates the arguments of the public functions. Each check returns the value, or throws a TypeError that names the
// argument.
import { resolve } from "node:path";
import type { CallOptions } from "../index.js";

export function invalid(name: string, expected: string): TypeError {
  return Object.assign(new TypeError(`${name} must be ${expected}`), { code: "ERR_INVALID_ARG_VALUE" });
}

export function string(value: unknown, name: string): string {
  if (typeof value !== "string") throw invalid(name, "a string");
  return value;
}

export function path(value: unknown, name: string): string {
  if (typeof value !== "string" || value === "" || value.includes("\0")) throw invalid(name, "a path");
  return value;
}

/** Checks an optional path, and makes it absolute. */
export function absolutePath(value: unknown, name: string): string | undefined {
  return value === undefined ? undefined : resolve(path(value, name));
}

export function object<T>(value: T, name: string): T & object {
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw invalid(name, "an object");
  return value;
}

export function withMethods<T>(value: T, name: string, methods: (keyof NonNullable<T> & string)[]): NonNullable<T> {
  if (!value || methods.some((method) => typeof value[method] !== "function")) {
    throw invalid(name, `an object with ${methods.map((method) => `${method}()`).join(" and ")}`);
  }
  return value;
}

export function integer(value: unknown, name: string, least: number): number {
  if (!Number.isInteger(value) || (value as number) < least) throw invalid(name, `a whole number from ${least} up`);
  return Math.min(value as number, Number.MAX_SAFE_INTEGER);
}

/** Checks an optional upper limit. `Infinity` becomes the largest number that the addon takes, which nothing reaches. */
export function bound(value: unknown, name: string, least: number): number | undefined {
  if (value === undefined) return undefined;
  return Math.min(value === Infinity ? value : integer(value, name, least), 2 ** 32 - 1);
}

export function flag(value: unknown, name: string, otherwise = false): boolean {
  if (value !== undefined && typeof value !== "boolean") throw invalid(name, "true or false");
  return value ?? otherwise;
}

export function choice<const T extends string>(value: unknown, name: string, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  throw invalid(name, `one of ${choices.map((one) => `"${one}"`).join(", ")}`);
}

/** Works like `choice`, but also accepts `undefined`. */
export function oneOf<const T extends string>(value: unknown, name: string, choices: readonly T[]): T | undefined {
  return value === undefined ? undefined : choice(value, name, choices);
}

export function json(value: unknown, name: string, serialise: (value: unknown) => string = JSON.stringify): string {
  try {
    return serialise(value);
  } catch (cause) {
    throw Object.assign(invalid(name, "something that JSON can hold"), { cause });
  }
}

export function callOptions({ timeoutMs, signal, log }: CallOptions): CallOptions {
  if (timeoutMs !== undefined && !(typeof timeoutMs === "number" && timeoutMs > 0))
    throw invalid("timeoutMs", "a positive number");
  if (signal != null && typeof signal.throwIfAborted !== "function") throw invalid("signal", "an AbortSignal");
  if (log != null) withMethods(log, "log", ["info", "warn"]);
  return { timeoutMs, signal, log };
}
