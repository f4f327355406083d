// Checks that the journals and marks written by earlier releases still work.
import fs from "node:fs";
import { join } from "node:path";
import { discardUndo, repairSession, undoRepair, undoSession } from "threadmend";
import { expect, test } from "vitest";
import { threadmend } from "../support/cli";
import { contentsOf, filesIn, FIXTURES, read, scratch, SESSION_ID } from "../support/files";

const transcriptsIn = (folder) => Object.entries(contentsOf(folder)).filter(([path]) => path.endsWith(".jsonl"));

function copyOf(fixture) {
  const folder = scratch();
  fs.cpSync(join(FIXTURES, fixture), folder, { recursive: true, preserveTimestamps: false });
  const [claudeDir, codexDir] = [join(folder, "config"), join(folder, "codex")];
  return { folder, homes: { claudeDir, codexDir }, env: { configDir: claudeDir, codexHome: codexDir } };
}

test("a format 1 journal next to its file is undone", async () => {
  const { folder } = copyOf("undo-v1");
  await undoRepair(join(folder, "session.jsonl"));
  expect(read(folder, "session.jsonl")).toBe(read(folder, "original.jsonl"));
});

test.each([
  ["undo-v2", [SESSION_ID, "33333333"]],
  ["undo-v3", [SESSION_ID, SESSION_ID, "44444444", "33333333"]],
])("%s is undone session by session", async (fixture, ids) => {
  const { folder, homes } = copyOf(`${fixture}/stored`);
  for (const id of ids) await undoSession(id, homes);
  expect(transcriptsIn(folder)).toEqual(transcriptsIn(join(FIXTURES, fixture, "original")));
  expect(filesIn(folder).filter((path) => path.includes("threadmend/"))).toEqual([]);
});

test("the operations of an earlier release are in the history", () => {
  const { operations } = JSON.parse(threadmend(["undo", "--list", "--json"], copyOf("undo-v3/stored").env).stdout);
  expect(operations.map(({ kind, sessions }) => `${kind} ${sessions[0].id[0]}`).sort()).toEqual([
    "repair 1",
    "repair 3",
    "repair 4",
    "reveal 1",
  ]);
});

test("errors that release 4a4bf2b marked as handled stay handled", async () => {
  const { homes } = copyOf("undo-v3/stored");
  for (const id of [SESSION_ID, "44444444", "33333333"])
    expect((await repairSession(id, { ...homes, dryRun: true })).state).toBe("healthy");
});

test("a reveal that an earlier release left pending is undone", async () => {
  const { folder, homes } = copyOf("undo-v3/stored");
  const record = join(
    folder,
    filesIn(folder).find((path) => path.endsWith(".moved")),
  );
  fs.renameSync(record, record.replace(/moved$/, "pending"));
  expect((await undoSession(SESSION_ID, homes)).filePath).toBe(
    join(homes.claudeDir, "projects/-srv-demo", `${SESSION_ID}.jsonl`),
  );
});

test("journals in the old places are discarded", async () => {
  const { folder, homes } = copyOf("undo-v3/stored");
  for (const id of [SESSION_ID, "44444444", "33333333"]) await discardUndo(id, homes);
  expect(filesIn(folder).filter((path) => path.includes("threadmend/"))).toEqual([]);
});
