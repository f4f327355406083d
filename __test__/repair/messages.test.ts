// Tests repairMessages, which repairs the messages of a request in memory.
import { spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { repairMessages } from "threadmend";
import { describe, expect, test } from "vitest";
import { folderWith, read, ROOT } from "../support/files";
import {
  CACHED,
  call,
  GARBAGE,
  image,
  JPEG,
  MISLABELLED,
  pdf,
  PNG,
  result,
  text,
  thinking,
} from "../support/transcript";

const asks = (...content) => ({ role: "user", content });
const says = (...content) => ({ role: "assistant", content });
const GO = { role: "user", content: "go" };
const SEARCH = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: {} };
const FOUND = { type: "web_search_tool_result", tool_use_id: SEARCH.id, content: [] };
const interrupted = (id) => result(id, expect.stringContaining("interrupted"), { is_error: true });

function frozen(value) {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

/** For each rule: a request, the index at fault, what the request becomes, and the API's error where one is needed. */
const FIXES: Record<string, [any[], number, any[], string?]> = {
  "image-type": [[asks(MISLABELLED)], 0, [asks(image("image/jpeg", JPEG))]],
  "image-data": [
    [GO, says(call("a")), asks(result("a", [GARBAGE]))],
    2,
    [GO, says(call("a")), asks(result("a", [text(expect.stringContaining("image removed"))]))],
  ],
  "empty-text": [[asks(text(""), text("a", CACHED))], 0, [asks(text("a", CACHED))]],
  "lone-surrogate": [[{ role: "user", content: "cut \ud83d" }], 0, [{ role: "user", content: "cut \ufffd" }]],
  "orphan-result": [[asks(result("trimmed"), text("next"))], 0, [asks(text("next"))]],
  "duplicate-result": [
    [GO, says(call("a")), asks(result("a"), result("a", "again"))],
    2,
    [GO, says(call("a")), asks(result("a"))],
  ],
  "unanswered-call": [[GO, says(call("a")), GO], 1, [GO, says(call("a")), asks(interrupted("a"), text("go"))]],
  "result-order": [
    [GO, says(call("a")), asks(text("b"), result("a"))],
    2,
    [GO, says(call("a")), asks(result("a"), text("b"))],
  ],
  "tool-input": [
    [GO, says(call("a", { input: '{"b":1}' })), asks(result("a"))],
    1,
    [GO, says(call("a", { input: { b: 1 } })), asks(result("a"))],
  ],
  "server-tool-pair": [[GO, says(FOUND, text("a")), GO], 1, [GO, says(text("a")), GO]],
  "thinking-refused": [
    [GO, says(thinking(), text("a")), GO],
    1,
    [GO, says(text("a")), GO],
    "Invalid `signature` in `thinking` block",
  ],
  "thinking-stale": [
    [asks(MISLABELLED), says(thinking(), text("a")), GO],
    1,
    [asks(image("image/jpeg", JPEG)), says(text("a")), GO],
  ],
  "unknown-block": [
    [GO, says({ type: "novel" }, text("a")), GO],
    1,
    [GO, says(text("a")), GO],
    "Input tag 'novel' found using 'type' does not match",
  ],
};

test.each(Object.entries(FIXES))(
  "%s is fully fixed, without changing the caller's messages",
  async (rule, [given, index, repaired, error]) => {
    const { messages, changed, findings, unresolved } = await repairMessages(frozen(given), { error });
    expect([messages, changed, unresolved]).toEqual([repaired, true, undefined]);
    expect(findings).toContainEqual({ rule, index, detail: expect.any(String) });
    expect((await repairMessages(messages)).findings).toEqual([]);
  },
);

test("results that come after a text message are moved before it", async () => {
  const calls = says(call("a"), call("b"));
  const { messages } = await repairMessages([GO, calls, asks(result("a")), GO, asks(text("c")), asks(result("b"))]);
  expect(messages).toEqual([GO, calls, asks(result("a")), asks(result("b"), text("go"), text("c"))]);
});

test.each(
  Object.entries({
    "no message": [],
    "calls that have yet to be run": [GO, says(thinking(), call("a"), call("b"))],
    "results in two messages, which the API joins": [
      GO,
      says(call("a"), call("b")),
      asks(result("a")),
      asks(result("b")),
    ],
    "a result without content": [GO, says(call("a")), asks({ type: "tool_result", tool_use_id: "a" })],
    "a prefill": [GO, { role: "assistant", content: "{" }],
    "an empty last reply": [GO, { role: "assistant", content: "" }],
    "a paused server tool": [GO, says(text("looking"), SEARCH)],
    "a server tool that runs after the client's": [
      GO,
      says(SEARCH, call("a")),
      asks(result("a")),
      says(FOUND, text("a")),
      GO,
    ],
    "redacted thinking": [GO, says({ type: "redacted_thinking", data: "abc" }, text("a")), GO],
    "a gateway's unsigned thinking": [
      GO,
      says(thinking(""), call("a")),
      asks(result("a")),
      says(thinking(""), text("a")),
      GO,
    ],
    "a system message": [GO, { role: "system", content: "be brief" }, says(text("a")), GO],
    "blocks that are not known here": [
      asks({ type: "novel", content: [text("")] }),
      says({ type: "compaction", content: "summary" }),
      GO,
    ],
    "an input that looks like blocks": [
      GO,
      says(call("a", { input: { content: [GARBAGE, text("")] } })),
      asks(result("a")),
    ],
    "images and documents that are not base64": [
      asks(
        { type: "image", source: { type: "url", url: "https://example.com/a.png" } },
        { type: "image", source: { type: "file", file_id: "file_1" } },
        { type: "document", source: { type: "text", media_type: "text/plain", data: "notes" } },
        { type: "document", source: { type: "content", content: [text("notes"), image("image/png", PNG)] } },
      ),
    ],
    "line breaks of every kind": [asks(text("a\nb\r\u2028\0\ufeff😀"))],
  }),
)("%s is healthy", async (_, given: any[]) => {
  expect(await repairMessages(given)).toStrictEqual({ messages: given, changed: false, findings: [] });
});

describe("the middle of a long string is checked", () => {
  const around = (middle, side) => `${side}${middle}${side}`;
  /** Returns the test JPEG as base64, padded before its end marker to `length` characters. */
  function jpegOf(length) {
    const bytes = Buffer.from(JPEG, "base64");
    const padding = Buffer.alloc((length / 4) * 3 - bytes.length, 1);
    return Buffer.concat([bytes.subarray(0, -2), padding, bytes.subarray(-2)]).toString("base64");
  }
  const damaged = (data, characters) => `${data.slice(0, 2_000_000)}${characters}${data.slice(2_000_004)}`;
  const withData = (block, change) => ({ ...block, source: { ...block.source, data: change(block.source.data) } });
  const [largest, longPdf] = [image("image/jpeg", jpegOf(5 << 20)), pdf(`%PDF-1 ${"a".repeat(6 << 20)} %%EOF`)];

  test.each([
    ["nothing, in the largest image and a longer PDF", [largest, longPdf], undefined],
    ["nothing, in words between blanks", [text(around("a", " ".repeat(500)))], undefined],
    ["a lone surrogate", [text(around("\ud800", "a".repeat(500)))], "lone-surrogate"],
    ["line breaks in an image", [withData(largest, (data) => damaged(data, "\r\n\r\n"))], "base64"],
    ["padding in a PDF", [withData(longPdf, (data) => damaged(data, "AA=="))], "invalid-pdf"],
    ["an image just over the limit", [image("image/jpeg", jpegOf((5 << 20) + 4))], "image-size"],
  ])("finds %s", async (_, blocks, rule) => {
    expect((await repairMessages([asks(...blocks)])).findings[0]?.rule).toBe(rule);
  });
});

test("unchanged messages are the caller's own objects, and a repaired one keeps its other fields", async () => {
  const given = [
    { ...GO },
    says(thinking("")),
    { ...GO },
    says(text("a")),
    { ...asks(MISLABELLED), id: 7 },
    says(text("b")),
  ];
  const { messages, findings } = await repairMessages(given, { error: "thinking.signature: Field required" });
  expect(findings.map(({ index }) => index)).toEqual([1, 4]);
  expect(messages.map((message) => given.indexOf(message))).toEqual([0, -1, 2, 3, -1, 5]);
  expect(messages[4]).toEqual({ ...asks(image("image/jpeg", JPEG)), id: 7 });
});

test("an object that appears twice is repaired separately in each place", async () => {
  const round = [says(call("a")), asks(result("a"))];
  const { messages } = await repairMessages([GO, ...round, ...round] as any[]);
  const [first, firstAnswer, second, secondAnswer] = messages
    .slice(1)
    .map(({ content: [block] }) => block.id ?? block.tool_use_id);
  expect([first, firstAnswer, secondAnswer, second === "a"]).toEqual(["a", "a", second, false]);
});

test("the caller may change its array while the repair runs", async () => {
  const given = [asks(MISLABELLED)];
  const repair = repairMessages(given);
  given.unshift(asks(text("later")));
  expect((await repair).messages).toEqual([asks(image("image/jpeg", JPEG))]);
});

test("obeys skip and limits, and returns an error that it cannot fix as unresolved", async () => {
  expect((await repairMessages([asks(text(""), MISLABELLED)], { skip: ["image-type"] })).messages).toEqual([
    asks(MISLABELLED),
  ]);
  const { findings } = await repairMessages([asks(image("image/png", PNG))], { limits: { maxImageSide: 10 } });
  expect(findings).toMatchObject([{ rule: "image-size" }]);
  const error = new Error("400 messages.0: widgets are not permitted");
  expect((await repairMessages([GO], { error })).unresolved).toStrictEqual({ message: error.message });
});

describe("bad input", () => {
  const circular = asks();
  circular.content.push(circular);

  test.each(
    [
      null,
      undefined,
      "go",
      [],
      { content: "go" },
      { role: "tool", content: "go" },
      { role: "user", content: 1 },
      asks({ size: 1n }),
      circular,
    ].map((wrong) => [wrong]),
  )("%o is a TypeError that names its index", async (wrong) => {
    const error = await repairMessages([GO, GO, wrong] as any[]).catch((thrown) => thrown);
    expect([error instanceof TypeError, error.message]).toEqual([true, expect.stringContaining("messages[2]")]);
  });

  test("a whole request, or an unknown rule, is a TypeError", async () => {
    await expect(repairMessages({ messages: [] } as any)).rejects.toThrow(TypeError);
    await expect(repairMessages([GO], { skip: ["typo" as any] })).rejects.toThrow(TypeError);
  });
});

test("an abort rejects with its reason, before the call or during it", async () => {
  const [controller, reason] = [new AbortController(), new Error("stop")];
  const during = repairMessages(Array(20_000).fill(GO), { signal: controller.signal });
  controller.abort(reason);
  await expect(during).rejects.toBe(reason);
  await expect(repairMessages([], { signal: controller.signal })).rejects.toBe(reason);
});

test("the types accept and return the SDK's MessageParam[]", () => {
  const project = folderWith({
    "host.mts": `import type { MessageParam } from "@anthropic-ai/sdk/resources/messages";
      import { repairMessages } from "./threadmend/index.js";
      declare const given: readonly MessageParam[];
      export const messages: MessageParam[] = (await repairMessages(given)).messages;
      // @ts-expect-error The result is not any.
      export const wrong: string[] = (await repairMessages(given)).messages;`,
    "threadmend/index.d.ts": read(ROOT, "index.d.ts"),
  });
  symlinkSync(join(ROOT, "node_modules"), join(project, "node_modules"), "junction");
  const tsc = [
    join(ROOT, "node_modules/typescript/bin/tsc"),
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "host.mts",
  ];
  expect(spawnSync(process.execPath, tsc, { cwd: project, encoding: "utf8" })).toMatchObject({ stdout: "", status: 0 });
});

describe("a final assistant message", () => {
  const given = [GO, says(thinking(), text("a")), GO, says(text("cut sh "), text("\n"))];

  test("is removed once the model has rejected it", async () => {
    const error = "400 This model does not support assistant message prefill.";
    expect((await repairMessages(given, { error })).messages).toEqual(given.slice(0, 3));
  });

  test("otherwise loses only its trailing whitespace", async () => {
    expect((await repairMessages(given)).messages).toEqual([...given.slice(0, 3), says(text("cut sh"))]);
  });
});

test.each([
  "messages.1.content.4: Invalid encrypted_index in text block",
  "Failed to decrypt web search result content",
])("a web search is removed with its citations, and other server tools stay, after: %s", async (error) => {
  const run = { ...SEARCH, id: "srvtoolu_2", name: "code_execution" };
  const ran = [run, { type: "code_execution_tool_result", tool_use_id: run.id, content: {} }];
  const cited = text("a fact", { citations: [{ url: "https://a.example", encrypted_index: "AAAA" }] });
  const { messages } = await repairMessages([GO, says(...ran, SEARCH, FOUND, cited), GO], { error: `400 ${error}` });
  expect(messages).toEqual([GO, says(...ran, text("a fact")), GO]);
});

test("a call's caller field is removed only if the call that it names is missing", async () => {
  const run = { ...SEARCH, id: "srvtoolu_2", name: "code_execution" };
  const caller = { type: "code_execution_20260120", tool_id: run.id };
  const nested = [{ ...SEARCH, caller }, { ...FOUND, caller }, call("a", { caller })];
  expect((await repairMessages([GO, says(run, ...nested), asks(result("a"))])).changed).toBe(false);
  const { messages } = await repairMessages([GO, says(...nested), asks(result("a"))]);
  expect(messages[1]).toEqual(says(SEARCH, FOUND, call("a")));
});
