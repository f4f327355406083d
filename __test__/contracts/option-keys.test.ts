// Checks that a function throws, and writes nothing, when it is given an option that it would ignore.
import * as api from "threadmend";
import { expect, test } from "vitest";
import { contentsOf, session, SESSION_ID } from "../support/files";
import { POISONED } from "../support/transcript";

const sessionManager = { create: async () => ({ id: "s", path: "p" }), appendEntry() {}, updateLeaf() {} };

const OWN = {
  repairTranscript: (it, more) => api.repairTranscript(it.file, more),
  repairSession: (it, more) => api.repairSession(it.file, more),
  repairMessages: (_, more) => api.repairMessages([], more),
  healingSessionStore: async (_, more) => api.healingSessionStore({ load: async () => null }, more),
  findSession: (it, more) => api.findSession(it.file, more),
  revealSession: (it, more) => api.revealSession(it.file, { cwd: it.configDir, ...more }),
  undoRepair: (it, more) => api.undoRepair(it.file, more),
  undoSession: (it, more) => api.undoSession(it.file, more),
  discardUndo: (it, more) => api.discardUndo(it.file, more),
  listSessions: (it, more) => api.listSessions({ claudeDir: it.configDir, ...more }),
  readForeignTranscript: (it, more) => api.readForeignTranscript(it.file, more),
  convertSession: (it, more) =>
    api.convertSession(it.file, { to: "claude", claudeDir: it.configDir, cwd: it.configDir, ...more }),
};

/** These functions accept an object that has extra keys of the caller's own. */
const LENIENT = {
  scrubPoisonedTranscript: (it, more) => api.scrubPoisonedTranscript({ ...it, ...more }),
  importForeignSession: (it, more) =>
    api.importForeignSession({ filePath: it.file, sessionManager, provider: "p", model: "m", ...more }),
  dedupImages: async (_, more) => api.dedupImages([], more),
  "a session's query": (it, more) => api.repairSession({ filePath: it.file, ...more }),
};

async function expectRejected(call, key) {
  const it = session(POISONED);
  const before = contentsOf(it.configDir);
  const error = await call(it, { [key]: true }).catch((failure) => failure);
  expect(error).toBeInstanceOf(TypeError);
  expect([error.code, error.message.split(" ")[0]]).toEqual(["ERR_INVALID_ARG_VALUE", key]);
  expect(contentsOf(it.configDir)).toEqual(before);
}

test.each(Object.entries(OWN))("%s rejects any key that it does not know", async (_, call) => {
  for (const key of ["dryrun", "thorough", "colour"]) await expectRejected(call, key);
});

test.each(Object.entries(LENIENT))("%s rejects only another function's option", async (_, call) => {
  for (const key of ["dryRun", "dry_run", "lastResort", "force"]) await expectRejected(call, key);
  await expect(call(session(POISONED), { colour: "red", cwd: "/srv", dryRun: undefined })).resolves.toBeDefined();
});

test("the message names the option that was meant", async () => {
  await expect(api.repairSession(SESSION_ID, { dryrun: true })).rejects.toThrow("dryrun must be passed as dryRun");
  await expect(api.repairSession(SESSION_ID, { configDir: "a" })).rejects.toThrow("must be passed as claudeDir");
});
