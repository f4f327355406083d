// Builds the addon for this machine and bundles js/. It installs what it needs, so it works in a fresh clone.
//   npm run build -- [--profile <cargo profile>] [--unoptimised] [--js-only]
import { execFileSync, execSync } from "node:child_process";
import fs from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { BUNDLE } from "./bundle.mjs";
import { buildLibrary } from "./cargo.mjs";

const { values: options } = parseArgs({
  options: {
    profile: { type: "string", default: process.env.THREADMEND_PROFILE || "release" },
    unoptimised: { type: "boolean" },
    "js-only": { type: "boolean" },
  },
});

function installTools() {
  // Under `npm install --global .`, this npm would inherit `--global`.
  const install = "npm ci --ignore-scripts --include=dev --global=false --prefix .";
  // Standard output stays free for the caller: `npm pack --json` runs this.
  execSync(install, { stdio: ["ignore", 2, 2] });
}

/** Also writes js/binding.d.ts, the addon's types, which tsc holds js/ to. */
async function buildAddon() {
  // The demo runs for an instant. Only our own crate is affected, so the tests still share its dependencies.
  if (options.unoptimised) process.env.CARGO_PROFILE_DEV_OPT_LEVEL = "0";
  const { library, typesFolder } = buildLibrary(options.profile);
  const { generateTypeDef, parseTriple } = await import("@napi-rs/cli");

  const host = execFileSync("rustc", ["--print", "host-tuple"], { encoding: "utf8" }).trim();
  const addon = `threadmend.${parseTriple(host).platformArchABI}.node`;
  // Writing into a library would crash a process that has it loaded.
  fs.rmSync(addon, { force: true });
  fs.copyFileSync(library, addon);

  const { dts } = await generateTypeDef({ typeDefDir: typesFolder, constEnum: false, cwd: "." });
  fs.writeFileSync("js/binding.d.ts", dts);
}

async function bundle() {
  const { build } = await import("rolldown");
  await build(BUNDLE);
  fs.chmodSync("dist/cli.js", 0o755);
}

try {
  process.chdir(fileURLToPath(new URL("..", import.meta.url)));
  if (!fs.existsSync("node_modules/@napi-rs/cli")) installTools();
  if (!options["js-only"]) await buildAddon();
  await bundle();
} catch (error) {
  const isRustMissing = error instanceof Error && "code" in error && error.code === "ENOENT" && "spawnargs" in error;
  console.error(isRustMissing ? "Building threadmend needs Rust 1.94 or later: https://rustup.rs" : String(error));
  process.exit(1);
}
