// Checks that the package works under Jest, which runs a test in its own realm, with its own `require` and no
// `import()`.
import { spawnSync } from "node:child_process";
import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith, ROOT } from "../support/files";

test("every function works under Jest's default settings", () => {
  const project = folderWith({ "package.json": "{}" });
  // Copy the package, because Jest would follow a symlink out of node_modules and then transform it.
  for (const name of ["package.json", "dist", ...readdirSync(ROOT).filter((file) => file.endsWith(".node"))])
    cpSync(join(ROOT, name), join(project, "node_modules/threadmend", name), { recursive: true });
  cpSync(join(ROOT, "__test__/jest/exports.cjs"), join(project, "exports.test.js"));
  cpSync(join(ROOT, "examples/bricked"), join(project, "bricked"), { recursive: true });

  const jest = [join(ROOT, "node_modules/jest/bin/jest.js"), "--cacheDirectory", join(project, "cache")];
  const { status, stderr } = spawnSync(process.execPath, jest, { cwd: project, encoding: "utf8" });
  expect(status, stderr).toBe(0);
});
