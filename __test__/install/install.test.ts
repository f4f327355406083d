// The package as it is installed outside the checkout.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { folderWith, ROOT, scratch } from "../support/files";

// npm and cargo keep their settings under the home folder, which each test replaces. The product is not run with it.
// With the checkout's target folder, an install from git compiles only this crate.
const toolEnv = { ...process.env, CARGO_TARGET_DIR: join(ROOT, "target") };
const tool = (command, args, cwd) =>
  String(execFileSync(command, args, { cwd, env: toolEnv, stdio: ["ignore", "pipe", "inherit"] })).trim();

function install(spec) {
  const project = folderWith({ "package.json": "{}" });
  tool("npm", ["install", "--no-audit", "--no-fund", spec], project);
  cpSync(join(ROOT, "__test__/install/smoke.cjs"), join(project, "smoke.cjs"));
  return project;
}

function expectItWorks(project, env = process.env) {
  expect(String(execFileSync(process.execPath, ["smoke.cjs"], { cwd: project, env }))).toMatch(/^ok /);
  expect(
    String(execFileSync(join(project, "node_modules/.bin/threadmend"), ["--help"], { cwd: project, env })),
  ).toMatch(/^Usage: /);
}

function tarball() {
  const folder = scratch();
  return join(folder, tool("npm", ["pack", "--silent", "--pack-destination", folder], ROOT));
}

const binaryIn = (folder) => readdirSync(folder).find((name) => name.endsWith(".node"));

test("from npm pack's tarball", () => expectItWorks(install(tarball())));

test("with the binary where NAPI_RS_NATIVE_LIBRARY_PATH says", () => {
  const project = install(tarball());
  const installed = join(project, "node_modules/threadmend");
  const naming = (path) => ({ ...process.env, NAPI_RS_NATIVE_LIBRARY_PATH: path });
  const { stderr } = spawnSync(process.execPath, ["smoke.cjs"], { cwd: project, env: naming("moved.node") });
  expect(String(stderr)).toMatch(/unset NAPI_RS_NATIVE_LIBRARY_PATH.*ERR_NO_BINARY/s);
  renameSync(join(installed, binaryIn(installed)), join(project, "moved.node"));
  expectItWorks(project, naming("moved.node"));
});

test("from a git URL", () => expectItWorks(install(`git+${pathToFileURL(ROOT)}`)));
