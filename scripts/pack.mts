// Builds platform packages and packs them, with the root package, into release/. docs/releasing.md has the tools.
//   npm run pack:platforms -- [platform or Rust target ...]
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { packPlatform, packRoot, type Target, targets } from "./packages.mjs";

const OLDEST_GLIBC = "2.17";
const OLDEST_MACOS = "11.0";
const RELEASE = "release";
const PROFILE = process.env.THREADMEND_PROFILE || "release";
/** npm refuses to publish a private package, so only a release build can get out. */
const GUARD = PROFILE === "release" ? {} : { private: true };

function targetNamed(name: string): Target {
  const target = targets.find(({ triple, platformArchABI }) => name === triple || name === platformArchABI);
  if (!target) throw new Error(`the platforms are ${targets.map((it) => it.platformArchABI).join(", ")}`);
  return target;
}

/**
 * napi looks for the library in a folder named after the profile. Cargo builds `dev` in `debug/`, and its `test` and
 * `bench` are `dev` and `release` under other names.
 */
function profileFlags(): string[] {
  if (PROFILE === "dev" || PROFILE === "test") return [];
  return ["--profile", PROFILE === "bench" ? "release" : PROFILE];
}

function build({ triple, abi }: Target, folder: string): void {
  const hasStd = fs.existsSync(String(execFileSync("rustc", ["--print", "target-libdir", "--target", triple])).trim());
  const buildStd = hasStd ? {} : { RUSTC_BOOTSTRAP: "1", CARGO_UNSTABLE_BUILD_STD: "std,panic_unwind" };
  const args = [
    ["node_modules/@napi-rs/cli/dist/cli.js", "build", "--platform", "--binary-only", "--output-dir", folder],
    ["--target", abi === "gnu" ? `${triple}.${OLDEST_GLIBC}` : triple],
    // Zig compiles and links for other systems, and against an older glibc than this machine's.
    process.platform === "linux" ? ["--cross-compile"] : [],
    profileFlags(),
    ["--", "--locked"],
  ];
  const env = { ...process.env, ...buildStd, MACOSX_DEPLOYMENT_TARGET: OLDEST_MACOS };
  execFileSync(process.execPath, args.flat(), { stdio: "inherit", env });
}

const named = process.argv.slice(2).map(targetNamed);
const buildable = targets.filter(({ platform }) =>
  process.platform === "linux" ? platform !== "win32" : platform === process.platform,
);
for (const target of named.length > 0 ? named : buildable)
  packPlatform(target, RELEASE, (folder) => build(target, folder), GUARD);
packRoot(RELEASE, GUARD);
