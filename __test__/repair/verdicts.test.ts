// Tests how a repair reports an error that it cannot fix, and that it does not change a working session.
import { appendFileSync } from "node:fs";
import { repairSession, repairTranscript, scrubPoisonedTranscript } from "threadmend";
import { describe, expect, test } from "vitest";
import { threadmend } from "../support/cli";
import { read, session, SESSION_ID, subagentOf } from "../support/files";
import {
  blocksOf,
  CACHED,
  call,
  chain,
  GARBAGE,
  HEALTHY,
  image,
  MISLABELLED,
  pdf,
  PNG,
  reply,
  result,
  savedError,
  text,
  thinking,
  toLines,
  transcript,
  user,
} from "../support/transcript";

const NOVEL = "messages.3.content.0: widgets are not permitted here";
const SIGNATURE = "messages.1.content.0: Invalid `signature` in `thinking` block";
const START = [user("go"), ...reply(thinking(), "said"), user("next")];
const IMAGE = image("image/png", PNG);
const LINKED = { type: "image", source: { type: "url", url: "https://example.com/a.png" } };
const marker = (errorDetails) => savedError("removed", { errorDetails });

/** Returns a saved error with exactly this text, without a status prefix. */
function errorWithText(words, more?) {
  const error = savedError("", more);
  return { ...error, message: { ...error.message, content: [text(words)] } };
}

async function verdict(records, options?) {
  const content = transcript(...records);
  const { file } = session(content);
  const { findings, unresolved } = await repairTranscript(file, options);
  return { rules: findings.map(({ rule }) => rule), unresolved, isUntouched: read(file) === content };
}

const UNCHANGED = { rules: [], unresolved: undefined, isUntouched: true };

describe("an error that no rule fixes", () => {
  test.each([
    NOVEL,
    "messages.1: `content[].thinking` blocks must be passed back to the API",
    "An assistant message with 'tool_calls' must be followed by tool messages. (insufficient tool messages following)",
    "Tool reference 'NotInThisSession' not found in available tools",
    "messages.1.content.0: Input tag 'absent' found using 'type' does not match any of the expected tags: 'text', 'thinking'",
    "prompt is too long: 250000 tokens > 200000 maximum",
  ])("is reported, and the session is unchanged: %s", async (words) => {
    const unresolved = { line: 5, message: `API Error: 400 ${words}` };
    expect(await verdict([START, savedError(words)])).toEqual({ ...UNCHANGED, unresolved });
  });

  test("can be about an image that looks valid", async () => {
    const words = "messages.0.content.0.image.source.base64.media_type: Input should be 'image/jpeg'";
    expect((await verdict([user([IMAGE]), savedError(words)])).unresolved).toMatchObject({ line: 2 });
  });

  test("stays active after an outage, more prompts, and a repair that does not change the request", async () => {
    const content = transcript(START, savedError(NOVEL), user("again"), errorWithText("API Error: 529 Overloaded"));
    const { file } = session(content.trimEnd());
    for (const changed of [true, false])
      expect(await repairTranscript(file)).toMatchObject({ changed, unresolved: { line: 5 } });
  });

  test("is marked as handled by a repair that changes the request, which still reports it", async () => {
    const { file } = session(transcript(user([MISLABELLED]), savedError(NOVEL)));
    expect(await repairTranscript(file)).toMatchObject({ changed: true, unresolved: { line: 2 } });
    expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });
  });

  test("is not handled by an unrelated fix if it names its cause", async () => {
    const { file } = session(transcript(user([MISLABELLED]), savedError("prompt is too long: 250000 tokens > 200000")));
    await repairTranscript(file);
    expect(await repairSession(file)).toMatchObject({ state: "failing", unresolved: { line: 2 } });
  });

  test("includes an error whose rule was skipped", async () => {
    const skip = ["thinking-refused"];
    expect((await verdict([START, savedError(SIGNATURE)], { skip })).unresolved).toMatchObject({ line: 5 });
  });

  test.each(["check", "repair"])("makes %s report it, suggest the last resort, and exit with 1", (command) => {
    const it = session(transcript(START, savedError(`${NOVEL}\x1b[2J`)));
    const { status, stdout } = threadmend([command, "111"], it);
    expect([status, stdout]).toEqual([1, expect.stringMatching(/^Failing.*line 5.*widgets are not permitted/s)]);
    expect(stdout).toContain(`threadmend repair ${SESSION_ID} --last-resort`);
    expect([stdout.includes("Nothing to repair"), stdout.includes("\x1b")]).toEqual([false, false]);
    expect(JSON.parse(threadmend([command, "--all", "--json"], it).stdout).sessions).toMatchObject([
      { unresolved: { line: 5 } },
    ]);
  });

  test("is returned by the thorough scrub, and is reported per file for a subagent", async () => {
    const stuck = transcript(START, savedError(NOVEL));
    expect((await scrubPoisonedTranscript({ ...session(stuck), thorough: true })).unresolved).toMatchObject({
      line: 5,
    });
    const it = session(HEALTHY);
    subagentOf(it, stuck);
    const { unresolved, files } = await repairSession(it.file);
    expect([unresolved, files[1].unresolved.line]).toEqual([undefined, 5]);
  });
});

describe("these errors are not reported as unresolved", () => {
  /** Returns the state, `unresolved` and the last error. Asserts that even the last resort changes nothing. */
  async function stateAfter(error) {
    const { file } = session(transcript(START, error));
    const { changed, state, unresolved, lastError } = await repairSession(file, { lastResort: true });
    expect(changed).toBe(false);
    return [state, unresolved, lastError.message];
  }

  test.each([
    'API Error: 529 {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}',
    "API Error: 500 Internal server error",
    "API Error: 502 <html>Bad Gateway</html>",
    "API Error: 503 upstream connect error",
    "API Error: 429 Request too large for this model: tokens per minute",
    "API Error: 401 OAuth token has expired",
    "API Error: 500 upstream stream ended inside a thinking block",
  ])("a status that shows an outage, which leaves the session healthy: %s", async (words) => {
    expect(await stateAfter(errorWithText(words))).toEqual(["healthy", undefined, words]);
  });

  test.each([
    [{ error: "billing_error", apiErrorStatus: 400 }, "healthy"],
    [{ error: "oauth_org_not_allowed" }, "healthy"],
    [{ error: "unknown", apiErrorStatus: 503 }, "healthy"],
    [{ error: "model_not_found", apiErrorStatus: 404 }, "failing"],
    [{ error: "invalid_request", apiError: "effort_requires_thinking" }, "failing"],
  ])("an error with the saved fields %j, which leaves the session %s", async (fields, state) => {
    expect(await stateAfter(errorWithText("That cannot be done.", fields))).toEqual([
      state,
      undefined,
      "That cannot be done.",
    ]);
  });

  test.each([
    "API Error: 400 Your credit balance is too low to access the Anthropic API",
    "API Error: 400 This organization has been disabled.",
    "API Error: 400 The provided model identifier is invalid.",
    "API Error: 400 Access denied, please make sure your account is in good standing. Arrearage",
    "API Error: 400 the upstream server answered 503",
    "API Error: Content block is not a thinking block",
    "API Error: Connection error.",
    "Invalid API key · Please run /login",
    "You've hit your limit · resets 3pm",
    "Request timed out",
  ])("an error that is not about the history, which leaves the session failing: %s", async (words) => {
    expect(await stateAfter(errorWithText(words))).toEqual(["failing", undefined, words]);
  });

  test("an error that a reply has followed, or that was rewound", async () => {
    expect(await verdict([START, savedError(NOVEL), user("again"), reply("fine")])).toEqual(UNCHANGED);
    expect(await verdict([START, savedError(NOVEL), user("instead", { parentUuid: "u3" })])).toEqual(UNCHANGED);
  });

  test("an error that a repair has handled, until it comes back", async () => {
    const rejected = savedError("The PDF specified was not valid");
    const { file } = session(
      transcript(user([pdf("%PDF-1 a %%EOF")]), reply("read"), user([pdf("%PDF-1 b %%EOF")]), rejected),
    );
    const documents = () => blocksOf(read(file)).filter(({ type }) => type === "document");
    for (const changed of [true, false]) {
      const repair = await repairTranscript(file);
      expect([repair.changed, repair.unresolved, documents().length]).toEqual([changed, undefined, 1]);
    }
    appendFileSync(file, transcript({ ...rejected, uuid: "again", parentUuid: "u4" }));
    await repairTranscript(file);
    expect(documents()).toEqual([]);
  });
});

describe("an error that the host passes in", () => {
  test.each([SIGNATURE, new Error(`400 ${SIGNATURE}`), Object.assign(new Error(SIGNATURE), { status: 400 })])(
    "is treated like a saved error: %s",
    async (error) =>
      expect(await verdict(START, { error })).toEqual({ rules: ["thinking-refused"], isUntouched: false }),
  );

  test("is read from the chain of causes, which may be a cycle", async () => {
    const error = new Error("the turn failed", { cause: new Error("retries ran out", { cause: SIGNATURE }) });
    expect((await verdict(START, { error })).rules).toEqual(["thinking-refused"]);
    error.cause = error;
    expect((await verdict(START, { error })).unresolved.message).toContain("the turn failed");
  });

  test("is reported without a line number, unless it is an outage or empty", async () => {
    expect(await verdict(START, { error: NOVEL })).toStrictEqual({ ...UNCHANGED, unresolved: { message: NOVEL } });
    for (const error of [Object.assign(new Error("Try later"), { status: 503 }), new Error("Connection error."), ""])
      expect(await verdict(START, { error })).toEqual(UNCHANGED);
    await expect(verdict(START, { error: 400 })).rejects.toThrow(TypeError);
  });

  test("is not applied to a subagent", async () => {
    const content = transcript(START);
    const it = session(content);
    const subagent = subagentOf(it, content);
    expect(threadmend(["repair", it.file, "--error", SIGNATURE]).status).toBe(0);
    expect([read(it.file).includes("thinking"), read(subagent)]).toEqual([false, content]);
  });
});

test("a server tool call stays if the API ran it after the client's tool call", async () => {
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: {} };
  const found = { type: "web_search_tool_result", tool_use_id: search.id, content: [] };
  expect(await verdict([user("go"), reply(search, call("a")), user([result("a")]), reply(found, "done")])).toEqual(
    UNCHANGED,
  );
});

describe("behind a gateway", () => {
  const from = (model, ...blocks) =>
    reply(...blocks).map((record) => ({ ...record, message: { ...record.message, model } }));
  const turns = (model, prompt: unknown = "go") => [
    user(prompt),
    from(model, thinking(""), call("a")),
    user([result("a")]),
    from(model, thinking(""), "done"),
  ];

  test.each(["deepseek-reasoner", "kimi-k2-thinking", "claude-sonnet-4-5"])(
    "unsigned thinking of %s stays",
    async (model) => {
      expect(await verdict(turns(model))).toEqual(UNCHANGED);
      expect((await verdict(turns(model, [MISLABELLED]))).rules).toEqual(["image-type"]);
    },
  );

  test("the first reply's unsigned thinking stays during its tool calls, or if the API asks for it", async () => {
    const started = turns("claude-sonnet-4-5").slice(0, 3);
    expect(await verdict(started)).toEqual(UNCHANGED);
    const asked = [...started, savedError("The `content[].thinking` must be passed back to the API."), user("go on")];
    expect(await verdict(asked)).toMatchObject({ rules: [], isUntouched: true });
  });

  test("tool ids that the gateway made and still accepts cause no result to be removed", async () => {
    const round = [from("kimi-k2", call("functions.Read:0")), user([result("functions.Read:0")])];
    const { file } = session(transcript(user("go"), ...round, ...round, from("kimi-k2", "done")));
    await repairTranscript(file);
    expect(blocksOf(read(file)).filter(({ type }) => type === "tool_result")).toHaveLength(2);
  });

  test("unsigned thinking is removed once the API has rejected it", async () => {
    const { rules } = await verdict([...turns("deepseek-reasoner"), user("next"), savedError(SIGNATURE)]);
    expect(rules).toEqual(["thinking-signature", "thinking-signature"]);
  });
});

describe("an error marker stays while its cause may still be present", () => {
  test.each([
    ["an image that only the API cannot decode", [IMAGE], "Could not process image"],
    ["a PDF that only the API cannot read", [pdf("%PDF-1 %%EOF")], "The PDF specified was not valid"],
    ["a format that one endpoint rejects", [IMAGE], "messages.0.content.0.image.source.base64.media_type: not here"],
    ["a linked image", [LINKED], "At least one of the image dimensions exceed max allowed size: 8000 pixels"],
    ["too many images", [IMAGE, IMAGE], "too many images and documents: 2 + 0 > 1"],
    ["too many pages", [pdf("%PDF-1 %%EOF"), IMAGE], "Too much media: 100 document pages + 1 images > 100"],
  ])("%s", async (_, blocks, words) => {
    expect(await verdict([user(blocks), marker(words), user("again"), reply("fine")])).toEqual(UNCHANGED);
  });

  test("a broken image whose rule was skipped", async () => {
    const records = [user([GARBAGE, IMAGE]), marker("Could not process image"), user("again"), reply("fine")];
    expect(await verdict(records, { skip: ["image-data"] })).toEqual(UNCHANGED);
  });
});

describe("a scrub", () => {
  async function signaturesAfter(block) {
    const it = session(
      transcript(user("go"), reply(thinking("before"), "a"), user([text("b"), block]), reply(thinking("after"), "c")),
    );
    expect((await scrubPoisonedTranscript(it)).changed).toBe(true);
    expect((await repairTranscript(it.file, { skip: ["blank-message", "empty-text"] })).findings).toEqual([]);
    return blocksOf(read(it.file)).flatMap(({ signature }) => signature ?? []);
  }

  test("removes the thinking that its edit made stale", async () => {
    for (const block of [MISLABELLED, GARBAGE]) expect(await signaturesAfter(block)).toEqual(["before"]);
  });

  test("keeps the thinking after an edit that no signature covers", async () => {
    expect(await signaturesAfter(text(" ", CACHED))).toEqual(["before", "after"]);
  });

  test("keeps the thinking after an image that was rewound", async () => {
    const it = session(
      transcript(
        user("go"),
        reply("a"),
        user([GARBAGE]),
        user("b", { parentUuid: "u2" }),
        reply(thinking("after"), "c"),
      ),
    );
    await scrubPoisonedTranscript(it);
    expect(read(it.file)).toContain('"after"');
  });
});

test("duplicate copies of a record give one finding, and are all fixed", async () => {
  const records = chain(user([MISLABELLED]), reply(call("a")), user([result("a")]), reply("seen"));
  const { file } = session(toLines([...records, ...records]));
  expect((await repairTranscript(file)).findings).toMatchObject([{ rule: "image-type", uuid: "u1" }]);
  expect([read(file).includes("image/png"), (await repairTranscript(file)).findings]).toEqual([false, []]);
});
