// Tries inputs that are designed to exhaust memory, time or the stack. Each runs in a process with limits on all three.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { readForeignTranscript, repairTranscript, scrubPoisonedTranscript } from "threadmend";
import { inChild, peakMemory } from "../bench/child.mjs";
import { pngOf } from "../bench/corpus.mjs";
import { figure, time } from "../bench/measure.mjs";
import { type Context, type Session, sessionIn } from "./support.mjs";

const CAPS = ["prlimit", `--data=${1536 * 2 ** 20}`, "--cpu=30"];
const MILLION = 1_000_000;

const record = (index: number, content: string, type = "user"): string =>
  `{"parentUuid":${index ? `"u${index - 1}"` : null},"uuid":"u${index}","type":"${type}","message":{"content":${content}}}\n`;
const image = (bytes: Buffer): string =>
  JSON.stringify({
    type: "image",
    source: { type: "base64", media_type: "image/png", data: bytes.toString("base64") },
  });
const rulesOf = async (file: string): Promise<string[]> =>
  (await repairTranscript(file)).findings.map(({ rule }) => rule);

/**
 * Returns a zstd frame (RFC 8878) that expands to 8 GiB of `byte`, in blocks of 128 KiB, with `start` before each 2
 * MiB.
 */
function zstdBomb(start: string, byte: string): Buffer {
  const header = (size: number, type: number): Buffer =>
    Buffer.from(new Uint32Array([(size << 3) | (type << 1)]).buffer, 0, 3);
  const raw = Buffer.concat([header(start.length, 0), Buffer.from(start)]);
  const blocks = Buffer.concat([raw, ...Array(16).fill(Buffer.concat([header(128 << 10, 1), Buffer.from(byte)]))]);
  return Buffer.concat([Buffer.from("28b52ffd0058", "hex"), ...Array(4096).fill(blocks), Buffer.from([1, 0, 0])]);
}

const INPUTS = {
  "a 300 MiB line": {
    make: (): string => record(0, `"${"x".repeat(300 << 20)}"`),
    async check(it: Session): Promise<void> {
      await assert.rejects(repairTranscript(it.file), { code: "ERR_LINE_TOO_LONG" });
      await assert.rejects(readForeignTranscript(it.file), { code: "ERR_LINE_TOO_LONG" });
      assert.equal((await scrubPoisonedTranscript(it)).changed, false);
    },
  },
  "a PNG that claims 8 billion pixels": {
    make: (): string => record(0, `[${image(pngOf(90_000, 90_000, Buffer.alloc(100)))}]`),
    check: async ({ file }: Session): Promise<void> => assert.deepEqual(await rulesOf(file), ["image-size"]),
  },
  "a PNG that has 225 million": {
    make: (): string => record(0, `[${image(pngOf(15_000, 15_000, Buffer.alloc(15_001 * 15_000)))}]`),
    check: ({ file }: Session): Promise<void> =>
      assert.rejects(repairTranscript(file), { code: "ERR_IMAGE_TOO_LARGE" }),
  },
  "a zstd bomb": {
    make: (): Buffer => zstdBomb('\n{"type":"session_meta","payload":{}}', " "),
    check: ({ file }: Session): Promise<void> =>
      assert.rejects(readForeignTranscript(file), { code: "ERR_COMPRESSION_BOMB" }),
  },
  "a million levels of nesting": {
    make(): string {
      const call = `{"type":"tool_use","id":"a","name":"n","input":${'{"a":'.repeat(MILLION)}1${"}".repeat(MILLION)}}`;
      return (
        record(0, '"go"') +
        record(1, `[${call},{"type":"text","text":""}]`, "assistant") +
        record(2, '[{"type":"tool_result","tool_use_id":"a","content":"ok"}]')
      );
    },
    async check({ file }: Session): Promise<void> {
      assert.deepEqual(await rulesOf(file), ["empty-text"]);
      assert.ok(JSON.stringify(await readForeignTranscript(file)).length > 6 * MILLION);
    },
  },
  "a chain of a million records": {
    make: (): string =>
      Array.from({ length: MILLION }, (_, index) => record(index, '"words"', index % 2 ? "assistant" : "user"))
        .join("")
        .replace("null", `"u${MILLION - 1}"`),
    async check({ file }: Session): Promise<void> {
      assert.deepEqual(await rulesOf(file), ["parent-cycle"]);
      assert.equal((await readForeignTranscript(file)).messages.length, MILLION);
    },
  },
};

export async function checkInput(name: keyof typeof INPUTS, it: Session): Promise<string> {
  const duration = await time(() => INPUTS[name].check(it));
  return `${name}: ${figure(duration / 1000)} s, ${figure(peakMemory())} MB`;
}

export async function caps({ folder }: Context): Promise<string> {
  const seen = [];
  for (const name of Object.keys(INPUTS) as (keyof typeof INPUTS)[]) {
    const it = sessionIn(join(folder, "config"), INPUTS[name].make());
    seen.push(await inChild(import.meta.url, checkInput, [name, it], CAPS));
    fs.rmSync(it.configDir, { recursive: true });
  }
  return seen.join("; ");
}
