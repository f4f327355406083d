// Tests undoRepair, and where its journals are stored.
import fs from "node:fs";
import { dirname, join } from "node:path";
import { repairTranscript, scrubPoisonedTranscript, undoRepair } from "threadmend";
import { describe, expect, test } from "vitest";
import { filesIn, folderWith, isUnix, read, session, SESSION_ID } from "../support/files";
import { HEALTHY, MISLABELLED, POISONED, text, transcript, user } from "../support/transcript";

const JOURNAL = `threadmend/claude/${SESSION_ID}/${SESSION_ID}.jsonl/projects/-srv-demo/000001.undo`;
const IGNORE_FILE = JOURNAL.replace("000001.undo", ".gitignore");
const LATER = '{"type":"mode","sessionId":"s"}\n';

async function repairedSession(content = POISONED) {
  const it = session(content);
  await repairTranscript(it.file);
  return it;
}

test("undoes one repair at a time, and keeps lines that were appended since", async () => {
  const original = transcript(user([text(""), MISLABELLED]));
  const it = session(original);
  await scrubPoisonedTranscript(it);
  const scrubbed = read(it.file);
  await repairTranscript(it.file);
  fs.appendFileSync(it.file, LATER);

  expect([await undoRepair(it.file), read(it.file)]).toEqual([{ filePath: it.file, remaining: 1 }, scrubbed + LATER]);
  expect([await undoRepair(it.file), read(it.file)]).toEqual([{ filePath: it.file, remaining: 0 }, original + LATER]);
  await expect(undoRepair(it.file)).rejects.toMatchObject({ code: "ERR_NOTHING_TO_UNDO" });
  expect(filesIn(it.configDir)).toHaveLength(1);
});

test("a later turn is not joined to a torn line that the undo restores", async () => {
  const { file } = await repairedSession(`${POISONED}{"torn`);
  fs.appendFileSync(file, LATER);
  await undoRepair(file);
  expect(read(file)).toBe(`${POISONED}{"torn\n${LATER}`);
});

test("fails if the repaired part of the file has changed", async () => {
  const { file } = await repairedSession();
  const edited = read(file).replace("look", "LOOK");
  fs.writeFileSync(file, edited);
  await expect(undoRepair(file)).rejects.toMatchObject({ code: "ERR_UNDO_CONFLICT" });
  expect(read(file)).toBe(edited);
});

test("rejects a damaged journal", async () => {
  const { configDir, file } = await repairedSession();
  fs.writeFileSync(join(configDir, JOURNAL), fs.readFileSync(join(configDir, JOURNAL)).fill(7, 44, 45));
  await expect(undoRepair(file)).rejects.toMatchObject({ code: "ERR_BAD_JOURNAL" });
});

test("the journal is private, and outside projects/", async () => {
  const { configDir } = await repairedSession();
  expect(filesIn(configDir)).toEqual([`projects/-srv-demo/${SESSION_ID}.jsonl`, IGNORE_FILE, JOURNAL]);
  if (isUnix)
    expect([JOURNAL, "threadmend"].map((path) => fs.statSync(join(configDir, path)).mode & 0o777)).toEqual([
      0o600, 0o700,
    ]);
});

test("a file outside a config folder has its journal beside it until it is undone", async () => {
  const folder = folderWith({ "copy.jsonl": POISONED });
  await repairTranscript(join(folder, "copy.jsonl"));
  expect(filesIn(folder)).toEqual([
    ".threadmend-undo/copy.jsonl/.gitignore",
    ".threadmend-undo/copy.jsonl/000001.undo",
    "copy.jsonl",
  ]);
  await undoRepair(join(folder, "copy.jsonl"));
  expect(fs.readdirSync(folder)).toEqual(["copy.jsonl"]);
});

describe("when a project folder is renamed", () => {
  async function moved() {
    const { configDir, file } = await repairedSession();
    fs.renameSync(dirname(file), join(configDir, "projects/-srv-moved"));
    return { configDir, file: file.replace("-srv-demo", "-srv-moved") };
  }

  test("the repair can still be undone", async () => {
    const { configDir, file } = await moved();
    await undoRepair(file);
    expect([read(file), fs.readdirSync(join(configDir, "threadmend/claude"))]).toEqual([POISONED, []]);
  });

  test("a new repair adds to the old journals", async () => {
    const { file } = await moved();
    fs.appendFileSync(file, '{"torn\n');
    await repairTranscript(file);
    expect([(await undoRepair(file)).remaining, (await undoRepair(file)).remaining]).toEqual([1, 0]);
    expect(read(file)).toBe(`${POISONED}{"torn\n`);
  });

  test("another conversation with the same id does not inherit the journals", async () => {
    const { configDir, file } = await moved();
    fs.writeFileSync(file, HEALTHY);
    await expect(undoRepair(file)).rejects.toMatchObject({ code: "ERR_UNDO_CONFLICT" });
    // The journal is kept, because its own conversation may still come back.
    expect([read(file), filesIn(configDir)]).toEqual([HEALTHY, expect.arrayContaining([JOURNAL])]);
  });
});

test("undoRepair rejects dryRun instead of ignoring it", async () => {
  const { file } = await repairedSession();
  await expect(undoRepair(file, { dryRun: true })).rejects.toThrow(TypeError);
  expect(read(file)).not.toBe(POISONED);
});

test("a repair that was reverted by hand does not block the undo of earlier ones", async () => {
  const { file } = await repairedSession();
  fs.appendFileSync(file, "{torn\n");
  await repairTranscript(file);
  fs.appendFileSync(file, transcript(user([MISLABELLED], { uuid: "u3", parentUuid: "u2" })));
  const backup = read(file);
  await repairTranscript(file);
  fs.writeFileSync(file, backup);
  expect([(await undoRepair(file)).remaining, (await undoRepair(file)).remaining]).toEqual([1, 0]);
  expect(read(file).startsWith(`${POISONED}{torn\n`)).toBe(true);
});
