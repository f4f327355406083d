// Helpers that the trials share.
import assert from "node:assert/strict";
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Random, writeRollout, writeTranscript } from "../bench/corpus.mjs";

export interface Context {
  folder: string;
  random: Random;
  /** Returns `count`, or a tenth of it with --quick. */
  scaled(count: number): number;
}

/** A trial throws if a guarantee is broken. Otherwise it returns a summary of what it saw. */
export type Trial = (context: Context) => Promise<string>;

export const AGENTS = ["claude", "codex"] as const;
export type Agent = (typeof AGENTS)[number];

export interface Session {
  agent: Agent;
  /** The agent's own folder. */
  configDir: string;
  sessionId: string;
  file: string;
}

export function sessionIn(configDir: string, content: string | Buffer, sessionId = "session"): Session {
  const file = join(configDir, "projects/-srv-demo", `${sessionId}.jsonl`);
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, content);
  return { agent: "claude", configDir, sessionId, file };
}

/** Returns a transcript with one mislabelled image. */
export function poisoned(folder: string, megabytes: number): Buffer {
  const path = join(folder, "corpus");
  writeTranscript(path, { kind: "text", megabytes, isPoisoned: true });
  const content = fs.readFileSync(path);
  fs.rmSync(path);
  return content;
}

const THREAD_ID = "01a2b235-00f2-7293-8fe4-913c15b54180";
export const WRITER_LOCKS = "thread-writer-locks";

/** Creates a session with one bad image in `home`. Returns the session and its bytes. */
export function poisonedSession(agent: Agent, home: string, megabytes: number): [Session, Buffer] {
  const file = join(home, `sessions/2026/07/20/rollout-2026-07-20T00-00-00-${THREAD_ID}.jsonl`);
  const it = agent === "claude" ? sessionIn(home, "") : { agent, configDir: home, sessionId: THREAD_ID, file };
  if (agent === "codex")
    for (const folder of [dirname(file), join(home, WRITER_LOCKS)]) fs.mkdirSync(folder, { recursive: true });
  (agent === "codex" ? writeRollout : writeTranscript)(it.file, { kind: "text", megabytes, isPoisoned: true });
  return [it, fs.readFileSync(it.file)];
}

/** Returns the path at which a rewrite builds the new file. */
export const temporaryOf = ({ file }: Session): string =>
  join(dirname(file), `.${basename(file)}.tmp-threadmend`, "new");

export const filesBelow = (folder: string): string[] =>
  fs
    .readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((path) => !fs.lstatSync(join(folder, path)).isDirectory());

/** Asserts that the transcript has `content`, and that no lock, temporary file or journal is left. */
export function assertUntouched({ configDir, file }: Session, content: Buffer): void {
  assert.ok(fs.readFileSync(file).equals(content), "the transcript has changed");
  assert.deepEqual(
    filesBelow(configDir).map((path) => join(configDir, path)),
    [file],
  );
}

export const descriptors = (): number => fs.readdirSync("/proc/self/fd").length;
export const threads = (): number => fs.readdirSync("/proc/self/task").length;

/** Waits until the addon's idle threads have exited. */
export const idle = (): Promise<void> => sleep(2600);

export async function until(isDone: () => boolean, what: string): Promise<void> {
  for (const deadline = Date.now() + 30_000; !isDone(); await sleep(1))
    assert.ok(Date.now() < deadline, `still waiting for ${what}`);
}

/** Returns a command prefix for `inChild` that injects `how` (in strace's notation) into `call` on `paths`. */
export function injectingFault(call: string, how: string, ...paths: string[]): string[] {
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
