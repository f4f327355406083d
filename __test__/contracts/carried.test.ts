// Checks that an import holds everything the agent would send, reports what it leaves out, and labels only the user's
// own text as a prompt.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { join } from "node:path";
import { describeDropped, listSessions, readForeignTranscript, repairSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { folderWith, put, read, ROOT, scratch, session } from "../support/files";
import { program } from "../support/programs";
import {
  ask,
  compacted,
  event,
  functionCall,
  header,
  inputImage,
  numbered,
  model,
  output,
  apiError,
  rollout,
  say,
  thread,
  words,
} from "../support/rollout";
import { call, image, pdf, PNG, reply, result, text, toLines, transcript, user } from "../support/transcript";

const imported = (content, options?) => readForeignTranscript(put(join(scratch(), "session.jsonl"), content), options);
const VOICES = { prompt: "typed", automation: "added", compaction_summary: "summary" };
const wordsOf = (content) =>
  typeof content === "string" ? content : content.map((part) => part.text ?? part.content ?? part.name).join("|");
const script = ({ messages }) =>
  messages.map(({ role, provenance, content }) => `${VOICES[provenance?.kind] ?? role}: ${wordsOf(content)}`);
const scriptOf = async (content, options?) => script(await imported(content, options));
const HISTORY = "compacted or rewound record(s)";
const FILLER = "word ".repeat(60_000);

describe("left-out content shows in `dropped` or as a placeholder", () => {
  test("rewound turns count as dropped history", async () => {
    const content = transcript(user("q"), reply("a"), user("rewound"), reply("b"), user("r", { parentUuid: "u2" }));
    expect(describeDropped((await imported(content)).dropped)).toBe(`2 ${HISTORY}`);
    expect(describeDropped((await imported(content, { history: "all" })).dropped)).toBe("nothing");
  });

  test("a fork's missing parent counts as dropped history", async () => {
    const base = { thread_id: crypto.randomUUID(), end_byte_offset: 100 };
    const { file } = thread(numbered(20, header({ history_base: base }), ask("q")));
    expect(describeDropped((await readForeignTranscript(file)).dropped)).toBe(`1 ${HISTORY}`);
  });

  test("documents, server tools and unknown blocks leave placeholders", async () => {
    const search = { type: "server_tool_use", id: "s", name: "web_search", input: { query: "x" } };
    const found = { type: "web_search_tool_result", tool_use_id: "s", content: [] };
    const results = [result("c", [text("read"), pdf("%PDF"), { type: "hologram" }])];
    const content = transcript(user([text("q"), pdf("%PDF")]), reply(search, found, call("c")), user(results));
    expect(await scriptOf(content)).toEqual([
      "typed: q",
      "added: [document omitted on import]",
      'assistant: [tool call: web_search] {"query":"x"}|[block omitted on import]|Read',
      "tool: read\n\n[document omitted on import]\n\n[block omitted on import]",
    ]);
  });
});

test("threadmend's placeholders are not used as a prompt, a preview or a title", async () => {
  const note = "[image removed: it is empty]";
  const clipped = "my\n[most of this text (3.0KB) was removed to fit the context window]\nprompt";
  const content = transcript(user([text(note)]), reply("a"), user([text(note), text(clipped)]));
  const { configDir } = session(content + toLines([{ type: "custom-title", customTitle: note }]));
  expect(await scriptOf(content)).toEqual([`added: ${note}`, "assistant: a", `added: ${note}`, `typed: ${clipped}`]);
  const [{ preview, title }] = await listSessions({ claudeDir: configDir });
  expect([preview, title]).toEqual(["my\n\nprompt", undefined]);
});

test("maxTokens counts images at the cost that current models charge", async () => {
  const shot = image("image/png", png(1920, 1080).toString("base64"));
  const turns = Array.from({ length: 100 }, () => [user([text("look"), shot]), ...reply("seen")]);
  const { messages } = await imported(transcript(...turns), { images: "keep", maxTokens: 200_000 });
  const kept = JSON.stringify(messages).match(/"type":"image"/g).length;
  expect([kept > 20, kept * 2691 < 200_000]).toEqual([true, true]);
});

test.each([
  ["much text", () => transcript(...Array.from({ length: 300 }, () => user(FILLER)))],
  ["one long text", () => transcript(user(FILLER.repeat(300)))],
  [
    "many objects",
    () => transcript(user("q"), reply(call("c", { input: { list: Array(3e6).fill({}) } })), user([result("c")])),
  ],
])("an import of %s rejects with ENOMEM instead of filling the JavaScript heap", { timeout: 60_000 }, (_, content) => {
  const script = `const { readForeignTranscript } = require("threadmend");
    const outcome = (file) => readForeignTranscript(file).then(({ messages }) => messages.length, ({ code }) => code);
    outcome(process.argv[1]).then(async (fits) => console.log(fits, await outcome(process.argv[2])));`;
  const files = [transcript(user(FILLER.repeat(50))), content()].map((one) => session(one).file);
  const { stdout } = spawnSync(process.execPath, ["--max-old-space-size=64", "-e", script, ...files], {
    cwd: ROOT,
    encoding: "utf8",
  });
  expect(stdout).toBe("1 ENOMEM\n");
});

test.runIf(process.platform === "linux").each([
  ["blocks", () => transcript(user(Array(4e6).fill(0)))],
  ["a compaction's items", () => rollout({ type: "compacted", payload: { replacement_history: Array(4e6).fill(0) } })],
  ["image markers", () => toLines([{ role: "user", message: { content: "[Image]".repeat(6e6) } }])],
])("under a memory limit, the process survives millions of %s", (_, content) => {
  const script = 'require("threadmend").readForeignTranscript(process.argv[1]).catch(({ code }) => console.log(code))';
  const args = [`--data=${560 * 2 ** 20}`, "--core=0", process.execPath, "-e", script, session(content()).file];
  expect(spawnSync(program("prlimit"), args, { cwd: ROOT, encoding: "utf8" }).stdout).toBe("ENOMEM\n");
});

describe("a Claude Code attachment", () => {
  const attached = (attachment) => ({ type: "attachment", attachment });
  const file = (type, fields) => ({ type: "file", filename: "/a", content: { type, file: fields } });
  const cells = [{ source: "plot()", outputs: [{ text: "done", image: { image_data: PNG } }] }];
  const resource = (...contents) => ({ type: "mcp_resource", uri: "db://a", content: { contents } });

  test.each([
    [file("text", { content: "let a" }), "[attached file: /a]\nlet a", undefined],
    [file("notebook", { cells }), "[attached file: /a]\n\nplot()\n\ndone\n\n[image omitted on import]", { images: 1 }],
    [file("hologram", {}), "[block omitted on import]", { unmapped: 1 }],
    [{ type: "directory", path: "/d", content: "a\nb" }, "[attached file: /d]\na\nb", undefined],
    [{ type: "selected_lines_in_ide", filename: "/a", content: "let" }, "[attached file: /a]\nlet", undefined],
    [{ type: "pdf_reference", filename: "/a.pdf" }, "[document omitted on import]", { documents: 1 }],
    [
      resource({ text: "row" }, { blob: "AA" }),
      "[attached file: db://a]\nrow\n\n[block omitted on import]",
      { unmapped: 1 },
    ],
  ])("is imported or counted: %#", async (attachment, added, omitted) => {
    const context = attached({ type: "skill_listing", content: "skills" });
    const transcribed = await imported(transcript(user("see"), attached(attachment), context, reply("a")));
    expect([script(transcribed), transcribed.omitted]).toEqual([
      ["typed: see", `added: ${added}`, "assistant: a"],
      omitted,
    ]);
  });

  test("is left out if its turn was rewound", async () => {
    const rewound = [user("rewound"), attached(file("text", { content: "let a" }))];
    const content = transcript(user("q"), reply("a"), rewound, user("r", { parentUuid: "u2" }));
    expect(await scriptOf(content)).toEqual(["typed: q", "assistant: a", "typed: r"]);
    expect(await scriptOf(content, { history: "all" })).toContain("added: [attached file: /a]\nlet a");
  });
});

describe("Codex", () => {
  const sealed = { type: "compaction", encrypted_content: "gAAAAAB" };
  const rewrittenHistory = (...items) => ({
    type: "compacted",
    payload: { ...compacted(...items).payload, origin: "threadmend" },
  });

  test("a task from another thread is imported, and its thread is listed", async () => {
    const task = "<codex_delegation>tidy up</codex_delegation>";
    for (const told of [output(undefined, task), ask(task)]) {
      const { codexHome, file } = thread(rollout(told, say("a")));
      expect(script(await readForeignTranscript(file))).toEqual([`added: ${task}`, "assistant: a"]);
      expect(await listSessions({ codexDir: codexHome })).toHaveLength(1);
    }
  });

  test.each([[[words("[image removed: it is empty]")]], [[]]])(
    "the tags around a removed image are not part of the prompt: %j",
    async (left) => {
      const prompt = ask('<image name=[Image #1] path="/a.png">', ...left, words("</image>"), words("what?"));
      const transcribed = await imported(rollout(prompt, say("a"), ask("</image>")));
      const typed = script(transcribed).filter((line) => line.startsWith("typed"));
      expect([transcribed.preview, typed]).toEqual(["what?", ["typed: what?", "typed: </image>"]]);
    },
  );

  test("text that a conversion added is not labelled as a prompt after Codex compacts it", async () => {
    const added = { type: "response_item", payload: ask("a skill"), threadmend_origin: "automation" };
    const summary = "Another language model started to solve this problem";
    const content = rollout(added, ask("q"), say("a"), compacted(ask("a skill"), ask("q"), ask(summary)));
    expect(await scriptOf(content)).toEqual(["added: a skill", "typed: q", `summary: ${summary}`]);
  });

  test("another thread's message is not labelled as a prompt after a repair rewrites it", async () => {
    const error = apiError("Function call output requires call_id");
    const { file } = thread(rollout(output(undefined, "tidy up"), say("a"), ask("q"), error));
    await repairSession(file);
    const transcribed = await readForeignTranscript(file);
    expect([transcribed.preview, script(transcribed)[0]]).toEqual(["q", "added: [earlier tool result]\ntidy up"]);
  });

  test("the app's review guidelines are not labelled as a prompt", async () => {
    const content = rollout(ask("## Code review guidelines:\nBe kind.\n## My request for Codex:\nreview"));
    expect(await scriptOf(content)).toEqual(["added: ## Code review guidelines:\nBe kind.", "typed: review"]);
  });

  test("a warning is a prompt if the user pasted it", async () => {
    const warning = "Warning: Your account was flagged";
    const [asked, inOneLine] = [`${warning}\n\nWhy?`, `${warning} - why?`];
    const shown = (message) => [ask(message), event("user_message", { message })];
    const content = rollout(ask(warning), ...shown(asked), say("a"), ...shown(inOneLine));
    expect(await scriptOf(content)).toEqual([`typed: ${asked}`, "assistant: a", `typed: ${inOneLine}`]);
  });

  test("a thread is listed under its latest folder, even if its last turn is very long", async () => {
    const cwd = scratch();
    const moved = event("thread_settings_applied", { thread_settings: { cwd } });
    const { codexHome, file } = thread(rollout(model("m"), ask("q"), say("a"), moved, ask("r"), say(FILLER)));
    expect(await listSessions({ codexDir: codexHome, cwd })).toMatchObject([{ cwd }]);
    expect((await readForeignTranscript(file)).cwd).toBe(cwd);
  });

  test("a compaction that has lost its summary keeps the history", async () => {
    const content = rollout(ask("q"), say("a"), ask("r"), say("b"), compacted(ask("q"), ask("r")));
    expect(await scriptOf(content)).toEqual(["typed: q", "assistant: a", "typed: r", "assistant: b"]);
  });

  test("a rollback counts a prompt that is now only a placeholder", async () => {
    const content = rollout(
      ask("q"),
      say("a"),
      ask("[image removed]"),
      say("b"),
      event("thread_rolled_back", { num_turns: 1 }),
    );
    expect(await scriptOf(content)).toEqual(["typed: q", "assistant: a"]);
  });

  test.each(["live", "full", "all"])(
    "turns that a repair rewrote appear only once with history: %s",
    async (history) => {
      const round = (words) => [functionCall("c"), output("c", words)];
      const content = rollout(
        ask("q"),
        ...round("whole"),
        say("a"),
        rewrittenHistory(ask("q"), ...round("cut"), say("a")),
        ask("r"),
      );
      const transcribed = await imported(content, { history });
      const shown = history === "live" ? "cut" : "whole";
      expect(script(transcribed)).toEqual([
        "typed: q",
        "assistant: exec_command",
        `tool: ${shown}`,
        "assistant: a",
        "typed: r",
      ]);
      expect([describeDropped(transcribed.dropped), transcribed.omitted]).toEqual(["nothing", undefined]);
    },
  );

  test("shortening a fork does not change its imported prompts, replies or their labels", async () => {
    const rounds = [..."abc"].flatMap((id) => [functionCall(id), output(id, FILLER)]);
    const summary = { type: "compacted", payload: { message: "so far" } };
    const parent = thread(rollout(ask("q"), say("a"), summary, ask("r"), ...rounds, say("b")));
    const base = { thread_id: parent.id, end_byte_offset: Buffer.byteLength(read(parent.file)) };
    const id = crypto.randomUUID();
    const { file } = thread(numbered(20, header({ id, history_base: base }), ask("s")), {
      codexHome: parent.codexHome,
      id,
    });
    const outline = async () => {
      const transcribed = await readForeignTranscript(file);
      return [script(transcribed).filter((line) => !line.startsWith("tool")), transcribed.dropped];
    };
    const before = await outline();
    await repairSession(file, { limits: { maxTokens: 50_000 } });
    expect(read(file)).toContain('"origin":"threadmend"');
    expect(await outline()).toEqual(before);
  });

  test("the turns before a missing summary are still imported after a repair", async () => {
    const content = rollout(ask("q"), say("a"), compacted(ask("q")), ask("r"), rewrittenHistory(ask("q"), ask("r")));
    expect(await scriptOf(content)).toEqual(["typed: q", "assistant: a", "typed: r"]);
  });

  test("the turns before an encrypted summary are still imported after a repair", async () => {
    const later = [ask("r", inputImage(PNG)), say("b")];
    const content = rollout(
      ask("q"),
      say("a"),
      compacted(ask("q"), sealed),
      ...later,
      rewrittenHistory(ask("q"), sealed, ask("r"), say("b")),
    );
    expect(await scriptOf(content)).toEqual(["typed: q", "assistant: a", "typed: r", "assistant: b"]);
  });
});

describe("Copilot CLI", () => {
  const logged = (type, data) => ({ type, data, id: crypto.randomUUID(), timestamp: "2026-01-01T00:00:00Z" });
  const log = (...events) => toLines([logged("session.start", { context: { cwd: "/srv/old" } }), ...events]);
  const prompt = (content, more?) => logged("user.message", { content, ...more });
  const answer = (content, more?) => logged("assistant.message", { content, ...more });

  test.each(["\n", "\r\n"])(
    "an event that %j splits is rejoined, and a truncated event does not affect the others",
    async (newline) => {
      const whole = log(
        prompt("q"),
        answer("", { toolRequests: [{ toolCallId: "c", name: "bash" }] }),
        logged("tool.execution_complete", { toolCallId: "c", result: { content: 'one\n\n{}\n"two"' } }),
      );
      const content = `${whole.replaceAll("\\n", "\n")}{"type":"torn\n${toLines([answer("a")])}`;
      const transcribed = await imported(content.replaceAll("\n", newline));
      expect(script(transcribed)).toEqual(["typed: q", "assistant: bash", 'tool: one\n\n{}\n"two"', "assistant: a"]);
      expect(transcribed.dropped).toEqual({ toolResults: 0, messages: 0, records: 1 });
    },
  );

  test("a skill is imported once for each use, as the model received it", async () => {
    const contentId = `sha256:${createHash("sha256").update("Tidy.").digest("hex")}`;
    const content = log(
      logged("skill.invoked", { name: "tidy", content: "Tidy." }),
      prompt("<skill>Tidy.</skill>", { source: "skill-tidy" }),
      answer("a"),
      logged("skill.invoked_ref", { name: "tidy", contentId }),
      answer("b"),
      logged("skill.invoked_ref", { name: "tidy", contentId }),
      logged("skill.context_delivered_ref", { source: "skill-tidy", contentId, prefix: "(", suffix: ")" }),
    );
    expect(await scriptOf(content)).toEqual([
      "added: <skill>Tidy.</skill>",
      "assistant: a",
      "added: Tidy.",
      "assistant: b",
      "added: (Tidy.)",
    ]);
  });

  test("a selection is imported, and an empty steering message does not count as dropped", async () => {
    const attachments = [{ type: "selection", filePath: "/a.js", text: "let a" }];
    const transcribed = await imported(log(prompt("q", { attachments }), prompt("", { source: "system" })));
    expect([script(transcribed), transcribed.dropped.messages]).toEqual([
      ["typed: q", "added: [attached file: /a.js]\nlet a"],
      0,
    ]);
  });

  test.each([
    (cwd) => logged("session.context_changed", { cwd }),
    (cwd) => logged("session.resume", { context: { cwd } }),
  ])("a session is listed under its latest folder", async (move) => {
    const cwd = scratch();
    const content = log(prompt("q"), answer(FILLER), move(cwd), prompt("r"), answer(FILLER));
    const copilotDir = folderWith({ "session-state/s/events.jsonl": content });
    expect(await listSessions({ copilotDir, cwd })).toMatchObject([{ id: "s", cwd }]);
    expect((await imported(content)).cwd).toBe(cwd);
  });
});

describe("Gemini CLI", () => {
  const header = { sessionId: "s", projectHash: "h" };
  const message = (type, content, more?) => ({ id: crypto.randomUUID(), type, content, ...more });

  test("a truncated pretty-printed chat yields all its complete messages", async () => {
    const messages = [message("user", 'q "}]'), message("gemini", [{ text: "a" }])];
    const json = JSON.stringify({ ...header, messages }, null, 2);
    const ends = [...json.matchAll(/^ {4}\}/gm)].map(({ index }) => index + 5);
    for (let length = ends[0]; length < json.length; length++) {
      const transcribed = await imported(json.slice(0, length));
      const whole = ['typed: q "}]', "assistant: a"].slice(0, length < ends[1] ? 1 : 2);
      expect([script(transcribed), transcribed.dropped.records]).toEqual([whole, 1]);
    }
  });

  test("text that the client adds to a prompt is labelled as automated", async () => {
    const files = "--- Content from referenced files ---\nlet a";
    const content = toLines([
      header,
      message("user", [{ text: "@helper go " }, { text: "Delegate." }], { displayContent: [{ text: "@helper go " }] }),
      message("user", `see @a.js\n${files}`),
    ]);
    expect(await scriptOf(content)).toEqual([
      "typed: @helper go",
      "added: Delegate.",
      "typed: see @a.js",
      `added: ${files}`,
    ]);
  });

  test("a resume that was killed before it wrote the whole list loses nothing", async () => {
    const context = { $set: { messages: [message("user", "<session_context>here</session_context>")] } };
    const content = toLines([header, message("user", "q"), message("gemini", "a"), header, context]);
    expect(await scriptOf(content)).toEqual(["typed: q", "assistant: a"]);
  });
});

test("opencode 2.x: skills, folder changes and the turns that a compaction keeps as text are imported", async () => {
  const messages = [
    { id: "1", type: "user", text: "old" },
    { id: "2", type: "compaction", status: "completed", summary: "so far", recent: "[User]: old" },
    { id: "3", type: "location-switched", location: { directory: "/srv/new" } },
    { id: "4", type: "user", text: "q", skills: [{ name: "tidy", text: "Tidy." }] },
  ];
  expect(await scriptOf(toLines([{ info: { id: "ses_1" }, messages }]))).toEqual([
    "summary: so far\n\n[User]: old",
    "added: [new working folder: /srv/new]",
    "added: Tidy.",
    "typed: q",
  ]);
});

test("pi: a rename keeps later turns, but selects its branch", async () => {
  const entry = (id, parentId) => ({ type: "message", id, parentId, message: { role: "user", content: id } });
  const start = [{ type: "session", id: "s", cwd: "/srv" }, entry("a", null), entry("b", "a"), entry("c", "a")];
  const renamedAt = (parentId) =>
    scriptOf(toLines([...start, { type: "session_info", id: "n", parentId, name: "new" }]));
  expect(await renamedAt("a")).toEqual(["typed: a", "typed: c"]);
  expect(await renamedAt("b")).toEqual(["typed: a", "typed: b"]);
});

test("Cursor: the working folder is read from .workspace-trusted", async () => {
  const cursorDir = folderWith({
    "projects/p/.workspace-trusted": '{"workspacePath":"/srv/demo"}',
    "projects/p/agent-transcripts/s.jsonl": toLines([{ role: "user", message: { content: "q" } }]),
  });
  expect(await listSessions({ cursorDir })).toMatchObject([{ id: "s", cwd: "/srv/demo" }]);
});
