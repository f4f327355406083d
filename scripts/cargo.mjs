// Runs cargo in the current folder, and learns from its own messages where it has put things.
import { execFileSync } from "node:child_process";

/**
 * @typedef {object} Message
 * @property {string} package_id
 * @property {{ name: string }} [target]
 * @property {string[]} [filenames]
 * @property {string | null} [executable]
 * @property {string} [out_dir] Given for a build script that has run.
 */

/**
 * No `--target` is passed, since `cargo test` would then compile everything again in another folder.
 * @param {string[]} args
 * @returns {Message[]}
 */
function build(args) {
  const output = execFileSync("cargo", ["build", "--locked", "--message-format=json-render-diagnostics", ...args], {
    stdio: ["ignore", "pipe", "inherit"],
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  return output
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

/**
 * @param {string} profile
 * @returns {{ library: string, typesFolder: string }} The folder has what napi's macros say of the addon's types.
 */
export function buildLibrary(profile) {
  // An example brings in the tests' dependencies, so the others get the same features as under `cargo test`.
  const messages = build(["--profile", profile, "--lib", ...(profile === "dev" ? ["--examples"] : [])]);
  const crate = messages.find(({ target }) => target?.name === "threadmend");
  const library = crate?.filenames?.find((path) => /\.(so|dylib|dll)$/.test(path));
  const typesFolder = messages.find((it) => it.package_id === crate?.package_id && it.out_dir)?.out_dir;
  if (!library || !typesFolder) throw new Error("cargo did not say where the addon is");
  return { library, typesFolder };
}

/** The path of the program that `__test__/support/inspect.rs` is. After `npm test`'s build, there is nothing to compile. */
export function buildInspector() {
  const program = build(["--example", "inspect"]).find((it) => it.executable)?.executable;
  if (!program) throw new Error("cargo did not say where the inspector is");
  return program;
}
