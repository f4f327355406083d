// The command's main screens, on a terminal of 80 columns. After a change, run `vitest -u` and read screens.txt.
import { spawnSync } from "node:child_process";
import { mkdirSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { CLI, sessionIn } from "../support/cli";
import { isUnix, ROOT, scratch } from "../support/files";
import { call, GARBAGE, reply, result, savedError, thinking, transcript, user } from "../support/transcript";

const TERMINAL = "data:text/javascript,Object.assign(process.stdout, { isTTY: true, columns: 80, rows: 100 })";
const COMMANDS = ["check", "repair", "undo", "reveal", "list", "export", "convert"];
const READ = call("a", { input: { file_path: "logo.png" } });
const SESSIONS = {
  a: transcript(
    user("Fix the login page"),
    reply(READ),
    user([result("a", [GARBAGE])]),
    savedError("Could not process image"),
  ),
  b: transcript(
    user("Speed up the search"),
    reply(thinking(), READ),
    user([result("a")]),
    savedError("Rejected (code 7)"),
  ),
  c: transcript(user("Write the release notes", { entrypoint: "sdk-cli" }), reply("Done.")),
  d: transcript(user("Rename the settings"), reply("Done.")),
};

test.runIf(isUnix)("the main screens are as they were last read", async () => {
  const cwd = join(scratch(), "shop");
  const configDir = join(process.env.HOME, ".claude");
  mkdirSync(cwd);
  const files = Object.entries(SESSIONS).map(([letter, content], index) => {
    const sessionId = `${letter.repeat(8)}-1111-4111-8111-111111111111`;
    const { file } = sessionIn(cwd, content, { configDir, sessionId });
    const then = new Date(Date.now() - (index + 1.5) * 3_600_000);
    utimesSync(file, then, then);
    return file;
  });
  const lines = ["--help", ...COMMANDS.map((command) => `${command} --help`), "list", "check --all", "check", "repair"];
  lines.push(
    "check bbbb",
    "repair bbbb --last-resort",
    "undo --list",
    "undo",
    "check cccc",
    "reveal cccc",
    "check dddd",
  );
  lines.push("export dddd", "repair ffff", "repair --froce");
  const screens = lines.map((line) => {
    const args = ["--import", TERMINAL, CLI, ...line.split(" ")];
    const { stdout, stderr } = spawnSync(process.execPath, args, { cwd, encoding: "utf8" });
    return `$ threadmend ${line}\n${stdout}${stderr}`;
  });
  const text = screens
    .join("\n")
    .replaceAll(dirname(files[0]), "~/.claude/projects/-srv-shop")
    .replaceAll(cwd, "/srv/shop")
    .replaceAll(process.env.HOME, "~")
    .replace(join(ROOT, "docs"), "<package>/docs");
  await expect(text).toMatchFileSnapshot("screens.txt");
});
