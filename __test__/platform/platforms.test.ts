// Tests the platform packages in npm/, and the loader that picks one.
import { spawnSync } from "node:child_process";
import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { NapiCli } from "@napi-rs/cli";
import { expect, test } from "vitest";
import { contentsOf, folderWith, read, ROOT } from "../support/files";

const PLATFORMS = readdirSync(join(ROOT, "npm"));
const manifestOf = (platform) => JSON.parse(read(ROOT, "npm", platform, "package.json"));

test("npm/ is what `napi create-npm-dirs` writes from package.json", async () => {
  const cwd = folderWith({ "package.json": read(ROOT, "package.json") });
  await new NapiCli().createNpmDirs({ cwd });
  expect(contentsOf(join(ROOT, "npm"))).toEqual(contentsOf(join(cwd, "npm")));
});

test("the crate has the package's version", () => {
  expect(read(ROOT, "Cargo.toml")).toContain(`\nversion = "${JSON.parse(read(ROOT, "package.json")).version}"\n`);
});

/** Loads the package next to `files`, in a process that pretends to run on another platform. */
function load(files, { os = process.platform, cpu = process.arch, maps = undefined } = {}) {
  const project = folderWith(files);
  cpSync(join(ROOT, "dist"), join(project, "dist"), { recursive: true });
  const script = `const fs = require("node:fs"), { readFileSync } = fs, { os, cpu, maps } = JSON.parse(process.argv[1]);
    Object.defineProperties(process, { platform: { value: os }, arch: { value: cpu } });
    if (maps !== undefined) fs.readFileSync = (path, how) => (path === "/proc/self/maps" ? maps : readFileSync(path, how));
    try { require("./dist"); } catch ({ code, message }) { console.log(code, message); }`;
  const args = ["-e", script, JSON.stringify({ os, cpu, maps })];
  return spawnSync(process.execPath, args, { cwd: project, encoding: "utf8" }).stdout;
}

const MAPS = {
  glibc: "7f00-7f01 r-xp 00000000 08:01 12 /usr/lib/x86_64-linux-gnu/libc.so.6\n",
  musl: "7f00-7f01 r-xp 00000000 08:01 12 /lib/ld-musl-x86_64.so.1\n7f02-7f03 r-xp 00000000 08:01 13 /lib/libgcompat.so.0\n",
};

/** A stub for every platform package. Each prints its platform instead of loading an addon. */
const ALL_INSTALLED = Object.fromEntries(
  PLATFORMS.map((platform) => [
    `node_modules/${manifestOf(platform).name}/index.js`,
    `require("node:fs").writeSync(1, "${platform}"); process.exit();`,
  ]),
);

test.each(PLATFORMS)("with every package installed, %s loads its own first", (platform) => {
  const { os, cpu, libc = ["glibc"] } = manifestOf(platform);
  expect(load(ALL_INSTALLED, { os: os[0], cpu: cpu[0], maps: MAPS[libc[0]] })).toBe(platform);
});

test.runIf(process.platform === "linux")("the loader asks Node for the libc if /proc does not show it", () => {
  expect(load(ALL_INSTALLED, { maps: "" })).toBe(load(ALL_INSTALLED));
});

test("a missing binary gives an error that says how to install one", () => {
  expect(load({})).toMatch(/^ERR_NO_BINARY threadmend has no addon .* Install it again/);
});

test("a binary that fails to load gives an error that says why", () => {
  const files = { "threadmend.darwin-arm64.node": "not a library" };
  expect(load(files, { os: "darwin", cpu: "arm64" })).toMatch(/^ERR_NO_BINARY threadmend could not load its addon/);
});
