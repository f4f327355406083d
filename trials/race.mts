// Tries repairs and carry-back while other processes change the same files.
import assert from "node:assert/strict";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { carryBackSessionArtifacts, repairTranscript, scrubPoisonedTranscript } from "threadmend";
import { resultOf, start } from "../bench/child.mjs";
import { png } from "../bench/corpus.mjs";
import { type Context, filesBelow, type Session, sessionIn } from "./support.mjs";

/** Runs `step` in a child process until the parent closes its standard input. Returns the number of steps. */
async function untilStopped(step: (count: number) => unknown): Promise<number> {
  let count = 0;
  for (process.stdin.resume(); !process.stdin.readableEnded; await setImmediate()) await step(count++);
  return count;
}

const note = (writer: number, count: number): string =>
  JSON.stringify({ type: "note", sessionId: "s", writer, count, padding: "x".repeat((count * 37) % 900) });

/** Keeps appending lines as a client does: by path, with no lock. */
export function append(file: string, writer: number): Promise<number> {
  return untilStopped(async (count) => {
    fs.appendFileSync(file, `${note(writer, count)}\n`);
    await sleep(count % 3);
  });
}

export async function keepRepairing(it: Session, isScrub: boolean): Promise<number> {
  let rewrites = 0;
  const log = { info() {}, warn: (message: string) => console.error(message) };
  await untilStopped(async () => {
    const { changed } = await (isScrub ? scrubPoisonedTranscript({ ...it, log }) : repairTranscript(it.file, { log }));
    rewrites += Number(changed);
    await sleep(5);
  });
  return rewrites;
}

export async function appends({ folder, scaled }: Context): Promise<string> {
  const it = sessionIn(folder, "");
  const source = { type: "base64", media_type: "image/gif", data: png(4, 4).toString("base64") };
  const prompt = (round: number): string =>
    JSON.stringify({
      type: "user",
      uuid: `u${round}`,
      parentUuid: round ? `u${round - 1}` : null,
      message: { content: [{ type: "image", source }] },
    });
  const children = [
    ...[0, 1].map((writer) => start(import.meta.url, append, [it.file, writer])),
    ...[true, false, false].map((isScrub) => start(import.meta.url, keepRepairing, [it, isScrub])),
  ];
  const results = Promise.all(children.map((child) => resultOf<number>(child)));
  const expected = [];
  try {
    for (let round = 0; round < scaled(200); round++) {
      fs.appendFileSync(it.file, `${prompt(round)}\n`);
      expected.push(prompt(round).replace("image/gif", "image/png"));
      for (const deadline = Date.now() + 30_000; fs.readFileSync(it.file).includes("image/gif"); await sleep(10))
        assert.ok(Date.now() < deadline, "no repair came");
      // Wait for the lock file to go. By then, any line appended to the old file has been copied to the new one.
      while (fs.readdirSync(dirname(it.file)).length > 1) await sleep(1);
    }
  } finally {
    for (const child of children) child.stdin?.end();
  }
  const [first = 0, second = 0, ...rewrites] = await results;
  [first, second].forEach((lines, writer) =>
    Array.from({ length: lines }, (_, count) => expected.push(note(writer, count))),
  );
  assert.deepEqual(fs.readFileSync(it.file, "utf8").trimEnd().split("\n").sort(), expected.sort());
  return `${rewrites.reduce((sum, count) => sum + count)} rewrites by 3 processes while 2 appended ${first + second} lines: each there once, whole`;
}

/** Keeps swapping each folder for a link to `outside` and back. */
export function swap(folders: string[], outside: string): Promise<number> {
  return untilStopped(() => {
    for (const folder of folders) {
      // Move the folder outside `projects/`, or carry-back would copy it too.
      const aside = join(folder, "../../../aside");
      fs.renameSync(folder, aside);
      try {
        fs.symlinkSync(outside, folder);
        fs.unlinkSync(folder);
        fs.renameSync(aside, folder);
      } catch {
        // Carry-back created the folder while it was missing.
        fs.rmSync(aside, { recursive: true });
      }
    }
  });
}

export async function links({ folder, scaled }: Context): Promise<string> {
  const [root, store, outside] = [join(folder, "root"), join(folder, "store"), join(folder, "outside")];
  const swapped = [root, store].map((home) => join(home, "projects/key/results"));
  for (const path of [...swapped, outside]) fs.mkdirSync(path, { recursive: true });
  fs.writeFileSync(join(outside, "secret"), "");
  const handle = fs.openSync(join(root, "projects/key/results"), "r");
  const swapper = start(import.meta.url, swap, [swapped, outside]);
  const swaps = resultOf<number>(swapper);
  let met = 0;
  try {
    for (let round = 0; met < scaled(200); round++) {
      fs.writeFileSync(`/proc/self/fd/${handle}/${round}`, "");
      const { copied, identical, conflicts, skipped } = carryBackSessionArtifacts(root, store);
      fs.rmSync(`/proc/self/fd/${handle}/${round}`);
      assert.ok(
        ![...copied, ...identical, ...conflicts].some(({ path }) => path.endsWith("secret")),
        "a link was read through",
      );
      met += Number([...conflicts, ...skipped].some(({ reason }) => reason.includes("link")));
    }
  } finally {
    swapper.stdin?.end();
    fs.closeSync(handle);
  }
  const count = await swaps;
  assert.deepEqual(filesBelow(outside), ["secret"]);
  return `${count} swaps of a folder for a link on both sides, ${met} of them met by a carry-back: none followed`;
}
