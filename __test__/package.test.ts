import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import * as promises from "threadmend/promises";
import { expect, test } from "vitest";
import { ROOT, scratch, session } from "./support/files";
import { HEALTHY, POISONED } from "./support/transcript";

const require = createRequire(import.meta.url);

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

test.each(RELEASED.slice(1))("promises.%s settles as the plain function does", async (name) => {
  const [plain] = await Promise.allSettled([(async () => require("threadmend")[name](42))()]);
  const promise = promises[name](42);
  expect(promise).toBeInstanceOf(Promise);
  expect(await Promise.allSettled([promise])).toEqual([plain]);
});

test("a long text is parsed alike on and off the main thread, wherever its emoji fall", async () => {
  const words = "a😀".repeat(100_000);
  const content = HEALTHY.replace("hello", words);
  for (const api of [promises, require("threadmend")])
    expect((await api.parseForeignTranscript(content)).preview === words).toBe(true);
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
