// Installs the pinned Claude Code clients, then runs their tests with an empty environment and no network but
// loopback. Needs Linux, with iproute2.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";

/** One that is plain JavaScript, and a native one that works round some faults itself. */
const VERSIONS = ["2.1.112", "2.1.358"];

const folders = VERSIONS.map((version) => resolve("target/clients", version));
for (const [index, folder] of folders.entries()) {
  if (existsSync(join(folder, "node_modules/.package-lock.json"))) continue;
  const client = `@anthropic-ai/claude-code@${VERSIONS[index]}`;
  execFileSync("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder, client], {
    stdio: "inherit",
  });
}

const isolated = [process.getuid?.() === 0 ? "-n" : "-rn", "sh", "-c", 'ip link set lo up && exec env -i "$@"', "sh"];
const environment = [
  "PATH=/usr/bin:/bin",
  "NO_COLOR=1",
  `THREADMEND_CLIENTS=${folders.join(":")}`,
  `THREADMEND_TRANSCRIPTS=${process.env.THREADMEND_TRANSCRIPTS ?? ""}`,
];
const vitest = [
  process.execPath,
  "node_modules/vitest/vitest.mjs",
  "run",
  "--project",
  "client",
  ...process.argv.slice(2),
];
process.exitCode = spawnSync("unshare", [...isolated, ...environment, ...vitest], { stdio: "inherit" }).status ?? 1;
