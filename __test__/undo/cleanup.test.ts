// Tests the cleanup of journals, side files, and the temporary files of killed runs.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { carryBackSessionArtifacts, discardUndo, repairTranscript, undoRepair } from "threadmend";
import { describe, expect, test, vi } from "vitest";
import { threadmend } from "../support/cli";
import {
  filesIn,
  folderWith,
  isUnix,
  makeOld,
  sideFilesNamedBy,
  put,
  read,
  ROOT,
  scratch,
  session,
  subagentOf,
} from "../support/files";
import { program } from "../support/programs";
import { ask, inputImage, rollout, say, thread, THREAD_ID } from "../support/rollout";
import { call, HEALTHY, POISONED, reply, result, transcript, user } from "../support/transcript";

const output = (number) => `@SECRET${number} ${"words ".repeat(7000)}`;
const round = (number) => [...reply(call(`t${number}`)), user([result(`t${number}`, output(number))])];
const LONG = transcript(user("go"), ...[0, 1, 2, 3, 4, 5, 6, 7].map(round));
const FIT = { limits: { maxTokens: 60_000 } };

const holdingText = (folder) => filesIn(folder).filter((path) => read(folder, path).includes("@SECRET"));

function expectWhole(file) {
  expect(sideFilesNamedBy(file).length).toBeGreaterThan(0);
  expect(sideFilesNamedBy(file).filter((path) => !fs.existsSync(path))).toEqual([]);
}

async function shortened() {
  const it = session(LONG);
  await repairTranscript(it.file, FIT);
  return it;
}

/** Starts a repair and kills it just before its rename. Holding the file open for writing makes it wait there. */
async function killRepairOf(file, options) {
  const writer = fs.openSync(file, "a");
  const script = `require("threadmend").repairTranscript(process.argv[1], ${JSON.stringify(options)})`;
  const child = spawn(process.execPath, ["-e", script, file], { cwd: ROOT });
  const temporary = join(dirname(file), `.${basename(file)}.tmp-threadmend/new`);
  // The repair sets the new file's modification time only when that file is complete.
  const age = () => fs.statSync(temporary).mtimeMs - fs.statSync(file).mtimeMs;
  await vi.waitFor(() => expect(age()).toBeLessThan(2), { timeout: 20_000, interval: 5 });
  child.kill("SIGKILL");
  await once(child, "close");
  fs.closeSync(writer);
}

/** Makes the journals `days` old and triggers the cleanup. This needs a new process, because each cleans up hourly. */
function cleanUpAfter(days, folder, neighbour) {
  makeOld(folder, days);
  expect(threadmend(["repair", neighbour]).status).toBe(0);
}
/** Deletes a session and its folder, as its client does. */
function deleteSession(file) {
  for (const path of [file, file.replace(/\.jsonl$/, "")]) fs.rmSync(path, { recursive: true, force: true });
}
const journalsIn = (folder) => filesIn(folder).filter((path) => path.endsWith(".undo"));
const inAnotherProject = ({ configDir }) => put(join(configDir, "projects/-srv-other/other.jsonl"), HEALTHY);

describe("a side file", () => {
  test.each([
    ["empty", ""],
    ["short", output(0).slice(0, 900)],
    ["full of zeros", "\0".repeat(output(0).length)],
  ])("that was left %s is written again", async (_, left) => {
    const { file } = await shortened();
    const [first] = sideFilesNamedBy(file);
    await undoRepair(file);
    put(first, left);
    await repairTranscript(file, { ...FIT, undo: false });
    expect(read(first) === output(0)).toBe(true);
  });

  test("survives an undo, a discard and the cleanup, because a fork may refer to it", async () => {
    const it = await shortened();
    const fork = put(join(it.configDir, "projects/-srv-other/fork.jsonl"), read(it.file));
    await undoRepair(it.file);
    await repairTranscript(it.file, FIT);
    fs.rmSync(it.file);
    cleanUpAfter(400, it.configDir, inAnotherProject(it));
    await discardUndo(it.sessionId, { claudeDir: it.configDir });
    expectWhole(fork);
  });
});

describe.runIf(isUnix)("no text of a deleted session", () => {
  const RUNS = {
    "a repair": (file) => repairTranscript(file, FIT),
    "a killed repair": (file) => killRepairOf(file, FIT),
    "a killed repair with no journal": (file) => killRepairOf(file, { ...FIT, undo: false }),
  };

  test.each(Object.keys(RUNS))("remains after %s and a discard", async (name) => {
    const { configDir, file, sessionId } = session(LONG);
    await RUNS[name](file);
    deleteSession(file);
    expect(holdingText(configDir)).not.toEqual([]);
    await discardUndo(sessionId, { claudeDir: configDir });
    expect(filesIn(configDir)).toEqual([]);
  });

  test.each(["a repair", "a killed repair"])("remains after %s and the cleanup", async (name) => {
    const it = session(LONG);
    await RUNS[name](it.file);
    deleteSession(it.file);
    cleanUpAfter(31, it.configDir, inAnotherProject(it));
    expect(filesIn(it.configDir)).toEqual(["projects/-srv-other/other.jsonl"]);
  });

  test("remains after a killed repair of a rollout and a discard", async () => {
    const { codexHome, file } = thread(rollout(ask("@SECRET", inputImage(btoa("junk"))), say("a")));
    // An open writer would stop this repair at its start, so the test creates the leftover files itself.
    put(join(codexHome, "threadmend/codex", THREAD_ID, basename(file), "sessions/2026/12/20/unfinished"), "");
    put(join(dirname(file), `.${basename(file)}.threadmend.lock`), "");
    fs.renameSync(file, join(dirname(file), `.${basename(file)}.tmp-threadmend`));
    await discardUndo(THREAD_ID, { codexDir: codexHome });
    expect(holdingText(codexHome)).toEqual([]);
  });

  test("remains in a temporary file once another file in the folder has been rewritten", async () => {
    const folder = folderWith({ "a.jsonl": transcript(user("@SECRET")) + "{torn\n", "b.jsonl": POISONED });
    await killRepairOf(join(folder, "a.jsonl"), { undo: false });
    fs.rmSync(join(folder, "a.jsonl"));
    await repairTranscript(join(folder, "b.jsonl"), { undo: false });
    expect(filesIn(folder)).toEqual(["b.jsonl"]);
  });
});

describe("the cleanup", () => {
  async function repaired() {
    const it = session(POISONED);
    await repairTranscript(it.file);
    return it;
  }

  test("deletes a missing session's journals once they are 30 days old", async () => {
    const it = await repaired();
    fs.rmSync(it.file);
    cleanUpAfter(29.9, it.configDir, inAnotherProject(it));
    expect(journalsIn(it.configDir)).toHaveLength(1);
    cleanUpAfter(30.1, it.configDir, inAnotherProject(it));
    expect(filesIn(join(it.configDir, "threadmend"))).toEqual([]);
  });

  test("keeps the journals of a moved session, however old they are", async () => {
    const it = await repaired();
    fs.renameSync(dirname(it.file), join(it.configDir, "projects/-srv-moved"));
    cleanUpAfter(400, it.configDir, inAnotherProject(it));
    const moved = it.file.replace("-srv-demo", "-srv-moved");
    await undoRepair(moved);
    expect(read(moved)).toBe(POISONED);
  });

  test("keeps the journals of an archived thread", async () => {
    const { codexHome, file } = thread(rollout(ask("q", inputImage(btoa("junk"))), say("a")));
    await repairTranscript(file);
    fs.renameSync(file, put(join(codexHome, "archived_sessions", basename(file)), ""));
    cleanUpAfter(400, codexHome, thread(rollout(ask("q"), say("a")), { codexHome, id: crypto.randomUUID() }).file);
    expect(journalsIn(codexHome)).toHaveLength(1);
  });

  test.runIf(isUnix)("keeps the journals of a session behind a symlink to an unmounted drive", async () => {
    const it = await repaired();
    fs.rmSync(dirname(it.file), { recursive: true });
    fs.symlinkSync(join(scratch(), "not-mounted"), dirname(it.file));
    cleanUpAfter(400, it.configDir, inAnotherProject(it));
    expect(journalsIn(it.configDir)).toHaveLength(1);
  });

  test("deletes nothing if it finds no sessions at all", async () => {
    const it = await repaired();
    const unlisted = subagentOf(it, HEALTHY);
    fs.rmSync(it.file);
    cleanUpAfter(400, it.configDir, unlisted);
    expect(journalsIn(it.configDir)).toHaveLength(1);
  });

  test.each([0, 1, 2])(
    "still allows the undo of a file that was renamed and then repaired %i more times",
    async (count) => {
      const folder = folderWith({ "a.jsonl": POISONED, "other.jsonl": HEALTHY });
      const renamed = join(folder, "b.jsonl");
      await repairTranscript(join(folder, "a.jsonl"));
      fs.renameSync(join(folder, "a.jsonl"), renamed);
      for (let done = 0; done < count; done++) {
        fs.appendFileSync(renamed, "{torn\n");
        await repairTranscript(renamed);
      }
      cleanUpAfter(29, folder, join(folder, "other.jsonl"));
      for (let done = 0; done <= count; done++) await undoRepair(renamed);
      expect(read(renamed)).toBe(POISONED + "{torn\n".repeat(count));
    },
  );
});

test("discarding a copy in another project keeps the original's journals", async () => {
  const { file } = await shortened();
  expect(await discardUndo(put(file.replace("-srv-demo", "-srv-copy"), read(file)))).toEqual({ discarded: 0 });
  await undoRepair(file);
  expect(read(file) === LONG).toBe(true);
});

test("discarding a backup's journals keeps the session's journals", async () => {
  const { file } = await shortened();
  await discardUndo(put(`${file}.bak`, read(file)));
  await undoRepair(file);
  expect(read(file) === LONG).toBe(true);
});

describe.runIf(isUnix)("the temporary files of a killed repair", () => {
  test("are not staged by git", async () => {
    const { configDir, file } = session(LONG);
    put(join(configDir, ".gitignore"), "*.jsonl\n");
    await killRepairOf(file, FIT);
    expect(holdingText(configDir).length).toBeGreaterThan(3);
    const git = (...args) => execFileSync(program("git"), args, { cwd: configDir, encoding: "utf8", stdio: "pipe" });
    git("init");
    git("add", "-A");
    const staged = git("ls-files").split("\n");
    expect(holdingText(configDir).filter((path) => staged.includes(path))).toEqual([]);
  });

  test("are not carried back to a store", async () => {
    const [{ configDir, file }, store] = [session(`${transcript(user("@SECRET"))}{torn\n`), scratch()];
    await killRepairOf(file, {});
    carryBackSessionArtifacts(configDir, store);
    expect(filesIn(store)).toEqual([]);
  });

  test("are deleted by a discard, which keeps the session", async () => {
    const { configDir, file } = session(LONG);
    await killRepairOf(file, FIT);
    await discardUndo(file);
    expect(filesIn(configDir).filter((path) => !path.includes("tool-results"))).toHaveLength(1);
  });
});

describe.runIf(isUnix)("where only projects/ is writable", () => {
  const NOBODY = 65534;

  /** Runs `code` with a read-only config folder. Root can write anywhere, so it switches to another user. */
  function runConfined({ configDir }, code) {
    const isRoot = process.getuid() === 0;
    if (isRoot) execFileSync("chown", ["-R", `${NOBODY}:${NOBODY}`, join(configDir, "projects")]);
    const script = `const api = require("threadmend");
      if (${isRoot}) process.setgid(${NOBODY}), process.setuid(${NOBODY});
      ${code}`;
    fs.chmodSync(configDir, 0o555);
    const { status, stderr } = spawnSync(process.execPath, ["-e", script], { cwd: ROOT, encoding: "utf8" });
    fs.chmodSync(configDir, 0o755);
    expect([status, stderr]).toEqual([0, ""]);
  }
  const repairOf = (file) => `api.repairTranscript(${JSON.stringify(file)}, ${JSON.stringify(FIT)})`;

  test("a repair can be undone", () => {
    const it = session(LONG);
    runConfined(it, repairOf(it.file));
    expectWhole(it.file);
    runConfined(it, `api.undoRepair(${JSON.stringify(it.file)})`);
    expect([read(it.file) === LONG, journalsIn(it.configDir)]).toEqual([true, []]);
  });

  test("a deleted session's journals are discarded by its id", async () => {
    const it = session(LONG);
    runConfined(it, repairOf(it.file));
    deleteSession(it.file);
    await discardUndo(it.sessionId, { claudeDir: it.configDir });
    expect(filesIn(it.configDir)).toEqual([]);
  });

  test("a deleted session's journals expire during a repair in any project", () => {
    const it = session(LONG);
    const other = inAnotherProject(it);
    runConfined(it, repairOf(it.file));
    deleteSession(it.file);
    makeOld(it.configDir, 31);
    runConfined(it, repairOf(other));
    expect(holdingText(it.configDir)).toEqual([]);
  });
});
