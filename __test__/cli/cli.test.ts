// Tests the check, repair, undo, list and export commands, and how the command behaves in a terminal.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import MarkdownIt from "markdown-it";
import { readForeignTranscript, scrubPoisonedTranscript } from "threadmend";
import { describe, expect, test } from "vitest";
import { writeTranscript } from "../../bench/corpus.mjs";
import { CLI, sessionIn, threadmend } from "../support/cli";
import {
  markAsOpen,
  filesIn,
  isUnix,
  put,
  read,
  ROOT,
  sample,
  scratch,
  session,
  SESSION_ID,
  subagentOf,
} from "../support/files";
import { call, HEALTHY, MISLABELLED, POISONED, reply, result, transcript, user } from "../support/transcript";

const ONE_LINE = /^threadmend: [^\n]+\n$/;

describe("check, repair and undo", () => {
  test("default to the current folder's newest session, and include its subagents", () => {
    const cwd = scratch();
    const content = transcript(user([MISLABELLED], { cwd }));
    const it = { ...sessionIn(cwd, content), cwd };
    const subagent = subagentOf(it, POISONED);
    const older = sessionIn(cwd, content, { configDir: it.configDir, sessionId: "older" }).file;
    fs.utimesSync(older, 1, 1);

    expect(threadmend(["check"], it)).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/^Stuck.*labels it image\/jpeg.*image-type, line 1.*in a subagent/s),
    });
    const { status, stdout } = threadmend(["repair"], it);
    expect([status, stdout.split("\n").slice(-7, -5)]).toEqual([
      0,
      [`To resume: claude --resume ${SESSION_ID}`, `To undo:   threadmend undo ${SESSION_ID}`],
    ]);
    expect([threadmend(["check", SESSION_ID], it).status, read(older)]).toEqual([0, content]);
    expect([threadmend(["undo"], it).status, read(it.file), read(subagent)]).toEqual([0, content, POISONED]);
    expect(threadmend(["undo"], it)).toMatchObject({ status: 2, stderr: expect.stringMatching(ONE_LINE) });
  });

  test.each([
    ["the session", [0, 1]],
    ["a subagent", [1, 0]],
  ])("undo leaves an earlier repair of %s for the next undo", (_, order) => {
    const it = session(HEALTHY);
    const files = [it.file, subagentOf(it, HEALTHY)];
    const [earlier, later] = order.map((index) => {
      fs.writeFileSync(files[index], POISONED);
      threadmend(["repair", SESSION_ID], it);
      return files[index];
    });
    const repaired = read(earlier);

    expect(threadmend(["undo", SESSION_ID], it).stdout).toContain("An earlier change can still be undone");
    expect([read(earlier), read(later)]).toEqual([repaired, POISONED]);
    expect(threadmend(["undo", SESSION_ID], it).stdout).not.toContain("earlier");
    expect(read(earlier)).toBe(POISONED);
  });

  test("undo reverts every file that a thorough scrub changed", async () => {
    const it = session(POISONED);
    const subagent = subagentOf(it, POISONED);
    expect((await scrubPoisonedTranscript({ ...it, thorough: true })).corrected).toBe(2);
    threadmend(["undo", SESSION_ID], it);
    expect([read(it.file), read(subagent)]).toEqual([POISONED, POISONED]);
  });

  test("accept a path, an id or a unique id prefix", () => {
    const it = session(POISONED);
    session(HEALTHY, { ...it, sessionId: "1112" });
    for (const name of [it.file, SESSION_ID, "1111"]) {
      const { sessions } = JSON.parse(threadmend(["check", name, "--json", "--config-dir", it.configDir]).stdout);
      expect(sessions).toMatchObject([
        { sessionId: SESSION_ID, files: [{ filePath: it.file, findings: [{ rule: "image-type" }] }] },
      ]);
    }
    expect(JSON.parse(threadmend(["check", "111", "--json"], it).stdout).error.code).toBe("ERR_AMBIGUOUS_SESSION");
  });

  test("include the subagent transcripts that old clients saved beside the session", () => {
    const { home, file } = sample("claude/subagent@2.0.77");
    const [{ files }] = JSON.parse(threadmend(["check", "--all", "--json"], { configDir: home }).stdout).sessions;
    expect(files.map(({ filePath }) => filePath).sort()).toEqual(
      filesIn(dirname(file)).map((name) => join(dirname(file), name)),
    );
  });

  test("--dry-run and --skip leave the file unchanged, and --max-image-side downscales", () => {
    const it = session(POISONED);
    for (const flags of [["--dry-run"], ["--skip", "base64,image-type"]])
      expect([threadmend(["repair", it.file, ...flags]).status, read(it.file)]).toEqual([0, POISONED]);
    expect(threadmend(["repair", it.file, "--max-image-side", "10"]).stdout).toContain("from 37x21 to 10x6");
  });

  test("repairing an open session needs --force", () => {
    const it = session(POISONED);
    markAsOpen(it);
    expect(threadmend(["repair", it.file])).toMatchObject({ status: 2, stderr: expect.stringContaining("--force") });
    expect(threadmend(["repair", it.file, "--force"])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining("Repaired:"),
    });
  });

  test.runIf(isUnix).each(["projects", "projects/-srv-demo", `projects/-srv-demo/${SESSION_ID}.jsonl`])(
    "if %s is a symlink, the file's real path refers to the same session",
    (link) => {
      const [it, elsewhere] = [session(POISONED), join(scratch(), "elsewhere")];
      fs.renameSync(join(it.configDir, link), elsewhere);
      fs.symlinkSync(elsewhere, join(it.configDir, link));
      const real = fs.realpathSync(it.file);
      const client = markAsOpen(it);
      expect(threadmend(["repair", real], it).stderr).toContain("has this session open");
      fs.rmSync(client);
      expect(threadmend(["repair", real], it).stdout).toContain(`threadmend undo ${SESSION_ID}`);
      expect([threadmend(["undo", SESSION_ID], it).status, read(real)]).toEqual([0, POISONED]);
    },
  );

  test("a copy's name is not offered as a session id", () => {
    const { stdout } = threadmend(["repair", put(join(scratch(), "copy.jsonl"), POISONED)]);
    expect(stdout).not.toContain("--resume");
  });

  test("check accepts a Codex id, and rejects the file of an agent that cannot be repaired", () => {
    const homes = { codexHome: sample("codex/fork@0.177.3").home };
    const [{ id }] = JSON.parse(threadmend(["list", "--json"], homes).stdout);
    expect(JSON.parse(threadmend(["check", id.slice(0, 13), "--json"], homes).stdout).sessions).toMatchObject([
      { sessionId: id, format: "codex" },
    ]);
    expect(threadmend(["check", sample("pi/chat@1.10.0").file])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("Unrecognized transcript format"),
    });
  });

  test("the suggested undo command uses the path if the id exists in two projects", () => {
    const it = session(POISONED);
    put(join(it.configDir, "projects/-other", `${SESSION_ID}.jsonl`), HEALTHY);
    expect(threadmend(["repair", "--all"], it).stdout).toContain(`threadmend undo ${it.file}`);
  });

  test("one bad file does not stop --all", () => {
    const it = session(POISONED);
    session("prose\n", { ...it, sessionId: "0-bad" });
    expect(threadmend(["repair", "--all"], it)).toMatchObject({
      status: 2,
      stdout: expect.stringContaining("1 repaired, 1 with errors"),
      stderr: expect.stringMatching(ONE_LINE),
    });
    expect(read(it.file)).toContain("image/jpeg");
  });
});

describe("list and export", () => {
  const HOSTILE =
    "# not a heading\n<script>x</script> [link](http://example.com) *a* \x1b[2J\x9b\u202e\n```\nopen fence";

  test("list shows age, folder and first prompt", () => {
    const it = session(HEALTHY);
    fs.utimesSync(it.file, new Date(), new Date(Date.now() - 3.5 * 3600_000));
    expect(threadmend(["list"], it).stdout.split("\n")[1].split(/ +/)).toEqual([
      "11111111",
      "claude",
      "3h",
      "demo",
      "hello",
    ]);
  });

  test("list truncates a title of wide characters by its display width", () => {
    const row = threadmend(["list"], session(transcript(user("ログインを修正して、".repeat(30))))).stdout.split(
      "\n",
    )[1];
    const width = row.length + row.match(/[\u3000-\u9fff]/g).length;
    expect([199, 200]).toContain(width);
  });

  test("list rejects a --config-dir that does not exist", () => {
    expect(threadmend(["list", "--config-dir", join(scratch(), "typo")])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("typo does not exist"),
    });
  });

  test("export prints the messages as JSON", async () => {
    const { file } = sample("codex/shell@0.177.3");
    expect(JSON.parse(threadmend(["export", file, "--json"]).stdout)).toEqual(await readForeignTranscript(file));
  });

  test("export escapes Markdown and HTML in prompts, tool names and results", () => {
    const { file } = session(
      transcript(user(HOSTILE), reply(call("a", { name: "<b>" })), user([result("a", HOSTILE)])),
    );
    const html = new MarkdownIt({ html: true }).render(threadmend(["export", file]).stdout);
    expect(html.match(/<h\d>.{4}/g)).toEqual(["<h1># no", "<h2>User", "<h2>Assi"]);
    expect(html).not.toMatch(/<(script|a|em|b)\b/);
    expect(html.match(/# not a heading/g)).toHaveLength(3);
  });

  test.each([["list"], ["list", "--json"], ["export", "1111"], ["export", "1111", "--json"], ["check", "\x1b[2J"]])(
    "%s %s prints no control characters",
    (...args) => {
      const { stdout, stderr } = threadmend(args, session(transcript(user(HOSTILE))));
      expect(stdout + stderr).toContain("[2J");
      expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
    },
  );
});

describe("the command", () => {
  test.each([
    ["mend"],
    ["check", "--force"],
    ["check", "--skip", "typo", "--all"],
    ["repair", "--max-images", "x"],
    ["check", "a", "b"],
    ["check"],
    ["check", "--all"],
    ["export", "none.jsonl"],
  ])("%s %s prints a one-line error and exits with 2", (...args) =>
    expect(threadmend(args)).toEqual({ status: 2, stdout: "", stderr: expect.stringMatching(ONE_LINE) }),
  );

  test("prints its version, and help with examples for each subcommand", () => {
    expect(threadmend(["--version"]).stdout.trim()).toBe(JSON.parse(read(ROOT, "package.json")).version);
    for (const command of ["check", "repair", "undo", "list", "export"])
      expect(threadmend([command, "--help"]).stdout).toContain(`Examples:\n  threadmend ${command}`);
  });

  test.each([[["--help"]], [["repair", "--help"]], [["check", "1111"]], [["list"]]])(
    "fits the output of %j to a narrow terminal",
    (args) => {
      const terminal = put(
        join(scratch(), "terminal.cjs"),
        "Object.assign(process.stdout, { isTTY: true, columns: 44 })",
      );
      const env = { ...process.env, NO_COLOR: "", TERM: "xterm", CLAUDE_CONFIG_DIR: session(POISONED).configDir };
      const { stdout } = spawnSync(process.execPath, ["-r", terminal, CLI, ...args], { env, encoding: "utf8" });
      // Paths and commands are not wrapped, so that the user can copy them.
      const lines = stripVTControlCharacters(stdout)
        .split("\n")
        .filter((line) => !/\.jsonl$|^To repair/.test(line));
      expect(lines.length).toBeGreaterThan(2);
      expect(lines.filter((line) => line.length > 44)).toEqual([]);
    },
  );

  test.runIf(isUnix).each([
    ["a closed pipe", 0, (child) => child.stdout.destroy()],
    ["Ctrl-C", 130, (child) => child.kill("SIGINT")],
  ])("exits quietly on %s", async (_, status, interrupt) => {
    const { file } = session("");
    writeTranscript(file, { kind: "text", megabytes: 8 });
    const child = spawn(process.execPath, [CLI, "export", file]);
    child.stdout.once("data", () => interrupt(child));
    expect(await Promise.all([once(child, "exit"), child.stderr.toArray()])).toEqual([[status, null], []]);
  });
});
