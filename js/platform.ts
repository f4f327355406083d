// Loads the addon for this machine: either a local build, or the prebuilt package that npm chose by OS, CPU and libc.
//
// Each module name is a literal, and each `require` is directly inside a `try`. This lets `bun build --compile` embed
// the binary that is installed and skip the others.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";

const MACHINE = `${process.platform}-${process.arch}`;

function builtInPlace(platform: string, failures: Error[]): unknown {
  try {
    switch (platform) {
      case "linux-x64-gnu":
        return require("../threadmend.linux-x64-gnu.node");
      case "linux-arm64-gnu":
        return require("../threadmend.linux-arm64-gnu.node");
      case "linux-x64-musl":
        return require("../threadmend.linux-x64-musl.node");
      case "linux-arm64-musl":
        return require("../threadmend.linux-arm64-musl.node");
      case "darwin-x64":
        return require("../threadmend.darwin-x64.node");
      case "darwin-arm64":
        return require("../threadmend.darwin-arm64.node");
      case "win32-x64-msvc":
        return require("../threadmend.win32-x64-msvc.node");
      case "win32-arm64-msvc":
        return require("../threadmend.win32-arm64-msvc.node");
      default:
        return require(resolve(__dirname, `../threadmend.${platform}.node`));
    }
  } catch (error) {
    failures.push(error as Error);
  }
}

function prebuilt(platform: string, failures: Error[]): unknown {
  try {
    switch (platform) {
      case "linux-x64-gnu":
        return require("@threadmend/binding-linux-x64-gnu");
      case "linux-arm64-gnu":
        return require("@threadmend/binding-linux-arm64-gnu");
      case "linux-x64-musl":
        return require("@threadmend/binding-linux-x64-musl");
      case "linux-arm64-musl":
        return require("@threadmend/binding-linux-arm64-musl");
      case "darwin-x64":
        return require("@threadmend/binding-darwin-x64");
      case "darwin-arm64":
        return require("@threadmend/binding-darwin-arm64");
      case "win32-x64-msvc":
        return require("@threadmend/binding-win32-x64-msvc");
      case "win32-arm64-msvc":
        return require("@threadmend/binding-win32-arm64-msvc");
    }
  } catch (error) {
    failures.push(error as Error);
  }
}

/** Returns the C library of this process. Under Alpine's gcompat, loading an addon for the other one can crash. */
function libc(): "gnu" | "musl" {
  try {
    const mapped = readFileSync("/proc/self/maps", "utf8");
    if (/\/libc(\.so\.6|-2\.\d+\.so)/.test(mapped)) return "gnu";
    if (mapped.includes("/ld-musl-")) return "musl";
  } catch {}
  // Node's report is only the fallback, because generating it takes longer than loading this package.
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  return header.glibcVersionRuntime ? "gnu" : "musl";
}

/** Returns the platforms to try, as `@napi-rs/cli` names them. Node on Windows can load both MSVC and GNU builds. */
function platforms(): string[] {
  if (process.platform === "linux") return [`${MACHINE}-${libc()}`];
  if (process.platform === "win32") return [`${MACHINE}-msvc`, `${MACHINE}-gnu`];
  return [MACHINE];
}

function noBinary(advice: string, cause?: Error): Error {
  // Only the first line of a `require` error is useful. The other lines list the calling modules.
  const what = cause
    ? `could not load its addon for ${MACHINE} (${cause.message.split("\n")[0]})`
    : `has no addon for ${MACHINE}`;
  return Object.assign(new Error(`threadmend ${what}. ${advice}.`, { cause }), { code: "ERR_NO_BINARY" });
}

function loadInstalled(): unknown {
  const failures: NodeJS.ErrnoException[] = [];
  for (const platform of platforms()) {
    const addon = builtInPlace(platform, failures) ?? prebuilt(platform, failures);
    if (addon) return addon;
  }
  throw noBinary(
    "Install it again on this machine without --omit=optional, and keep it external in a bundler. " +
      "Where there is no prebuilt addon, install it from its git repository, with Rust 1.94 or later at hand",
    failures.find(({ code }) => code !== "MODULE_NOT_FOUND"),
  );
}

export function loadAddon(): unknown {
  const chosen = process.env.NAPI_RS_NATIVE_LIBRARY_PATH;
  if (!chosen) return loadInstalled();
  try {
    return require(resolve(chosen));
  } catch (error) {
    throw noBinary("Correct or unset NAPI_RS_NATIVE_LIBRARY_PATH", error as Error);
  }
}
