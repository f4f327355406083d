// Writes the licence notices of all that is linked into the addon or bundled into dist/, or checks that they are current.
//   npm run notices -- [--check]
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { build } from "rolldown";
import { BUNDLE } from "./bundle.mjs";

const NOTICES = "THIRD-PARTY-NOTICES.txt";
const CARGO_ABOUT = "0.9.3";
const INTRODUCTION = `threadmend includes the software below. Its addon also includes SQLite, which is in the public domain, and
the Rust standard library, Copyright (c) The Rust Project Contributors, under the MIT licence.`;

/** @typedef {{ users: string[], text: string }} Notice */

function installCargoAbout() {
  const root = `target/cargo-about-${CARGO_ABOUT}`;
  const program = join(root, "bin/cargo-about");
  const args = ["install", "--locked", "--features", "cli", "--root", root, `cargo-about@${CARGO_ABOUT}`];
  if (!fs.existsSync(program)) execFileSync("cargo", args, { stdio: "inherit" });
  return program;
}

/** @returns {Notice[]} */
function crateNotices() {
  /** @type {string[]} */
  const targets = JSON.parse(fs.readFileSync("package.json", "utf8")).napi.targets;
  // With the crates at hand it can run offline, so that its result depends only on the lock file.
  execFileSync("cargo", ["fetch", "--locked"], { stdio: "inherit" });
  const args = ["generate", "--frozen", "--fail", "--format", "json", "--config", "scripts/about.toml"];
  const output = execFileSync(installCargoAbout(), [...args, ...targets.flatMap((target) => ["--target", target])], {
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  /** @type {{ text: string, used_by: { crate: { name: string, version: string, repository?: string } }[] }[]} */
  const licences = JSON.parse(output).licenses;
  return licences.map(({ text, used_by }) => ({
    text,
    users: used_by.map(({ crate }) => `${crate.name} ${crate.version} ${crate.repository ?? ""}`.trim()),
  }));
}

/** @returns {Promise<Notice[]>} */
async function packageNotices() {
  const { output } = await build({ ...BUNDLE, write: false, output: { format: "cjs" } });
  const modules = output.flatMap((file) => (file.type === "chunk" ? file.moduleIds : []));
  const folders = new Set(modules.flatMap((id) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(id) ?? []));
  return [...folders].map((folder) => {
    const { name, version } = JSON.parse(fs.readFileSync(join(folder, "package.json"), "utf8"));
    const licence = fs.readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
    if (!licence) throw new Error(`${name} has no licence file`);
    return { users: [`${name} ${version}`], text: fs.readFileSync(join(folder, licence), "utf8") };
  });
}

// A crate that ships no licence file gets its licence's standard text, which has a gap for the copyright holders.
const HOLDERS = /<year> <copyright holders>/g;
const sections = [...crateNotices(), ...(await packageNotices())].map(
  ({ users, text }) =>
    `${users.sort().join("\n")}\n\n${text.replaceAll("\r\n", "\n").replace(HOLDERS, "the authors of the packages above").trim()}`,
);
const notices = `${[INTRODUCTION, ...sections.sort()].join(`\n\n${"=".repeat(80)}\n`)}\n`;
if (!process.argv.includes("--check")) {
  fs.writeFileSync(NOTICES, notices);
} else if (fs.readFileSync(NOTICES, "utf8") !== notices) {
  console.error(`${NOTICES} is out of date. Run "npm run notices", and commit the result.`);
  process.exitCode = 1;
}
