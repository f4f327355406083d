// What a rewrite keeps of the file that it replaces, and how it gets on with others at work on that file.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { repairTranscript, scrubPoisonedTranscript, undoRepair } from "threadmend";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { pngOf } from "../bench/corpus.mjs";
import { filesIn, read, ROOT, session } from "./support/files";
import { image, POISONED, recordingLog, reply, transcript, user } from "./support/transcript";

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

  test("that has it open for a moment is waited for", async () => {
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
  // Node has no calls for them.
  const python = (code, path) =>
    execFileSync("python3", ["-c", `import os, sys; path = sys.argv[1]; ${code}`, path], { encoding: "utf8" });
  const set = (path, name, hex) => python(`os.setxattr(path, "${name}", bytes.fromhex("${hex}"))`, path);
  const rightsOf = (path) => [
    python("print(sorted((name, os.getxattr(path, name)) for name in os.listxattr(path)))", path),
    fs.statSync(path).mode,
  ];
  /** A version, then: the owner and user 4242 may read and write, the group nothing, the mask both, others nothing. */
  const LIST = "02000000 01000600ffffffff 0200060092100000 04000000ffffffff 10000600ffffffff 20000000ffffffff";

  test("are kept by a repair and by its undo, with the access list", async () => {
    const { file } = session(POISONED);
    set(file, "system.posix_acl_access", LIST);
    set(file, "user.label", "6b657074");
    const before = rightsOf(file);
    expect((await repairTranscript(file)).changed).toBe(true);
    expect(rightsOf(file)).toEqual(before);
    await undoRepair(file);
    expect(rightsOf(file)).toEqual(before);
  });

  test("are not gained from the folder's default list", async () => {
    const { file } = session(POISONED);
    set(dirname(file), "system.posix_acl_default", LIST.replace("01000600", "01000700"));
    const before = rightsOf(file);
    expect((await repairTranscript(file)).changed).toBe(true);
    expect(rightsOf(file)).toEqual(before);
  });
});

describe("a call that waits for the lock", () => {
  /** Another process, which has the lock for as long as it takes to downscale two large pictures. */
  async function heldSession() {
    const picture = (side) => image("image/png", pngOf(side, 1500, Buffer.alloc((side + 1) * 1500)).toString("base64"));
    const it = session(transcript(user([picture(8100), picture(8101)]), reply("seen")));
    const script = 'require("threadmend").repairTranscript(process.argv[1])';
    const holder = spawn(process.execPath, ["-e", script, it.file], { cwd: ROOT });
    const closed = once(holder, "close");
    onTestFinished(() => void holder.kill("SIGKILL"));
    const lock = join(dirname(it.file), `.${basename(it.file)}.threadmend.lock`);
    await vi.waitFor(() => expect(fs.statSync(lock).size).toBeGreaterThan(0), { timeout: 30_000, interval: 2 });
    return { ...it, holder, closed };
  }

  test("outwaits a holder that is making progress", async () => {
    const { file, closed } = await heldSession();
    expect((await repairTranscript(file, { timeoutMs: 500 })).changed).toBe(false);
    expect(await closed).toEqual([0, null]);
  });

  test.runIf(process.platform !== "win32")("times out behind one that is stuck", async () => {
    const { file, holder } = await heldSession();
    holder.kill("SIGSTOP");
    await expect(repairTranscript(file, { timeoutMs: 500 })).rejects.toMatchObject({ code: "ERR_TIMEOUT" });
  });
});
