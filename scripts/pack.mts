// Builds platform packages and packs them, with the root package, into release/. docs/releasing.md has the tools.
//   npm run pack:platforms -- [platform ...]
import { execFileSync, execSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";

const TARGETS: Record<string, string> = {
  "linux-x64-gnu": "x86_64-unknown-linux-gnu",
  "linux-arm64-gnu": "aarch64-unknown-linux-gnu",
  "linux-x64-musl": "x86_64-unknown-linux-musl",
  "linux-arm64-musl": "aarch64-unknown-linux-musl",
  "darwin-x64": "x86_64-apple-darwin",
  "darwin-arm64": "aarch64-apple-darwin",
  "win32-x64-msvc": "x86_64-pc-windows-msvc",
  "win32-arm64-msvc": "aarch64-pc-windows-msvc",
};
const LIBRARIES: Record<string, string> = {
  linux: "libthreadmend.so",
  darwin: "libthreadmend.dylib",
  win32: "threadmend.dll",
};
const OLDEST_GLIBC = "2.17";
const OLDEST_MACOS = "11.0";

const manifestOf = (folder: string): { name: string; version: string } =>
  JSON.parse(fs.readFileSync(join(folder, "package.json"), "utf8"));
const root = manifestOf(".");

/** Returns the library's path. */
function build(platform: string, target: string): string {
  const [os = ""] = platform.split("-");
  const targetDir = process.env.CARGO_TARGET_DIR ?? "target";
  const hasStd = fs.existsSync(String(execFileSync("rustc", ["--print", "target-libdir", "--target", target])).trim());
  const buildStd = hasStd ? {} : { RUSTC_BOOTSTRAP: "1", CARGO_UNSTABLE_BUILD_STD: "std,panic_unwind" };
  // Zig links for other systems, and against an older glibc than this machine's.
  const command = process.platform === "linux" ? "zigbuild" : "build";
  execFileSync(
    "cargo",
    [command, "--locked", "--release", "--target", target.endsWith("-gnu") ? `${target}.${OLDEST_GLIBC}` : target],
    {
      stdio: "inherit",
      env: { ...process.env, ...buildStd, MACOSX_DEPLOYMENT_TARGET: OLDEST_MACOS },
    },
  );
  return join(targetDir, target, "release", LIBRARIES[os] ?? "");
}

/** `files` maps each name in the package to its source. */
function pack(manifest: { name: string; [field: string]: unknown }, files: Record<string, string>): void {
  const folder = join("release", manifest.name);
  fs.rmSync(folder, { recursive: true, force: true });
  for (const [name, source] of Object.entries({ ...files, LICENSE: "LICENSE" }))
    fs.cpSync(source, join(folder, name), { recursive: true });
  // npm checks provenance against this.
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: path } = process.env;
  const repository = path && { type: "git", url: `git+${server}/${path}.git` };
  fs.writeFileSync(join(folder, "package.json"), `${JSON.stringify({ ...manifest, repository }, null, 2)}\n`);
  execSync("npm pack --silent --pack-destination ..", { cwd: folder, stdio: "inherit" });
}

const named = process.argv.slice(2);
for (const platform of named.length > 0 ? named : Object.keys(TARGETS).filter((name) => !name.startsWith("win32"))) {
  const target = TARGETS[platform];
  if (!target) throw new Error(`the platforms are ${Object.keys(TARGETS).join(", ")}`);
  pack(
    { ...manifestOf(join("npm", platform)), version: root.version },
    { [`threadmend.${platform}.node`]: build(platform, target) },
  );
}

// In the checkout's own manifest, packages that are not yet published would make `npm ci` fail.
const optionalDependencies = Object.fromEntries(
  Object.keys(TARGETS).map((platform) => [`threadmend-${platform}`, root.version]),
);
const shipped = ["dist", "index.d.ts", "promises.d.ts", "README.md"];
pack(
  { ...root, files: shipped, scripts: undefined, devDependencies: undefined, optionalDependencies },
  Object.fromEntries(shipped.map((name) => [name, name])),
);
