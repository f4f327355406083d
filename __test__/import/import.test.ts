// Tests the import of Claude Code, Codex and Cursor transcripts, and runs every agent's fixtures.
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import {
  describeDropped,
  describeOmitted,
  detectForeignFormat,
  importForeignSession,
  parseClaudeTranscript,
  parseCursorTranscript,
  parseForeignTranscript,
  readForeignTranscript,
} from "threadmend";
import { describe, expect, test, vi } from "vitest";
import { writeTranscript } from "../../bench/corpus.mjs";
import { put, read, sample, samplesOf, scratch } from "../support/files";
import {
  blocksOf,
  call,
  HEALTHY,
  image,
  JPEG,
  MISLABELLED,
  pdf,
  PNG,
  reply,
  result,
  SAVED_FORMS,
  text,
  thinking,
  toLines,
  transcript,
  user,
} from "../support/transcript";

const HUMAN = { source: "human", kind: "prompt", visibility: "transcript" };
const partsOf = ({ content }) => (typeof content === "string" ? [text(content)] : content);
const textOf = (message) =>
  partsOf(message)
    .flatMap((part) => (part.type === "text" ? part.text : []))
    .join("\n");
const fileWith = (content) => put(join(scratch(), "session.jsonl"), content);

describe.each(["claude", "codex", "pi", "gemini", "copilot", "opencode"].flatMap(samplesOf))("%s", (name) => {
  test("imports the conversation that the real client resumed", async () => {
    const { file, expected, options } = sample(name);
    const imported = await readForeignTranscript(file, options);
    const { messages } = imported;
    for (const field of ["format", "cwd", "preview"].filter((key) => key in expected))
      expect(imported[field]).toBe(expected[field]);
    const typed = messages
      .filter(({ provenance }) => provenance?.source === "human")
      .map((message) => textOf(message).replaceAll("[image omitted on import]", "").trim());
    expect(typed.filter((prompt) => prompt && !prompt.startsWith("/"))).toEqual(expected.prompts);
    const said = messages
      .filter(({ role }) => role === "assistant")
      .map(textOf)
      .join("\n");
    expected.replies.reduce((from, words) => {
      expect(said.slice(from)).toContain(words);
      return said.indexOf(words, from) + words.length;
    }, 0);

    const results = messages.filter(({ role }) => role === "tool").flatMap(partsOf);
    expect(results).toHaveLength(expected.toolCalls);
    if (expected.failedCalls) expect(results.filter(({ isError }) => isError)).toHaveLength(expected.failedCalls);
    const { history = 0, ...unread } = imported.dropped;
    expect(unread).toStrictEqual({ toolResults: expected.droppedToolResults ?? 0, messages: 0, records: 0 });
    expect(history).toBe((imported.omitted?.abandoned ?? 0) + (imported.omitted?.compacted ?? 0));
    for (const kind of expected.omitted ?? []) expect(imported.omitted[kind]).toBeGreaterThan(0);
    for (const words of expected.present ?? []) expect(JSON.stringify(messages)).toContain(words);
    for (const words of expected.absent ?? []) expect(JSON.stringify(messages)).not.toContain(words);
  });

  test.skipIf(/compressed|fork|revert|opencode.(?!export)/.test(name))(
    "imports the same from a string, whatever its line endings and spacing",
    async () => {
      const { file, options } = sample(name);
      const imported = await readForeignTranscript(file, options);
      const format = /^(claude|codex)/.test(name) ? undefined : imported.format;
      const forms = Object.entries(SAVED_FORMS).filter(([form]) => form !== "spaced JSON" || file.endsWith(".jsonl"));
      // Gemini CLI's old format saves the working folder only in a separate file.
      const beside = name.endsWith("@0.36.0") && { cwd: imported.cwd };
      for (const save of [String, ...forms.map(([, one]) => one)])
        expect({ ...parseForeignTranscript(save(read(file)), format), ...beside }).toEqual(imported);
    },
  );
});

describe("Claude Code", () => {
  test("returns messages in the host's format", () => {
    const content = transcript(
      user(" go \ud83d ", { timestamp: "2026-01-02T03:04:05Z" }),
      reply(thinking(), "said ", call("a", { input: { n: 1 } })),
      user([result("a", " out ", { is_error: true })]),
    );
    expect(parseClaudeTranscript(content)).toStrictEqual({
      format: "claude",
      cwd: "/srv/demo",
      preview: "go \ufffd",
      startedAt: Date.UTC(2026, 0, 2, 3, 4, 5),
      dropped: { toolResults: 0, messages: 0, records: 0 },
      messages: [
        { role: "user", content: "go \ufffd", provenance: HUMAN },
        {
          role: "assistant",
          content: [
            { type: "thinking", text: "hm" },
            text("said "),
            { type: "tool_call", id: "a", name: "Read", args: { n: 1 } },
          ],
        },
        { role: "tool", content: [{ type: "tool_result", toolCallId: "a", content: " out ", isError: true }] },
      ],
    });
  });

  test("counts everything that it does not import", () => {
    const content = transcript(
      user([text("go"), image("image/png", PNG), pdf("%PDF"), { type: "new" }]),
      reply("a", call("unanswered")),
      user([result("orphan")]),
      user(""),
    );
    const { dropped, omitted } = parseClaudeTranscript(`${content}{"torn\n`);
    expect([dropped, omitted]).toEqual([
      { toolResults: 2, messages: 1, records: 1 },
      { images: 1, documents: 1, unmapped: 1 },
    ]);
    expect(describeDropped(dropped)).toBe(
      "2 unmappable tool result(s), 1 empty message record(s), 1 unreadable line(s)",
    );
  });

  test.each([
    ["a missing parent", (content) => content.replace('"parentUuid":"u2"', '"parentUuid":"gone"')],
    ["a cycle", (content) => content.replace('"parentUuid":null', '"parentUuid":"u3"')],
    ["repeated records", (content) => content + content],
    [
      "a sidechain",
      (content) => content + toLines([user("aside", { uuid: "s", parentUuid: "u3", isSidechain: true })]),
    ],
  ])("loses and adds nothing for %s", (_, damage) => {
    expect(
      parseClaudeTranscript(damage(transcript(user("one"), reply("two"), user("three")))).messages.map(textOf),
    ).toEqual(["one", "two", "three"]);
  });

  test("keeps images on request, with their real media type", async () => {
    const { messages, omitted } = await readForeignTranscript(fileWith(transcript(user([text("look"), MISLABELLED]))), {
      images: "keep",
    });
    expect([messages[0].content, omitted]).toEqual([
      [text("look"), { type: "image", mediaType: "image/jpeg", data: JPEG }],
      undefined,
    ]);
  });

  test("replaces invalid images and empty error results with placeholders", async () => {
    const failed = { is_error: true };
    const content = transcript(
      user([image("image/png", PNG.slice(0, 64))]),
      reply(call("a"), call("b")),
      user([result("a", [image("image/png", PNG)], failed), result("b", "", failed)]),
    );
    const { messages, omitted } = await readForeignTranscript(fileWith(content), { images: "keep" });
    expect([messages[0], ...partsOf(messages[2])].map((one) => one.content)).toEqual([
      "[image omitted on import]",
      "[image omitted on import]",
      "[no output]",
    ]);
    expect(omitted).toEqual({ images: 2 });
  });

  test("keeps a reply whose prompt is damaged, or is only a document", () => {
    const torn = parseClaudeTranscript(HEALTHY.replace('"hello"', '"hel'));
    expect(torn.messages).toMatchObject([{ provenance: { kind: "automation" } }, { content: [text("hi")] }]);
    const { messages, preview } = parseClaudeTranscript(transcript(user([pdf("%PDF")]), reply("hi")));
    expect([messages.map(textOf), preview]).toEqual([["[document omitted on import]", "hi"], undefined]);
  });

  test.each([
    [
      "/review 12",
      [
        user("<local-command-caveat>c</local-command-caveat>", { isMeta: true }),
        user("<bash-input>ls</bash-input>"),
        user(
          "<command-message>review</command-message><command-name>/review</command-name><command-args>12</command-args>",
        ),
        reply("ok"),
      ],
    ],
    ["typed", [user([text("<local-command-stdout>out</local-command-stdout>"), text("typed")])]],
    ["later", [user([text("<system-reminder>r</system-reminder>"), text("<command-name>/clear</command-name>")])]],
  ])("the preview is %j among local commands", (preview, records) => {
    expect(parseClaudeTranscript(transcript(...records, user("later"))).preview).toBe(preview);
  });

  test("keeps compacted turns on request", async () => {
    const { messages, omitted } = await readForeignTranscript(sample("claude/compact@2.1.358").file, {
      history: "full",
    });
    expect([textOf(messages[0]), omitted?.compacted]).toEqual(["BEFORE one", undefined]);
  });

  test.each([
    ["none", "{ }"],
    ["every kind of value", '{"n":5,"minus":-0,"huge":1e999,"no":false,"none":null,"list":[7],"deep":{"é":["→"]}}'],
    ["text", String.raw`{"empty":"","code":"a\n\t\"b\"\\","wide":"é → 😀","escaped":"\u00e9\ud83d\ude00","5":"5"}`],
    ["odd keys", String.raw`{"":"a","é\n":"b","\u0061":"c","2":"d","1":"e"}`],
    ["a repeated key", '{"a":"first","b":1,"a":null,"b":"last"}'],
    ["the prototype's keys", '{"__proto__":{"admin":true},"constructor":"x"}'],
  ])("a call's arguments equal the result of JSON.parse: %s", async (_, json) => {
    const saved = transcript(user("go"), reply(call("a")), user([result("a")]), reply("after"));
    const { messages } = await readForeignTranscript(fileWith(saved.replace('"input":{}', `"input": ${json}`)));
    const { args } = partsOf(messages[1])[0];
    expect(Object.entries(args)).toStrictEqual(Object.entries(JSON.parse(json)));
    expect(Object.getPrototypeOf(args)).toBe(Object.prototype);
    expect(textOf(messages[3])).toBe("after");
  });

  test("imports every text of a large file unchanged", async () => {
    const file = fileWith("");
    writeTranscript(file, { kind: "text", megabytes: 12 });
    const written = blocksOf(read(file)).map((block) => block.text ?? block.thinking ?? block.input ?? block.content);
    const { messages } = await readForeignTranscript(file);
    const carried = messages
      .filter(({ role }) => role !== "user")
      .flatMap(partsOf)
      .map((part) => part.text ?? part.args ?? part.content);
    expect(JSON.stringify(carried) === JSON.stringify(written)).toBe(true);
  });
});

describe("Codex", () => {
  const { file } = sample("codex/fork@0.177.3");

  const orphaned = ["[the start of this conversation is missing]", "Child question.", "Child answer."];

  test("history in a missing parent file gets a placeholder and is counted", async () => {
    const alone = put(join(scratch(), basename(file)), read(file));
    for (const { messages, omitted, dropped } of [
      parseForeignTranscript(read(file)),
      await readForeignTranscript(alone),
    ]) {
      expect([messages.map(textOf), omitted, dropped.history]).toEqual([orphaned, { inherited: 1 }, 1]);
    }
  });

  test("history in a file that is cut short is counted", async () => {
    const folder = scratch();
    for (const name of fs.readdirSync(dirname(file)))
      put(join(folder, name), name === basename(file) ? read(file) : "");
    expect((await readForeignTranscript(join(folder, basename(file)))).omitted).toEqual({ inherited: 1 });
  });

  test("a damaged zstd file is imported up to the damage", async () => {
    const compressed = sample("codex/compressed@0.177.3").file;
    const { messages, dropped } = await readForeignTranscript(
      fileWith(Buffer.concat([fs.readFileSync(compressed), Buffer.from("\n")])),
    );
    expect([messages, dropped.records]).toEqual([(await readForeignTranscript(compressed)).messages, 1]);
  });

  const item = (payload) => ({ type: "response_item", payload });
  const said = (role, part) =>
    item({ type: "message", role, content: [typeof part === "string" ? { type: "input_text", text: part } : part] });

  test.each([
    { type: "input_image", image_url: `data:image/png;base64,${PNG}` },
    "# Files mentioned by the user:\na\n## My request for Codex:\n",
  ])("a rollback removes one turn, even if its prompt has no text", (prompt) => {
    const work = [
      item({ type: "function_call", call_id: "c", name: "shell" }),
      item({ type: "function_call_output", call_id: "c", output: "out" }),
    ];
    const rollback = { type: "event_msg", payload: { type: "thread_rolled_back", num_turns: 1 } };
    const { messages } = parseForeignTranscript(
      toLines([said("user", "one"), ...work, said("user", prompt), said("assistant", "undone"), rollback]),
    );
    expect(messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool"]);
  });

  test("compactions with no replacement keep only the prompts, across a rollback too", () => {
    const turn = (prompt) => [said("user", prompt), said("assistant", `about ${prompt}`)];
    const compacted = (message) => ({ type: "compacted", payload: { message } });
    const rollback = { type: "event_msg", payload: { type: "thread_rolled_back", num_turns: 2 } };
    const records = [turn("a"), turn("b"), turn("c"), compacted("first"), rollback, turn("d"), compacted("second")];
    const { messages, omitted } = parseForeignTranscript(toLines(records.flat()));
    expect([messages.map(textOf), omitted]).toEqual([["a", "d", "second"], { abandoned: 3, compacted: 4 }]);
  });

  test("a prompt that quotes Codex's own tags is kept, and an unknown role is counted", () => {
    const prompt = "<environment_context>a</environment_context> or <environment_context>b</environment_context>";
    expect(parseForeignTranscript(toLines([said("user", prompt), said("critic", "hm")]))).toMatchObject({
      preview: prompt,
      omitted: { unmapped: 1 },
    });
  });

  test("a file that inherits from itself does not cause an endless loop", async () => {
    const [, parent] = /"history_base":\{[^}]*?([0-9a-f-]{36})/.exec(read(file));
    const looped = put(
      join(scratch(), "sessions/2026/12/25", basename(file)),
      read(file).replaceAll(parent, basename(file, ".jsonl").slice(-36)),
    );
    expect((await readForeignTranscript(looped)).messages.map(textOf)).toEqual(orphaned);
  });
});

describe("Cursor", () => {
  test("an agent transcript loses its wrappers, and its calls become text", () => {
    const prompt = "<timestamp>Monday, Jul 20, 2026, 3:05 PM (UTC+2)</timestamp>\n<user_query>\nfix it\n</user_query>";
    const lines = toLines([
      { role: "user", message: { content: [text(prompt)] } },
      {
        role: "assistant",
        message: {
          content: [text("On it.\n\n[REDACTED]"), { type: "tool_use", name: "Shell", input: { command: "ls" } }],
        },
      },
      { type: "turn_ended", status: "success" },
    ]);
    const { format, preview, startedAt, messages } = parseForeignTranscript(lines);
    expect([format, preview, startedAt]).toEqual(["cursor", "fix it", Date.UTC(2026, 6, 20, 13, 5)]);
    expect(messages.map(textOf)).toEqual(["fix it", 'On it.\n[tool call: Shell] {"command":"ls"}']);
  });

  test("a call's text does not depend on how its JSON was spaced or escaped", () => {
    const call = String.raw`{ "type": "tool_use", "name": "Grep", "input": { "for": [ "caf\u00e9 \"a\/b\"", 1 ] } }`;
    const lines = `{"role":"user","message":{"content":"go"}}\n{"role":"assistant","message":{"content":[${call}]}}`;
    expect(textOf(parseForeignTranscript(lines).messages[1])).toBe(
      String.raw`[tool call: Grep] {"for":["café \"a/b\"",1]}`,
    );
  });

  test("notifications stay, uploads are counted, and a quoted query is not the prompt", () => {
    const notification = "<task_notification>done</task_notification>";
    const prompt = `${notification}<uploaded_documents>a.pdf</uploaded_documents><user_query>fix</user_query><context><user_query>old</user_query></context>`;
    const { messages, omitted } = parseForeignTranscript(toLines([{ role: "user", message: { content: prompt } }]));
    expect([messages.map(textOf), omitted]).toEqual([
      [`${notification}\n\n[document omitted on import]`, "fix"],
      { documents: 1 },
    ]);
  });

  test("the flat shape pairs calls with results", () => {
    const lines = toLines([
      { type: "human", text: "go", time: 1_700_000_000, workspacePath: "/srv/flat" },
      {
        type: "ai",
        tool_calls: [{ callId: "c", tool: "run", arguments: "not json" }],
        tool_results: [{ toolCallId: "c", output: "done" }],
      },
    ]);
    expect(parseCursorTranscript(lines)).toMatchObject({
      cwd: "/srv/flat",
      startedAt: 1_700_000_000_000,
      messages: [
        { content: "go" },
        { content: [{ id: "c", name: "run", args: { raw: "not json" } }] },
        { content: [{ toolCallId: "c", content: "done" }] },
      ],
    });
  });
});

test("format detection reads at most 60 records or 1,000 other lines", () => {
  expect([999, 1000].map((count) => detectForeignFormat("prose\n".repeat(count) + HEALTHY))).toEqual([
    "claude",
    undefined,
  ]);
  expect([59, 60].map((count) => detectForeignFormat("{}\n".repeat(count) + HEALTHY))).toEqual(["claude", undefined]);
});

describe("importForeignSession", () => {
  function importing(filePath, options?) {
    const sessionManager = {
      create: vi.fn(async () => ({ id: "id", path: "path" })),
      appendEntry: vi.fn(),
      updateLeaf: vi.fn(),
    };
    return {
      ...sessionManager,
      done: importForeignSession({ filePath, sessionManager, provider: "p", model: "m", ...options }),
    };
  }

  test("writes a linked thread, a marker and the leaf through the host's manager", async () => {
    const filePath = fileWith(HEALTHY);
    const { done, create, appendEntry, updateLeaf } = importing(filePath, { cwd: "/srv/other" });
    const dropped = { toolResults: 0, messages: 0, records: 0 };
    expect(await done).toStrictEqual({
      sessionId: "id",
      sessionPath: "path",
      cwd: "/srv/other",
      messageCount: 2,
      format: "claude",
      dropped,
      preview: "hello",
    });
    const [first, second, marker] = appendEntry.mock.calls.map(([, entry]) => entry);
    expect(create.mock.calls).toEqual([["/srv/other", "p", "m", { preview: "hello" }]]);
    expect([first.parentId, second.parentId, updateLeaf.mock.calls]).toEqual([null, first.id, [["path", second.id]]]);
    expect([first.message, second.message]).toEqual(parseClaudeTranscript(HEALTHY).messages);
    expect(marker.data).toEqual({
      version: 1,
      kind: "import",
      afterMessageCount: 2,
      data: { source: "claude", sourcePath: filePath, messageCount: 2, dropped: "nothing", droppedCounts: dropped },
    });
  });

  test.each([
    ["a missing file", () => join(scratch(), "none"), "ENOENT", /^Could not read transcript at /],
    ["a folder", scratch, "EISDIR", /^Could not read transcript at /],
    ["an empty file", () => fileWith(""), "ERR_UNKNOWN_FORMAT", /^Unrecognized transcript format: .*empty/],
    ["another format", () => fileWith("a,b\n"), "ERR_UNKNOWN_FORMAT", /^Unrecognized transcript format/],
    ["UTF-16", () => fileWith(Buffer.from(`\ufeff${HEALTHY}`, "utf16le")), "ERR_UNKNOWN_FORMAT", /UTF-16/],
    [
      "damaged zstd",
      () => fileWith(fs.readFileSync(sample("codex/compressed@0.177.3").file).subarray(0, 99)),
      "ERR_UNKNOWN_FORMAT",
      /zstd/,
    ],
    [
      "no conversation",
      () => fileWith('{"type":"session_meta","payload":{}}'),
      "ERR_NO_CONVERSATION",
      /^No conversation found in session\.jsonl/,
    ],
  ])("%s is rejected before a session is created", async (_, path, code, message) => {
    const { done, create } = importing(path());
    await expect(done).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
    expect(create).not.toHaveBeenCalled();
  });

  test("an abort creates no session", async () => {
    const controller = new AbortController();
    const { done, create } = importing(fileWith(HEALTHY), { signal: controller.signal });
    controller.abort();
    await expect(done).rejects.toBe(controller.signal.reason);
    expect(create).not.toHaveBeenCalled();
  });
});

test("describeOmitted names every count", () => {
  expect([describeOmitted(undefined), describeOmitted({})]).toEqual(["nothing", "nothing"]);
  expect(describeOmitted({ images: 2, abandoned: 3 })).toBe("3 record(s) of abandoned turns, 2 image(s)");
  const all = { abandoned: 1, compacted: 2, inherited: 3, shortened: 4, images: 5, documents: 6, unmapped: 7 };
  expect(describeOmitted(all).match(/\d/g).join("")).toBe("1234567");
});

test("a partial session with no prompt keeps its replies", () => {
  expect(parseClaudeTranscript(transcript(reply("said"))).messages).toMatchObject([
    { content: "[the start of this conversation is missing]", provenance: { visibility: "hidden" } },
    { content: [text("said")] },
  ]);
  expect(parseClaudeTranscript(transcript(reply(call("unanswered")))).messages).toEqual([]);
});

test("tool ids and names are made valid for every provider, and stay unique", () => {
  const calls = [
    ["functions.Read:0", "mcp.server.view"],
    ["functions_Read_0", "1st"],
    ["x".repeat(41), "读取"],
    ["x".repeat(42), "写入"],
    ["y".repeat(40), "n".repeat(65)],
  ];
  const turns = calls.flatMap(([id, name]) => [...reply(call(id, { name })), user([result(id)])]);
  const parts = parseClaudeTranscript(transcript(user("q"), turns)).messages.flatMap(partsOf);
  const [made, answers] = ["tool_call", "tool_result"].map((kind) => parts.filter(({ type }) => type === kind));
  const [ids, names] = [made.map(({ id }) => id), made.map(({ name }) => name)];
  expect(answers.map(({ toolCallId }) => toolCallId)).toEqual(ids);
  expect(new Set(ids.filter((id) => /^[\w-]{1,40}$/.test(id))).size).toBe(5);
  expect(new Set(names.filter((name) => /^[a-z_][\w-]{0,63}$/i.test(name))).size).toBe(5);
  expect([ids[1], ids[4], ...names.slice(0, 2)]).toEqual([calls[1][0], calls[4][0], "mcp_server_view", "_1st"]);
});

test("an image that a prompt names with @ is added to that prompt, or counted", async () => {
  const content = { type: "image", file: { base64: PNG, type: "image/png" } };
  const file = fileWith(transcript(user("see @a.png"), { type: "attachment", attachment: { type: "file", content } }));
  expect((await readForeignTranscript(file, { images: "keep" })).messages).toMatchObject([
    { content: [text("see @a.png"), { data: PNG }] },
  ]);
  expect((await readForeignTranscript(file)).omitted).toEqual({ images: 1 });
});
