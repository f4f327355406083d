// Benchmarks the jobs that cover many files: listing, `check --all` and carry-back.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { carryBackSessionArtifacts, listSessions } from "threadmend";
import * as baseline from "./baseline.mjs";
import { seeded, writeTranscript } from "./corpus.mjs";
import { compare, figure, median, row } from "./measure.mjs";

export async function list(folder: string): Promise<void> {
  const claudeDir = join(folder, "listing");
  const files = Array.from({ length: 2000 }, (_, index) =>
    join(claudeDir, `projects/-srv-${index % 20}/${index}.jsonl`),
  );
  files.forEach((file, seed) => writeTranscript(file, { kind: "text", megabytes: 0.2, seed }));
  execFileSync("sync");
  const ours = async (): Promise<void> =>
    assert.equal((await listSessions({ format: "claude", claudeDir })).length, files.length);
  await compare("List 2,000 sessions of 200 KB", ours, () =>
    files.forEach((file) => baseline.parse(fs.readFileSync(file, "utf8"))),
  );
}

/** Measures the CPU time of the whole command, including Node's start-up. */
export async function checkAll(folder: string): Promise<void> {
  const claudeDir = join(folder, "many");
  for (let seed = 0; seed < 10_000; seed++)
    writeTranscript(join(claudeDir, `projects/-srv-${seed % 100}/${seed}.jsonl`), {
      kind: "text",
      megabytes: 0.005,
      seed,
    });
  const reportUsage = `process.on("exit", () => fs.writeSync(3, JSON.stringify(process.cpuUsage())))`;
  const preload = join(folder, "usage.cjs");
  fs.writeFileSync(preload, `const fs = require("node:fs");\n${reportUsage}`);
  const run = (): number => {
    const args = ["--require", preload, "dist/cli.js", "check", "--all", "--config-dir", claudeDir];
    const { status, output } = spawnSync(process.execPath, args, { stdio: ["ignore", "ignore", "inherit", "pipe"] });
    assert.equal(status, 0);
    const { user, system } = JSON.parse(String(output[3])) as NodeJS.CpuUsage;
    return (user + system) / 1000;
  };
  const milliseconds = median(Array.from({ length: 7 }, run));
  row("`threadmend check --all`, 10,000 small sessions, processor time", `${figure(milliseconds)} ms`, "", "");
}

export async function carry(folder: string): Promise<void> {
  const [root, store, random] = [join(folder, "working"), join(folder, "store"), seeded(1)];
  for (let index = 0; index < 5000; index++) {
    const results = join(root, `projects/key/session-${index % 50}/tool-results`);
    fs.mkdirSync(results, { recursive: true });
    fs.writeFileSync(join(results, `${index}.txt`), Buffer.alloc(1000 + Math.floor(random() * 30_000), `${index} `));
  }
  const theirs = (): number => baseline.carryBack(join(root, "projects"), join(store, "projects"));
  const empty = (): void => {
    fs.rmSync(store, { recursive: true, force: true });
    execFileSync("sync");
  };
  await compare(
    "Carry back 5,000 files of 1 to 31 KB, against `fs.cpSync`",
    () => assert.equal(carryBackSessionArtifacts(root, store).copied.length, 5000),
    () => fs.cpSync(root, store, { recursive: true }),
    empty,
  );
  execFileSync("sync");
  await compare(
    "The same again, against comparing in JavaScript",
    () => assert.equal(carryBackSessionArtifacts(root, store).identical.length, 5000),
    () => assert.equal(theirs(), 5000),
  );
}
