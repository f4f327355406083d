// The package as it is installed outside the checkout.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { folderWith, ROOT, scratch } from "../support/files";

// npm and cargo keep their settings under the home folder, which each test replaces. The product is not run with it.
const toolEnv = { ...process.env, CARGO_TARGET_DIR: join(ROOT, "target") };
const tool = (command, args, cwd) =>
  String(execFileSync(command, args, { cwd, env: toolEnv, stdio: ["ignore", "pipe", "inherit"] })).trim();

function install(spec) {
  const project = folderWith({ "package.json": "{}" });
  tool("npm", ["install", "--no-audit", "--no-fund", spec], project);
  cpSync(join(ROOT, "__test__/install/smoke.cjs"), join(project, "smoke.cjs"));
  return project;
}

function expectItWorks(project) {
  expect(String(execFileSync(process.execPath, ["smoke.cjs"], { cwd: project }))).toMatch(/^ok /);
  expect(String(execFileSync(join(project, "node_modules/.bin/threadmend"), ["--help"]))).toMatch(/^Usage: /);
}

function tarball() {
  const folder = scratch();
  return join(folder, tool("npm", ["pack", "--silent", "--pack-destination", folder], ROOT));
}

test("from npm pack's tarball", () => expectItWorks(install(tarball())));

test("with the binary in its platform package", () => {
  const project = install(tarball());
  const binary = readdirSync(join(project, "node_modules/threadmend")).find((name) => name.endsWith(".node"));
  const platform = binary.split(".")[1];
  cpSync(join(ROOT, "npm", platform), join(project, `node_modules/threadmend-${platform}`), { recursive: true });
  renameSync(
    join(project, "node_modules/threadmend", binary),
    join(project, `node_modules/threadmend-${platform}`, binary),
  );
  expectItWorks(project);
});

test("from a git URL", () => expectItWorks(install(`git+${pathToFileURL(ROOT)}`)));
