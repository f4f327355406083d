// Builds the addon for this machine and bundles js/. It installs what it needs, so it works in a fresh clone.
import { execFileSync, execSync } from "node:child_process";
import { chmodSync, copyFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
// Standard output stays free for the caller: `npm pack --json` runs this.
/** @type {import("node:child_process").ExecSyncOptions} */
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

/** Each file that Node requires costs about half a millisecond, which is most of the time that loading takes. */
async function bundle() {
  const { build } = await import("rolldown");
  await build({
    cwd: root,
    input: { index: "js/index.ts", promises: "js/promises.ts", cli: "js/cli/main.ts" },
    external: /^threadmend/,
    platform: "node",
    transform: { target: "node20" },
    output: { dir: join(root, "dist"), cleanDir: true, format: "cjs", strict: true, chunkFileNames: "[name].chunk.js" },
  });
  chmodSync(join(root, "dist/cli.js"), 0o755);
}

try {
  if (!existsSync(join(root, "node_modules/rolldown"))) execSync("npm ci --ignore-scripts --include=dev", options);
  const addon = join(root, `threadmend.${platformName()}.node`);
  const library = buildAddon();
  // Writing over a loaded library would crash the process that has it.
  rmSync(addon, { force: true });
  copyFileSync(library, addon);
  await bundle();
} catch (error) {
  const isRustMissing = error instanceof Error && "code" in error && error.code === "ENOENT" && "spawnargs" in error;
  console.error(isRustMissing ? "Building threadmend needs Rust 1.94 or later: https://rustup.rs" : String(error));
  process.exit(1);
}
