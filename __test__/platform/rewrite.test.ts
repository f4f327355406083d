// Tests which file attributes a rewrite keeps, and how it behaves while other processes use the file.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { repairSession, repairTranscript, scrubPoisonedTranscript, undoRepair, undoSession } from "threadmend";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { filesIn, read, session, subagentOf } from "../support/files";
import { program } from "../support/programs";
import { POISONED, recordingLog } from "../support/transcript";

const LATE = '{"type":"mode","sessionId":"s"}\n';

describe("a writer", () => {
  test("that keeps the file open stops a repair, a scrub and an undo, and loses no line", async () => {
    const [broken, repaired, log] = [session(POISONED), session(POISONED), recordingLog()];
    await repairTranscript(repaired.file);
    const before = [POISONED, read(repaired.file)];
    const writers = [broken, repaired].map(({ file }) => fs.openSync(file, "a"));

    await expect(repairTranscript(broken.file, { force: true })).rejects.toMatchObject({ code: "ERR_SESSION_LIVE" });
    await expect(undoRepair(repaired.file)).rejects.toMatchObject({ code: "ERR_SESSION_LIVE" });
    expect((await scrubPoisonedTranscript({ ...broken, log })).changed).toBe(false);
    expect(log.events).toMatchObject([{ data: { code: "ERR_SESSION_LIVE" } }]);
    for (const writer of writers) {
      fs.writeSync(writer, LATE);
      fs.closeSync(writer);
    }
    expect([read(broken.file), read(repaired.file)]).toEqual(before.map((content) => content + LATE));
    expect(filesIn(broken.configDir)).toHaveLength(1);
    await undoRepair(repaired.file);
    expect(read(repaired.file)).toBe(POISONED + LATE);
  });

  test("that has the file open only briefly is waited for", async () => {
    const { file } = session(POISONED);
    const writer = fs.openSync(file, "a");
    const repair = repairTranscript(file);
    await sleep(200);
    fs.writeSync(writer, LATE);
    fs.closeSync(writer);
    await repair;
    expect(read(file)).toBe(POISONED.replace("image/png", "image/jpeg") + LATE);
  });
});

describe.runIf(process.platform === "linux")("extended attributes", () => {
  // Node has no API for extended attributes.
  const python = (code, path) =>
    execFileSync(program("python3"), ["-c", `import os, sys; path = sys.argv[1]; ${code}`, path], { encoding: "utf8" });
  const set = (path, name, hex) => python(`os.setxattr(path, "${name}", bytes.fromhex("${hex}"))`, path);
  const rightsOf = (path) => [
    python("print(sorted((name, os.getxattr(path, name)) for name in os.listxattr(path)))", path),
    fs.statSync(path).mode,
  ];
  /**
   * A POSIX ACL: a version, then read and write for the owner, user 4242 and the mask, and none for group or others.
   */
  const LIST = "02000000 01000600ffffffff 0200060092100000 04000000ffffffff 10000600ffffffff 20000000ffffffff";

  test("survive a repair and its undo, including the ACL", async () => {
    const { file } = session(POISONED);
    set(file, "system.posix_acl_access", LIST);
    set(file, "user.label", "6b657074");
    const before = rightsOf(file);
    expect((await repairTranscript(file)).changed).toBe(true);
    expect(rightsOf(file)).toEqual(before);
    await undoRepair(file);
    expect(rightsOf(file)).toEqual(before);
  });

  test("are not inherited from the folder's default ACL", async () => {
    const { file } = session(POISONED);
    set(dirname(file), "system.posix_acl_default", LIST.replace("01000600", "01000700"));
    const before = rightsOf(file);
    expect((await repairTranscript(file)).changed).toBe(true);
    expect(rightsOf(file)).toEqual(before);
  });
});

describe.runIf(process.platform === "linux")("a call that waits", () => {
  /** Holds a transcript's lock, as another repair would. Returns a function that releases it. */
  async function holdLock(file) {
    const holder = spawn(program("flock"), [
      "--no-fork",
      join(dirname(file), `.${basename(file)}.threadmend.lock`),
      "cat",
    ]);
    onTestFinished(() => void holder.kill());
    holder.stdin.write("\n");
    await once(holder.stdout, "data");
    return () => holder.kill();
  }

  test("does not keep the transcript open, which on a network share would stop the lock's holder", async () => {
    const { configDir, sessionId, file } = session(POISONED);
    const release = await holdLock(file);
    const scrub = scrubPoisonedTranscript({ configDir, sessionId });
    await new Promise((resolve) => setTimeout(resolve, 500));
    const { ino, dev } = fs.statSync(file);
    const open = fs
      .readdirSync("/proc/self/fd")
      .map((fd) => fs.statSync(`/proc/self/fd/${fd}`, { throwIfNoEntry: false }));
    release();
    expect([(await scrub).changed, open.some((one) => one?.ino === ino && one.dev === dev)]).toEqual([true, false]);
  });

  test("for a lock may wait longer than its timeout", async () => {
    const { file } = session(POISONED);
    setTimeout(await holdLock(file), 600);
    expect((await repairTranscript(file, { timeoutMs: 200 })).changed).toBe(true);
  });

  test("for a stuck lock holder times out", async () => {
    const { file } = session(POISONED);
    await holdLock(file);
    await expect(repairTranscript(file, { timeoutMs: 200 })).rejects.toMatchObject({ code: "ERR_TIMEOUT" });
  });

  test("does not block other calls", async () => {
    const locked = session(POISONED);
    const release = await holdLock(locked.file);
    let settled = 0;
    const waiting = Array.from({ length: 24 }, () => repairTranscript(locked.file).finally(() => settled++));
    expect([(await repairTranscript(session(POISONED).file)).changed, settled]).toEqual([true, 0]);
    release();
    await Promise.all(waiting);
  });

  test("for a subagent, and is aborted, reports the files that it has rewritten", async () => {
    const it = session(POISONED);
    const subagents = ["a", "b"].map((name) => subagentOf(it, POISONED, name));
    await holdLock(subagents[0]);
    const controller = new AbortController();
    const repair = repairSession(it.file, { signal: controller.signal });
    await vi.waitFor(() => expect(read(it.file)).not.toBe(POISONED), { timeout: 30_000 });
    controller.abort();
    expect((await repair).files.map(({ changed, error }) => error?.code ?? changed)).toEqual([
      true,
      "ABORT_ERR",
      "ABORT_ERR",
    ]);
    expect(subagents.map((path) => read(path))).toEqual([POISONED, POISONED]);
  });

  test("in an undo of several files reports the ones that it has restored", async () => {
    const it = session(POISONED);
    const subagent = subagentOf(it, POISONED);
    await repairSession(it.file);
    await holdLock(subagent);
    expect(await undoSession(it.file, { timeoutMs: 200 })).toMatchObject({
      undone: [{ filePath: it.file }],
      errors: [{ code: "ERR_TIMEOUT" }],
    });
  });
});
