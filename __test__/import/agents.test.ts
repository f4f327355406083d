// Tests the imports from pi, Gemini CLI, Copilot CLI and opencode, for cases that the sessions in fixtures/ do not
// cover.
import fs from "node:fs";
import { join } from "node:path";
import {
  detectForeignFormat,
  importForeignSession,
  listSessions,
  parseForeignTranscript,
  readForeignTranscript,
} from "threadmend";
import { describe, expect, test } from "vitest";
import { filesIn, isUnix, put, read, sample, scratch } from "../support/files";
import { PNG, recordingLog, text, toLines } from "../support/transcript";

const imported = (records, options?) =>
  readForeignTranscript(put(join(scratch(), "session.jsonl"), toLines(records)), { formats: "all", ...options });
const partsOf = ({ content }) => (typeof content === "string" ? [text(content)] : content);
const said = ({ messages }) => messages.flatMap(partsOf).map((part) => part.text ?? part.content ?? part.name);

describe.each([
  ["pi", "pi/tools@1.10.0", "pi"],
  ["gemini", "gemini/tools-resumed@0.36.0", "Gemini CLI"],
  ["copilot", "copilot/tools@1.0.102", "Copilot CLI"],
  ["opencode", "opencode/export@2.2.5", "opencode"],
] as const)("%s", (format, name, agent) => {
  test("is read by default, but the drop-in functions read it only if `formats` allows", async () => {
    const { file } = sample(name);
    const rejection = { code: "ERR_UNKNOWN_FORMAT", message: expect.stringMatching(`session of ${agent}, .*formats`) };
    const sessionManager = {
      create: async () => ({ id: "i", path: "p" }),
      async appendEntry() {},
      async updateLeaf() {},
    };
    const host = { filePath: file, sessionManager, provider: "p", model: "m" };
    expect((await readForeignTranscript(file)).format).toBe(format);
    await expect(importForeignSession(host)).rejects.toMatchObject(rejection);
    expect((await importForeignSession({ ...host, formats: "all" })).format).toBe(format);
    await expect(readForeignTranscript(file, { formats: ["claude"] })).rejects.toMatchObject(rejection);
    expect(() => parseForeignTranscript(read(file))).toThrow(expect.objectContaining(rejection));
    expect(detectForeignFormat(read(file))).toBeUndefined();
    expect(await readForeignTranscript(file, { formats: [format] })).toEqual(
      await readForeignTranscript(file, { format }),
    );
  });
});

test.each([
  "pi/image@1.10.0",
  "gemini/image@0.72.0",
  "copilot/image@1.0.102",
  "opencode/basics@2.2.5/image",
  "opencode/mixed@1.19.5/image",
])("%s keeps or counts each image exactly once", async (name) => {
  const { file, options } = sample(name);
  const { omitted } = await readForeignTranscript(file, options);
  const kept = await readForeignTranscript(file, { ...options, images: "keep" });
  expect([JSON.stringify(kept.messages).match(/iVBORw0KGgo/g).length, kept.omitted]).toEqual([
    omitted.images,
    undefined,
  ]);
});

test.each([
  "claude/rewind@2.1.358",
  "codex/rollback@0.98.0",
  "pi/branch@1.10.0",
  "gemini/rewind@0.72.0",
  "opencode/basics@1.19.5/undo",
  "opencode/basics@2.2.5/undo",
])("%s includes its abandoned turns only with history: all", async (name) => {
  const { file, options, expected } = sample(name);
  const [full, all] = await Promise.all(
    (["full", "all"] as const).map((history) => readForeignTranscript(file, { ...options, history })),
  );
  expect([full.omitted.abandoned > 0, all.omitted?.abandoned]).toEqual([true, undefined]);
  expect(JSON.stringify(all.messages)).toContain(expected.absent[0]);
  expect(JSON.stringify(full.messages)).not.toContain(expected.absent[0]);
});

test.each([
  "pi/compact@1.10.0",
  "pi/compact@0.30.2",
  "gemini/compact@0.72.0",
  "copilot/compact-auto@1.0.102",
  "opencode/mixed@1.19.5/compact",
  "opencode/basics@2.2.5/compact",
])("%s starts with its summary, and its full history has each turn once", async (name) => {
  const { file, options } = sample(name);
  expect((await readForeignTranscript(file, options)).messages[0].provenance.kind).toBe("compaction_summary");
  const full = await readForeignTranscript(file, { ...options, history: "full" });
  const questions = said(full).flatMap((words) => /^(\w+) question/.exec(words)?.[1] ?? []);
  expect([questions, full.omitted]).toEqual([["OLD", "KEPT", "AFTER"], undefined]);
});

describe("a format that only resembles a supported one is rejected", () => {
  const qwen = { uuid: "a", parentUuid: null, sessionId: "s", cwd: "/srv" };
  test.each([
    ["Qwen Code", [{ ...qwen, type: "user", message: { role: "user", parts: [{ text: "q" }] } }], "claude"],
    ["Qwen Code after a command", [{ ...qwen, type: "system", subtype: "slash_command", systemPayload: {} }], "claude"],
    [
      "early Qwen Code",
      [{ sessionId: "s", projectHash: "h", messages: [{ id: "a", type: "qwen", content: "a" }] }],
      "gemini",
    ],
  ])("%s", async (_, records, format) => {
    const rejection = { code: "ERR_UNKNOWN_FORMAT", message: expect.stringContaining("Qwen Code") };
    await expect(imported(records)).rejects.toMatchObject(rejection);
    await expect(imported(records, { format })).rejects.toMatchObject(rejection);
  });

  test("linked messages that are not pi's", async () => {
    const records = [
      { type: "session_start" },
      { type: "message", id: "a", parentId: null, message: { role: "user", content: "q" } },
    ];
    await expect(imported(records)).rejects.toMatchObject({ code: "ERR_UNKNOWN_FORMAT" });
  });
});

describe("pi", () => {
  const header = { type: "session", version: 3, id: "s", cwd: "/srv" };
  const entry = (id, parentId, role, content) => ({ type: "message", id, parentId, message: { role, content } });
  const edit = (id, parentId, targetId, replacement) => ({ type: "context_edit", id, parentId, targetId, replacement });

  test("includes a shell command's exit code", async () => {
    const run = { role: "bashExecution", command: "false", output: "", exitCode: 1 };
    const result = await imported([header, { type: "message", id: "a", parentId: null, message: run }]);
    expect(said(result)).toEqual(["[shell command: false]\n\n[exit code 1]"]);
  });

  test("applies the last edit on the live path, and counts it", async () => {
    const records = [
      header,
      entry("a", null, "user", "q"),
      entry("b", "a", "assistant", "long"),
      edit("c", "b", "b", { content: "shorter" }),
      edit("d", "c", "b", { content: "short" }),
      edit("dead", "d", "b", null),
      entry("e", "d", "user", "next"),
    ];
    const live = await imported(records);
    expect([said(live), live.omitted]).toEqual([["q", "short", "next"], { compacted: 1 }]);
    expect(said(await imported(records, { history: "full" }))).toEqual(["q", "long", "next"]);
  });

  test("uses file order if an entry's parent is missing", async () => {
    const records = [header, entry("a", null, "user", "q"), entry("c", "lost", "assistant", "a")];
    expect(said(await imported(records))).toEqual(["q", "a"]);
  });

  test("imports a skill as the command that the user typed", async () => {
    const { file, options } = sample("pi/injected@1.10.0");
    expect(said(await readForeignTranscript(file, options))).toContain("/skill:tidy widget.js");
  });
});

describe("Gemini CLI", () => {
  const header = { sessionId: "s", projectHash: "h" };
  const [ask, answer] = ["user", "gemini"].map((type) => (id) => ({ id, type, content: id }));

  test("replays patches to the order, the content and the results", async () => {
    const toolCalls = [{ id: "c", name: "read", args: {}, result: "old" }];
    const patch = { id: "a", content: "A", toolCalls: [{ id: "c", result: "new" }], orderIds: ["second"] };
    const records = [header, ask("first"), ask("second"), { ...answer("a"), toolCalls }, { $patch: patch }];
    expect(said(await imported(records))).toEqual(["first", "A", "read", "new", "second"]);
  });

  test("counts a result that a patch has pruned, and has it in the full history", async () => {
    const toolCalls = [{ id: "c", name: "read", args: {}, result: "a long output" }];
    const patch = { id: "a", toolCalls: [{ id: "c", result: "masked" }] };
    const records = [header, ask("q"), { ...answer("a"), toolCalls }, { $patch: patch }];
    const [live, full] = [await imported(records), await imported(records, { history: "full" })];
    expect([said(live).at(-1), live.omitted]).toEqual(["masked", { compacted: 1 }]);
    expect([said(full).at(-1), full.omitted]).toEqual(["a long output", undefined]);
  });

  test("reports a truncated pretty-printed file, both in an import and in a listing", async () => {
    const [geminiDir, log] = [scratch(), recordingLog()];
    const whole = JSON.stringify({ ...header, messages: [ask("q")] }, null, 2);
    const file = put(join(geminiDir, "tmp/demo/chats/session-1.json"), whole.slice(0, -9));
    await expect(readForeignTranscript(file, { formats: "all" })).rejects.toThrow("cut short");
    expect(await listSessions({ format: "gemini", geminiDir, log })).toEqual([]);
    expect(JSON.stringify(log)).toContain("cut short");
  });

  test("forgets everything on a rewind to an unknown id", async () => {
    const result = await imported([header, ask("q"), answer("a"), { $rewindTo: "nowhere" }, ask("again")]);
    expect([said(result), result.omitted]).toEqual([["again"], { abandoned: 2 }]);
  });

  test("treats a replaced message list as a compaction if it holds a summary", async () => {
    const summary = "<state_snapshot>s</state_snapshot>";
    const messages = [ask(summary), { ...ask("kept"), id: "new id" }];
    const result = await imported([header, ask("old"), answer("a"), ask("kept"), { $set: { messages } }]);
    expect([said(result), result.omitted]).toEqual([[summary, "kept"], { compacted: 2 }]);
  });

  test("does not mistake a command's output for its exit code", async () => {
    const call = (id, output) => ({
      id,
      name: "run_shell_command",
      result: [{ functionResponse: { name: "run_shell_command", response: { output } } }],
    });
    const toolCalls = [
      call("a", "Output: x\nExit Code: 1\nExit Code: 0"),
      call("b", "Output: x\nExit Code: 2\nSignal: (none)"),
    ];
    const { messages } = await imported([header, ask("q"), { ...answer("a"), toolCalls }]);
    expect(partsOf(messages[2]).map(({ isError }) => isError)).toEqual([undefined, true]);
  });
});

describe("Copilot CLI", () => {
  const event = (type, data?) => ({
    type,
    data: { ...data },
    id: "e",
    timestamp: "2026-01-01T00:00:00Z",
    parentId: null,
  });
  const [ask, answer] = ["user", "assistant"].map(
    (role) => (content, more?) => event(`${role}.message`, { content, ...more }),
  );

  test("keeps the history when a compaction fails, and drops it when it is cleared", async () => {
    const failed = [event("session.compaction_start"), event("session.compaction_complete", { success: false })];
    expect(said(await imported([ask("q"), ...failed, answer("a")]))).toEqual(["q", "a"]);
    const cleared = await imported([ask("q"), answer("a"), event("session.context_cleared"), ask("fresh")]);
    expect([said(cleared), cleared.omitted]).toEqual([["fresh"], { compacted: 2 }]);
  });

  test("skips an older client's subagent messages, and labels an autopilot prompt as automated", async () => {
    const { messages } = await imported([
      ask("go on", { isAutopilotContinuation: true }),
      answer("child", { parentToolCallId: "c" }),
    ]);
    expect(messages).toMatchObject([{ content: "go on", provenance: { kind: "automation" } }]);
  });

  test("keeps a whole record that is joined to a torn one, or followed by NULs", () => {
    const [first, second, third] = [ask("q"), answer("a\u2028b"), ask("last")].map((one) => JSON.stringify(one));
    const result = parseForeignTranscript(`${first}\n${first.slice(0, 30)}${second}\n${third}\0\0\0`, "copilot");
    expect([said(result), result.dropped.records]).toEqual([["q", "a\u2028b", "last"], 1]);
  });
});

describe("opencode", () => {
  const message = (id, info, ...parts) => ({ info: { id, role: "assistant", ...info }, parts });
  const ask = (id, ...parts) => message(id, { role: "user" }, ...parts);
  const exported = (messages, info?, options?) => imported([{ info: { id: "ses_1", ...info }, messages }], options);

  test("imports the partial output of an interrupted tool", async () => {
    const state = { status: "error", input: {}, error: "aborted", metadata: { interrupted: true, output: "so far" } };
    const messages = [ask("1", text("q")), message("2", {}, { type: "tool", callID: "c", tool: "bash", state })];
    expect(said(await exported(messages))).toEqual(["q", "bash", "so far"]);
  });

  test("rejects an export if sessionId names another session", async () => {
    const reading = exported([ask("1", text("q"))], {}, { sessionId: "ses_2" });
    await expect(reading).rejects.toMatchObject({ code: "ERR_NO_SESSION" });
  });

  test("applies a revert that starts in the middle of a message", async () => {
    const messages = [
      ask("1", text("q")),
      message("2", {}, text("kept"), text("undone", { id: "p" })),
      ask("3", text("later")),
    ];
    const result = await exported(messages, { revert: { messageID: "2", partID: "p" } });
    expect([said(result), result.omitted]).toEqual([["q", "kept"], { abandoned: 2 }]);
  });

  test("keeps an aborted reply, but drops a failed reply and ignored text", async () => {
    const [stopped, failed] = ["MessageAbortedError", "APIError"].map((name) =>
      message(name, { error: { name } }, text(name)),
    );
    expect(said(await exported([ask("1", text("q"), text("no", { ignored: true })), failed, stopped]))).toEqual([
      "q",
      "MessageAbortedError",
    ]);
  });

  test("includes a pruned output only in the full history", async () => {
    const state = {
      status: "completed",
      input: {},
      output: "long",
      time: { compacted: 1 },
      attachments: [{ mime: "image/png", url: PNG }],
    };
    const messages = [ask("1", text("q")), message("2", {}, { type: "tool", callID: "c", tool: "read", state })];
    const live = await exported(messages);
    expect([said(live).at(-1), live.omitted]).toEqual(["[Old tool result content cleared]", { compacted: 1 }]);
    expect(said(await exported(messages, {}, { history: "full" })).at(-1)).toMatch(/^long/);
  });

  test("reports a bad database or id with a specific code, and changes nothing", async () => {
    const { file, options } = sample("opencode/basics@2.2.5/chat");
    const bytes = fs.readFileSync(file);
    const codeOf = (more) => readForeignTranscript(file, { ...options, ...more }).catch(({ code }) => code);
    expect(await codeOf({ sessionId: undefined })).toBe("ERR_SESSION_ID_REQUIRED");
    expect(await codeOf({ sessionId: "' OR 1 --" })).toBe("ERR_NO_SESSION");
    expect(await codeOf({ formats: ["claude"] })).toBe("ERR_UNKNOWN_FORMAT");
    expect(await codeOf({ format: "claude" })).toBe("ERR_UNKNOWN_FORMAT");
    expect(fs.readFileSync(file).equals(bytes)).toBe(true);
    fs.writeFileSync(file, Buffer.from(bytes.toString("latin1").replaceAll("session_", "another_"), "latin1"));
    expect(await codeOf({})).toBe("ERR_UNKNOWN_FORMAT");
    fs.writeFileSync(file, bytes.subarray(0, bytes.length / 2));
    expect(await codeOf({})).toBe("ERR_DATABASE_DAMAGED");
  });

  test.runIf(isUnix)(
    "does not open a database that the host has open, because that would release the host's locks",
    async () => {
      const { home, file, options } = sample("opencode/basics@2.2.5/chat");
      const [host, log] = [fs.openSync(put(`${file}-wal`, ""), "r"), recordingLog()];
      await expect(readForeignTranscript(file, options)).rejects.toMatchObject({ code: "ERR_DATABASE_LOCKED" });
      expect(await listSessions({ format: "opencode", opencodeDir: home, log })).toEqual([]);
      expect(log.events).toMatchObject([{ level: "warn", data: { code: "ERR_DATABASE_LOCKED" } }]);
      fs.closeSync(host);
      const atOnce = await Promise.all(Array.from({ length: 40 }, () => readForeignTranscript(file, options)));
      expect(new Set(atOnce.map(({ preview }) => preview))).toEqual(new Set(["Say hello."]));
    },
  );

  test.runIf(isUnix && process.getuid() !== 0)("reads a database in a read-only folder", async () => {
    const { home, file, options } = sample("opencode/basics@2.2.5/chat");
    const before = filesIn(home);
    fs.chmodSync(home, 0o500);
    const { preview } = await readForeignTranscript(file, options).finally(() => fs.chmodSync(home, 0o700));
    expect([preview, filesIn(home)]).toEqual(["Say hello.", before]);
  });
});
