// Publishes the tarballs of one version. It can be run again after it has stopped halfway, and needs only Node, npm and tar.
//   node scripts/publish.mjs <version> <folder of tarballs> [--wait-seconds n]
//
// npm scans a new version before it serves it, which can take over an hour, and an install silently skips an optional
// package that it cannot get. So the root package is published only when every platform package can be downloaded.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";

const LONGEST_PAUSE_MS = 60_000;

const { values, positionals } = parseArgs({
  options: { "wait-seconds": { type: "string", default: String(4 * 3600) } },
  allowPositionals: true,
});
const [version = "", folder = "."] = positionals;

/** @param {string} name */
function tarballOf(name) {
  const path = resolve(folder, `${name.replace("@", "").replace("/", "-")}-${version}.tgz`);
  if (!fs.existsSync(path)) throw new Error(`${path} is missing, so nothing was published.`);
  return path;
}

/**
 * Downloads the package as an install would, with an empty cache.
 * @param {string} name
 */
function isInstallable(name) {
  const scratch = fs.mkdtempSync(join(tmpdir(), "threadmend-publish-"));
  const args = ["pack", `${name}@${version}`, "--cache", scratch, "--pack-destination", scratch];
  const { status } = spawnSync("npm", args, { stdio: "ignore" });
  fs.rmSync(scratch, { recursive: true });
  return status === 0;
}

/** @param {string} name */
function publish(name) {
  if (isInstallable(name)) return console.log(`${name}@${version} is published already.`);
  // A prerelease must not become what a plain `npm install` gets.
  const args = ["publish", tarballOf(name), "--access", "public", "--tag", version.includes("-") ? "next" : "latest"];
  // npm may ask for a one-time password on the terminal.
  const { status, stderr } = spawnSync("npm", args, { stdio: ["inherit", "inherit", "pipe"], encoding: "utf8" });
  if (status === 0) return;
  if (!/cannot publish over|EPUBLISHCONFLICT|already present/i.test(stderr))
    throw new Error(`${stderr}\n${name} was not published. Fix the cause, and run this again.`);
  console.log(`${name}@${version} is published already, but the registry does not serve it yet.`);
}

/** @param {string[]} names */
async function waitFor(names) {
  const deadline = Date.now() + Number(values["wait-seconds"]) * 1000;
  let missing = names;
  for (let pause = 1000; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    missing = missing.filter((name) => !isInstallable(name));
    if (missing.length === 0) return;
    if (!(Date.now() < deadline))
      throw new Error(`The registry does not serve ${missing.join(", ")} yet. Run this again later.`);
    console.log(`Waiting for the registry to serve ${missing.join(", ")}.`);
    await sleep(pause);
  }
}

try {
  const root = JSON.parse(String(execFileSync("tar", ["-xOf", tarballOf("threadmend"), "package/package.json"])));
  const platforms = Object.keys(root.optionalDependencies);
  // All tarballs must be there before the first one is published.
  for (const name of platforms) tarballOf(name);
  for (const name of platforms) publish(name);
  await waitFor(platforms);
  publish(root.name);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
