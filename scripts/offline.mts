// Installs the pinned Claude Code and Codex clients, then runs their tests with an empty environment and no network
// but loopback. Needs Linux, with iproute2.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { buildInspector } from "./cargo.mjs";

/** One that is plain JavaScript, and a native one that works round some faults itself. */
const CLAUDE_VERSIONS = ["2.1.112", "2.1.358"];
/** One that saves tools' outputs whole, and one that numbers its records and runs a daemon. */
const CODEX_VERSIONS = ["0.98.0", "0.177.4"];

function install(client: string, name: string): string {
  const folder = resolve("target/clients", name);
  if (!existsSync(join(folder, "node_modules/.package-lock.json"))) {
    execFileSync("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder, client], {
      stdio: "inherit",
    });
  }
  return folder;
}

const folders = CLAUDE_VERSIONS.map((version) => install(`@anthropic-ai/claude-code@${version}`, version));
const codex = CODEX_VERSIONS.map((version) => install(`@openai/codex@${version}`, `codex-${version}`));

const isolated = [process.getuid?.() === 0 ? "-n" : "-rn", "sh", "-c", 'ip link set lo up && exec env -i "$@"', "sh"];
const environment = [
  "PATH=/usr/bin:/bin",
  "NO_COLOR=1",
  `THREADMEND_CLIENTS=${folders.join(":")}`,
  `THREADMEND_CODEX=${codex.join(":")}`,
  `THREADMEND_INSPECTOR=${buildInspector()}`,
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
