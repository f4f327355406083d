// Looks for allocations whose size depends on the input and that bypass the memory budget. Under a memory limit, such
// an allocation aborts the process.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { convertSession, readForeignTranscript, repairTranscript, undoRepair } from "threadmend";
import { inChild } from "../bench/child.mjs";
import { seeded } from "../bench/corpus.mjs";
import { claudeSession, grownSession, pick, sampleImages, thinImages, toLines, withLargeClaim } from "./shapes.mjs";
import type { Context } from "./support.mjs";

const MIB = 2 ** 20;
/** Slightly more than the memory that the addon keeps in reserve. */
const LEAST_ROOM = 72 * MIB;
const MOST_ROOM = 1024 * MIB;
const NO_CORE_FILE = ["prlimit", "--core=0"];
const WAIT = { timeoutMs: 120_000 };

const dataInUse = (): number =>
  Number(/VmData:\s*(\d+)/.exec(fs.readFileSync("/proc/self/status", "utf8"))?.[1]) * 1024;

function capAt(bytes: number): void {
  execFileSync("prlimit", ["--pid", String(process.pid), `--data=${Math.round(bytes)}:`]);
}

/** These codes show a fault in the addon, or a wrong argument that kept the call from reading the session at all. */
const FAULTS = [undefined, "ERR_INTERNAL", "ERR_INVALID_ARG_VALUE"];

/** Returns whether the call failed with ENOMEM. Any other outcome is acceptable, except one of the `FAULTS`. */
async function lacksMemory(call: Promise<unknown>): Promise<boolean> {
  const code = await call.then(
    () => "resolved",
    (error) => error.code,
  );
  assert.ok(!FAULTS.includes(code), `the call failed with ${code}`);
  return code === "ENOMEM";
}

const CALLS = {
  async repair(file: string): Promise<void> {
    if ((await repairTranscript(file, WAIT)).changed) await undoRepair(file, WAIT);
  },
  import: (file: string) => readForeignTranscript(file, { images: "keep" }),
  convert: (file: string) => convertSession(file, { ...WAIT, to: "claude", cwd: "/", claudeDir: `${file}-config` }),
};
type CallName = keyof typeof CALLS;

/** Raises the memory limit until the call succeeds, so that each of its stages runs with little memory to spare. */
export async function underRisingCaps(name: CallName, file: string): Promise<number> {
  const base = dataInUse();
  let rejections = 0;
  for (let room = LEAST_ROOM; room < MOST_ROOM; room *= 1.25) {
    capAt(base + room);
    if (!(await lacksMemory(CALLS[name](file)))) break;
    rejections++;
  }
  return rejections;
}

/** Returns a transcript with one image. The saved error makes the repair decode that image. */
const holding = (imageData: Buffer): string =>
  toLines(claudeSession(imageData.toString("base64"), "Could not process image"));

export async function withLargeClaims(file: string, seed: number, count: number): Promise<void> {
  const [random, images] = [seeded(seed), sampleImages()];
  await repairTranscript(file, { dryRun: true });
  capAt(dataInUse() + 2 * LEAST_ROOM);
  for (let done = 0; done < count; done++) {
    fs.writeFileSync(file, holding(withLargeClaim(random, pick(random, images))));
    await lacksMemory(repairTranscript(file, { ...WAIT, dryRun: true }));
  }
}

export async function memory({ folder, random, scaled }: Context): Promise<string> {
  const [shapes, claims] = [scaled(60), scaled(10_000)];
  const [work, deaths] = [join(folder, "work"), [] as string[]];
  const file = join(work, "session.jsonl");
  let rejections = 0;

  function start(content: string | Buffer): void {
    fs.rmSync(work, { recursive: true, force: true });
    fs.mkdirSync(work);
    fs.writeFileSync(file, content);
  }
  async function attempt(description: string, name: CallName, content: string | Buffer): Promise<void> {
    start(content);
    try {
      rejections += await inChild(import.meta.url, underRisingCaps, [name, file], NO_CORE_FILE);
    } catch {
      deaths.push(`${name}: ${description}`);
      console.error(deaths.at(-1));
    }
  }

  for (const imageData of thinImages()) await attempt("a thin image", "repair", holding(imageData));
  start(holding(Buffer.alloc(0)));
  await inChild(import.meta.url, withLargeClaims, [file, Math.floor(random() * 2 ** 31), claims], NO_CORE_FILE).catch(
    () => deaths.push(`an image that starts with ${/"data":"(.{0,400})/.exec(fs.readFileSync(file, "utf8"))?.[1]}`),
  );
  for (let done = 0; done < shapes; done++) {
    const [description, content] = grownSession(random);
    await attempt(description, pick(random, ["repair", "repair", "import", "convert"] as const), content);
  }
  assert.deepEqual(deaths, [], "the host died");
  assert.ok(rejections > 0, "no cap was low enough to matter");
  return `${shapes} grown sessions under rising caps, with ${rejections} ENOMEM errors, and ${claims} images with a large claim: the host lived`;
}
