// Tests listSessions for every agent.
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { listSessions, readForeignTranscript } from "threadmend";
import { describe, expect, test } from "vitest";
import { threadmend } from "../support/cli";
import { folderWith, isUnix, put, sample, scratch, session } from "../support/files";
import { HEALTHY, recordingLog, reply, text, toLines, transcript, user } from "../support/transcript";

const titles = async (options?) => (await listSessions(options)).map(({ format, preview }) => `${format}: ${preview}`);

test("uses the agents' environment variables, and hides subagents", async () => {
  process.env.CLAUDE_CONFIG_DIR = sample("claude/subagent@2.0.77").home;
  process.env.CODEX_HOME = sample("codex/subagent@0.177.3").home;
  expect((await titles()).sort()).toEqual(["claude: Delegate looking at red.png.", "codex: Delegate a check."]);
});

test("hides a Codex file that a revert has superseded", async () => {
  const { home, file } = sample("codex/revert@0.177.3");
  expect(await listSessions({ codexDir: home })).toMatchObject([{ filePath: file, preview: "First question." }]);
});

test("hides a superseded Codex file even if the clock went back between the two files", async () => {
  const [{ home, file }, codexDir] = [sample("codex/revert@0.177.3"), scratch()];
  fs.cpSync(home, codexDir, { recursive: true });
  const live = file.replace(home, codexDir);
  fs.renameSync(live, live.replace("T17-", "T16-"));
  expect(await listSessions({ codexDir })).toMatchObject([{ filePath: live.replace("T17-", "T16-") }]);
});

test("lists the newest first, and obeys cwd and limit", async () => {
  const [claudeDir, cwd] = [scratch(), scratch()];
  for (const [name, time, folder] of [
    ["old", 1, cwd],
    ["new", 3, cwd],
    ["elsewhere", 2, "/srv/other"],
  ] as const) {
    fs.utimesSync(
      session(transcript(user(name, { cwd: folder })), { configDir: claudeDir, sessionId: name }).file,
      time,
      time,
    );
  }
  expect(await titles({ claudeDir })).toEqual(["claude: new", "claude: elsewhere", "claude: old"]);
  expect(await titles({ claudeDir, cwd, limit: 2 })).toEqual(["claude: new", "claude: old"]);
});

test("returns each file's details, and skips files with no conversation", async () => {
  const { configDir, sessionId, file } = session(HEALTHY);
  fs.utimesSync(file, 5, 5);
  put(join(configDir, "projects/-srv-demo/junk.jsonl"), "junk\n");
  expect(await listSessions({ claudeDir: configDir })).toStrictEqual([
    {
      format: "claude",
      id: sessionId,
      filePath: file,
      cwd: "/srv/demo",
      preview: "hello",
      modifiedAt: 5000,
      bytes: HEALTHY.length,
    },
  ]);
});

test("finds Cursor's sessions by their project's folder", async () => {
  const cwd = scratch();
  const slug = cwd
    .split(/[^a-z0-9]+/i)
    .filter(Boolean)
    .join("-");
  const lines = toLines([{ role: "user", message: { content: [text("<user_query>ask</user_query>")] } }]);
  const cursorDir = folderWith({
    [`projects/${slug}/agent-transcripts/a/a.jsonl`]: lines,
    [`projects/${slug}/agent-transcripts/a/subagents/b.jsonl`]: lines,
  });
  expect([await titles({ cursorDir, cwd }), await titles({ cursorDir, cwd: scratch() })]).toEqual([
    ["cursor: ask"],
    [],
  ]);
});

describe("the other agents", () => {
  const OTHERS = [
    "copilot: Delegate a check.",
    "gemini: Delegate a check.",
    "opencode: Read the widget.",
    "pi: TRUNK question",
  ];
  const copyOf = (name, ...below) => {
    const parent = scratch();
    fs.cpSync(sample(name).home, join(parent, ...below), { recursive: true });
    return parent;
  };

  test("are listed from the folders that their variables name", async () => {
    process.env.PI_CODING_AGENT_DIR = sample("pi/branch@1.10.0").home;
    process.env.GEMINI_CLI_HOME = copyOf("gemini/subagent@0.72.0", ".gemini");
    process.env.COPILOT_HOME = sample("copilot/subagent@1.0.102").home;
    process.env.XDG_DATA_HOME = copyOf("opencode/upgraded@2.2.5", "opencode");
    expect((await titles()).sort()).toEqual(OTHERS);
    expect([await titles({ formats: ["pi"] }), await titles({ format: "pi" })]).toEqual([[OTHERS[3]], [OTHERS[3]]]);
    const rows = JSON.parse(threadmend(["list", "--json"]).stdout);
    expect(rows).toHaveLength(4);
    for (const { id, format, preview } of rows)
      expect(JSON.parse(threadmend(["export", id, "--json"]).stdout)).toMatchObject({ format, preview });
  });

  test("pi's sessions are found in a custom session folder, and listed only once", async () => {
    const folder = dirname(sample("pi/branch@1.10.0").file);
    process.env.PI_CODING_AGENT_SESSION_DIR = folder;
    expect(await titles({ format: "pi" })).toEqual([OTHERS[3]]);
    put(join(process.env.HOME, ".pi/agent/settings.json"), JSON.stringify({ sessionDir: folder }));
    expect(await titles({ format: "pi" })).toEqual([OTHERS[3]]);
    delete process.env.PI_CODING_AGENT_SESSION_DIR;
    expect(await titles({ format: "pi" })).toEqual([OTHERS[3]]);
  });

  test("a Gemini chat that was copied or resumed is one session, and a hashed folder is matched", async () => {
    const chat = (words) =>
      toLines([{ sessionId: "s", projectHash: "h", messages: [{ id: "a", type: "user", content: words }] }]);
    const cwd = scratch();
    const hashed = `tmp/${createHash("sha256").update(cwd).digest("hex")}/chats`;
    const geminiDir = folderWith({ [`${hashed}/session-1.json`]: chat("first") });
    expect(await titles({ format: "gemini", geminiDir, cwd })).toEqual(["gemini: first"]);
    put(join(geminiDir, "projects.json"), JSON.stringify({ projects: { [cwd]: "name" } }));
    put(join(geminiDir, "tmp/name/chats/session-1.json"), chat("copied"));
    put(join(geminiDir, "tmp/name/chats/session-1.jsonl"), chat("resumed") + toLines([{ $set: { summary: "Title" } }]));
    expect(await listSessions({ format: "gemini", geminiDir })).toMatchObject([
      { id: "s", cwd, preview: "resumed", title: "Title" },
    ]);
  });

  test.each(["pi/chat@1.10.0", "copilot/chat@1.0.102", "opencode/basics@1.19.5/chat", "opencode/basics@2.2.5/chat"])(
    "%s has its title, and its messages are counted on request",
    async (name) => {
      const { home, expected } = sample(name);
      const rows = await listSessions({
        format: expected.format,
        [`${expected.format}Dir`]: home,
        countMessages: true,
      });
      expect(rows.find(({ preview }) => preview === "Say hello.")).toMatchObject({
        title: "Greeting test",
        messageCount: 4,
      });
      expect(rows.map(({ preview }) => preview).join()).not.toContain("CHILD");
    },
  );

  test("Copilot's title is read as YAML", async () => {
    const copilotDir = copyOf("copilot/chat@1.0.102");
    const [id] = fs.readdirSync(join(copilotDir, "session-state"));
    put(
      join(copilotDir, "session-state", id, "workspace.yaml"),
      "git:\n  name: no\nname: null\nsummary: >-\n  Fix: it's\n  broken\n",
    );
    expect(await listSessions({ format: "copilot", copilotDir })).toMatchObject([{ title: "Fix: it's broken" }]);
  });
});

test("lists a Claude Code session under its worktree and its latest custom title", async () => {
  const notes = [
    { type: "custom-title", customTitle: "First" },
    { type: "relocated", relocatedCwd: "/srv/tree" },
    { type: "custom-title", customTitle: "Given" },
    { type: "ai-title", aiTitle: "Generated" },
  ];
  const { configDir, file } = session(transcript(user("q"), reply("a".repeat(300_000))) + toLines(notes));
  expect(await listSessions({ claudeDir: configDir })).toMatchObject([{ cwd: "/srv/tree", title: "Given" }]);
  expect((await readForeignTranscript(file)).cwd).toBe("/srv/tree");
});

describe("Codex", () => {
  const id = (number) => String(number).padStart(36, "0");
  const rollout = (number, meta, words) => ({
    [`sessions/rollout-time-${id(number)}.jsonl`]: toLines([
      { type: "session_meta", payload: { cwd: "/srv", ...meta } },
      {
        type: "response_item",
        payload: { type: "message", role: "user", content: [{ type: "input_text", text: words }] },
      },
    ]),
  });

  test("lists a thread's name and the user's prompt, and hides internal threads", async () => {
    const codexDir = folderWith({
      ...rollout(1, {}, "# Diff comments:\n\nnone\n\n## My request:\nFix it"),
      ...rollout(2, { source: { internal: "guardian" } }, "judge"),
      "session_index.jsonl": toLines(["Old", "New"].map((name) => ({ id: id(1), thread_name: name }))),
    });
    expect(await listSessions({ codexDir })).toMatchObject([{ preview: "Fix it", title: "New" }]);
  });

  test("previews each fork with the first prompt that it inherits, and survives a cycle", async () => {
    const fork = (number, parent, end = 1000) =>
      rollout(number, { history_base: { thread_id: id(parent), end_byte_offset: end } }, `q${number}`);
    const codexDir = folderWith({
      ...rollout(1, {}, "q1"),
      ...fork(2, 1),
      ...fork(3, 2),
      ...fork(4, 1, 1),
      ...fork(5, 5),
    });
    const rows = (await listSessions({ codexDir })).map((row) => `${Number(row.id)}:${row.preview}`);
    expect(rows.sort()).toEqual(["1:q1", "2:q1", "3:q1", "4:q4", "5:q5"]);
  });

  test.runIf(isUnix)("an ancestor that cannot be read is an error, not missing history", async () => {
    const codexDir = folderWith(rollout(2, { history_base: { thread_id: id(1) } }, "q"));
    const [ancestor, fork] = [1, 2].map((number) => join(codexDir, `sessions/rollout-time-${id(number)}.jsonl`));
    expect((await readForeignTranscript(fork)).omitted).toEqual({ inherited: 1 });
    fs.symlinkSync(ancestor, ancestor);
    await expect(readForeignTranscript(fork)).rejects.toMatchObject({ code: "ELOOP" });
  });
});

test.runIf(isUnix)("an unreadable folder or database is reported, and other sessions are still listed", async () => {
  const [{ configDir }, codexDir, log] = [session(HEALTHY), scratch(), recordingLog()];
  for (const loop of [join(configDir, "projects/-loop"), join(codexDir, "sessions")]) fs.symlinkSync(loop, loop);
  const opencodeDir = folderWith({ "opencode.db": "junk".repeat(100) });
  expect(await titles({ formats: "all", claudeDir: configDir, codexDir, opencodeDir, log })).toEqual(["claude: hello"]);
  expect(log.events.map(({ data }) => data.code).sort()).toEqual(["ELOOP", "ELOOP", "ERR_DATABASE_DAMAGED"]);

  const warned = once(process, "warning");
  await listSessions({ codexDir });
  expect(await warned).toMatchObject([{ code: "ELOOP", message: expect.stringContaining(codexDir) }]);
  const { stdout, stderr } = threadmend(["list"], { configDir });
  expect([stdout, stderr]).toEqual([expect.stringContaining("hello"), expect.stringContaining("-loop")]);
});
