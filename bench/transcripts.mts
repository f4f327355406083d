// Benchmarks the scrub, repair and import of one transcript.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import * as api from "threadmend";
import * as baseline from "./baseline.mjs";
import { inChild, peakMemory } from "./child.mjs";
import { type TranscriptCorpus, writeTranscript } from "./corpus.mjs";
import { compare, figure, longestStall, median, row, time } from "./measure.mjs";

const KINDS = ["text", "images"] as const;
const SESSION_ID = "11111111-1111-4111-8111-111111111111";
/** Raises the image limit, so that a session with 1 GB of screenshots still counts as healthy. */
const ANY_IMAGE_COUNT = { limits: { maxImages: 1_000_000 } };

interface Session {
  configDir: string;
  sessionId: string;
  file: string;
}

function sessionIn(folder: string, corpus: TranscriptCorpus): Session {
  const configDir = join(folder, Object.values(corpus).join("-"));
  const file = join(configDir, "projects/-srv-demo", `${SESSION_ID}.jsonl`);
  if (!fs.existsSync(file)) {
    writeTranscript(file, corpus);
    execFileSync("sync");
  }
  return { configDir, sessionId: SESSION_ID, file };
}

const JOBS = {
  scrub: async (it: Session): Promise<void> =>
    assert.deepEqual(Object.values(await api.scrubPoisonedTranscript(it)), [it.file, 0, 0, 0, false]),
  check: async ({ file }: Session): Promise<void> =>
    assert.deepEqual((await api.repairTranscript(file, ANY_IMAGE_COUNT)).findings, []),
  read: async ({ file }: Session): Promise<void> =>
    assert.ok((await api.readForeignTranscript(file)).messages.length > 100),
};
type Job = keyof typeof JOBS;

export async function memoryOf(job: Job, session: Session): Promise<{ grown: number; peak: number }> {
  const before = process.memoryUsage.rss() / 2 ** 20;
  await JOBS[job](session);
  return { grown: peakMemory() - before, peak: peakMemory() };
}

export async function scrub(folder: string): Promise<void> {
  for (const kind of KINDS) {
    const it = sessionIn(folder, { kind, megabytes: 100 });
    await compare(
      `Scrub, 100 MB of ${kind}`,
      () => JOBS.scrub(it),
      () => baseline.scan(it.file),
    );
    await compare(
      `The same, against a plain read`,
      () => JOBS.scrub(it),
      () => baseline.plainRead(it.file),
    );
    await longestStall(`Scrub, ${kind}`, () => JOBS.scrub(it));
  }
  const small = sessionIn(folder, { kind: "text", megabytes: 0.2 });
  const often = (work: () => unknown) => async (): Promise<void> => {
    for (let count = 0; count < 100; count++) await work();
  };
  await compare(
    "Scrub, 200 KB, 100 times",
    often(() => JOBS.scrub(small)),
    often(() => baseline.scan(small.file)),
  );
}

export async function rewrite(folder: string): Promise<void> {
  const it = sessionIn(folder, { kind: "text", megabytes: 100, isPoisoned: true });
  const [pristine, copy] = [join(folder, "pristine"), join(folder, "copy")];
  fs.renameSync(it.file, pristine);
  const prepare = async (): Promise<void> => {
    for (const path of [it.file, copy]) fs.rmSync(path, { force: true });
    await baseline.copyDurably(pristine, it.file);
  };
  const ours = async (): Promise<void> => assert.equal((await api.scrubPoisonedTranscript(it)).corrected, 1);
  await compare(
    "Rewrite 100 MB with one poison, against copy and fsync",
    ours,
    () => baseline.copyDurably(it.file, copy),
    prepare,
  );
}

export async function check(folder: string): Promise<void> {
  for (const kind of KINDS) {
    const it = sessionIn(folder, { kind, megabytes: 100 });
    await compare(
      `Full check, 100 MB of ${kind}`,
      () => JOBS.check(it),
      () => baseline.scan(it.file),
    );
  }
}

export async function read(folder: string): Promise<void> {
  for (const kind of KINDS) {
    const it = sessionIn(folder, { kind, megabytes: 100 });
    await compare(
      `\`readForeignTranscript\`, 100 MB of ${kind}`,
      () => JOBS.read(it),
      () => baseline.read(it.file),
    );
    await longestStall(`\`readForeignTranscript\`, ${kind}`, () => JOBS.read(it));
    const text = fs.readFileSync(it.file, "utf8");
    await compare(
      `\`parseForeignTranscript\`, 100 MB of ${kind}`,
      () => api.parseForeignTranscript(text),
      () => baseline.parse(text),
    );
  }
}

export async function scale(folder: string): Promise<void> {
  for (const kind of KINDS) {
    const [small, large] = [sessionIn(folder, { kind, megabytes: 100 }), sessionIn(folder, { kind, megabytes: 1000 })];
    for (const job of ["scrub", "check", "read"] as const) {
      await compare(
        `Scale, ${job}, ${kind}: 100 MB against 1 GB`,
        () => JOBS[job](small),
        () => JOBS[job](large),
      );
      const memory = [
        await inChild(import.meta.url, memoryOf, [job, small]),
        await inChild(import.meta.url, memoryOf, [job, large]),
      ];
      row(
        "Its memory: growth (whole process)",
        ...memory.map(({ grown, peak }) => `${figure(grown)} (${figure(peak)}) MB`),
        "",
      );
    }
    fs.rmSync(large.file);
  }
}

export async function startUp(folder: string): Promise<void> {
  // The clock stops before `process.stdout` is touched: Node takes longer to create that than to load the package.
  const script = `const start = performance.now();
    require("threadmend");
    const took = performance.now() - start;
    process.stdout.write(String(took));`;
  const loads = Array.from({ length: 21 }, () => Number(execFileSync(process.execPath, ["-e", script])));
  row("Loading the package", `${figure(median(loads))} ms`, "", "");
  const args = [
    "dist/cli.js",
    "check",
    "--all",
    "--config-dir",
    sessionIn(folder, { kind: "text", megabytes: 100 }).configDir,
  ];
  const runs = [];
  for (let round = 0; round < 7; round++) runs.push(await time(() => execFileSync(process.execPath, args)));
  row("`threadmend check --all`, 100 MB of text, with Node's start", `${figure(median(runs))} ms`, "", "");
}
