// Tests how a repair changes the bytes of one Codex rollout.
import fs from "node:fs";
import { imageSize, readForeignTranscript, repairTranscript, undoRepair } from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { codexCases } from "../support/codex-cases";
import { filesIn, read, sample, samplesOf, scratch } from "../support/files";
import {
  ask,
  compacted,
  event,
  failed,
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
  usage,
} from "../support/rollout";
import { PNG, recordsOf, SAVED_FORMS } from "../support/transcript";

const bytesOf = (content) => Buffer.from(content).toString("latin1");
const bytesAt = (file) => fs.readFileSync(file, "latin1");
const lineStarts = (bytes) => [...bytes.matchAll(/\n/g)].map(({ index }) => index + 1);
const rulesOf = ({ findings }) => findings.map(({ rule }) => rule);

function expectInPlace(before, after, appended = /^$/) {
  expect(after.length).toBeGreaterThanOrEqual(before.length);
  expect(after.slice(before.length)).toMatch(appended);
  expect(lineStarts(after)).toEqual(expect.arrayContaining(lineStarts(before)));
}

async function repaired(content, options?) {
  const { file } = thread(content);
  const result = await repairTranscript(file, options);
  expectInPlace(bytesOf(content), bytesAt(file));
  return { ...result, file, rules: rulesOf(result), after: read(file) };
}

const LATER = numbered(100, ask("later"), say("reply"));
const UNVERIFIED = "The encrypted content for item rs_1 could not be verified.";

describe.each(codexCases)("$rule: $name", ({ rule, content, options, has, lacks, appends }) => {
  test("is found by a dry run, fully fixed in place, and undone exactly", async () => {
    const [{ file }, before] = [thread(content), bytesOf(content)];
    const dry = await repairTranscript(file, { ...options, dryRun: true });
    expect(rulesOf(dry)).toContain(rule);
    expect([dry.changed, dry.unresolved, bytesAt(file) === before]).toEqual([false, undefined, true]);

    expect(await repairTranscript(file, options)).toEqual({ ...dry, changed: true });
    expectInPlace(before, bytesAt(file), appends);
    // Ignore the saved error, because it may quote the removed content.
    const records = recordsOf(read(file)).filter(({ payload }) => payload.type !== "task_complete");
    if (has) expect(JSON.stringify(records)).toMatch(has);
    if (lacks) expect(JSON.stringify(records)).not.toMatch(lacks);
    expect(JSON.stringify(itemsOf(read(file)))).toMatch(/@question.*@answer/);
    expect(await repairTranscript(file, options)).toEqual({ filePath: file, changed: false, findings: [] });

    await undoRepair(file);
    expect(bytesAt(file) === before).toBe(true);
  });

  test("is undone without moving the turns that were added since", async () => {
    const { file } = thread(content);
    await repairTranscript(file, options);
    const start = fs.statSync(file).size;
    fs.appendFileSync(file, LATER);
    await undoRepair(file);
    const [before, after] = [bytesOf(content), bytesAt(file)];
    // The turns stay where they were, on lines of their own.
    expect(after.slice(start - 1)).toBe(`\n${LATER}`);
    const kept = before.lastIndexOf("\n") + 1;
    expect(after.slice(0, kept) === before.slice(0, kept)).toBe(true);
  });

  test("can be skipped", async () => {
    const { file } = thread(content);
    expect(rulesOf(await repairTranscript(file, { ...options, skip: [rule], dryRun: true }))).not.toContain(rule);
  });
});

const BROKEN = ask("look", inputImage(PNG.slice(0, 64)));
const plainReasoning = reasoning({ content: [{ type: "reasoning_text", text: "hm" }], encrypted_content: null });
const TURN = [model("gpt-5.5"), ask("go"), reasoning(), say("done", { id: "msg_1" })];
const FORMS = ["CRLF", "blank lines", "spaced JSON", "no final newline"];

describe("a repair does not touch", () => {
  async function expectLeftAlone(file, codexHome) {
    const look = () => [fs.statSync(file).ino, bytesAt(file), filesIn(codexHome)];
    const before = look();
    expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });
    expect(look()).toEqual(before);
  }

  test.each(samplesOf("codex"))("%s, from the real client", async (name) => {
    const [{ home, file }, copy] = [sample(name), scratch()];
    fs.cpSync(home, copy, { recursive: true });
    await expectLeftAlone(file.replace(home, copy), copy);
  });

  test.each(
    Object.entries({
      "another provider's plain reasoning": rollout(
        model("deepseek-v4"),
        ask("go"),
        plainReasoning,
        say("done", { id: "chatcmpl_1" }),
      ),
      "a relay's, under OpenAI's name, reply after reply": rollout(
        model("gpt-5.5"),
        ask("a"),
        plainReasoning,
        say("b"),
        ask("c"),
        plainReasoning,
        say("d"),
      ),
      "two outputs for one call": rollout(
        ...TURN,
        functionCall("call_1"),
        output("call_1", "a"),
        output("call_1", "b"),
      ),
      "a call without an output, and the reverse": rollout(...TURN, functionCall("call_1"), output("call_2")),
      "a message from another thread": rollout(...TURN, { type: "function_call_output", output: "news" }),
      "arguments that are not JSON, which OpenAI takes": rollout(
        ...TURN,
        functionCall("call_1", { arguments: "{" }),
        output("call_1"),
      ),
      "a bare UUID for an id": rollout(...TURN, { ...ask("more"), id: crypto.randomUUID() }),
      "an image by its address": rollout(
        ...TURN,
        ask("look", { type: "input_image", image_url: "https://example.com/a.png" }),
      ),
      "ordinals that jump": rollout(...TURN) + numbered(50, ask("a"), say("b")),
      "damage that was rolled back": rollout(
        ...TURN,
        BROKEN,
        say("seen"),
        event("thread_rolled_back", { num_turns: 1 }),
      ),
      "damage that was compacted away": rollout(...TURN, BROKEN, say("seen"), compacted(ask("summary"))),
      "an error that a reply follows": rollout(...TURN, ask("a"), apiError(UNVERIFIED), ask("b"), say("fine")),
      "a torn last line": `${rollout(...TURN)}{"timestamp":"2026-`,
      "a usage limit": rollout(...TURN, ask("a"), failed("You've hit your usage limit.", "usage_limit_exceeded")),
      "an outage": rollout(...TURN, ask("a"), failed("unexpected status 503 Service Unavailable")),
      "an error message in a prompt": rollout(...TURN, ask(UNVERIFIED)),
      ...Object.fromEntries(FORMS.map((form) => [form, SAVED_FORMS[form](rollout(...TURN))])),
    }),
  )("%s", async (_, content) => {
    const { file, codexHome } = thread(content);
    await expectLeftAlone(file, codexHome);
  });
});

test.each(FORMS)("a rollout with %s gets the same fixes as a plain one", async (form) => {
  const content = rollout(...TURN, BROKEN, apiError(UNVERIFIED));
  const [plain, saved] = [await repaired(content), await repaired(SAVED_FORMS[form](content))];
  expect([saved.rules, itemsOf(saved.after)]).toEqual([["thinking-refused", "image-data"], itemsOf(plain.after)]);
});

describe("API errors", () => {
  test("an error that no rule fixes is unresolved, and nothing is written", async () => {
    const content = rollout(...TURN, ask("next"), apiError("Invalid 'input[2].phase': no such thing."));
    const unresolved = { line: 7, message: expect.stringContaining("no such thing") };
    expect(await repaired(content)).toMatchObject({ changed: false, unresolved, after: content });
  });

  test("an error that comes back after its repair is unresolved", async () => {
    const { file } = await repaired(rollout(...TURN, ask("next"), apiError(UNVERIFIED)));
    fs.appendFileSync(file, numbered(7, ask("again"), apiError(UNVERIFIED)));
    expect(await repairTranscript(file)).toMatchObject({ changed: false, unresolved: { line: 9 } });
  });

  test("an encrypted summary is kept while reasoning may be the cause", async () => {
    const summary = { type: "compaction", id: "cmp_1", encrypted_content: "gAAAAABsummary" };
    const { rules, after } = await repaired(rollout(compacted(summary), ...TURN, ask("next"), apiError(UNVERIFIED)));
    expect([rules, itemsOf(after)[0]]).toEqual([["thinking-refused"], summary]);
  });
});

test("a fix that does not fit in place fails with ERR_NO_ROOM, and nothing is written", async () => {
  const content = rollout(...TURN).replace(/.*\n.*\n/, "");
  const { file, codexHome } = thread(content);
  await expect(repairTranscript(file)).rejects.toMatchObject({ code: "ERR_NO_ROOM", path: file });
  expect([read(file), filesIn(codexHome).length]).toEqual([content, 1]);
});

test("an overflow shortens the oldest outputs, and corrects the saved usage", async () => {
  const window = 100_000;
  const steps = Array.from({ length: 12 }, (_, step) => [
    functionCall(`call_${step}`),
    output(`call_${step}`, `step ${step} `.repeat(3500)),
    usage(5000 + step * 8000, window),
  ]);
  const overflow = failed("Codex ran out of room in the model's context window.", "context_window_exceeded");
  const content = rollout(model("gpt-5.5"), ask("@question"), ...steps.flat(), overflow);
  const { rules, after, file, unresolved } = await repaired(content);
  expect([rules, unresolved]).toEqual([["too-long"], undefined]);

  const outputs = itemsOf(after).flatMap((item) => item.output ?? []);
  expect([outputs.length, outputs[0].length < 2000, outputs[11]]).toEqual([12, true, "step 11 ".repeat(3500)]);
  const { last_token_usage: last } = recordsOf(after).findLast(({ payload }) => payload.info).payload.info;
  expect(last.total_tokens).toBeLessThan(window * 0.8);
  expect(last.total_tokens).toBeGreaterThan(window * 0.2);
  expect((await readForeignTranscript(file)).preview).toBe("@question");
  expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });
});

test("items between a call and its output are moved, for a provider that needs that", async () => {
  const hook = { type: "message", role: "developer", content: [{ type: "input_text", text: "from a hook" }] };
  const [first, second] = [functionCall("call_1"), functionCall("call_2")];
  const items = [ask("q"), first, say("and"), second, hook, output("call_1"), output("call_2"), ask("more")];
  expect((await repaired(rollout(...items))).rules).toEqual([]);
  const { file } = thread(rollout(...items, apiError("No tool output found for tool call call_1")));
  expect([rulesOf(await repairTranscript(file)), itemsOf(read(file)).slice(items.length)]).toEqual([
    ["result-order"],
    [ask("q"), say("and"), first, second, output("call_1"), output("call_2"), hook, ask("more")],
  ]);
});

test("an output counts towards a limit only as far as Codex sends it", async () => {
  const content = rollout(ask("q"), functionCall("call_1"), output("call_1", "word ".repeat(400_000)), say("a"));
  expect((await repaired(content, { limits: { maxTokens: 60_000, maxRequestBytes: 100_000 } })).rules).toEqual([]);
});

describe("images are downscaled instead of removed", () => {
  const shot = (width, height, noise) => inputImage(png(width, height, noise).toString("base64"));
  const imagesIn = (content) =>
    itemsOf(content).flatMap((item) => item.content.flatMap(({ image_url: url }) => url?.split(",")[1] ?? []));

  test("when a side is over the limit", async () => {
    const { after } = await repaired(rollout(ask("look", shot(800, 200, 100_000))), { limits: { maxImageSide: 400 } });
    expect(imagesIn(after).map((data) => imageSize(data))).toMatchObject([{ width: 400, height: 100 }]);
  });

  test("when together they exceed the request size limit", async () => {
    const prompts = Array.from({ length: 5 }, (_, index) => ask("look", shot(1700, 1700, 2_800_000 + index)));
    const { rules, after } = await repaired(rollout(...prompts));
    expect(new Set(rules)).toEqual(new Set(["request-size"]));
    expect(imagesIn(after).filter((data) => imageSize(data))).toHaveLength(5);
    expect(JSON.stringify(itemsOf(after)).length).toBeLessThan(16 << 20);
  });
});
