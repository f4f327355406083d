// Publishes the tarballs of one version. It can be run again after it has stopped halfway, and needs only Node, npm and tar.
//   node scripts/publish.mjs <version> <folder of tarballs> [most seconds to wait]
//
// npm scans a new version before it serves it, which can take over an hour, and an install silently skips an optional
// package that it cannot get. So the root package is published only when every platform package can be downloaded.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const LONGEST_PAUSE_MS = 60_000;

const [version = "", folder = "", waitSeconds = String(4 * 3600), ...extra] = process.argv.slice(2);
if (!/^\d+\.\d+\.\d+/.test(version) || !fs.existsSync(folder) || !/^\d+$/.test(waitSeconds) || extra.length > 0) {
  console.error("Usage: node scripts/publish.mjs <version> <folder of tarballs> [most seconds to wait]");
  process.exit(2);
}

/** @param {string} name */
function tarballOf(name) {
  const path = resolve(folder, `${name.replace("@", "").replace("/", "-")}-${version}.tgz`);
  if (!fs.existsSync(path)) throw new Error(`${path} is missing, so nothing was published.`);
  return path;
}

/** @param {string} name */
function manifestOf(name) {
  const manifest = JSON.parse(String(execFileSync("tar", ["-xOf", tarballOf(name), "package/package.json"])));
  if (manifest.private) throw new Error(`${name} is not a release build, so nothing was published.`);
  return manifest;
}

/**
 * Downloads the package as an install would, with an empty cache. Throws if that is not our tarball, because the
 * packages of one version must all come from one build.
 * @param {string} name
 */
function isInstallable(name) {
  const scratch = fs.mkdtempSync(join(tmpdir(), "threadmend-publish-"));
  const args = ["pack", `${name}@${version}`, "--cache", scratch, "--pack-destination", scratch];
  const { status } = spawnSync("npm", args, { stdio: "ignore" });
  const ours = tarballOf(name);
  const served = status === 0 ? fs.readFileSync(join(scratch, basename(ours))) : undefined;
  fs.rmSync(scratch, { recursive: true });
  if (served && !served.equals(fs.readFileSync(ours)))
    throw new Error(`${name}@${version} was published with other contents. Release a new version instead.`);
  return served !== undefined;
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
  const deadline = Date.now() + Number(waitSeconds) * 1000;
  let missing = names;
  for (let pause = 1000; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    missing = missing.filter((name) => !isInstallable(name));
    if (missing.length === 0) return;
    if (Date.now() >= deadline)
      throw new Error(`The registry does not serve ${missing.join(", ")} yet. Run this again later.`);
    console.log(`Waiting for the registry to serve ${missing.join(", ")}.`);
    await sleep(pause);
  }
}

try {
  const root = manifestOf("threadmend");
  const platforms = Object.keys(root.optionalDependencies);
  // All tarballs must be in order before the first one is published.
  for (const name of platforms) manifestOf(name);
  for (const name of platforms) publish(name);
  await waitFor(platforms);
  publish(root.name);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
