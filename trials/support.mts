// What the trials share.
import assert from "node:assert/strict";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Random, writeTranscript } from "../bench/corpus.mjs";

export interface Context {
  folder: string;
  random: Random;
  /** A count of the full trial, cut down for the quick form. */
  scaled(count: number): number;
}

/** Throws if a promise is broken; otherwise says what it saw. */
export type Trial = (context: Context) => Promise<string>;

export interface Session {
  configDir: string;
  sessionId: string;
  file: string;
}

export function sessionIn(configDir: string, content: string | Buffer, sessionId = "session"): Session {
  const file = join(configDir, "projects/-srv-demo", `${sessionId}.jsonl`);
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, content);
  return { configDir, sessionId, file };
}

/** A transcript with one mislabelled picture. */
export function poisoned(folder: string, megabytes: number): Buffer {
  const path = join(folder, "corpus");
  writeTranscript(path, { kind: "text", megabytes, isPoisoned: true });
  const content = fs.readFileSync(path);
  fs.rmSync(path);
  return content;
}

export const filesBelow = (folder: string): string[] =>
  fs
    .readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((path) => !fs.lstatSync(join(folder, path)).isDirectory());

/** The transcript has `content`, and no lock, temporary file or journal is left. */
export function assertUntouched({ configDir, file }: Session, content: Buffer): void {
  assert.ok(fs.readFileSync(file).equals(content), "the transcript has changed");
  assert.deepEqual(
    filesBelow(configDir).map((path) => join(configDir, path)),
    [file],
  );
}

export const descriptors = (): number => fs.readdirSync("/proc/self/fd").length;
export const threads = (): number => fs.readdirSync("/proc/self/task").length;

/** Longer than the addon keeps an idle thread. */
export const idle = (): Promise<void> => sleep(2600);

export async function until(isDone: () => boolean, what: string): Promise<void> {
  for (const deadline = Date.now() + 30_000; !isDone(); await sleep(1))
    assert.ok(Date.now() < deadline, `still waiting for ${what}`);
}

/** A wrapper for `inChild` that tampers with one system call on `paths`, in strace's notation. */
export function tampering(call: string, how: string, ...paths: string[]): string[] {
  return [
    "strace",
    "-f",
    "-qq",
    "-o",
    "/dev/null",
    "--seccomp-bpf",
    ...paths.flatMap((path) => ["-P", path]),
    "-e",
    `trace=${call}`,
    "-e",
    `inject=${call}:${how}`,
  ];
}
