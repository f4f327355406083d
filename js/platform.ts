// Finds the addon for this machine: one built in place, or the package that npm picked by os, cpu and libc.

const ABIS: Partial<Record<NodeJS.Platform, string[]>> = {
  // Asking Node for its libc takes longer than loading the whole package; the wrong binary merely fails to load.
  linux: ["-gnu", "-musl"],
  win32: ["-msvc", "-gnu"],
};

export function loadAddon(): unknown {
  const machine = `${process.platform}-${process.arch}`;
  const names = (ABIS[process.platform] ?? [""]).map((abi) => machine + abi);
  const failures: Error[] = [];
  for (const id of names.flatMap((name) => [`../threadmend.${name}.node`, `threadmend-${name}`])) {
    try {
      return require(id);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "MODULE_NOT_FOUND") failures.push(error as Error);
    }
  }
  const isPrebuilt = /^(linux|darwin|win32)-(x64|arm64)$/.test(machine);
  const advice = isPrebuilt
    ? "Install it again on this machine without --omit=optional, and keep it external in a bundler"
    : "There is no prebuilt one; install it from its git repository, with Rust 1.94 or later at hand";
  const [cause] = failures;
  const what = cause ? `could not load its addon for ${machine} (${cause.message})` : `has no addon for ${machine}`;
  throw Object.assign(new Error(`threadmend ${what}. ${advice}.`, { cause }), { code: "ERR_NO_BINARY" });
}
