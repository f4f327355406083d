import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import * as promises from "threadmend/promises";
import { expect, test } from "vitest";
import { png } from "../bench/corpus.mjs";
import { folderWith, read, ROOT, sample, scratch, session, SESSION_ID } from "./support/files";
import { chain, HEALTHY, image, MISLABELLED, POISONED, text, toLines, user } from "./support/transcript";

const require = createRequire(import.meta.url);
const plain = require("threadmend");

const RELEASED =
  `MIN_DEDUP_IMAGE_CHARS carryBackSessionArtifacts convertSession dedupImages describeDropped describeImage describeOmitted detectForeignFormat
  discardUndo estimateImageTokens findSession healingSessionStore imageBackReference imageSize importForeignSession isImageBlock listSessions
  locateTranscriptPath mirroredMetadataFields parseClaudeTranscript parseCodexTranscript parseCursorTranscript
  parseForeignTranscript readForeignTranscript repairMessages repairSession repairTranscript repairTranscriptMetadata scrubPoisonedTranscript
  sniffImageMediaType undoRepair undoSession`.split(/\s+/);

test.each(["threadmend", "threadmend/promises"])("%s exports the released names to require and import", (entry) => {
  expect(Object.keys(require(entry)).sort()).toEqual(RELEASED);
  const script = `import { ${RELEASED} } from "${entry}"; console.log(typeof undoRepair)`;
  expect(String(execFileSync(process.execPath, ["--input-type=module", "-e", script], { cwd: ROOT })).trim()).toBe(
    "function",
  );
});

const SHOT = image("image/png", png(64, 64, 2000).toString("base64"));
const sampleText = (name) => read(sample(name).file);
const CURSOR = toLines([{ role: "user", message: { content: [text("hello")] } }]);

/** Arguments that each function does real work on. */
const CALLS = {
  carryBackSessionArtifacts: () => [folderWith({ "projects/k/s/tool-results/a.txt": "a" }), scratch()],
  convertSession: () => [session(HEALTHY).file, { to: "codex", cwd: scratch() }],
  dedupImages: () => [[SHOT, SHOT].map((block) => ({ block, touchable: true })), { tier: "high" }],
  describeDropped: () => [{ toolResults: 1, messages: 2, records: 3 }],
  describeImage: () => [SHOT, { tier: "high" }],
  describeOmitted: () => [{ images: 2 }],
  detectForeignFormat: () => [HEALTHY],
  discardUndo: async () => [await repairedFile()],
  estimateImageTokens: () => [{ width: 3000, height: 2000 }, "high"],
  findSession: () => ["1111", { claudeDir: session(HEALTHY).configDir }],
  healingSessionStore: () => [{ load: async () => chain(user([text(""), MISLABELLED])) }, { skip: ["empty-text"] }],
  imageBackReference: () => [plain.describeImage(SHOT), 2],
  imageSize: () => [SHOT.source.data],
  importForeignSession: () => [
    {
      filePath: session(HEALTHY).file,
      provider: "p",
      model: "m",
      sessionManager: { create: async () => ({ id: "i", path: "p" }), appendEntry() {}, updateLeaf() {} },
    },
  ],
  isImageBlock: () => [SHOT],
  listSessions: () => [{ claudeDir: session(HEALTHY).configDir }],
  locateTranscriptPath: () => [session(HEALTHY).configDir, SESSION_ID],
  mirroredMetadataFields: () => [{ agentType: "a", other: 1 }],
  parseClaudeTranscript: () => [HEALTHY],
  parseCodexTranscript: () => [sampleText("codex/shell@0.177.3")],
  parseCursorTranscript: () => [CURSOR],
  parseForeignTranscript: () => [sampleText("pi/chat@1.10.0"), "pi"],
  readForeignTranscript: () => [session(POISONED).file, { images: "keep" }],
  repairMessages: () => [[{ role: "user", content: [MISLABELLED] }]],
  repairSession: () => [session(POISONED).file],
  repairTranscript: () => [session(POISONED).file],
  repairTranscriptMetadata: () => [
    folderWith({ "projects/k/s/subagents/agent-a.meta.json": '{"agentType":"a"}' }),
    { store: { load: async () => [{ type: "user" }], append: async () => {} }, settle: async () => {} },
  ],
  scrubPoisonedTranscript: () => [session(POISONED)],
  sniffImageMediaType: () => [SHOT.source.data],
  undoRepair: async () => [await repairedFile()],
  undoSession: async () => [await repairedFile()],
};

async function repairedFile() {
  return (await plain.repairTranscript(session(POISONED).file)).filePath;
}

/** Without what differs from call to call: scratch folders, new ids and times. */
async function comparable(value) {
  const outcome = value.load ? await value.load({}) : value;
  return JSON.stringify(outcome).replace(/threadmend-test-\w+|rollout-[^"]+|[\da-f-]{36}|"modifiedAt":[\d.]+/g, "");
}

test.each(RELEASED.slice(1))("promises.%s gives what the plain function does", async (name) => {
  const expected = await comparable(await plain[name](...(await CALLS[name]())));
  const promise = promises[name](...(await CALLS[name]()));
  expect(promise).toBeInstanceOf(Promise);
  expect(await comparable(await promise)).toBe(expected);
});

test.each(["carryBackSessionArtifacts", "estimateImageTokens", "healingSessionStore", "parseClaudeTranscript"])(
  "promises.%s rejects where the plain function throws",
  async (name) => {
    expect(() => plain[name](42)).toThrow(TypeError);
    await expect(promises[name](42)).rejects.toThrow(TypeError);
  },
);

test("a long text is parsed alike on and off the main thread, wherever its emoji fall", async () => {
  const words = "a😀".repeat(100_000);
  const content = HEALTHY.replace("hello", words);
  for (const api of [promises, plain]) expect((await api.parseForeignTranscript(content)).preview === words).toBe(true);
});

test("works in several worker threads at once", async () => {
  const script = `const { parentPort, workerData } = require("node:worker_threads");
    require(workerData.entry).scrubPoisonedTranscript(workerData).then(({ corrected }) => parentPort.postMessage(corrected));`;
  const workers = [1, 2, 3, 4].map(
    () =>
      new Worker(script, { eval: true, workerData: { ...session(POISONED), entry: require.resolve("threadmend") } }),
  );
  expect(await Promise.all(workers.map((worker) => once(worker, "message")))).toEqual([[1], [1], [1], [1]]);
});

test("without a binary, loading says what to do", () => {
  const folder = scratch();
  cpSync(join(ROOT, "dist"), join(folder, "dist"), { recursive: true });
  expect(() => require(join(folder, "dist"))).toThrow(
    expect.objectContaining({ code: "ERR_NO_BINARY", message: expect.stringContaining("Install it again") }),
  );
});
