// What an error proves, and that it proves it once.
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { repairMessages, repairTranscript, scrubPoisonedTranscript, undoSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../bench/corpus.mjs";
import { announce, picture, read, session, subagentOf } from "./support/files";
import {
  blocksOf,
  call,
  GARBAGE,
  image,
  MISLABELLED,
  pdf,
  PNG,
  recordsOf,
  reply,
  result,
  savedError,
  text,
  thinking,
  toLines,
  transcript,
  user,
} from "./support/transcript";

const PAGES = "A maximum of 100 PDF pages may be provided.";
const PICTURE = image("image/png", PNG);
const threePdfs = () =>
  ["a", "b", "c"].flatMap((name) => [user([pdf(`%PDF-1 ${name} %%EOF`)]), ...reply("read")]).slice(0, -1);
const countOf = (file, wanted) => blocksOf(read(file)).filter(({ type }) => type === wanted).length;

function goOn(file, ...records) {
  let parentUuid = recordsOf(read(file)).at(-1).uuid;
  for (const record of records) {
    const uuid = crypto.randomUUID();
    appendFileSync(file, toLines([{ parentUuid, uuid, timestamp: new Date().toISOString(), ...record }]));
    parentUuid = uuid;
  }
}

describe("nothing is taken for an error", () => {
  const search = [
    { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: {} },
    { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [] },
  ];
  const messages: any = [
    { role: "user", content: [text("q"), PICTURE] },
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

describe("an error counts once", () => {
  test("although a host passes it again", async () => {
    const { file } = session(transcript(...threePdfs()));
    for (const _ of [1, 2]) await repairTranscript(file, { error: PAGES });
    expect(countOf(file, "document")).toBe(2);
    goOn(file, user("again"));
    await repairTranscript(file, { error: PAGES });
    expect(countOf(file, "document")).toBe(1);
  });

  test("although a client that stayed open fails again, until it has exited", async () => {
    const it = session(transcript(...threePdfs(), savedError(PAGES)));
    const pidFile = announce(it);
    async function failAndRepair(options?) {
      goOn(it.file, user("again"), savedError(PAGES));
      const { findings, unresolved } = await repairTranscript(it.file, options);
      return [findings.map(({ rule }) => rule), unresolved, countOf(it.file, "document")];
    }
    await repairTranscript(it.file, { force: true });
    expect(await failAndRepair({ force: true })).toEqual([[], undefined, 2]);
    rmSync(pidFile);
    expect(await failAndRepair()).toEqual([["repeated-error"], undefined, 2]);
    expect(await failAndRepair()).toEqual([["invalid-pdf"], undefined, 1]);
  });

  test("and that of a client which was started after the repair counts too", async () => {
    const it = session(transcript(...threePdfs(), savedError(PAGES)));
    announce(it, { startedAt: Date.now() - 60_000 });
    await scrubPoisonedTranscript(it);
    announce(it, { startedAt: Date.now() + 1000 });
    goOn(it.file, user("again"), savedError(PAGES, { timestamp: new Date(Date.now() + 2000).toISOString() }));
    await scrubPoisonedTranscript(it);
    expect(countOf(it.file, "document")).toBe(1);
  });
});

describe("the scrub", () => {
  const illegal = [user("go"), ...reply(call("a:b")), user([result("a:b")])];
  const refusal = () => savedError("messages.1.content.0.tool_use.id: String should match pattern");
  const savedTo = (file) =>
    /saved to: ([^\]]+)\]/.exec(
      blocksOf(read(file))
        .map((block) => block.text)
        .join(),
    )[1];

  test("repairs a refused session in full, with its subagents and what is not sent, as one repair", async () => {
    const content = transcript(
      user("first"),
      user([MISLABELLED]),
      { ...illegal[0], parentUuid: "u1" },
      illegal.slice(1),
      refusal(),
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

  test("does so for an error that the host passes", async () => {
    const it = session(transcript(illegal));
    expect((await scrubPoisonedTranscript({ ...it, error: "400 tool_use.id: no" })).changed).toBe(true);
  });

  test.each([
    ["no error", []],
    ["an outage", [savedError("Your credit balance is too low")]],
    ["an error that a reply has followed", [refusal(), user("again"), ...reply("fine")]],
  ])("does not for %s", async (_, ending) => {
    expect((await scrubPoisonedTranscript(session(transcript(illegal, ending)))).changed).toBe(false);
  });

  test("saves a sound picture that is too large", async () => {
    const bytes = png(64, 64, 4000);
    const it = session(transcript(user([image("image/png", bytes.toString("base64"))])));
    expect(await scrubPoisonedTranscript({ ...it, limits: { maxImageBase64: 1000 } })).toMatchObject({ stubbed: 1 });
    expect(readFileSync(savedTo(it.file))).toEqual(bytes);
  });

  test("saves a picture in a format that the API does not take", async () => {
    const bmp = picture("other-37x21.bmp");
    const it = session(transcript(user([image("image/bmp", bmp)])));
    await scrubPoisonedTranscript(it);
    expect(readFileSync(savedTo(it.file), "base64")).toBe(bmp);
  });

  test.each([`data:image/png;base64,${PNG}`, PNG.replace(/.{76}/g, "$&\r\n"), `${PNG}\n`])(
    "mends wrapped base64 %#",
    async (data) => {
      const it = session(transcript(user([image("image/png", data)])));
      expect(await scrubPoisonedTranscript(it)).toMatchObject({ corrected: 1, stubbed: 0 });
      expect(blocksOf(read(it.file))).toEqual([PICTURE]);
    },
  );

  test("leaves no marker to fall on a healthy picture", async () => {
    const marker = savedError("removed", { apiError: "media_removed", errorDetails: "400 Could not process image" });
    const it = session(transcript(user([PICTURE]), reply("a"), user([GARBAGE]), marker, reply("b")));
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
  ["a prompt", (content) => user(content)],
  ["a system record", (content) => ({ type: "system", subtype: "local_command", content })],
])("a failed /compact that is saved as %s", (_, record) => {
  const failed = (words) => {
    const turns = ["a", "b", "c"].flatMap((id) => [...reply(call(id)), user([result(id, "word ".repeat(60_000))])]);
    const output = `<local-command-stderr>Error: Error during compaction: Error: ${words}</local-command-stderr>`;
    return session(transcript(user("go"), ...turns, ...reply("done"), record(output))).file;
  };

  test("proves that the conversation is too long, once", async () => {
    const file = failed("Conversation too long. Press esc twice to go up a few messages and try again.");
    expect((await repairTranscript(file)).findings.map(({ rule }) => rule)).toContain("too-long");
    expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });
  });

  test("proves nothing if it failed for a reason of its own", async () => {
    const file = failed("Not enough messages to compact.");
    expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });
  });
});

describe("a session with a large prompt and large results", () => {
  const [prompt, output] = ["@typed ".repeat(34_000), "word ".repeat(26_000)];
  const turn = [user(prompt), ...reply(call("a"), call("b")), user([result("a", output), result("b", output)])];

  test.each(["[Request interrupted by user]", "<command-name>/compact</command-name>"])(
    "gives up the results first, although %s follows",
    async (later) => {
      const error = savedError("API Error: 400 prompt is too long: 260000 tokens > 200000 maximum");
      const { file } = session(transcript(user("start"), ...reply("ok"), ...turn, user(later), error));
      await repairTranscript(file);
      expect([read(file).includes(prompt), read(file).includes(output)]).toEqual([true, false]);
    },
  );

  test("loses nothing to an error that repeats the prompt without quotes", async () => {
    const asked = "why does it say Prompt is too long?";
    const { file } = session(transcript(...turn, ...reply("ok"), user(asked), savedError(`400 Flagged: ${asked}`)));
    expect(await repairTranscript(file)).toMatchObject({ changed: false, unresolved: {} });
  });
});

test("an error that was passed on counts once, although the client then saves it", async () => {
  const { file } = session(transcript(...threePdfs()));
  await repairTranscript(file, { error: PAGES });
  goOn(file, savedError(PAGES));
  await repairTranscript(file);
  expect(countOf(file, "document")).toBe(2);
});

test("a picture in a format that another provider has answered stays", async () => {
  const heic = image("image/heic", Buffer.from("\0\0\0\x18ftypheic\0\0\0\0mif1heic").toString("base64"));
  const answer = reply("a cat").map((record) => ({ ...record, message: { ...record.message, model: "gemini-3" } }));
  const it = session(transcript(user([heic]), ...answer));
  expect([(await scrubPoisonedTranscript(it)).changed, (await repairTranscript(it.file)).changed]).toEqual([
    false,
    false,
  ]);
});

test.each([[{ type: "image", image: PNG }], [{ type: "thinking", text: "hm" }]])(
  "a block of another API under one of this API's names is refused: %j",
  async (block) => {
    const repair = repairMessages([{ role: "user", content: [block] }]);
    await expect(repair).rejects.toMatchObject({ code: "ERR_INVALID_ARG_VALUE" });
  },
);
