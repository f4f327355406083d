// Skips tests that need a program which a small system, such as Alpine, may lack.
import { spawnSync } from "node:child_process";
import { TestRunner } from "vitest";

/** Returns `name` if that program is installed. Otherwise it skips the current test, and says why. */
export function program(name) {
  // BusyBox's programs have no --version, and also lack the other options that the tests use.
  if (spawnSync(name, ["--version"]).status === 0) return name;
  const { name: title, context } = TestRunner.getCurrentTest();
  const reason = `"${title}" needs ${name}, which is not installed`;
  if (process.env.THREADMEND_NO_SKIPS) throw new Error(reason);
  process.stderr.write(`Skipped: ${reason}\n`);
  context.skip(reason);
}
