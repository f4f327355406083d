// Builds the addon for this machine and compiles js/. It installs what it needs, so it works in a fresh clone.
import { execFileSync, execSync } from "node:child_process";
import { chmodSync, copyFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const tsc = join(root, "node_modules/typescript/bin/tsc");
// Standard output stays free for the caller: `npm pack --json` runs this.
/** @type {import("node:child_process").ExecSyncOptions & import("node:child_process").ExecFileSyncOptions} */
const options = { cwd: root, stdio: ["ignore", 2, 2] };

/** @returns {string} The path of the library that cargo built. */
function buildAddon() {
  const profile = process.env.THREADMEND_PROFILE ?? "release";
  const args = ["build", "--locked", "--profile", profile, "--message-format", "json-render-diagnostics"];
  const output = execFileSync("cargo", args, { cwd: root, stdio: ["ignore", "pipe", 2], maxBuffer: Infinity });
  /** @type {{ target?: { name: string }, filenames?: string[] }[]} */
  const messages = String(output)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const files = messages.flatMap(({ target, filenames }) => (target?.name === "threadmend" && filenames) || []);
  const library = files.find((file) => /\.(so|dylib|dll)$/.test(file));
  if (!library) throw new Error("cargo built no library");
  return library;
}

/** @returns {string} The same name as js/platform.ts looks for. */
function platformName() {
  const host = String(execFileSync("rustc", ["-vV"])).match(/^host: (.*)$/m)?.[1] ?? "";
  const abi = host.match(/-(gnu|musl|msvc)$/)?.[0] ?? "";
  return `${process.platform}-${process.arch}${abi}`;
}

try {
  if (!existsSync(tsc)) execSync("npm ci --ignore-scripts --include=dev", options);
  const addon = join(root, `threadmend.${platformName()}.node`);
  const library = buildAddon();
  // Writing over a loaded library would crash the process that has it.
  rmSync(addon, { force: true });
  copyFileSync(library, addon);
  rmSync(join(root, "dist"), { recursive: true, force: true });
  execFileSync(process.execPath, [tsc, "-p", "tsconfig.build.json"], options);
  chmodSync(join(root, "dist/cli/main.js"), 0o755);
} catch (error) {
  const isRustMissing = error instanceof Error && "code" in error && error.code === "ENOENT" && "spawnargs" in error;
  console.error(isRustMissing ? "Building threadmend needs Rust 1.94 or later: https://rustup.rs" : String(error));
  process.exit(1);
}
