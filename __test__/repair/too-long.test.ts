// Tests shortening a conversation to fit a context window: in a repair, a request, an import and a conversion.
import fs from "node:fs";
import { join } from "node:path";
import {
  convertSession,
  healingSessionStore,
  readForeignTranscript,
  repairMessages,
  repairTranscript,
  undoRepair,
} from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { threadmend } from "../support/cli";
import { contentsOf, filesIn, put, read, scratch, session } from "../support/files";
import {
  blocksOf,
  call,
  chain,
  image,
  pdf,
  recordsOf,
  reply,
  result,
  SAVED_FORMS,
  savedError,
  thinking,
  transcript,
  user,
} from "../support/transcript";

/**
 * Returns about `bytes` of text that ends with `name`. The name survives only if the text is kept, or cut in the
 * middle.
 */
const long = (name, bytes) => `${`"é😀" line\n`.repeat(bytes / 16)}@${name};`;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index)).flat();

/** Returns `count` turns, each with a prompt, a reply with a call, and a result, of the given sizes in bytes. */
const turns = (count, { typed = 0, prose = 0, input = 0, output = 0 }) =>
  times(count, (n) => [
    user(long(`typed${n}`, typed)),
    ...reply(long(`prose${n}`, prose), call(`t${n}`, { input: { path: `file${n}`, body: long(`input${n}`, input) } })),
    user([result(`t${n}`, long(`output${n}`, output))]),
  ]);

const RESULTS = turns(10, { output: 40_000 });
const within = (maxTokens) => ({ limits: { maxTokens } });
const sideFolder = (file) => join(file.replace(/\.jsonl$/, ""), "tool-results");
const savedBeside = (file) => filesIn(sideFolder(file)).map((name) => read(sideFolder(file), name));

/** Returns the numbers of the turns whose text of this `kind` is still in `content`. */
const kept = (content, kind) => [...content.matchAll(new RegExp(`@${kind}(\\d+);`, "g"))].map(([, n]) => Number(n));
const ALL = times(10, (n) => n);

function expectNewest(numbers) {
  expect(numbers.length).toBeGreaterThan(0);
  expect(numbers.length).toBeLessThan(ALL.length);
  expect(numbers).toEqual(ALL.slice(-numbers.length));
}

/** Repairs `records`, and asserts that nothing is unresolved and that a second repair finds nothing. */
async function fitted(records, options?) {
  const it = session(transcript(...records));
  const before = contentsOf(it.configDir);
  const { findings, unresolved } = await repairTranscript(it.file, options);
  expect(unresolved).toBeUndefined();
  expect(await repairTranscript(it.file, options)).toEqual({ filePath: it.file, changed: false, findings: [] });
  return { ...it, before, findings, rules: findings.map(({ rule }) => rule), after: read(it.file) };
}

describe("a repair shortens the conversation", () => {
  test.each([
    ["prompt is too long: 160000 tokens > 128000 maximum", 128_000],
    ["input length and `max_tokens` exceed context limit: 160000 + 32000 > 160000, decrease input length", 128_000],
    [
      "This model's maximum context length is 128000 tokens. However, your messages resulted in 160000 tokens.",
      128_000,
    ],
    ["This model's maximum context length is 128000 tokens", 128_000],
    ["The input (160000 tokens) is longer than the model's context length (128000 tokens)", 128_000],
    ["prompt token count of 160000 exceeds the limit of 128000", 128_000],
  ])("on %s", async (words, window) => {
    const { findings, after } = await fitted([RESULTS, savedError(words)]);
    expect(findings).toMatchObject([{ rule: "too-long", detail: expect.stringContaining(`limit is ${window};`) }]);
    expectNewest(kept(after, "output"));
  });

  test.each([
    "Your input exceeds the context window of this model",
    "Prompt is too long",
    "Context limit reached",
    "Conversation too long",
  ])("on %s, and reports that the window size is a guess", async (words) => {
    const { findings, after } = await fitted([RESULTS, savedError(words)]);
    expect(findings).toMatchObject([{ detail: expect.stringContaining("assumed to be 200000") }]);
    expectNewest(kept(after, "output"));
  });

  test("to the largest accepted size, and guesses lower only if that is rejected too", async () => {
    const rejection = () => savedError("Your input exceeds the context window of this model");
    const accepted = reply("read").map((record) => ({
      ...record,
      message: { ...record.message, usage: { input_tokens: 400_000 } },
    }));
    const records = [turns(10, { output: 90_000 }), accepted, user("more"), rejection()];
    const { file, findings } = await fitted(records);
    expect(findings[0].detail).toContain("assumed to be 400000");
    fs.appendFileSync(
      file,
      transcript({ ...rejection(), uuid: "again", parentUuid: recordsOf(read(file)).at(-1).uuid }),
    );
    expect((await repairTranscript(file)).findings[0].detail).toContain("assumed to be 200000");
  });

  test("to the limit in errorDetails, which is not treated as an error marker", async () => {
    const error = savedError("Prompt is too long", {
      errorDetails: "400 prompt is too long: 160000 tokens > 99000 maximum",
    });
    expect((await fitted([RESULTS, error])).findings).toMatchObject([
      { detail: expect.stringContaining("limit is 99000;") },
    ]);
  });

  test("once, however often the error was saved", async () => {
    const error = () => [savedError("prompt is too long: 160000 tokens > 128000 maximum"), user("again")];
    const [once, often] = [await fitted([RESULTS, error()]), await fitted([RESULTS, times(5, error)])];
    expect([often.rules, kept(often.after, "output")]).toEqual([["too-long"], kept(once.after, "output")]);
  });

  test("on --max-tokens", () => {
    const { file } = session(transcript(RESULTS));
    expect(threadmend(["check", file, "--max-tokens", "100000"])).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/too-long.*To repair: .* --max-tokens 100000/s),
    });
  });

  const compaction = [
    { type: "system", subtype: "compact_boundary", parentUuid: null },
    user("summary", { isCompactSummary: true }),
  ];
  test.each([
    ["for its size alone", [turns(10, { output: 300_000 })], {}],
    [
      "on an error that a reply has followed",
      [RESULTS, savedError("Prompt is too long"), user("again"), reply("fine")],
      {},
    ],
    ["on an error that a compaction has followed", [RESULTS, savedError("Prompt is too long"), compaction], {}],
    ["for what a compaction has replaced", [RESULTS, compaction], within(50_000)],
    ["for what is never sent", [user("go", { toolUseResult: long("unsent", 400_000) })], within(50_000)],
    ["within maxTokens", [RESULTS], within(300_000)],
  ])("but not %s", async (_, records, options) => expect((await fitted(records, options)).rules).toEqual([]));
});

describe("shortening removes", () => {
  test.each([true, false])("long texts (injected: %s) before a short instruction", async (isMeta) => {
    const later = times(10, (n) => [user(long(`skill${n}`, 50_000), { isMeta }), ...reply("read")]);
    const records = [user("never touch the database"), reply("understood"), later, user("next")];
    const { messages } = await readForeignTranscript(session(transcript(...records)).file, { maxTokens: 100_000 });
    expect(messages[0].content).toBe("never touch the database");
    expect((await fitted(records, within(100_000))).after).toContain("never touch the database");
  });

  test("the oldest results first, and no more than necessary", async () => {
    const records = turns(10, { input: 2000, output: 40_000 });
    const [roomy, tight] = [await fitted(records, within(180_000)), await fitted(records, within(100_000))];
    for (const { after } of [roomy, tight]) {
      expectNewest(kept(after, "output"));
      expect(["typed", "prose", "input"].map((kind) => kept(after, kind))).toEqual([ALL, ALL, ALL]);
      expect(after).toContain(JSON.stringify(long("output9", 40_000)));
    }
    expect(kept(roomy.after, "output").length).toBeGreaterThan(kept(tight.after, "output").length);
  });

  test("old tool inputs next, but keeps their short values", async () => {
    const { after } = await fitted(turns(10, { input: 40_000, output: 2000 }), within(100_000));
    expectNewest(kept(after, "input"));
    expectNewest(kept(after, "output"));
    expect([kept(after, "prose"), after.match(/"path":"file\d"/g).length]).toEqual([ALL, 10]);
  });

  test("the middle of long replies, before any whole one", async () => {
    const { after } = await fitted(turns(10, { typed: 1000, prose: 40_000 }), within(100_000));
    const whole = ALL.filter((n) => after.includes(JSON.stringify(long(`prose${n}`, 40_000))));
    expect(kept(after, "prose")).toEqual(ALL);
    expectNewest(whole);
  });

  test("whole old replies last, but keeps their prompts", async () => {
    const { after } = await fitted(turns(10, { typed: 100, prose: 900 }), within(4000));
    expectNewest(kept(after, "prose"));
    for (const n of ALL) expect(after).toContain(JSON.stringify(long(`typed${n}`, 100)));
  });

  test("the result after the newest prompt, before any of that prompt", async () => {
    const { after } = await fitted(turns(1, { typed: 100_000, output: 150_000 }), within(100_000));
    expect(after).toContain(JSON.stringify(long("typed0", 100_000)));
  });

  test("nothing if the conversation cannot fit, and reports that", async () => {
    const accepted = reply("a").map((record) => ({
      ...record,
      message: { ...record.message, usage: { input_tokens: 50_000 } },
    }));
    const { file } = session(transcript(user("q"), accepted, user(long("typed", 90_000))));
    const unresolved = { message: expect.stringContaining("cannot be shortened to fit 30000") };
    expect(await repairTranscript(file, within(30_000))).toMatchObject({ changed: false, unresolved });
  });

  test("only the middle of one giant paste", async () => {
    const { after } = await fitted(
      [turns(10, { output: 2000 }), user(`@first; ${long("last", 900_000)}`)],
      within(100_000),
    );
    expect([kept(after, "output"), /@first;.*saved to.*@last;/.test(after), after.length < 210_000]).toEqual([
      ALL,
      true,
      true,
    ]);
  });

  test.each([
    ["a PDF that costs more than its size suggests", user([pdf(`%PDF-1.7 ${"page ".repeat(60_000)}%%EOF`)])],
    [
      "a document of plain text",
      user([{ type: "document", source: { type: "text", media_type: "text/plain", data: long("", 900_000) } }]),
    ],
    [
      "a part of a queued prompt",
      { type: "attachment", attachment: { type: "queued_command", prompt: long("", 900_000) } },
      600_000,
    ],
  ])("%s, if that is what fills the window", async (_, record, longest = 100_000) => {
    const { after } = await fitted([
      turns(10, {}),
      record,
      savedError("prompt is too long: 260000 tokens > 200000 maximum"),
    ]);
    expect([kept(after, "typed"), after.length < longest]).toEqual([ALL, true]);
  });

  test("the thinking after the first cut, but not the thinking before it", async () => {
    const { after } = await fitted(
      [user("go"), reply(thinking("before"), "a"), RESULTS, reply(thinking("after"), "b")],
      within(100_000),
    );
    expect(blocksOf(after).flatMap(({ signature }) => signature ?? [])).toEqual(["before"]);
  });

  test("none of a gateway's thinking, because the gateway requires it", async () => {
    const fromGateway = (record) => ({ ...record, message: { ...record.message, model: "deepseek-reasoner" } });
    const round = (n) => [
      ...reply(thinking(""), call(`t${n}`, { input: { body: long(`input${n}`, 40_000) } })).map(fromGateway),
      user([result(`t${n}`)]),
    ];
    const { after } = await fitted([user("go"), times(10, round)], within(100_000));
    const count = (wanted) => blocksOf(after).filter(({ type }) => type === wanted).length;
    expectNewest(kept(after, "input"));
    expect(count("thinking")).toBe(count("tool_use"));
  });

  test.each(["CRLF", "a byte-order mark", "spaced JSON", "no final newline"])(
    "the same content from a file with %s",
    async (form) => {
      const { file } = session(SAVED_FORMS[form](transcript(RESULTS)));
      await repairTranscript(file, within(100_000));
      expect(kept(read(file), "output")).toEqual(kept((await fitted(RESULTS, within(100_000))).after, "output"));
    },
  );
});

describe("nothing is lost", () => {
  test.each(["output", "input", "prose", "typed"])(
    "every %s is in the session or in tool-results/, and an undo leaves those files",
    async (kind) => {
      const { configDir, file, before, after } = await fitted(turns(10, { [kind]: 40_000 }), within(100_000));
      const everywhere = [after, ...savedBeside(file)].join();
      for (const other of ["output", "input", "prose", "typed"])
        expect(new Set(kept(everywhere, other))).toEqual(new Set(ALL));
      const saved = savedBeside(file);
      await undoRepair(file);
      expect([contentsOf(configDir), savedBeside(file)]).toEqual([expect.objectContaining(before), saved]);
    },
  );

  test("a result's placeholder has the client's format, and names a file with exactly the removed text", async () => {
    const { after } = await fitted(RESULTS, within(100_000));
    const form =
      /^<persisted-output>\nOutput too large \([\d.]+KB\)\. Full output saved to: (.+)\n\nPreview \(first .+\):\n[^]+\n\.\.\.\n<\/persisted-output>$/;
    const [, path] = form.exec(blocksOf(after).find(({ tool_use_id: id }) => id === "t0").content);
    expect(read(path) === long("output0", 40_000)).toBe(true);
  });

  test("a removed image is saved as an image file", async () => {
    const images = times(30, (n) => [png(1000, 1000, n)]);
    const round = (n) => [
      ...reply(call(`t${n}`)),
      user([result(`t${n}`, [image("image/png", images[n].toString("base64"))])]),
    ];
    const { after } = await fitted([user("go"), times(30, round)], within(30_000));
    const [, path] = /saved to: (.+\.png)\]/.exec(blocksOf(after).find(({ type }) => type === "text").text);
    expect(fs.readFileSync(path).equals(images[0])).toBe(true);
  });

  test("a dry run writes no file", async () => {
    const { configDir, file } = session(transcript(RESULTS));
    expect((await repairTranscript(file, { ...within(100_000), dryRun: true })).findings).toHaveLength(1);
    expect(filesIn(configDir)).toHaveLength(1);
  });

  test("the session stays as it was if tool-results/ cannot be written", async () => {
    const content = transcript(RESULTS);
    const { file } = session(content);
    put(sideFolder(file), "in the way");
    await expect(repairTranscript(file, within(100_000))).rejects.toMatchObject({
      code: expect.stringMatching(/^E[A-Z]+$/),
    });
    expect(read(file) === content).toBe(true);
  });
});

describe("the saved usage", () => {
  const charged = (tokens) =>
    reply("one", "two").map((record) => {
      const usage = {
        input_tokens: 10,
        cache_creation_input_tokens: 990,
        cache_read_input_tokens: tokens - 1020,
        output_tokens: 20,
      };
      return { ...record, message: { ...record.message, usage } };
    });
  const totalsIn = (content) =>
    recordsOf(content).flatMap(({ message: { usage } }) =>
      usage ? Object.values<number>(usage).reduce((sum, tokens) => sum + tokens) : [],
    );

  test("is corrected in every record of the last reply, and leaves room to continue", async () => {
    const [first, second] = totalsIn((await fitted([RESULTS, charged(190_000)], within(128_000))).after);
    expect([first > 40_000, first < 128_000 - 33_000, second]).toEqual([true, true, first]);
  });

  test("is used as the conversation's size, if present", async () => {
    expect((await fitted([RESULTS, charged(120_000)], within(150_000))).rules).toEqual([]);
    expect((await fitted([RESULTS, charged(260_000)], within(250_000))).rules).toEqual(["too-long"]);
  });
});

describe("without a folder for side files, the placeholder gives the removed size", () => {
  const NOTE = /\(34\.2KB\) was removed to fit the context window\]/;

  test("in a request", async () => {
    const given = RESULTS.map(({ message: { role, content } }) => ({ role, content }));
    const { messages } = await repairMessages(given, { error: "prompt is too long: 160000 tokens > 128000 maximum" });
    expect([JSON.stringify(messages[3]), messages.at(-1) === given.at(-1)]).toEqual([
      expect.stringMatching(NOTE),
      true,
    ]);
    expect((await repairMessages(messages, within(128_000))).findings).toEqual([]);
  });

  test("in a store", async () => {
    const store = healingSessionStore({ load: async () => chain(RESULTS) }, within(100_000));
    expect(JSON.stringify(await store.load())).toMatch(NOTE);
  });
});

describe.each(["output", "input", "prose", "typed"])("with a long %s in each turn", (kind) => {
  const content = transcript(turns(10, { [kind]: 40_000 }), reply("done"));

  function expectFitted({ messages, dropped }) {
    const ids = (message, key) =>
      Array.isArray(message?.content) ? message.content.flatMap((part) => part[key] ?? []) : [];
    expect([messages[0].role, dropped]).toEqual(["user", { toolResults: 0, messages: 0, records: 0 }]);
    for (const [index, message] of messages.entries()) {
      expect(message.content.length).toBeGreaterThan(0);
      expect(ids(messages[index + 1], "toolCallId")).toEqual(ids(message, "id"));
    }
    const json = JSON.stringify(messages);
    expect(Buffer.byteLength(json) / 2.85).toBeLessThan(100_000);
    expect([
      json.includes(JSON.stringify(long(`${kind}9`, 40_000))),
      json.includes("removed to fit"),
      json.includes("\ufffd"),
    ]).toEqual([true, true, false]);
  }

  test("an import fits maxTokens, and is complete without that option", async () => {
    const { file } = session(content);
    const [whole, short] = [
      await readForeignTranscript(file),
      await readForeignTranscript(file, { maxTokens: 100_000 }),
    ];
    expectFitted(short);
    expect([short.omitted.shortened > 0, whole.omitted, short.preview]).toEqual([true, undefined, whole.preview]);
    expect(await readForeignTranscript(file, { maxTokens: 400_000 })).toEqual(whole);
  });

  test.each(["claude", "codex"] as const)("a conversion to %s fits, and needs no repair", async (to) => {
    const { filePath, omitted } = await convertSession(session(content).file, {
      to,
      cwd: scratch(),
      maxTokens: 100_000,
    });
    expectFitted(await readForeignTranscript(filePath));
    expect(omitted.shortened).toBeGreaterThan(0);
    expect((await repairTranscript(filePath, within(100_000))).findings).toEqual([]);
  });
});

describe("the size of an import", () => {
  const BYTES = 350_000;
  const answered = (tokens) =>
    reply("done").map((record) => ({ ...record, message: { ...record.message, usage: { input_tokens: tokens } } }));
  const fileWith = (tokens) => session(transcript(turns(10, { output: BYTES / 8.75 }), answered(tokens))).file;

  test("follows the session's saved usage, unless that is implausible", async () => {
    const shortened = async (tokens) =>
      (await readForeignTranscript(fileWith(tokens), { maxTokens: 128_000 })).omitted?.shortened > 0;
    expect([await shortened(BYTES / 4), await shortened(10)]).toEqual([false, true]);
  });

  test("is reduced in a conversion to leave room to continue, even if it would just fit", async () => {
    const convert = (options?) => convertSession(fileWith(10), { to: "claude", cwd: scratch(), ...options });
    expect((await convert({ maxTokens: 200_000 })).omitted).toBeUndefined();
    expect((await convert()).omitted.shortened).toBeGreaterThan(0);
  });
});

test("files that were attached with @ are counted and shortened, and the prompt stays", async () => {
  const content = "a line of the log\n".repeat(8000);
  const attachment = {
    type: "file",
    filename: "a.log",
    content: { type: "text", file: { filePath: "a.log", content } },
  };
  const attached = { type: "attachment", attachment, rendered: [{ content }] };
  const error = savedError("prompt is too long: 250000 tokens > 200000 maximum");
  const { file } = session(transcript(user("see these"), attached, attached, attached, attached, error));
  expect((await repairTranscript(file)).findings).toMatchObject([{ rule: "too-long" }]);
  const [prompt, oldest] = recordsOf(read(file));
  expect([prompt.message.content, oldest.rendered]).toEqual(["see these", undefined]);
  expect(oldest.attachment.content.file.content).toContain("removed to fit the context window");
});

test("the user's answer to AskUserQuestion is kept like a prompt, in a repair and in an import", async () => {
  const answer = `@answer ${"and so on ".repeat(200)}end`;
  const asked = [reply(call("q", { name: "AskUserQuestion" })), user([result("q", answer)])];
  const talk = Array.from({ length: 200 }, () => [reply("word ".repeat(100)), user("on")]).flat();
  const { file } = session(transcript(user("go"), ...asked, ...talk));
  expect(JSON.stringify((await readForeignTranscript(file, { maxTokens: 20_000 })).messages)).toContain(answer);
  expect((await repairTranscript(file, { limits: { maxTokens: 20_000 } })).changed).toBe(true);
  expect(read(file)).toContain(answer);
});
