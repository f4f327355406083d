// Tests the last resort, which removes content step by step when no rule recognises the API error.
import { appendFileSync } from "node:fs";
import { readForeignTranscript, repairMessages, repairTranscript, undoRepair } from "threadmend";
import { describe, expect, test } from "vitest";
import { contentsOf, read, session } from "../support/files";
import { seededRandom, validRequest } from "../support/requests";
import {
  ask,
  compacted,
  functionCall,
  inputImage,
  itemsOf,
  model,
  numbered,
  output,
  reasoning,
  apiError,
  rollout,
  say,
  thread,
} from "../support/rollout";
import {
  call,
  image,
  MISLABELLED,
  PNG,
  recordsOf,
  reply,
  result,
  savedError,
  text,
  transcript,
  user,
} from "../support/transcript";
import { violationsOf } from "../support/validator";

const OPAQUE = "Request rejected (code 7)";
const SEEDS = Array.from({ length: 25 }, (_, seed) => seed);
const marksIn = (value) => JSON.stringify(value).match(/@\d+;/g);
const sent = async (file) => (await readForeignTranscript(file)).messages;

function appendApiError(file) {
  const { uuid: parentUuid } = recordsOf(read(file)).findLast(({ uuid }) => uuid);
  appendFileSync(file, transcript({ ...savedError(OPAQUE), uuid: crypto.randomUUID(), parentUuid }));
}

const toRecords = ({ role, content }) =>
  role === "user" ? [user(content)] : role === "assistant" ? reply(...content) : [];
const toItem = (role) => (block) =>
  ({
    text: () => (role === "user" ? ask(block.text) : say(block.text)),
    thinking: () => reasoning(),
    tool_use: () => functionCall(block.id, { namespace: "apps" }),
    tool_result: () => output(block.tool_use_id, typeof block.content === "string" ? block.content : [inputImage(PNG)]),
  })[block.type]?.() ?? [];

describe("prompts and replies survive every step", () => {
  test("in a request, which stays valid", async () => {
    for (const seed of Array.from({ length: 200 }, (_, index) => index)) {
      let messages = validRequest(seededRandom(seed));
      const marks = marksIn(messages);
      for (let step = 0; step < 4; step++) {
        ({ messages } = await repairMessages(messages, { error: OPAQUE, lastResort: true }));
        expect([seed, step, violationsOf(messages), marksIn(messages)]).toEqual([seed, step, [], marks]);
      }
      expect(JSON.stringify(messages)).not.toMatch(/"type":"(tool_use|tool_result|thinking|image|server_tool_use)"/);
    }
  });

  const claude = (messages) => {
    const it = session(transcript(messages.flatMap(toRecords)));
    return { file: it.file, fail: () => appendApiError(it.file) };
  };
  const codex = (messages) => {
    const items = messages.flatMap(({ role, content }) => (role === "system" ? [] : content.flatMap(toItem(role))));
    const it = thread(rollout(model("gpt-5.5"), ...items));
    return { file: it.file, fail: () => appendFileSync(it.file, numbered(999, apiError(OPAQUE))) };
  };
  test.each([
    ["a transcript", claude],
    ["a rollout", codex],
  ])("in %s, and each step is undone exactly", async (_, write) => {
    let steps = 0;
    for (const seed of SEEDS) {
      const messages = validRequest(seededRandom(seed));
      const { file, fail } = write(messages);
      for (let step = 0; step < 4; step++) {
        fail();
        const before = read(file);
        if (!(await repairTranscript(file, { lastResort: true })).changed) break;
        await undoRepair(file);
        expect(read(file)).toBe(before);
        await repairTranscript(file, { lastResort: true });
        expect([seed, step, marksIn(await sent(file))]).toEqual([seed, step, marksIn(messages)]);
        steps++;
      }
    }
    expect(steps).toBeGreaterThan(SEEDS.length * 2);
  });
});

describe("the last resort does not run", () => {
  const START = [user([text("q"), image("image/png", PNG)]), ...reply("a"), user("more")];
  const rulesAfter = async (records, options) =>
    (await repairTranscript(session(transcript(records)).file, options)).findings.map(({ rule }) => rule);

  test("unless it is asked for", async () => expect(await rulesAfter([...START, savedError(OPAQUE)], {})).toEqual([]));

  test.each([
    ["with no error", START, []],
    ["on a billing error", [...START, savedError("Your credit balance is too low")], []],
    ["where a rule has just changed the request", [...START, user([MISLABELLED]), savedError(OPAQUE)], ["image-type"]],
    [
      "where the error names its cause",
      [...START, savedError("This model does not support image input")],
      ["unknown-block"],
    ],
  ])("%s", async (_, records, rules) => expect(await rulesAfter(records, { lastResort: true })).toEqual(rules));

  test("twice for one error", async () => {
    const { file } = session(transcript(START, reply(call("a")), user([result("a")]), savedError(OPAQUE)));
    expect(await repairTranscript(file, { lastResort: true })).toMatchObject({ changed: true, unresolved: {} });
    expect(await repairTranscript(file, { lastResort: true })).toEqual({
      filePath: file,
      changed: false,
      findings: [],
    });
  });
});

test("a step reports what it removed, and saves that to a file that the model can read", async () => {
  const it = session(transcript(user("q"), reply(call("a")), user([result("a", "the output")]), savedError(OPAQUE)));
  const { findings } = await repairTranscript(it.file, { lastResort: true });
  expect(findings).toMatchObject([
    { rule: "last-resort", detail: expect.stringMatching(/1 tool result.*tool-results/) },
  ]);
  const [path, content] = Object.entries(contentsOf(it.configDir)).find(([name]) => name.endsWith(".txt"));
  expect([content, read(it.file).includes(path.split("/").at(-1))]).toEqual(["the output", true]);
});

test("the results of parallel calls stay in the conversation as text", async () => {
  const calls = reply(call("a"), call("b"));
  const results = [user([result("a", "@1;")], { parentUuid: "u2" }), user([result("b", "@2;")], { parentUuid: "u3" })];
  const { file } = session(transcript(user("q"), calls, results, reply("done"), user("more"), savedError(OPAQUE)));
  await repairTranscript(file, { lastResort: true });
  const records = recordsOf(read(file));
  expect(read(file)).not.toContain("tool_result");
  expect(records.map(({ parentUuid }) => parentUuid)).toEqual([null, ...records.slice(0, -1).map(({ uuid }) => uuid)]);
});

test.each([
  ["AskUserQuestion", "In any wording: @1;"],
  ["Bash", "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n@1;"],
])("text that the user typed into a result of %s stays", async (name, answer) => {
  const typed = `${answer}${" and so on".repeat(300)}`;
  const { file } = session(transcript(user("go"), ...reply(call("a", { name })), user([result("a", typed)])));
  for (let run = 0; run < 5; run++) {
    appendApiError(file);
    await repairTranscript(file, { lastResort: true });
  }
  expect(JSON.stringify(await sent(file))).toContain(JSON.stringify(typed).slice(1, -1));
});

test("non-standard items become messages before any reasoning or ordinary call is removed", async () => {
  const from = { author: "/root/a", recipient: "/root" };
  const unusual = [
    { type: "function_call_output", name: "send_message_to_thread", output: "@2;" },
    { type: "agent_message", ...from, content: [{ type: "input_text", text: "@3;" }] },
    { type: "inter_agent_communication", payload: { ...from, content: "@4;", trigger_turn: false } },
    { type: "web_search_call", action: { type: "search", query: "@5;" } },
    { type: "local_shell_call", call_id: "call_0", status: "completed", action: { type: "exec", command: ["@6;"] } },
    output("call_0", "@7;"),
  ];
  const ordinary = [reasoning(), functionCall("call_1"), output("call_1")];
  const { file } = thread(rollout(ask("@1;"), ...unusual, ...ordinary, apiError(OPAQUE)));
  await repairTranscript(file, { lastResort: true });
  const items = itemsOf(read(file)).slice(-10);
  expect(items.slice(0, 7).map((item) => `${item.type} ${marksIn(item)}`)).toEqual(
    [1, 2, 3, 4, 5, 6, 7].map((n) => `message @${n};`),
  );
  expect(items.slice(7)).toEqual(ordinary);
});

test("an encrypted summary is removed, and the turns that it replaced come back", async () => {
  const summary = { type: "compaction", encrypted_content: "gAAAAAsealed" };
  const { file } = thread(rollout(ask("@1;"), say("@2;"), compacted(summary), ask("@3;"), apiError(OPAQUE)));
  const { findings } = await repairTranscript(file, { lastResort: true });
  expect(findings.map(({ detail }) => detail)).toEqual([expect.stringMatching(/encrypted summary/)]);
  expect(read(file)).not.toContain("gAAAAAsealed");
  expect(marksIn(await sent(file))).toEqual(["@1;", "@2;", "@3;"]);
});
