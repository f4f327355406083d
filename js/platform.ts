// Finds the addon for this machine: one built in place, or the package that npm picked by os, cpu and libc.
import { resolve } from "node:path";

const ABIS: Partial<Record<NodeJS.Platform, string[]>> = {
  // Both are tried: asking Node for its libc is slower than loading the package, and the wrong binary just fails.
  linux: ["-gnu", "-musl"],
  win32: ["-msvc", "-gnu"],
};
const MACHINE = `${process.platform}-${process.arch}`;

function noBinary(advice: string, cause?: Error): Error {
  // After its first line, a message of `require` lists the callers.
  const what = cause
    ? `could not load its addon for ${MACHINE} (${cause.message.split("\n")[0]})`
    : `has no addon for ${MACHINE}`;
  return Object.assign(new Error(`threadmend ${what}. ${advice}.`, { cause }), { code: "ERR_NO_BINARY" });
}

function loadInstalled(): unknown {
  const platforms = (ABIS[process.platform] ?? [""]).map((abi) => MACHINE + abi);
  let cause: Error | undefined;
  for (const id of platforms.flatMap((name) => [`../threadmend.${name}.node`, `@threadmend/binding-${name}`])) {
    try {
      return require(id);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "MODULE_NOT_FOUND") cause ??= error as Error;
    }
  }
  throw noBinary(
    "Install it again on this machine without --omit=optional, and keep it external in a bundler. " +
      "Where there is no prebuilt addon, install it from its git repository, with Rust 1.94 or later at hand",
    cause,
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
