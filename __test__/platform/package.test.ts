// Tests the package's two entry points, and its use in worker threads.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import * as promises from "threadmend/promises";
import { expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { folderWith, read, ROOT, sample, scratch, session } from "../support/files";
import { chain, HEALTHY, image, MISLABELLED, POISONED, text, toLines, user } from "../support/transcript";

const require = createRequire(import.meta.url);
const plain = require("threadmend");

const RELEASED =
  `MIN_DEDUP_IMAGE_CHARS carryBackSessionArtifacts convertSession createSession dedupImages describeDropped describeImage describeOmitted detectForeignFormat
  discardUndo estimateImageTokens findSession healingSessionStore imageBackReference imageSize importForeignSession isImageBlock listSessions
  locateTranscriptPath mirroredMetadataFields parseClaudeTranscript parseCodexTranscript parseCursorTranscript
  parseForeignTranscript readForeignTranscript recoverSession repairMessages repairSession repairTranscript repairTranscriptMetadata revealSession scrubPoisonedTranscript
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

/** The functions that are synchronous in `threadmend`, each with arguments that make it do real work. */
const SYNC_FUNCTIONS = {
  carryBackSessionArtifacts: () => [folderWith({ "projects/k/s/tool-results/a.txt": "a" }), scratch()],
  dedupImages: () => [[SHOT, SHOT].map((block) => ({ block, touchable: true })), { tier: "high" }],
  describeDropped: () => [{ toolResults: 1, messages: 2, records: 3 }],
  describeImage: () => [SHOT, { tier: "high" }],
  describeOmitted: () => [{ images: 2 }],
  detectForeignFormat: () => [HEALTHY],
  estimateImageTokens: () => [{ width: 3000, height: 2000 }, "high"],
  healingSessionStore: () => [{ load: async () => chain(user([text(""), MISLABELLED])) }, { skip: ["empty-text"] }],
  imageBackReference: () => [plain.describeImage(SHOT), 2],
  imageSize: () => [SHOT.source.data],
  isImageBlock: () => [SHOT],
  mirroredMetadataFields: () => [{ agentType: "a", other: 1 }],
  parseClaudeTranscript: () => [HEALTHY],
  parseCodexTranscript: () => [sampleText("codex/shell@0.177.3")],
  parseCursorTranscript: () => [CURSOR],
  parseForeignTranscript: () => [sampleText("pi/chat@1.10.0"), "pi"],
  sniffImageMediaType: () => [SHOT.source.data],
};

/** Serialises a result for comparison: a store by what it loads, and without the random names of scratch folders. */
async function comparable(value) {
  const outcome = value.load ? await value.load({}) : value;
  return JSON.stringify(outcome).replace(/threadmend-test-\w+/g, "");
}

test.each(Object.keys(SYNC_FUNCTIONS))("promises.%s returns the same as the synchronous function", async (name) => {
  const [result, promise] = [plain[name](...SYNC_FUNCTIONS[name]()), promises[name](...SYNC_FUNCTIONS[name]())];
  expect([result instanceof Promise, promise instanceof Promise]).toEqual([false, true]);
  expect(await comparable(await promise)).toBe(await comparable(result));
});

test.each(RELEASED.slice(1).filter((name) => !(name in SYNC_FUNCTIONS)))(
  "%s is one function in both entries, and returns a promise even for a wrong argument",
  async (name) => {
    expect(promises[name]).toBe(plain[name]);
    await expect(plain[name](42)).rejects.toMatchObject({ name: "TypeError", code: "ERR_INVALID_ARG_VALUE" });
  },
);

test.each(["carryBackSessionArtifacts", "estimateImageTokens", "healingSessionStore", "parseClaudeTranscript"])(
  "promises.%s rejects where the plain function throws",
  async (name) => {
    expect(() => plain[name](42)).toThrow(TypeError);
    await expect(promises[name](42)).rejects.toThrow(TypeError);
  },
);

test("a long text with emoji is parsed correctly both on and off the main thread", async () => {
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

test("the addon stays loaded after a worker that made only synchronous calls has ended", () => {
  // This many messages make the addon start threads, which would crash the process if their code were unloaded.
  const work = `const line = JSON.stringify({ role: "user", message: { content: "hello" } }) + "\\n";
    require("threadmend").parseCursorTranscript(line.repeat(200_000));`;
  const script = `new (require("node:worker_threads").Worker)(process.argv[1], { eval: true }).on("exit", (code) =>
    setTimeout(() => console.log(code, process.report.getReport().sharedObjects.some((path) => /threadmend.*\\.node$/.test(path))), 200));`;
  expect(execFileSync(process.execPath, ["-e", script, work], { cwd: ROOT, encoding: "utf8" })).toBe("0 true\n");
});
