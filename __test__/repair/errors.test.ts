// Tests what a repair may remove because of an API error, and that one error never causes two removals.
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import {
  healingSessionStore,
  repairMessages,
  repairSession,
  repairTranscript,
  scrubPoisonedTranscript,
  undoSession,
} from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { markAsOpen, imageFixture, read, session, subagentOf } from "../support/files";
import {
  blocksOf,
  call,
  GARBAGE,
  image,
  JPEG,
  MISLABELLED,
  pdf,
  PNG,
  recordingLog,
  recordsOf,
  reply,
  result,
  savedError,
  text,
  thinking,
  toLines,
  transcript,
  user,
} from "../support/transcript";

const PAGES = "A maximum of 100 PDF pages may be provided.";
const IMAGE = image("image/png", PNG);
const threePdfs = () =>
  ["a", "b", "c"].flatMap((name) => [user([pdf(`%PDF-1 ${name} %%EOF`)]), ...reply("read")]).slice(0, -1);
const countOf = (file, wanted) => blocksOf(read(file)).filter(({ type }) => type === wanted).length;

function continueSession(file, ...records) {
  let parentUuid = recordsOf(read(file)).at(-1).uuid;
  for (const record of records) {
    const uuid = crypto.randomUUID();
    appendFileSync(file, toLines([{ parentUuid, uuid, timestamp: new Date().toISOString(), ...record }]));
    parentUuid = uuid;
  }
}

describe("nothing is removed because of an error", () => {
  const search = [
    { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: {} },
    { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [] },
  ];
  const messages: any = [
    { role: "user", content: [text("q"), IMAGE] },
    { role: "assistant", content: [thinking(), ...search, call("a")] },
    { role: "user", content: [result("a", "word ".repeat(100_000))] },
  ];
  test.each([
    ["that echoes a prompt in JSON", '422 {"detail":[{"msg":"Bad","input":{"text":"prompt is too long"}}]}'],
    [
      "that echoes one in Python's notation",
      "400 {'error': {'message': 'Bad', 'input': 'Invalid `signature` in `thinking` block'}}",
    ],
    ["that quotes one", '400 Unexpected value "it does not support image input"'],
    ["that names a tool", "400 Tool mcp__docs__server_tool_use is not allowed"],
    ["about the system prompt", "400 system.0: Input tag 'image' found using 'type' does not match"],
    ["about a tool's definition", "400 tools.2.server_tool_use: Extra inputs are not permitted"],
    ["in an outage that mentions a block", "503 lost the connection in a thinking block"],
    ["under a rate limit inside a gateway's 400", '400 {"error":{"code":429,"message":"Request too large (max 1KB)"}}'],
    ["with a limit in MiB", "400 image exceeds 3 MiB maximum"],
    ["with a limit in an unknown unit", "400 image exceeds 3 megapixels"],
  ])("%s", async (_, error) => expect((await repairMessages(messages, { error })).findings).toEqual([]));
});

describe("an error causes only one removal", () => {
  test("even if a host passes it again", async () => {
    const { file } = session(transcript(...threePdfs()));
    for (const _ of [1, 2]) await repairTranscript(file, { error: PAGES });
    expect(countOf(file, "document")).toBe(2);
    continueSession(file, user("again"));
    await repairTranscript(file, { error: PAGES });
    expect(countOf(file, "document")).toBe(1);
  });

  test("even if a client that was open fails again, until the caller passes the error", async () => {
    const it = session(transcript(...threePdfs(), savedError(PAGES)));
    const pidFile = markAsOpen(it);
    async function failAndRepair(options?) {
      continueSession(it.file, user("again"), savedError(PAGES));
      const { state, unresolved } = await repairSession(it.file, options);
      return [state, unresolved, countOf(it.file, "document")];
    }
    await repairTranscript(it.file, { force: true });
    expect(recordsOf(read(it.file)).at(-1).answeredByThreadmend).toEqual({ causes: ["long-pdf"], clientOpen: true });
    expect(await failAndRepair({ force: true, lastResort: true })).toEqual(["stuck", undefined, 2]);
    rmSync(pidFile);
    expect(await failAndRepair()).toEqual(["stuck", undefined, 2]);
    expect(await failAndRepair({ error: PAGES })).toEqual(["stuck", undefined, 1]);
    // No client was open during that repair, so the next error counts by itself.
    expect(await failAndRepair()).toEqual(["stuck", undefined, 0]);
  });

  test("even if the open client had not failed before the repair", async () => {
    const it = session(transcript(user([IMAGE]), reply("a"), user([GARBAGE])));
    markAsOpen(it);
    await repairTranscript(it.file, { force: true });
    continueSession(it.file, user("again"), savedError("Could not process image"));
    const repair = await repairSession(it.file, { force: true, lastResort: true });
    expect(repair).toMatchObject({ state: "stuck", changed: false });
  });

  test("even if the host has passed another error in between", async () => {
    const { file } = session(transcript(user("go"), reply(thinking(), "a"), ...threePdfs()));
    for (const error of [PAGES, "Invalid `signature` in `thinking` block", PAGES])
      await repairTranscript(file, { error });
    expect([countOf(file, "document"), countOf(file, "thinking")]).toEqual([2, 0]);
  });
});

describe("a scrub shortens only when it is asked to", () => {
  const rounds = ["a", "b", "c"].flatMap((id) => [...reply(call(id)), user([result(id, "word ".repeat(20_000))])]);
  const history = [user([text("go"), IMAGE, image("image/jpeg", JPEG)]), ...rounds];
  const OVERFLOW = "prompt is too long: 110000 tokens > 100000 maximum";

  async function scrub(records, options?) {
    const log = recordingLog();
    const outcome = await scrubPoisonedTranscript({ ...session(transcript(...records)), log, ...options });
    const dataOf = (level) => log.events.filter((event) => event.level === level).map(({ data }) => data);
    return { outcome, rules: dataOf("info").flatMap(({ rules }) => rules), warnings: dataOf("warn") };
  }

  describe.each([
    ["too-long", OVERFLOW, { maxTokens: 100_000 }],
    ["image-count", "too many images and documents: 2 + 0 > 1", { maxImages: 1 }],
    ["request-size", "Request too large (max 200KB)", { maxRequestBytes: 200_000 }],
    ["unknown-block", "this model does not support image input", { maxImages: 0 }],
  ])("with %s", (rule, error, limits) => {
    const records = [history, savedError(error)];

    test.each([{}, { error: "529 Overloaded" }, { limits: { maxImageBase64: 1e6 } }])(
      "%j only warns",
      async (options) => {
        const { outcome, warnings } = await scrub(records, options);
        expect(Object.keys(outcome)).toEqual(["filePath", "corrected", "stubbed", "cacheStripped", "changed"]);
        expect(outcome.changed).toBe(false);
        expect(warnings).toMatchObject([{ code: "ERR_STILL_REJECTED", reason: "needs-shortening", rule, line: 8 }]);
      },
    );

    test.each([{ error }, { limits }, { thorough: true }])("%j shortens, and logs the rule", async (options) => {
      expect(await scrub(records, options)).toMatchObject({ rules: [rule], warnings: [] });
    });
  });

  test("it still fixes malformed content, and the overflow error stays active", async () => {
    const it = session(transcript(user([MISLABELLED]), rounds, savedError(OVERFLOW)));
    expect(await scrubPoisonedTranscript(it)).toMatchObject({ corrected: 1 });
    expect((await repairTranscript(it.file)).findings).toMatchObject([{ rule: "too-long" }]);
  });

  test("a limit that the caller passes overrides the limit in the saved error", async () => {
    const scrubTo = (maxTokens) => scrub([history, savedError(OVERFLOW)], { limits: { maxTokens } });
    expect(await scrubTo(1_000_000)).toMatchObject({ rules: [], warnings: [{ reason: "elsewhere" }] });
    expect(await scrubTo(1000)).toMatchObject({ rules: [], warnings: [{ reason: "cannot-fit" }] });
  });

  test("a passed error allows shortening only if the last failure was an overflow", async () => {
    const signature = "Invalid `signature` in `thinking` block";
    const exited = "Claude Code process exited with code 1";
    const overflowed = [user("go"), ...reply(thinking(), "a"), ...history, savedError(OVERFLOW)];
    for (const error of [signature, exited]) {
      const { rules } = await scrub([overflowed, user("go on"), savedError(signature)], { error });
      expect(rules).toEqual(["thinking-refused"]);
    }
    expect((await scrub([overflowed], { error: exited })).rules).toEqual(["too-long"]);
  });

  test("a finished subagent is not shortened, and its overflow only makes the session untidy", async () => {
    const it = session(transcript(user("go"), reply(thinking(), "a"), user("more")));
    const content = transcript(history, savedError(OVERFLOW));
    const subagent = subagentOf(it, content);
    expect((await repairSession(it.file, { dryRun: true })).state).toBe("untidy");
    await scrubPoisonedTranscript({ ...it, error: "Invalid `signature` in `thinking` block" });
    expect([countOf(it.file, "thinking"), read(subagent)]).toEqual([0, content]);
  });

  test("the warning about an error that no rule fixes does not quote that error", async () => {
    const { warnings } = await scrub([history, savedError("unknown variant `secret`, expected `low`")]);
    expect(warnings).toMatchObject([{ reason: "no-rule" }]);
    expect(JSON.stringify(warnings)).not.toContain("secret");
  });
});

describe("the scrub", () => {
  const illegal = [user("go"), ...reply(call("a:b")), user([result("a:b")])];
  const rejection = () => savedError("messages.1.content.0.tool_use.id: String should match pattern");
  const savedTo = (file) =>
    /saved to: ([^\]]+)\]/.exec(
      blocksOf(read(file))
        .map((block) => block.text)
        .join(),
    )[1];

  test("fully repairs a rejected session, including subagents and unsent records, as one operation", async () => {
    const content = transcript(
      user("first"),
      user([MISLABELLED]),
      { ...illegal[0], parentUuid: "u1" },
      illegal.slice(1),
      rejection(),
    );
    const it = session(content);
    const subagent = subagentOf(it, transcript(illegal));
    const counts = { corrected: 1, stubbed: 0, cacheStripped: 0 };
    expect(await scrubPoisonedTranscript(it)).toStrictEqual({ filePath: it.file, ...counts, changed: true });
    expect(read(it.file) + read(subagent)).not.toContain("a:b");
    expect((await scrubPoisonedTranscript(it)).changed).toBe(false);
    await undoSession(it.file);
    expect([read(it.file), read(subagent)]).toEqual([content, transcript(illegal)]);
  });

  test("runs the full repair for an error that the host passes", async () => {
    const it = session(transcript(illegal));
    expect((await scrubPoisonedTranscript({ ...it, error: "400 tool_use.id: no" })).changed).toBe(true);
  });

  test.each([
    ["no error", []],
    ["an outage", [savedError("Your credit balance is too low", { error: "billing_error" })]],
    ["an error that a reply has followed", [rejection(), user("again"), ...reply("fine")]],
  ])("does not run the full repair for %s", async (_, ending) => {
    expect((await scrubPoisonedTranscript(session(transcript(illegal, ending)))).changed).toBe(false);
  });

  test("saves a valid image that is too large to a side file", async () => {
    const bytes = png(64, 64, 4000);
    const it = session(transcript(user([image("image/png", bytes.toString("base64"))])));
    expect(await scrubPoisonedTranscript({ ...it, limits: { maxImageBase64: 1000 } })).toMatchObject({ stubbed: 1 });
    expect(readFileSync(savedTo(it.file))).toEqual(bytes);
  });

  test("saves an image in an unsupported format to a side file", async () => {
    const bmp = imageFixture("other-37x21.bmp");
    const it = session(transcript(user([image("image/bmp", bmp)])));
    await scrubPoisonedTranscript(it);
    expect(readFileSync(savedTo(it.file), "base64")).toBe(bmp);
  });

  test.each([`data:image/png;base64,${PNG}`, PNG.replace(/.{76}/g, "$&\r\n"), `${PNG}\n`])(
    "fixes wrapped base64 %#",
    async (data) => {
      const it = session(transcript(user([image("image/png", data)])));
      expect(await scrubPoisonedTranscript(it)).toMatchObject({ corrected: 1, stubbed: 0 });
      expect(blocksOf(read(it.file))).toEqual([IMAGE]);
    },
  );

  test("removes an error marker that would make the client drop a valid image", async () => {
    const marker = savedError("removed", { apiError: "media_removed", errorDetails: "400 Could not process image" });
    const it = session(transcript(user([IMAGE]), reply("a"), user([GARBAGE]), marker, reply("b")));
    await scrubPoisonedTranscript(it);
    expect([read(it.file).includes("media_removed"), countOf(it.file, "image")]).toEqual([false, 1]);
  });
});

test("a finding names its turn, its tool and the tool's file", async () => {
  const asked = reply(call("a", { input: { file_path: "shot.png" } }));
  const { file } = session(transcript(user("one"), reply("a"), user("two"), asked, user([result("a", [GARBAGE])])));
  expect((await repairTranscript(file)).findings).toMatchObject([{ turn: 2, tool: "Read", file: "shot.png" }]);
});

describe.each([
  ["a prompt", "Error: ", (content) => user(content)],
  ["a system record", "Error: ", (content) => ({ type: "system", subtype: "local_command", content })],
  ["a newer client's system record", "", (content) => ({ type: "system", subtype: "local_command", content })],
])("a failed /compact that is saved as %s", (_, prefix, record) => {
  const failed = (words) => {
    const turns = ["a", "b", "c"].flatMap((id) => [...reply(call(id)), user([result(id, "word ".repeat(60_000))])]);
    const output = `<local-command-stderr>${prefix}Error during compaction: Error: ${words}</local-command-stderr>`;
    return session(transcript(user("go"), ...turns, ...reply("done"), record(output))).file;
  };

  test("causes the conversation to be shortened, only once", async () => {
    const file = failed("Conversation too long. Press esc twice to go up a few messages and try again.");
    expect((await repairTranscript(file)).findings.map(({ rule }) => rule)).toContain("too-long");
    expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });
  });

  test("also causes a repair in a store", async () => {
    const entries = recordsOf(read(failed("Conversation too long.")));
    expect(await healingSessionStore({ load: async () => entries }).load()).not.toEqual(entries);
  });

  test("causes no repair if it failed for another reason", async () => {
    const file = failed("Not enough messages to compact.");
    expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });
  });
});

describe("a session with a large prompt and large results", () => {
  const [prompt, output] = ["@typed ".repeat(34_000), "word ".repeat(26_000)];
  const turn = [user(prompt), ...reply(call("a"), call("b")), user([result("a", output), result("b", output)])];

  test.each(["[Request interrupted by user]", "<command-name>/compact</command-name>"])(
    "has its results shortened first, even if %s follows",
    async (later) => {
      const error = savedError("API Error: 400 prompt is too long: 260000 tokens > 200000 maximum");
      const { file } = session(transcript(user("start"), ...reply("ok"), ...turn, user(later), error));
      await repairTranscript(file);
      expect([read(file).includes(prompt), read(file).includes(output)]).toEqual([true, false]);
    },
  );

  test("is not shortened because of an error that repeats the prompt without quotes", async () => {
    const asked = "why does it say Prompt is too long?";
    const { file } = session(transcript(...turn, ...reply("ok"), user(asked), savedError(`400 Flagged: ${asked}`)));
    expect(await repairTranscript(file)).toMatchObject({ changed: false, unresolved: {} });
  });
});

test("an error that the host passed counts once, even if the client then saves it", async () => {
  const { file } = session(transcript(...threePdfs()));
  await repairTranscript(file, { error: PAGES });
  continueSession(file, savedError(PAGES));
  await repairTranscript(file);
  expect(countOf(file, "document")).toBe(2);
});

test("an image stays if another provider has accepted its format", async () => {
  const heic = image("image/heic", Buffer.from("\0\0\0\x18ftypheic\0\0\0\0mif1heic").toString("base64"));
  const answer = reply("a cat").map((record) => ({ ...record, message: { ...record.message, model: "gemini-3" } }));
  const it = session(transcript(user([heic]), ...answer));
  expect([(await scrubPoisonedTranscript(it)).changed, (await repairTranscript(it.file)).changed]).toEqual([
    false,
    false,
  ]);
});

test.each([[{ type: "image", image: PNG }], [{ type: "thinking", text: "hm" }]])(
  "another API's block is rejected even if its type name is valid here: %j",
  async (block) => {
    const repair = repairMessages([{ role: "user", content: [block] }]);
    await expect(repair).rejects.toMatchObject({ code: "ERR_INVALID_ARG_VALUE" });
  },
);
