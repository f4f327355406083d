// Tests which API errors are still active. One table of event sequences runs against a transcript, a session store and
// a Codex rollout.
import { healingSessionStore, repairSession, scrubPoisonedTranscript } from "threadmend";
import { describe, expect, test } from "vitest";
import { session } from "../support/files";
import * as codex from "../support/rollout";
import { call, chain, reply, result, savedError, text, thinking, toLines, user } from "../support/transcript";

const MARK = "answeredByThreadmend";
const LONG = "word ".repeat(20_000);
const mark = (cause, clientOpen = false) => ({ mark: { causes: [cause], clientOpen } });

/** Each row has the events, and then the rules that run. "repeated" means that an error came back and no rule runs. */
const TABLE: [name: string, events: unknown[], expected: string[] | "repeated"][] = [
  ["an error", ["signature"], ["thinking-refused"]],
  ["an error and more prompts", ["signature", "prompt", "prompt"], ["thinking-refused"]],
  ["an error and an outage", ["overflow", "prompt", "outage"], ["too-long"]],
  ["an outage", ["outage"], []],
  ["two causes", ["signature", "prompt", "overflow"], ["thinking-refused", "too-long"]],
  ["an error and a reply", ["overflow", "prompt", "reply"], []],
  ["an error and a compaction", ["overflow", "compaction"], []],
  ["an error and a change of model", ["overflow", "model"], []],
  ["an error after a change of model", ["model", "prompt", "overflow"], ["too-long"]],
  ["an error and its mark", ["overflow", mark("over-tokens")], []],
  ["an error and another cause's mark", ["overflow", mark("invalid-signature")], ["too-long"]],
  ["a mark, and then the error that it is about", [mark("over-tokens"), "overflow"], []],
  ["the same cause after a mark", ["overflow", mark("over-tokens"), "prompt", "overflow"], ["too-long"]],
  ["the same cause on a retry with no prompt", ["overflow", mark("over-tokens"), "overflow"], ["too-long"]],
  ["the same cause from an open client", ["overflow", mark("over-tokens", true), "prompt", "overflow"], "repeated"],
  [
    "another cause from an open client",
    ["signature", mark("invalid-signature", true), "prompt", "overflow"],
    ["too-long"],
  ],
  [
    "the same cause after the open client got a reply",
    ["signature", mark("invalid-signature", true), "prompt", "reply", "prompt", "signature"],
    ["thinking-refused"],
  ],
  ["two causes and an earlier release's mark", ["signature", "prompt", "overflow", { mark: true }], []],
  ["an error after an earlier release's mark", ["signature", { mark: true }, "prompt", "overflow"], ["too-long"]],
  ["the same cause after an earlier release's time", ["overflow", { mark: 1e12 }, "prompt", "overflow"], "repeated"],
  ["another cause after an earlier release's time", ["signature", { mark: 1e12 }, "prompt", "overflow"], ["too-long"]],
];

function claudeRecords(events) {
  const rounds = ["a", "b", "c"].flatMap((id) => [...reply(call(id)), user([result(id, LONG)])]);
  const records = [user("go"), ...reply(thinking(), "said"), user("next"), ...rounds];
  const overloaded = { ...savedError("").message, content: [text("API Error: 529 Overloaded")] };
  const written = {
    prompt: () => [user("again")],
    reply: () => reply("fine"),
    signature: () => [savedError("messages.1.content.0: Invalid `signature` in `thinking` block")],
    overflow: () => [savedError("prompt is too long: 110000 tokens > 100000 maximum")],
    outage: () => [savedError("", { message: overloaded })],
    model: () => [
      user("<command-name>/model</command-name>"),
      { type: "system", subtype: "local_command", content: "<local-command-stdout>Set model to Opus" },
    ],
    // The client keeps the last exchange, which is the error itself.
    compaction() {
      const last = `u${records.length}`;
      const compactMetadata = { preservedMessages: { anchorUuid: `u${records.length + 2}`, uuids: [last] } };
      return [
        { type: "system", subtype: "compact_boundary", parentUuid: null, logicalParentUuid: last, compactMetadata },
        user(LONG + LONG, { isCompactSummary: true }),
        user("<local-command-stdout>Compacted </local-command-stdout>"),
      ];
    },
  };
  for (const event of events) {
    if (event.mark) records.push({ ...records.pop(), [MARK]: event.mark });
    else records.push(...written[event]());
  }
  return chain(records);
}

function codexRecords(events) {
  const rounds = ["a", "b", "c"].flatMap((id) => [codex.functionCall(id), codex.output(id, LONG)]);
  const start = [codex.model("gpt-5.5"), codex.ask("go"), codex.reasoning(), codex.say("said"), codex.ask("next")];
  const written = {
    prompt: codex.ask("again"),
    reply: codex.say("fine"),
    signature: codex.apiError("The encrypted content for item rs_1 could not be verified."),
    overflow: codex.apiError("The input (110000 tokens) is over the context length (100000 tokens)"),
    outage: codex.failed("Selected model is at capacity.", "server_overloaded"),
    model: codex.model("gpt-5.6"),
    compaction: codex.compacted(codex.ask(LONG + LONG)),
  };
  const record = (event) => (event.mark ? codex.event("token_count", { [MARK]: event.mark }) : written[event]);
  return [...start, ...rounds, ...events.map(record)];
}

const rulesOf = (findings) => [...new Set(findings.map(({ rule }) => rule))].sort();

async function checked(file) {
  const { findings, state } = await repairSession(file, { dryRun: true });
  if (findings.length === 0 && state === "stuck") return "repeated";
  expect(state).toBe(findings.length > 0 ? "stuck" : "healthy");
  return rulesOf(findings);
}

/**
 * Loads `entries` from a store. Only a new repair shows an active error, because every load repeats the old repairs.
 */
async function loaded(entries) {
  let outcome: unknown = [];
  function onRepair({ findings, isNew, isErrorRepeated }) {
    if (isErrorRepeated) outcome = "repeated";
    else if (isNew) outcome = rulesOf(findings);
  }
  await healingSessionStore({ load: async () => entries }, { onRepair }).load();
  return outcome;
}

describe.each(TABLE)("%s", (_, events, expected) => {
  test("in a transcript", async () => {
    expect(await checked(session(toLines(claudeRecords(events))).file)).toEqual(expected);
  });

  test("in a store", async () => expect(await loaded(claudeRecords(events))).toEqual(expected));

  test("in a Codex rollout", async () => {
    expect(await checked(codex.thread(codex.rollout(...codexRecords(events))).file)).toEqual(expected);
  });

  test("in a scrub, which shortens nothing", async () => {
    const { changed } = await scrubPoisonedTranscript(session(toLines(claudeRecords(events))));
    expect(changed).toBe(expected.includes("thinking-refused"));
  });
});

test.each([
  ["a renamed error", codex.event("task_complete", { cured: { message: "something new" } })],
  ["an empty event", codex.event("token_count", { cured: true })],
])("in a Codex rollout, %s from an earlier release marks all errors before it as handled", async (_, record) => {
  const { file } = codex.thread(codex.rollout(...codexRecords(["signature", "prompt", "overflow"]), record));
  expect(await checked(file)).toEqual([]);
});
