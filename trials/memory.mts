// Looks for allocations that input can size and that are made without asking: under a cap, one aborts the process.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { convertSession, readForeignTranscript, repairTranscript, undoRepair } from "threadmend";
import { inChild } from "../bench/child.mjs";
import { seeded } from "../bench/corpus.mjs";
import { claudeSession, grownSession, pick, samplePictures, thinPictures, toLines, withLargeClaim } from "./shapes.mjs";
import type { Context } from "./support.mjs";

const MIB = 2 ** 20;
/** Just over what the addon keeps spare. */
const LEAST_ROOM = 72 * MIB;
const MOST_ROOM = 1024 * MIB;
const NO_CORE_FILE = ["prlimit", "--core=0"];
const WAIT = { timeoutMs: 120_000 };

const dataInUse = (): number =>
  Number(/VmData:\s*(\d+)/.exec(fs.readFileSync("/proc/self/status", "utf8"))?.[1]) * 1024;

function capAt(bytes: number): void {
  execFileSync("prlimit", ["--pid", String(process.pid), `--data=${Math.round(bytes)}:`]);
}

/** Whether the call was refused for lack of memory. Any other outcome but an internal error will do. */
async function lacksMemory(call: Promise<unknown>): Promise<boolean> {
  const code = await call.then(
    () => "resolved",
    (error) => error.code,
  );
  assert.ok(code !== undefined && code !== "ERR_INTERNAL", `the call failed with ${code}`);
  return code === "ENOMEM";
}

const CALLS = {
  async repair(file: string): Promise<void> {
    if ((await repairTranscript(file, WAIT)).changed) await undoRepair(file, WAIT);
  },
  import: (file: string) => readForeignTranscript(file, { ...WAIT, images: "keep" }),
  convert: (file: string) => convertSession(file, { ...WAIT, to: "claude", cwd: "/", claudeDir: `${file}-config` }),
};
type CallName = keyof typeof CALLS;

/** Raises the cap until the call gets through, so that each of its stages is met with little to spare. */
export async function underRisingCaps(name: CallName, file: string): Promise<number> {
  const base = dataInUse();
  let refusals = 0;
  for (let room = LEAST_ROOM; room < MOST_ROOM; room *= 1.25) {
    capAt(base + room);
    if (!(await lacksMemory(CALLS[name](file)))) break;
    refusals++;
  }
  return refusals;
}

/** The saved error makes the repair decode the picture. */
const holding = (picture: Buffer): string =>
  toLines(claudeSession(picture.toString("base64"), "Could not process image"));

export async function withLargeClaims(file: string, seed: number, count: number): Promise<void> {
  const [random, pictures] = [seeded(seed), samplePictures()];
  await repairTranscript(file, { dryRun: true });
  capAt(dataInUse() + 2 * LEAST_ROOM);
  for (let done = 0; done < count; done++) {
    fs.writeFileSync(file, holding(withLargeClaim(random, pick(random, pictures))));
    await lacksMemory(repairTranscript(file, { ...WAIT, dryRun: true }));
  }
}

export async function memory({ folder, random, scaled }: Context): Promise<string> {
  const [shapes, claims] = [scaled(60), scaled(10_000)];
  const [work, deaths] = [join(folder, "work"), [] as string[]];
  const file = join(work, "session.jsonl");
  let refusals = 0;

  function start(content: string | Buffer): void {
    fs.rmSync(work, { recursive: true, force: true });
    fs.mkdirSync(work);
    fs.writeFileSync(file, content);
  }
  async function attempt(description: string, name: CallName, content: string | Buffer): Promise<void> {
    start(content);
    try {
      refusals += await inChild(import.meta.url, underRisingCaps, [name, file], NO_CORE_FILE);
    } catch {
      deaths.push(`${name}: ${description}`);
      console.error(deaths.at(-1));
    }
  }

  for (const picture of thinPictures()) await attempt("a thin picture", "repair", holding(picture));
  start(holding(Buffer.alloc(0)));
  await inChild(import.meta.url, withLargeClaims, [file, Math.floor(random() * 2 ** 31), claims], NO_CORE_FILE).catch(
    () => deaths.push(`a picture that starts with ${/"data":"(.{0,400})/.exec(fs.readFileSync(file, "utf8"))?.[1]}`),
  );
  for (let done = 0; done < shapes; done++) {
    const [description, content] = grownSession(random);
    await attempt(description, pick(random, ["repair", "repair", "import", "convert"] as const), content);
  }
  assert.deepEqual(deaths, [], "the host died");
  assert.ok(refusals > 0, "no cap was low enough to matter");
  return `${shapes} grown sessions under rising caps, with ${refusals} refusals, and ${claims} pictures with a large claim: the host lived`;
}
