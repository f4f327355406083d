// Programs that some tests need, and that a small system such as Alpine lacks.
import { spawnSync } from "node:child_process";
import { TestRunner } from "vitest";

/** BusyBox's programs have no --version, and they also lack the other options that the tests use. */
export const isInstalled = (name) => spawnSync(name, ["--version"]).status === 0;

/** Skips the current test, and says that it lacks the program `name`. */
export function skipWithout(name) {
  const { name: title, context } = TestRunner.getCurrentTest();
  const reason = `"${title}" needs ${name}, which is not installed`;
  if (process.env.THREADMEND_NO_SKIPS) throw new Error(reason);
  process.stderr.write(`Skipped: ${reason}\n`);
  context.skip(reason);
}

/** Returns `name` if that program is installed, and otherwise skips the current test. */
export function program(name) {
  if (!isInstalled(name)) skipWithout(name);
  return name;
}
