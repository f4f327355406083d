// Checks that under a memory limit a call succeeds or rejects, and never kills the process. The `memory` trial tries
// many more inputs.
import { spawnSync } from "node:child_process";
import { crc32, deflateSync } from "node:zlib";
import { repairTranscript } from "threadmend";
import { expect, test } from "vitest";
import { pngOf } from "../../bench/corpus.mjs";
import { imageFixture, read, ROOT, session } from "../support/files";
import { program } from "../support/programs";
import { ask, failed, header, rollout, say, thread } from "../support/rollout";
import { blocksOf, image, reply, savedError, text, toLines, transcript, user } from "../support/transcript";

const MIB = 2 ** 20;
const sample = (name) => Buffer.from(imageFixture(name), "base64");

/** Creates a session with one image. The saved error makes the repair decode that image. */
const holding = (type, bytes) =>
  session(
    transcript(user([text("look"), image(type, bytes.toString("base64"))]), savedError("Could not process image")),
  );

const thinPng = () => pngOf(8_000_000, 1, Buffer.alloc(8_000_001));

function pngWithHugeProfile() {
  const body = Buffer.concat([Buffer.from("iCCPp\0\0"), deflateSync(Buffer.alloc(400 * MIB), { level: 1 })]);
  const chunk = Buffer.concat([Buffer.alloc(4), body, Buffer.alloc(4)]);
  chunk.writeUInt32BE(body.length - 4);
  chunk.writeUInt32BE(crc32(body), chunk.length - 4);
  const plain = sample("plain-37x21.png");
  return Buffer.concat([plain.subarray(0, 33), chunk, plain.subarray(33)]);
}

function webpWithHugeExif() {
  const bytes = Buffer.concat([sample("extended-37x21.webp"), Buffer.from("EXIF\0\0\0\x7f")]);
  bytes.writeUInt32LE(bytes.length - 8, 4);
  return bytes;
}

const item = (payload) => ({ type: "response_item", payload });
const START = toLines([header({ history_mode: undefined })]);
const TURN = toLines([item(ask("hi")), item(say("hello"))]);
const TOO_LONG = toLines([item(ask("hi")), failed("Your input exceeds the context window")]);

const SESSIONS = {
  "an image that is one pixel high": () => holding("image/png", thinPng()),
  "a colour profile that expands to 400 MiB": () => holding("image/png", pngWithHugeProfile()),
  "an EXIF chunk that claims 2 GB": () => holding("image/webp", webpWithHugeExif()),
  "10 MB in a legacy encoding": () => thread(Buffer.from(rollout(ask("é".repeat(10 * MIB))), "latin1")),
  "three million lone surrogates": () => session(transcript(user("\ud83d ".repeat(3_000_000)), reply("seen"))),
  "two million damaged lines": () => session(transcript(user("hi")) + "x\n".repeat(2_000_000)),
  "600,000 saved errors": () => thread(START + TURN + toLines([failed("something new")]).repeat(600_000)),
  "a cut of 600,000 messages": () => thread(START + TURN.repeat(300_000) + TOO_LONG),
};

test.runIf(process.platform === "linux").each(Object.keys(SESSIONS))("the host survives %s", (name) => {
  const script = `require("threadmend").repairTranscript(process.argv[1], { dryRun: true, timeoutMs: 300_000 })
    .then(() => console.log("resolved"), (error) => console.log(error.code))`;
  const command = [`--data=${512 * MIB}`, "--core=0", process.execPath, "-e", script, SESSIONS[name]().file];
  const { stdout, signal } = spawnSync(program("prlimit"), command, { cwd: ROOT, encoding: "utf8" });
  expect([signal, stdout.trim()]).toEqual([null, expect.stringMatching(/^(resolved|ENOMEM)$/)]);
});

test("with enough memory, an image that is one pixel high is downscaled", async () => {
  const { file } = session(transcript(user([image("image/png", thinPng().toString("base64"))]), reply("seen")));
  await repairTranscript(file);
  const png = Buffer.from(blocksOf(read(file))[0].source.data, "base64");
  expect(png.readUInt32BE(16)).toBeLessThanOrEqual(8000);
  expect(png.readUInt32BE(20)).toBe(1);
});

test.runIf(process.platform === "linux")(
  "concurrent large calls share one memory budget, and release it when they end",
  () => {
    const { file } = session(transcript(user("word ".repeat(8 * MIB)), savedError("something new")));
    const script = `const check = () => require("threadmend").repairTranscript(process.argv[1], { dryRun: true, lastResort: true })
      .then(() => "resolved", (error) => error.code);
    Promise.all([check(), check(), check(), check()]).then(async (codes) => console.log(codes.sort()[0], await check()))`;
    const command = [`--data=${700 * MIB}`, "--core=0", process.execPath, "-e", script, file];
    const { stdout, signal } = spawnSync(program("prlimit"), command, { cwd: ROOT, encoding: "utf8" });
    expect([signal, stdout.trim()]).toEqual([null, expect.stringMatching(/^(ENOMEM|resolved) resolved$/)]);
  },
);
