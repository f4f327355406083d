// Tests what the command reports about a session, which session it picks, and whether the commands it suggests work.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { basename, join } from "node:path";
import { repairSession, undoSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { CLI, projectOf, sessionIn, threadmend } from "../support/cli";
import { markAsOpen, isUnix, put, read, scratch, session, SESSION_ID, subagentOf } from "../support/files";
import { ask, event, header, inputImage, numbered, say, thread } from "../support/rollout";
import { GARBAGE, HEALTHY, PNG, POISONED, reply, savedError, text, transcript, user } from "../support/transcript";

const START = [user("Fix the login page"), reply("done")];
const GOOD_IMAGE = { ...GARBAGE, source: { ...GARBAGE.source, data: PNG } };
const STATES = {
  stuck: transcript(...START, user([text("see"), GARBAGE]), savedError("Could not process image")),
  failing: transcript(...START, user("more"), savedError("widgets are not permitted")),
  "history-missing": transcript(...START, user("more", { parentUuid: "never-written" }), reply("ok")),
  empty: '{"type":"ai-title","aiTitle":"Work","sessionId":"s"}\n',
  untidy: HEALTHY.trimEnd(),
  healthy: HEALTHY,
};

/** Creates one session for each of `contents` in the same working folder, oldest first. */
function folderWith(contents, cwd = scratch()) {
  const configDir = scratch();
  const files = contents.map((content, index) => {
    const sessionId = `${String(index).padStart(8, "0")}${SESSION_ID.slice(8)}`;
    const { file } = sessionIn(cwd, content, { configDir, sessionId });
    fs.utimesSync(file, 1000 + index, 1000 + index);
    return file;
  });
  return { configDir, cwd, files, ids: files.map((file) => basename(file, ".jsonl")) };
}

/** Runs the command that follows `label` in a shell, from another folder. */
function paste(stdout, label) {
  const line = stdout.split("\n").find((one) => one.startsWith(label));
  const script = `threadmend() { "$NODE" "$CLI" "$@"; }; ${line.slice(label.length)}`;
  const env = { ...process.env, NODE: process.execPath, CLI, npm_command: undefined };
  return spawnSync("sh", ["-c", script], { cwd: scratch(), env, encoding: "utf8" });
}

describe("the diagnosis", () => {
  test.each([
    ["stuck", "Stuck:", 1],
    ["failing", "Failing:", 1],
    ["history-missing", "History missing:", 1],
    ["empty", "Empty:", 1],
    ["untidy", "Untidy:", 0],
    ["healthy", "Healthy.", 0],
  ])("of a session that is %s comes first in the output", async (state, verdict, status) => {
    const it = folderWith([STATES[state]]);
    expect(await repairSession(it.files[0], { dryRun: true })).toMatchObject({ state, notices: [] });
    const told = threadmend(["check", it.ids[0]], it);
    expect([told.status, told.stdout.slice(0, verdict.length)]).toEqual([status, verdict]);
  });

  test("includes the title, the folder and the error, in both the API and --json", async () => {
    const it = folderWith([STATES.stuck]);
    const lastError = { line: 4, message: "API Error: 400 Could not process image" };
    const expected = { state: "stuck", title: "Fix the login page", cwd: it.cwd, lastError };
    expect(JSON.parse(threadmend(["check", "--json"], it).stdout).sessions).toMatchObject([expected]);
    expect(await repairSession(it.files[0])).toMatchObject({ ...expected, changed: true });
  });

  test.each([
    ["Changed:", "changes what is sent", POISONED],
    ["Failing:", "only tidies the file", STATES.untidy],
  ])("of an unknown error is %s after a repair that %s", (verdict, _, content) => {
    const { stdout } = threadmend(["repair", "--error", "400 widgets are not permitted"], folderWith([content]));
    expect([stdout.slice(0, verdict.length), stdout.includes("Try a new session")]).toEqual([
      verdict,
      verdict === "Failing:",
    ]);
  });

  test("does not call a session stuck because a subagent failed", async () => {
    const it = session(HEALTHY);
    subagentOf(it, STATES.failing);
    expect((await repairSession(it.file)).state).toBe("healthy");
  });

  const PROMPTED = [event("user_message", { message: "go" }), ask("go"), say("done")];
  test.each([
    [[], "openai", "", PROMPTED],
    [["provider-gone"], "relay", "", PROMPTED],
    [["other-provider"], "relay", "[model_providers.relay]", PROMPTED],
    [["other-provider"], "openai", 'model_provider = "ollama"', PROMPTED],
    [[], "relay", '\ufeffmodel_provider = "relay"\r\n[model_providers.relay]\r\n', PROMPTED],
    [["no-prompt"], "openai", "", PROMPTED.slice(1)],
  ])("of a Codex thread has the notices %j for provider %s and config %j", async (kinds, provider, config, records) => {
    const { file, codexHome } = thread(numbered(0, header({ model_provider: provider }), ...records));
    put(join(codexHome, "config.toml"), config);
    expect((await repairSession(file)).notices.map(({ kind }) => kind)).toEqual(kinds);
  });
});

describe("with no session named", () => {
  test("a stuck session is preferred to a newer healthy one, even from a subfolder", () => {
    const it = folderWith([STATES.stuck, STATES.stuck, HEALTHY]);
    fs.mkdirSync(join(it.cwd, "src"));
    for (const cwd of [it.cwd, join(it.cwd, "src")])
      expect(threadmend(["check"], { ...it, cwd }).stdout).toContain(it.ids[1]);
  });

  test("a session with missing history is preferred too, even to a subfolder's own session", () => {
    const it = folderWith([STATES["history-missing"], HEALTHY]);
    const [cwd, bare] = ["src", "lib"].map((name) => join(put(join(it.cwd, name, "file"), ""), ".."));
    sessionIn(cwd, HEALTHY, it);
    expect(threadmend(["check"], { ...it, cwd }).stdout).toContain(it.ids[0]);
    expect([bare, "typo"].map((folder) => threadmend(["check", "--all", "--cwd", folder], it).status)).toEqual([1, 2]);
  });

  test("a session that is nested too deep in its project folder is found and listed", () => {
    const it = { configDir: scratch(), cwd: scratch() };
    put(join(projectOf(it.configDir, it.cwd), "-old", `${SESSION_ID}.jsonl`), STATES.stuck);
    for (const args of [["check"], ["check", "--all"], ["list"]])
      expect(threadmend(args, it).stdout).toContain("11111111");
  });

  test("the search through parent folders stops at a repository's root, and before the home folder", () => {
    const [outer, inHome] = [folderWith([STATES.stuck]), folderWith([STATES.stuck], process.env.HOME)];
    put(join(outer.cwd, "inner/.git"), "");
    put(join(inHome.cwd, "inner/file"), "");
    for (const it of [outer, inHome])
      expect(threadmend(["repair"], { ...it, cwd: join(it.cwd, "inner") }).status).toBe(2);
  });

  test("a session in the folder's picker is found, unless it belongs to another folder with the same project name", () => {
    const [configDir, parent] = [scratch(), scratch()];
    const [cwd, twin] = ["my-app", "my_app"].map((name) => join(put(join(parent, name, "file"), ""), ".."));
    sessionIn(twin, STATES.stuck, { configDir, sessionId: "twin" });
    put(join(projectOf(configDir, cwd), `${SESSION_ID}.jsonl`), HEALTHY);
    expect(threadmend(["check"], { configDir, cwd }).stdout).toContain(SESSION_ID);
  });

  test("--error is not applied to an older damaged session", () => {
    const it = folderWith([STATES["history-missing"], HEALTHY]);
    const before = it.files.map((file) => read(file));
    const { status, stdout } = threadmend(["repair", "--error", "Prompt is too long", "--json"], it);
    expect([status, JSON.parse(stdout).error.code]).toEqual([2, "ERR_AMBIGUOUS_SESSION"]);
    expect(it.files.map((file) => read(file))).toEqual(before);
    expect(threadmend(["check", it.ids[1]], it).stdout).toMatch(new RegExp(`repair ${it.ids[1]} .*--error`));
  });

  test("repairSession rejects the scrub's configDir option instead of ignoring it", async () => {
    const { cwd, configDir } = folderWith([STATES.stuck]);
    await expect(repairSession({ cwd }, { configDir })).rejects.toThrow(/configDir .*claudeDir/);
  });

  test("undo reverts the latest repair, even if another session is newer", async () => {
    const it = folderWith([POISONED, POISONED]);
    const before = it.files.map((file) => read(file));
    const areOriginal = () => it.files.map((file, index) => read(file) === before[index]);
    for (const file of it.files.toReversed()) await repairSession(file);
    threadmend(["undo"], it);
    expect(areOriginal()).toEqual([true, false]);
    await undoSession({ cwd: it.cwd }, { claudeDir: it.configDir });
    expect(areOriginal()).toEqual([true, true]);
  });

  test("naming one agent's folder limits the command and the API to that folder", async () => {
    const it = folderWith([HEALTHY]);
    const content = numbered(0, header({ cwd: it.cwd }), ask("look", inputImage(PNG.slice(0, 64))));
    const { file, id, codexHome } = thread(content, { codexHome: join(process.env.HOME, ".codex") });
    for (const args of [[], ["--all"], [id]])
      threadmend(["repair", ...args, "--config-dir", it.configDir], { cwd: it.cwd, codexHome });
    expect((await repairSession({ cwd: it.cwd }, { claudeDir: it.configDir })).format).toBe("claude");
    expect(read(file)).toBe(content);
    expect(threadmend(["convert", id, "--to", "claude", "--config-dir", it.configDir]).status).toBe(0);
  });
});

describe("--all", () => {
  test("lists stuck sessions, and only counts untidy ones", () => {
    const it = folderWith([...Array(40).fill(STATES.untidy), STATES["history-missing"], STATES.stuck, HEALTHY]);
    const { status, stdout } = threadmend(["check", "--all"], it);
    expect([status, stdout.split("\n").length < 20]).toEqual([1, true]);
    expect(stdout).toMatch(
      new RegExp(`^Stuck: ${it.ids[41]}.*History missing: ${it.ids[40]}.*43 sessions.*40 with harmless damage`, "s"),
    );
  });

  test("repair removes a stale lock file beside a healthy session, and check does not", () => {
    const it = folderWith([HEALTHY]);
    const lock = put(join(it.files[0], `../.${basename(it.files[0])}.threadmend.lock`), "");
    for (const command of ["check", "repair"]) {
      threadmend([command, "--all"], it);
      expect(fs.existsSync(lock)).toBe(command === "check");
    }
  });

  test("only repairs the sessions of --cwd", () => {
    const it = folderWith([STATES.stuck]);
    const other = sessionIn(scratch(), STATES.stuck, it);
    const before = read(other.file);
    expect(threadmend(["repair", "--all", "--cwd", it.cwd], it).stdout).toContain("Checked 1 session: 1 repaired");
    expect(read(other.file)).toBe(before);
  });
});

describe.runIf(isUnix)("the suggested next step", () => {
  test.each(["--force.jsonl", "a.b.jsonl", "it's $HOME!.jsonl", "line\nbreak\t\x1b\u202e.jsonl"])(
    "works as pasted for a file named %j",
    (name) => {
      const configDir = scratch();
      const file = put(join(configDir, "projects/-srv-demo", name), POISONED);
      const repaired = paste(threadmend(["check", file, "--config-dir", configDir]).stdout, "To repair:");
      expect([repaired.status, repaired.stdout.includes("--resume"), read(file) === POISONED]).toEqual([
        0,
        false,
        false,
      ]);
      expect([paste(repaired.stdout, "To undo:").status, read(file)]).toEqual([0, POISONED]);
    },
  );

  test("does not cd into a folder that no longer exists", () => {
    const { configDir } = sessionIn("/srv/gone", STATES.stuck);
    const { stdout } = threadmend(["repair", "111", "--config-dir", configDir]);
    expect(stdout).not.toContain("cd ");
    expect(paste(stdout, "First move it to this folder:").stdout).toMatch(/^Revealed/);
  });

  test("for an unknown error is the last resort, and after that a resume", () => {
    const more = [user([text("see"), { ...GARBAGE, source: { ...GARBAGE.source, data: PNG } }]), savedError("widgets")];
    const it = folderWith([transcript(...START, ...more)]);
    const { stdout } = paste(threadmend(["check", "--config-dir", it.configDir], it).stdout, "To try it:");
    expect(stdout).toContain("Resume the session now");
    expect(stdout).not.toContain("--last-resort");
  });

  test("for an error that looks like an outage offers the last resort", () => {
    const outage = savedError("").message;
    outage.content = [text("API Error: 500 Internal server error")];
    const imageBlock = user([text("see"), GOOD_IMAGE]);
    const it = folderWith([transcript(...START, imageBlock, savedError("", { message: outage }))]);
    const { stdout } = threadmend(["check", "--config-dir", it.configDir], it);
    expect(paste(stdout, "To try it:").stdout).toContain("last-resort");
  });

  test.each([
    ["the last resort", "widgets are not permitted", [GOOD_IMAGE], true],
    ["a copy, if the last resort has nothing to remove", "widgets are not permitted", [], false],
    ["a copy, if the error points at a setting", "invalid beta flag", [GOOD_IMAGE], false],
  ])("for a failing session is a new session, and then %s", (_, error, blocks, isLastResort) => {
    const it = folderWith([transcript(...START, user([text("see"), ...blocks]), savedError(error))]);
    const advice = threadmend(["check"], it).stdout.split("\n\n").at(-1);
    expect(advice).toMatch(/^Try a new session with the same settings/);
    expect([advice.includes("--last-resort"), advice.includes("convert")]).toEqual([isLastResort, !isLastResort]);
  });

  test("for an error that an open client repeats is to reload the session", () => {
    const error = () => savedError("this model does not support image input");
    const marked = { ...error(), answeredByThreadmend: { causes: ["no-images"], clientOpen: true } };
    const it = folderWith([transcript(...START, user("see"), marked, user([GOOD_IMAGE]), error())]);
    for (const command of ["check", "repair"]) {
      const { status, stdout } = threadmend([command], it);
      expect([status, stdout]).toEqual([1, expect.stringMatching(/^Stuck: .*\/resume /s)]);
    }
    const { stdout } = threadmend(["check", "--config-dir", it.configDir], it);
    expect(paste(stdout, "If the error stays after that:").stdout).toMatch(/^Repaired: .*unknown-block/s);
  });

  test("for a session that Claude Code has open is a forced repair and /resume", () => {
    const it = sessionIn(scratch(), STATES.stuck);
    markAsOpen(it);
    const { stdout, stderr } = threadmend(["repair", "111", "--config-dir", it.configDir]);
    expect([stdout.includes(`/resume ${SESSION_ID}`), stderr.includes("force: true")]).toEqual([true, false]);
    expect(paste(stdout, "To repair it without leaving Claude Code:").status).toBe(0);
  });
});
