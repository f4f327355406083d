// Tests how each OS treats paths, open files and pids. Most of these tests run only on Windows or macOS.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { basename, dirname, join, toNamespacedPath } from "node:path";
import { Worker } from "node:worker_threads";
import {
  carryBackSessionArtifacts,
  convertSession,
  listSessions,
  repairSession,
  repairTranscript,
  revealSession,
  undoRepair,
  undoSession,
} from "threadmend";
import { describe, expect, onTestFinished, test } from "vitest";
import { projectOf, sessionIn, threadmend } from "../support/cli";
import { markAsOpen, filesIn, folderWith, isUnix, read, scratch, session, SESSION_ID } from "../support/files";
import { ask, header, numbered, say, thread } from "../support/rollout";
import { HEALTHY, POISONED, recordsOf } from "../support/transcript";

const isWindows = !isUnix;
const isMac = process.platform === "darwin";
const isRepaired = (file) => read(file).includes("image/jpeg");

function newFolder(...names) {
  const folder = join(scratch(), ...names);
  fs.mkdirSync(folder, { recursive: true });
  return folder;
}

/** Saves a session with the working folder `saved`, and returns the working folders that a listing for `cwd` finds. */
async function listedFor(cwd, saved) {
  const { configDir } = sessionIn(saved, HEALTHY);
  return (await listSessions({ claudeDir: configDir, cwd })).map((row) => row.cwd);
}

describe("folder paths", () => {
  test("are case-sensitive, except on Windows", async () => {
    const cwd = newFolder("Shop");
    const saved = join(dirname(cwd), "shop");
    expect(await listedFor(cwd, saved)).toEqual(isWindows ? [saved] : []);
  });

  test("match across Unicode normalisation forms only on macOS", async () => {
    const cwd = newFolder("cafe\u0301");
    expect(await listedFor(cwd, cwd.normalize())).toEqual(isMac ? [cwd.normalize()] : []);
  });

  test("with a combining accent get a converted session saved where the client looks for it", async () => {
    const [cwd, { configDir, file }] = [newFolder("cafe\u0301"), session(HEALTHY)];
    const { filePath } = await convertSession(file, { to: "claude", claudeDir: configDir, cwd });
    expect(dirname(filePath)).toBe(projectOf(configDir, isMac ? cwd.normalize() : cwd));
  });

  test("of more than 260 characters are saved unchanged as the working folder", async () => {
    const [cwd, { configDir, file }] = [newFolder("x".repeat(140), "y".repeat(140)), session(HEALTHY)];
    const { filePath } = await convertSession(file, { to: "claude", claudeDir: configDir, cwd });
    expect(recordsOf(read(filePath)).find((record) => record.cwd).cwd).toBe(cwd);
    expect(basename(dirname(filePath)).slice(0, 200)).toBe(basename(projectOf("", cwd)).slice(0, 200));
  });

  test("of more than 260 characters work in a repair and its undo", async () => {
    const { file } = session(POISONED, { configDir: newFolder("x".repeat(140), "y".repeat(140)) });
    const report = await repairSession(file);
    expect(isRepaired(file)).toBe(true);
    expect(JSON.stringify(report)).not.toContain("\\\\?\\\\");
    await undoSession(file);
    expect(read(file)).toBe(POISONED);
  });
});

describe.runIf(isWindows)("Windows paths", () => {
  test.each([
    ["in small letters", (path) => path.toLowerCase()],
    ["with slashes", (path) => path.replaceAll("\\", "/")],
  ])("repair with no id picks the newest session, even if its folder is saved %s", (_, respell) => {
    const cwd = newFolder("Web Shop");
    const { configDir, file: newest } = sessionIn(respell(cwd), POISONED);
    const older = sessionIn(cwd, POISONED, { configDir, sessionId: SESSION_ID.replaceAll("1", "2") }).file;
    fs.utimesSync(older, new Date("2026-01-01"), new Date("2026-01-01"));
    const { stdout } = threadmend(["repair"], { configDir, cwd });
    expect([isRepaired(newest), isRepaired(older)]).toEqual([true, false]);
    expect(stdout).toContain(`To resume: claude --resume ${SESSION_ID}`);
  });

  test("the resume command omits a config folder that differs from the default only in case", () => {
    const cwd = newFolder("Shop");
    const { configDir, file } = sessionIn(cwd, POISONED);
    const { stdout } = threadmend(["repair", file], { configDir: configDir.toUpperCase(), cwd });
    expect(stdout).toContain(`To resume: claude --resume ${SESSION_ID}`);
  });

  test("a session whose folder is saved in lowercase needs no reveal", async () => {
    const cwd = newFolder("Shop");
    const { configDir, file } = sessionIn(cwd.toLowerCase(), HEALTHY);
    const before = read(file);
    await revealSession(SESSION_ID, { claudeDir: configDir, cwd });
    expect(read(file)).toBe(before);
  });

  test("a folder that Codex saved with \\\\?\\ is found, shown and converted without it", async () => {
    const [cwd, claudeDir] = [newFolder("Shop"), scratch()];
    const { codexHome, file } = thread(numbered(0, header({ cwd: toNamespacedPath(cwd) }), ask("hello"), say("hi")));
    expect(await listSessions({ codexDir: codexHome, cwd })).toMatchObject([{ cwd }]);
    const { filePath } = await convertSession(file, { to: "claude", claudeDir });
    expect(dirname(filePath)).toBe(projectOf(claudeDir, cwd));
    expect(read(filePath)).not.toContain("\\?\\");
  });

  test("an invalid file name gives ENOENT", async () => {
    await expect(repairTranscript(join(scratch(), "*.jsonl"))).rejects.toMatchObject({ code: "ENOENT" });
  });
});

describe.runIf(isWindows)("a network share", () => {
  /** Returns a new folder on the drive's administrative share. Skips the test if the user may not open that share. */
  function shared(skip) {
    const folder = scratch().replace(/^(\w):/, (_, drive) => `\\\\localhost\\${drive}$`);
    if (!fs.existsSync(folder)) skip();
    return folder;
  }
  const ARTIFACT = `projects/key/${SESSION_ID}/tool-results/out.txt`;

  test("a session on the share is repaired and undone", async ({ skip }) => {
    const { file } = session(POISONED, { configDir: shared(skip) });
    await repairSession(file);
    expect(isRepaired(file)).toBe(true);
    await undoSession(file);
    expect(read(file)).toBe(POISONED);
  });

  test("carry-back copies files to and from the share", ({ skip }) => {
    const [share, store] = [shared(skip), scratch()];
    carryBackSessionArtifacts(folderWith({ [ARTIFACT]: "output" }), share);
    carryBackSessionArtifacts(share, store);
    expect([read(share, ARTIFACT), read(store, ARTIFACT)]).toEqual(["output", "output"]);
  });

  test("a conversion can have its config folder and its working folder there", async ({ skip }) => {
    const [claudeDir, cwd] = [shared(skip), shared(skip)];
    const converted = await convertSession(session(HEALTHY).file, { to: "claude", claudeDir, cwd });
    expect([converted.cwd, dirname(converted.filePath)]).toEqual([cwd, projectOf(claudeDir, cwd)]);
  });

  test("lines appended during rewrites are neither lost nor rejected", ({ skip }) =>
    appendDuringRewrites(shared(skip)));
});

/** Repairs and undoes a session, over and over, while a client opens it for each line that it adds. */
async function appendDuringRewrites(configDir) {
  const { file } = session(POISONED, { configDir });
  const client = new Worker(
    `const { parentPort, workerData } = require("node:worker_threads"), refused = [];
    let count = 0;
    const timer = setInterval(() => {
      try {
        require("node:fs").appendFileSync(workerData, JSON.stringify({ type: "tick", tick: count }) + "\\n");
        if (++count === 1) parentPort.postMessage("started");
      } catch ({ code }) { refused.push(code); }
    }, 20);
    parentPort.once("message", () => { clearInterval(timer); parentPort.postMessage({ count, refused }); });`,
    { eval: true, workerData: file },
  );
  onTestFinished(async () => void (await client.terminate()));
  await once(client, "message");
  for (let rewrites = 0; rewrites < 20;) {
    try {
      await (rewrites % 2 === 0 ? repairTranscript(file) : undoRepair(file));
      rewrites++;
    } catch (error) {
      if (error.code !== "ERR_FILE_CHANGED") throw error;
    }
  }
  client.postMessage("stop", []);
  const [{ count, refused }] = await once(client, "message");
  const ticks = recordsOf(read(file)).flatMap(({ tick }) => tick ?? []);
  expect(ticks.toSorted((first, second) => first - second)).toEqual([...Array(count).keys()]);
  expect(refused).toEqual([]);
}

describe("a file that another program uses", () => {
  function hold(file, flags) {
    const descriptor = fs.openSync(file, flags);
    onTestFinished(() => fs.closeSync(descriptor));
  }

  test("lines appended during rewrites are neither lost nor rejected", () => appendDuringRewrites(scratch()));

  test("a reader does not stop a repair", async () => {
    const { file } = session(POISONED);
    hold(file, "r");
    await repairTranscript(file);
    expect(isRepaired(file)).toBe(true);
  });

  test("a writer that keeps the file open stops a repair", async () => {
    const { file } = session(POISONED);
    hold(file, "a");
    await expect(repairTranscript(file)).rejects.toMatchObject({ code: "ERR_SESSION_LIVE" });
    expect([read(file), filesIn(dirname(file))]).toEqual([POISONED, [basename(file)]]);
  });

  test.runIf(isWindows)("an exclusive handle gives EBUSY", async () => {
    const UV_FS_O_EXLOCK = 0x1000_0000;
    const { file } = session(POISONED);
    hold(file, fs.constants.O_RDONLY | UV_FS_O_EXLOCK);
    await expect(repairTranscript(file)).rejects.toMatchObject({ code: "EBUSY" });
    expect(filesIn(dirname(file))).toEqual([basename(file)]);
  });

  test.runIf(isWindows)("a read-only file gives an error that says so", async () => {
    const { file } = session(POISONED);
    fs.chmodSync(file, 0o444);
    onTestFinished(() => fs.chmodSync(file, 0o666));
    const rejection = { code: "EPERM", message: expect.stringContaining("read-only") };
    await expect(repairTranscript(file)).rejects.toMatchObject(rejection);
    expect([read(file), filesIn(dirname(file))]).toEqual([POISONED, [basename(file)]]);
  });
});

test("a client's pid file blocks a repair, unless the pid now belongs to another process", async () => {
  const child = spawn(process.execPath, ["-e", "process.stdin.resume()"]);
  onTestFinished(() => void child.kill());
  await once(child, "spawn");
  const poisoned = session(POISONED);
  markAsOpen(poisoned, { pid: child.pid, startedAt: Date.now() });
  await expect(repairSession(poisoned.file)).rejects.toMatchObject({ code: "ERR_SESSION_LIVE" });

  // On Linux, the process is identified by `procStart`, its start time since boot.
  markAsOpen(poisoned, { pid: child.pid, startedAt: Date.now() - 3_600_000, procStart: "1" });
  await repairSession(poisoned.file);
  expect(isRepaired(poisoned.file)).toBe(true);
});
