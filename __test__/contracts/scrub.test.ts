// Tests scrubPoisonedTranscript and locateTranscriptPath.
import fs from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { locateTranscriptPath, scrubPoisonedTranscript } from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { filesIn, isUnix, put, read, scratch, session, SESSION_ID, subagentOf } from "../support/files";
import {
  blocksOf,
  CACHED,
  call,
  GARBAGE,
  HEALTHY,
  image,
  JPEG,
  MISLABELLED,
  pdf,
  PNG,
  POISONED,
  recordingLog,
  reply,
  result,
  SAVED_FORMS,
  text,
  thinking,
  transcript,
  user,
} from "../support/transcript";

const NOTHING = { corrected: 0, stubbed: 0, cacheStripped: 0, changed: false };
const repaired = (content) => content.replace('"image/png"', '"image/jpeg"');

describe("the scrub", () => {
  test("corrects media types, replaces bad images, strips cache_control, and counts each", async () => {
    const queued = { type: "attachment", attachment: { type: "queued_command", prompt: [MISLABELLED] } };
    const it = session(
      transcript(
        user([GARBAGE, text("", CACHED), text("kept", CACHED)]),
        reply(call("a")),
        user([result("a", [MISLABELLED])]),
        queued,
      ),
    );
    expect(await scrubPoisonedTranscript(it)).toStrictEqual({
      filePath: it.file,
      corrected: 2,
      stubbed: 1,
      cacheStripped: 1,
      changed: true,
    });
    const [stub, blank, kept, , , corrected] = blocksOf(read(it.file));
    expect([stub, blank, kept, corrected]).toEqual([
      text(expect.stringMatching(/^\[image removed: /)),
      text(""),
      text("kept", CACHED),
      image("image/jpeg", JPEG),
    ]);
  });

  test("leaves all other bytes as they are, including torn lines, invalid UTF-8, huge numbers and lone surrogates", async () => {
    const odd = POISONED.replace("{", '{ "n" : 1e999, "big": 12345678901234567890, "s": "\\ud83d \xff",');
    const content = `not json\n{"type":"user","message":{"content":[{"type":"image"\n${odd}{"torn`;
    const it = session(Buffer.from(content, "latin1"));
    expect(await scrubPoisonedTranscript(it)).toMatchObject({ corrected: 1 });
    expect(fs.readFileSync(it.file, "latin1")).toBe(repaired(content));
  });

  test("leaves a damaged line as it is, though it holds a copy of a record that is removed", async () => {
    const [first, second, stale, last] = transcript(
      user([GARBAGE]),
      user([MISLABELLED]),
      reply(thinking(), "words"),
    ).split("\n");
    const it = session(`${first}\n${second}${stale}\n${stale}\n${last}\n`);
    expect(await scrubPoisonedTranscript(it)).toMatchObject({ stubbed: 1, corrected: 0 });
    expect(read(it.file).split("\n").slice(1, -2)).toEqual([second + stale]);
    expect(await scrubPoisonedTranscript(it)).toMatchObject(NOTHING);
  });

  test.each(Object.entries(SAVED_FORMS))("gives the same result for a file with %s", async (_, save) => {
    const it = session(save(POISONED));
    expect(await scrubPoisonedTranscript(it)).toMatchObject({ corrected: 1, changed: true });
    expect(read(it.file)).toBe(save(repaired(POISONED)));
  });

  test("does not write a file whose bad images are never sent", async () => {
    const remote = { type: "image", source: { type: "url", url: "https://example.com/a.png" } };
    const it = session(
      transcript(
        user([remote]),
        reply(call("a", { input: { GARBAGE } })),
        user([result("a")], { toolUseResult: [GARBAGE] }),
      ),
    );
    const before = fs.statSync(it.file);
    expect(await scrubPoisonedTranscript(it)).toStrictEqual({ filePath: it.file, ...NOTHING });
    expect(fs.statSync(it.file)).toMatchObject({ ino: before.ino, mtimeMs: before.mtimeMs });
    expect(filesIn(it.configDir)).toHaveLength(1);
  });

  test("leaves a damaged document to the full repair, even next to an image that it fixes", async () => {
    const wrapped = pdf("%PDF-1.7 %%EOF");
    wrapped.source.data += "\n";
    const content = transcript(user([MISLABELLED, wrapped]));
    const it = session(content);
    await scrubPoisonedTranscript(it);
    expect(read(it.file)).toBe(repaired(content));
  });

  test("measures an image by its base64 length", async () => {
    const it = session(transcript(user([image("image/png", PNG)])));
    expect(await scrubPoisonedTranscript({ ...it, limits: { maxImageBase64: PNG.length } })).toMatchObject(NOTHING);
    expect(await scrubPoisonedTranscript({ ...it, limits: { maxImageBase64: PNG.length - 1 } })).toMatchObject({
      stubbed: 1,
    });
    const large = session(transcript(user([image("image/png", png(2000, 2000, 4e6).toString("base64"))])));
    expect(await scrubPoisonedTranscript(large)).toMatchObject({ stubbed: 1 });
  });

  // Every line has a bad image, so the count shows any line that is lost or read twice at a boundary between threads.
  test("finds every bad image in a file that is scanned by several threads", async () => {
    const content = transcript(Array.from({ length: 500 }, (_, n) => user([text("x".repeat(9000 + n)), MISLABELLED])));
    const it = session(content);
    expect(await scrubPoisonedTranscript(it)).toMatchObject({ corrected: 500 });
    expect(read(it.file) === content.replaceAll('"image/png"', '"image/jpeg"')).toBe(true);
  });

  test.runIf(process.platform === "linux" && availableParallelism() > 1)(
    "scans a large file on several threads",
    async () => {
      const content = HEALTHY.repeat(40_000);
      const it = session(content);
      const bytesRead = () =>
        new Map(
          fs
            .readdirSync("/proc/self/task")
            .map((id) => [id, Number(/rchar: (\d+)/.exec(read(`/proc/self/task/${id}/io`))[1])]),
        );
      async function countReaders() {
        const before = bytesRead();
        await scrubPoisonedTranscript(it);
        return [...bytesRead()].filter(([id, bytes]) => bytes - (before.get(id) ?? 0) > content.length / 20).length;
      }
      // On a busy machine, one thread may be done before another wakes.
      await expect.poll(countReaders, { timeout: 30_000 }).toBeGreaterThan(1);
    },
  );

  test("runs every rule, on subagents too, only when thorough", async () => {
    const broken = transcript(user("go"), reply(call("a.b")), user([result("a.b")]));
    const it = session(broken);
    const subagent = subagentOf(it, broken);
    expect(await scrubPoisonedTranscript(it)).toMatchObject(NOTHING);
    const { findings } = await scrubPoisonedTranscript({ ...it, thorough: true });
    expect(findings.map(({ rule, filePath }) => [rule, filePath])).toEqual([
      ["illegal-tool-id", undefined],
      ["illegal-tool-id", subagent],
    ]);
  });
});

describe.runIf(isUnix)("the rewrite", () => {
  test("keeps the mode and the owner", async () => {
    const it = session(POISONED);
    fs.chmodSync(it.file, 0o640);
    if (process.getuid() === 0) fs.chownSync(it.file, 1234, 5678);
    const { mode, uid, gid } = fs.statSync(it.file);
    expect(await scrubPoisonedTranscript(it)).toMatchObject({ changed: true });
    expect(fs.statSync(it.file)).toMatchObject({ mode, uid, gid });
  });

  test("follows a link to its target", async () => {
    const [it, target] = [session(""), put(join(scratch(), "real.jsonl"), POISONED)];
    fs.rmSync(it.file);
    fs.symlinkSync(target, it.file);
    await scrubPoisonedTranscript(it);
    expect([fs.readlinkSync(it.file), read(target)]).toEqual([target, repaired(POISONED)]);
  });
});

describe("error handling", () => {
  test("a missing folder logs a warning, and the promise resolves", async () => {
    const log = recordingLog();
    expect(
      await scrubPoisonedTranscript({ configDir: join(scratch(), "none"), sessionId: SESSION_ID, log }),
    ).toStrictEqual({ filePath: null, ...NOTHING });
    expect(log.events).toMatchObject([{ level: "warn", data: { code: "ENOENT" } }]);
  });

  test("the transcript is unchanged if the journal cannot be written, unless undo is off", async () => {
    const [it, log] = [session(POISONED), recordingLog()];
    put(join(it.configDir, "threadmend"), "in the way");
    expect(await scrubPoisonedTranscript({ ...it, log })).toMatchObject(NOTHING);
    expect([read(it.file), fs.readdirSync(dirname(it.file)).length, log.events[0].level]).toEqual([
      POISONED,
      1,
      "warn",
    ]);
    expect(await scrubPoisonedTranscript({ ...it, undo: false })).toMatchObject({ changed: true });
  });

  test("each call logs to its own logger, without any text from the conversation", async () => {
    const calls = Array.from({ length: 8 }, () => ({ ...session(POISONED), log: recordingLog() }));
    await Promise.all(calls.map((it) => scrubPoisonedTranscript(it)));
    for (const { log, file } of calls) {
      expect(log.events).toEqual([
        {
          level: "info",
          message: "repaired the transcript",
          data: { filePath: file, rules: ["image-type"], corrected: 1, stubbed: 0, cacheStripped: 0 },
        },
      ]);
    }
  });

  test("a logger that throws does not fail the call", async () => {
    const fail = () => {
      throw new Error("logger");
    };
    expect(await scrubPoisonedTranscript({ ...session(POISONED), log: { info: fail, warn: fail } })).toMatchObject({
      changed: true,
    });
  });

  test("an aborted signal rejects with its reason", async () => {
    const [it, reason] = [session(POISONED), new Error("stop")];
    await expect(scrubPoisonedTranscript({ ...it, signal: AbortSignal.abort(reason) })).rejects.toBe(reason);
    expect(read(it.file)).toBe(POISONED);
  });

  test.each([
    { configDir: 1 },
    { sessionId: null },
    { timeoutMs: -1 },
    { signal: {} },
    { log: {} },
    { limits: { maxImages: 1.5 } },
    { limits: { typo: 1 } },
    { thorough: "yes" },
    { dryRun: true },
    { skip: ["image-type"] },
  ])("%j is a TypeError that names the option", async (wrong) => {
    const error = await scrubPoisonedTranscript({ ...session(HEALTHY), ...wrong }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(TypeError);
    expect(error.message).toContain(Object.keys(wrong)[0]);
  });
});

describe("locateTranscriptPath", () => {
  test("returns the newest file if the id exists in several projects", async () => {
    const { configDir, file } = session(HEALTHY);
    for (const project of ["-a", "-z"])
      fs.utimesSync(put(join(configDir, "projects", project, `${SESSION_ID}.jsonl`), ""), 1, 1);
    expect(await locateTranscriptPath(configDir, SESSION_ID)).toBe(file);
  });

  test.each(["unknown", "", `../-srv-demo/${SESSION_ID}`, "a\0b"])("finds nothing for %j", async (id) => {
    expect(await locateTranscriptPath(session(HEALTHY).configDir, id)).toBeNull();
  });
});
