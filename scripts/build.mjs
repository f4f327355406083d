// Builds the addon for this machine and bundles js/. It installs what it needs, so it works in a fresh clone.
//   npm run build -- [--js-only]
import { execFileSync, execSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
// Standard output stays free for the caller: `npm pack --json` runs this.
/** @type {import("node:child_process").ExecSyncOptions} */
const options = { cwd: root, stdio: ["ignore", 2, 2] };

/** Also writes js/binding.d.ts, the addon's types, which tsc holds js/ to. */
function buildAddon() {
  const profile = process.env.THREADMEND_PROFILE ?? "release";
  const napi = join(root, "node_modules/@napi-rs/cli/dist/cli.js");
  const output = ["--platform", "--no-js", "--no-const-enum", "--dts", "js/binding.d.ts"];
  execFileSync("cargo", ["--version"], { stdio: "ignore" });
  execFileSync(process.execPath, [napi, "build", ...output, "--profile", profile, "--", "--locked"], options);
}

/** Each file that Node requires costs about half a millisecond, which is most of the time that loading takes. */
async function bundle() {
  const { build } = await import("rolldown");
  await build({
    cwd: root,
    input: { index: "js/index.ts", promises: "js/promises.ts", cli: "js/cli/main.ts" },
    external: /^@?threadmend/,
    platform: "node",
    transform: { target: "node20" },
    output: { dir: join(root, "dist"), cleanDir: true, format: "cjs", strict: true, chunkFileNames: "[name].chunk.js" },
  });
  chmodSync(join(root, "dist/cli.js"), 0o755);
}

try {
  // Under `npm install --global .`, this npm would inherit `--global`.
  const install = "npm ci --ignore-scripts --include=dev --global=false --prefix .";
  if (!existsSync(join(root, "node_modules/@napi-rs/cli"))) execSync(install, options);
  if (!process.argv.includes("--js-only")) buildAddon();
  await bundle();
} catch (error) {
  const isRustMissing = error instanceof Error && "code" in error && error.code === "ENOENT" && "spawnargs" in error;
  console.error(isRustMissing ? "Building threadmend needs Rust 1.94 or later: https://rustup.rs" : String(error));
  process.exit(1);
}
