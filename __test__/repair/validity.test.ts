// Checks on random requests that a repair leaves a valid request unchanged, and makes an invalid one valid.
import { repairMessages } from "threadmend";
import { expect, test } from "vitest";
import { png, seeded } from "../../bench/corpus.mjs";
import { seededRandom, damage, validRequest } from "../support/requests";
import { call, image, result, text } from "../support/transcript";
import { violationsOf } from "../support/validator";

const SEEDS = Array.from({ length: 300 }, (_, seed) => seed);

test("a valid request stays as it is", async () => {
  for (const seed of SEEDS) {
    const messages = validRequest(seededRandom(seed));
    expect([seed, violationsOf(messages), (await repairMessages(messages)).findings]).toEqual([seed, [], []]);
  }
});

test("a damaged request is valid after one repair", async () => {
  let invalid = 0;
  for (const seed of SEEDS) {
    const random = seededRandom(seed);
    const damaged = damage(validRequest(random), random);
    const { messages } = await repairMessages(damaged);
    invalid += Math.sign(violationsOf(damaged).length);
    expect([seed, violationsOf(messages), (await repairMessages(messages)).findings]).toEqual([seed, [], []]);
  }
  expect(invalid).toBeGreaterThan(SEEDS.length / 2);
});

test.each([
  ["a small window", { limits: { maxTokens: 1500 } }],
  ["a larger one", { limits: { maxTokens: 6000 } }],
  ["a limit on bytes", { limits: { maxRequestBytes: 8000 } }],
  ["rejected thinking", { error: "Invalid `signature` in `thinking` block" }],
  ["a rejected search", { error: "messages.1.content.1: Invalid `encrypted_content` in `search_result` block" }],
])("a valid request is still valid after a repair for %s", async (_, options) => {
  let changed = 0;
  for (const seed of SEEDS) {
    const repair = await repairMessages(validRequest(seededRandom(seed)), options);
    changed += Number(repair.changed);
    expect([seed, violationsOf(repair.messages)]).toEqual([seed, []]);
  }
  expect(changed).toBeGreaterThan(SEEDS.length / 5);
});

test.each([
  ["Chat Completions", { role: "assistant", content: null, tool_calls: [{ id: "c", type: "function" }] }],
  ["its tool role", { role: "tool", content: "ok" }],
  ["the Responses API", { role: "user", content: [{ type: "input_text", text: "q" }] }],
  ["Gemini", { role: "user", parts: [text("q")] }],
  ["Bedrock's Converse", { role: "assistant", content: [{ toolUse: { toolUseId: "c" } }] }],
  ["the AI SDK", { role: "assistant", content: [{ type: "tool-call", toolCallId: "c" }] }],
])("a message of %s is rejected", async (_, message: any) => {
  await expect(repairMessages([{ role: "user", content: "q" }, message])).rejects.toMatchObject({
    code: "ERR_INVALID_ARG_VALUE",
  });
});

const LONG = "word ".repeat(200);
const LARGE = png(400, 400, 100_000, seeded(1)).toString("base64");
const ask = (...content) => [{ role: "user", content }];
const pair = (id, answered) => [
  ...ask(text("go")),
  { role: "assistant", content: [call(id)] },
  ...ask(result(answered, "ok")),
];

test.each([
  ["half a character in the middle", ask(text(`${LONG}\ud83d${LONG}`)), ["lone-surrogate"]],
  ["blank throughout", ask(text(" ".repeat(900))), ["blank-message"]],
  ["blank at both ends", ask(text(`${" ".repeat(900)}go${" ".repeat(900)}`)), []],
  ["made of pairs", ask(text(`a${"😀".repeat(900)}b`)), []],
  ["a valid image", ask(image("image/png", LARGE)), []],
  [
    "a line break inside an image",
    ask(image("image/png", `${LARGE.slice(0, 60_000)}\r\n\r\n${LARGE.slice(60_000)}`)),
    ["base64"],
  ],
  ["an image that is cut short", ask(image("image/png", LARGE.slice(0, 80_000))), ["image-data"]],
  ["an id that differs in the middle", pair(`${"a".repeat(200)}b${"a".repeat(200)}`, "a".repeat(401)), undefined],
])("a sketch gives the same findings as the whole string: %s", async (_, messages, rules) => {
  const { findings } = await repairMessages(messages);
  const withSizes = await repairMessages(messages, { limits: { maxRequestBytes: 2 ** 30 } });
  expect(findings).toEqual(withSizes.findings);
  if (rules) expect(findings.map(({ rule }) => rule)).toEqual(rules);
  else expect(findings).not.toEqual([]);
});
