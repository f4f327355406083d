// Checks that repairing a Codex thread never removes valid content from its parent or its forks.
import { appendFileSync } from "node:fs";
import { readForeignTranscript, repairSession, repairTranscript, undoSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { read } from "../support/files";
import {
  ask,
  compacted,
  failed,
  functionCall,
  header,
  inputImage,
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
import { recordsOf } from "../support/transcript";

const FORK_ID = "01a2b235-00f2-7293-8fe4-913c15b54999";
const UNVERIFIED = "The encrypted content for item rs_1 could not be verified.";
const OVERFLOW = failed("Codex ran out of room in the model's context window.", "context_window_exceeded");
const IMAGE = inputImage(png(64, 64, 3000).toString("base64"));
const work = (name) =>
  [0, 1, 2, 3, 4].flatMap((n) => [
    functionCall(name + n),
    output(name + n, `${"word ".repeat(4000)}@${name}${n}${" word".repeat(4000)}`),
  ]);
const HISTORY = [model("gpt-5.5"), ask("@one", IMAGE), reasoning(), say("@two", { id: "msg_1" }), ...work("p")];

function family(ofParent, ofFork) {
  const inherited = rollout(...HISTORY);
  const ordinal = HISTORY.length + 1;
  const parent = thread(inherited + numbered(ordinal, ...ofParent));
  const history_base = { thread_id: parent.id, end_ordinal_exclusive: ordinal, end_byte_offset: inherited.length };
  const fork = thread(numbered(ordinal, header({ id: FORK_ID, history_base }), ...ofFork), { ...parent, id: FORK_ID });
  return { parent, fork };
}

const ownHistory = (file) =>
  recordsOf(read(file)).findLast(({ type }) => type === "compacted").payload.replacement_history;
const imported = async (file) => (await readForeignTranscript(file, { images: "keep" })).messages;

describe.each([
  ["an overflow", [usage(90_000, 100_000), OVERFLOW], "@p0"],
  ["rejected reasoning", [apiError(UNVERIFIED)], "rs_1"],
  ["a model that takes no images", [apiError("This model does not support image input")], "input_image"],
  ["the last resort", [apiError("Rejected")], "input_image"],
])("%s", (_, errorRecords, lost) => {
  test.each(["parent", "fork"])(
    "in the %s is repaired without affecting the other thread, and is undone exactly",
    async (name) => {
      const ending = [ask("@three"), say("@four"), ask("@five"), ...errorRecords];
      const { parent, fork } = name === "parent" ? family(ending, [ask("fine")]) : family([ask("fine")], ending);
      const [damaged, healthy] = name === "parent" ? [parent, fork] : [fork, parent];
      const before = { sick: read(damaged.file), healthy: read(healthy.file), sent: await imported(healthy.file) };

      const { files } = await repairSession(damaged.file, { lastResort: true });
      expect(files).toMatchObject([{ filePath: damaged.file, changed: true }]);
      expect([read(damaged.file).startsWith(before.sick), read(healthy.file)]).toEqual([true, before.healthy]);
      expect(await imported(healthy.file)).toEqual(before.sent);
      expect(JSON.stringify(ownHistory(damaged.file))).toMatch(/@one.*@two.*@p4.*@three.*@four.*@five/);
      expect(JSON.stringify(ownHistory(damaged.file))).not.toContain(lost);
      expect(await repairTranscript(damaged.file)).toEqual({ filePath: damaged.file, changed: false, findings: [] });

      const ordinals = recordsOf(read(damaged.file)).map(({ ordinal }) => ordinal);
      expect(ordinals).toEqual(ordinals.map((_, index) => ordinals[0] + index));
      await undoSession(damaged.file);
      expect(read(damaged.file)).toBe(before.sick);
    },
  );
});

test("a thread's turns after its last fork are fixed in place", async () => {
  const call = functionCall("late", { arguments: '{"cut' });
  const { parent } = family([call, output("late"), apiError("invalid function arguments")], [ask("fine")]);
  const { length } = read(parent.file);
  expect([(await repairTranscript(parent.file)).changed, read(parent.file).length]).toEqual([true, length]);
});

test("a rewritten history keeps what Codex sends for the oldest kind of compaction", async () => {
  const inherited = rollout(
    ask("@one"),
    say("gone"),
    { type: "compacted", payload: { message: "@summary" } },
    reasoning(),
    say("@two"),
  );
  const parent = thread(inherited);
  const history_base = { thread_id: parent.id, end_byte_offset: inherited.length };
  const fork = thread(numbered(6, header({ id: FORK_ID, history_base }), apiError(UNVERIFIED)), {
    ...parent,
    id: FORK_ID,
  });
  await repairTranscript(fork.file);
  expect(ownHistory(fork.file)).toEqual([ask("@one"), ask("@summary"), say("@two")]);
});

test("removing an item from a compaction also removes that item's metadata", async () => {
  const { payload, ...record } = compacted(ask("one"), reasoning(), say("two"));
  const { file } = thread(
    rollout(
      { ...record, payload: { ...payload, replacement_history_metadata: ["a", "b", "c"] } },
      apiError(UNVERIFIED),
    ),
  );
  await repairTranscript(file);
  expect(recordsOf(read(file))[1].payload).toMatchObject({
    replacement_history: [{}, {}],
    replacement_history_metadata: ["a", "c"],
  });
});

test("an error that a host passes counts once", async () => {
  const { file } = thread(rollout(...HISTORY, ask("more")));
  const repair = async () => (await repairTranscript(file, { error: "Rejected", lastResort: true })).changed;
  expect([await repair(), await repair()]).toEqual([true, false]);
  appendFileSync(file, numbered(99, ask("again")));
  expect(await repair()).toBe(true);
});

test("without an error, many large images are neither removed nor counted at their size on disk", async () => {
  const large = (side) => inputImage(png(side, side, 400_000).toString("base64"));
  const small = inputImage(png(64, 64, 350_000).toString("base64"));
  for (const images of [Array(40).fill(small), Array(40).fill(large(4000))]) {
    const { file } = thread(
      rollout(model("gpt-5.5"), ...images.flatMap((imageBlock) => [ask("see", imageBlock), say("seen")])),
    );
    expect((await repairTranscript(file)).findings).toEqual([]);
  }
});
