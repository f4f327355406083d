// Builds platform packages and packs them, with the root package, into release/. docs/releasing.md has the tools.
//   npm run pack:platforms -- [platform or Rust target ...]
import { execFileSync, execSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { readNapiConfig } from "@napi-rs/cli";

const OLDEST_GLIBC = "2.17";
const OLDEST_MACOS = "11.0";
const RELEASE = "release";
const PROFILE = process.env.THREADMEND_PROFILE || "release";
const ROOT_FILES = ["dist", "index.d.ts", "promises.d.ts", "README.md"];

const { targets, packageName, packageJson: root } = await readNapiConfig("package.json");
type Target = (typeof targets)[number];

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

function pack(folder: string, manifest: object): void {
  // npm checks provenance against this.
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: path } = process.env;
  const origin = path ? { repository: { type: "git", url: `git+${server}/${path}.git` } } : {};
  // npm refuses to publish a private package, so only a release build can get out.
  const guard = PROFILE === "release" ? {} : { private: true };
  fs.writeFileSync(join(folder, "package.json"), `${JSON.stringify({ ...manifest, ...origin, ...guard }, null, 2)}\n`);
  fs.copyFileSync("LICENSE", join(folder, "LICENSE"));
  execSync("npm pack --silent --pack-destination ..", { cwd: folder, stdio: "inherit" });
}

function packPlatform(target: Target): void {
  const folder = join(RELEASE, target.platformArchABI);
  fs.rmSync(folder, { recursive: true, force: true });
  fs.cpSync(join("npm", target.platformArchABI), folder, { recursive: true });
  build(target, folder);
  pack(folder, JSON.parse(fs.readFileSync(join(folder, "package.json"), "utf8")));
}

function packRoot(): void {
  const folder = join(RELEASE, "root");
  fs.rmSync(folder, { recursive: true, force: true });
  for (const name of ROOT_FILES) fs.cpSync(name, join(folder, name), { recursive: true });
  // In the checkout's own manifest, packages that are not yet published would make `npm ci` fail.
  const optionalDependencies = Object.fromEntries(
    targets.map(({ platformArchABI }) => [`${packageName}-${platformArchABI}`, root.version]),
  );
  pack(folder, { ...root, files: ROOT_FILES, scripts: undefined, devDependencies: undefined, optionalDependencies });
}

const named = process.argv.slice(2).map(targetNamed);
const buildable = targets.filter(({ platform }) =>
  process.platform === "linux" ? platform !== "win32" : platform === process.platform,
);
for (const target of named.length > 0 ? named : buildable) packPlatform(target);
packRoot();
