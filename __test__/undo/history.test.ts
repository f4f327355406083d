// Tests how the undo command lists and reverts operations across all sessions.
import fs from "node:fs";
import { join } from "node:path";
import { repairSession } from "threadmend";
import { expect, test } from "vitest";
import { sessionIn, threadmend } from "../support/cli";
import { markAsOpen, contentsOf, put, read, scratch, subagentOf } from "../support/files";
import { ask, header, inputImage, numbered, rollout, say, thread } from "../support/rollout";
import { HEALTHY, POISONED, reply, savedError, transcript, user } from "../support/transcript";

/** Creates a config folder with one broken session in each of `count` projects. */
function broken(count) {
  const configDir = scratch();
  const sessions = Array.from({ length: count }, () => {
    const cwd = scratch();
    const it = sessionIn(cwd, POISONED, { configDir, sessionId: crypto.randomUUID() });
    return { ...it, cwd, original: read(it.file) };
  });
  return { configDir, codexHome: scratch(), sessions };
}

const areOriginal = ({ sessions }) => sessions.map(({ file, original }) => read(file).startsWith(original));
const historyOf = (home, ...args) =>
  JSON.parse(threadmend(["undo", "--list", "--json", ...args], home).stdout).operations;

test("undo goes back through the operations of all projects, and prints what it undid", async () => {
  const home = broken(2);
  for (const { file } of home.sessions) await repairSession(file);
  const { stdout } = threadmend(["undo"], { ...home, cwd: home.sessions[0].cwd });
  expect(stdout).toContain(
    `Undid the repair of 1 session, made just now:\n  ${home.sessions[1].sessionId} (claude)\n    Title: "look`,
  );
  expect(areOriginal(home)).toEqual([false, true]);
  threadmend(["undo"], home);
  expect([areOriginal(home), threadmend(["undo"], home).status]).toEqual([[true, true], 2]);
});

test("--cwd and an id narrow the history", async () => {
  const home = broken(2);
  const [first] = home.sessions;
  for (const { file } of home.sessions) await repairSession(file);
  for (const args of [["--cwd", first.cwd], [first.sessionId]])
    expect(historyOf(home, ...args)).toMatchObject([{ kind: "repair", sessions: [{ id: first.sessionId }] }]);
  threadmend(["undo", "--cwd", first.cwd], home);
  expect(areOriginal(home)).toEqual([true, false]);
});

test("--list and --dry-run change nothing, even in an open session", async () => {
  const home = broken(1);
  await repairSession(home.sessions[0].file);
  markAsOpen(home.sessions[0]);
  const before = contentsOf(home.configDir);
  for (const args of [["--list"], ["--dry-run"], ["--dry-run", home.sessions[0].sessionId]])
    expect(threadmend(["undo", ...args], home)).toMatchObject({
      status: 0,
      stdout: expect.stringContaining(home.sessions[0].sessionId),
    });
  expect(contentsOf(home.configDir)).toEqual(before);
});

test("repair --all is one operation over both agents, and leaves untidy sessions alone", () => {
  const home = broken(3);
  subagentOf(home.sessions[0], POISONED);
  thread(rollout(ask("q", inputImage(btoa("junk"))), say("a")), home);
  const untidy = sessionIn("/srv/untidy", HEALTHY.trimEnd(), home);
  const before = [contentsOf(home.configDir), contentsOf(home.codexHome)];
  expect(threadmend(["repair", "--all"], home).stdout).toContain("To undo all: threadmend undo");
  expect([historyOf(home).map(({ sessions }) => sessions.length), read(untidy.file).at(-1)]).toEqual([[4], "}"]);
  expect(threadmend(["undo"], home).status).toBe(0);
  expect([contentsOf(home.configDir), contentsOf(home.codexHome)]).toEqual(before);
});

test("one session of an operation can be undone by its id", () => {
  const home = broken(2);
  threadmend(["repair", "--all"], home);
  threadmend(["undo", home.sessions[0].sessionId], home);
  expect([areOriginal(home), historyOf(home)[0].sessions.length]).toEqual([[true, false], 1]);
});

test.each([
  ["a reply", reply("it works"), 2],
  ["only another error", savedError("no"), 0],
])("with no id, after %s in one of the sessions, undo exits with the right status", (_, record, status) => {
  const home = broken(2);
  threadmend(["repair", "--all"], home);
  fs.appendFileSync(home.sessions[1].file, transcript(user("more"), record));
  expect([threadmend(["undo"], home).status, areOriginal(home)]).toEqual([status, [status === 0, status === 0]]);
});

test("a later reply blocks an undo with no id, even if the repair changed only a subagent", async () => {
  const it = sessionIn(scratch(), HEALTHY);
  subagentOf(it, POISONED);
  await repairSession(it.file);
  fs.appendFileSync(it.file, transcript(user("more"), reply("it works")));
  expect(threadmend(["undo"], it)).toMatchObject({ status: 2, stderr: expect.stringContaining(it.sessionId) });
  expect(threadmend(["undo", it.sessionId], it).status).toBe(0);
});

test("a session that was restored from a backup is dropped from the history", () => {
  const home = broken(2);
  threadmend(["repair", "--all"], home);
  fs.writeFileSync(home.sessions[1].file, home.sessions[1].original);
  expect(historyOf(home)).toMatchObject([{ sessions: [{ id: home.sessions[0].sessionId }] }]);
  expect([threadmend(["undo"], home).status, areOriginal(home), historyOf(home)]).toEqual([0, [true, true], []]);
});

test("a reply in a fork blocks an undo of its parent's repair with no id", async () => {
  const parent = thread(rollout(ask("q", inputImage(btoa("junk"))), say("a")));
  await repairSession(parent.file);
  const id = crypto.randomUUID();
  const base = { thread_id: parent.id, end_ordinal_exclusive: 3, end_byte_offset: fs.statSync(parent.file).size };
  thread(numbered(3, header({ id, history_base: base }), ask("more"), say("it works")), { ...parent, id });
  expect(threadmend(["undo"], parent)).toMatchObject({ status: 2, stderr: expect.stringContaining(id) });
});

test("a deleted session, and another session's damaged record, do not stop an undo", async () => {
  const home = broken(2);
  for (const { file } of home.sessions) await repairSession(file);
  fs.rmSync(home.sessions.pop().file);
  put(join(home.configDir, "threadmend/moves/99999999999999.other.moved"), "{");
  expect([threadmend(["undo"], home).status, areOriginal(home)]).toEqual([0, [true]]);
});
