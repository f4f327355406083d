// Tests `recoverSession` against a fake client and endpoint.
import { appendFileSync } from "node:fs";
import { discardUndo, recoverSession, repairSession, scrubPoisonedTranscript, undoSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { read, session, subagentOf } from "../support/files";
import {
  ask,
  functionCall,
  itemsOf,
  numbered,
  output,
  reasoning,
  apiError,
  rollout,
  say,
  thread,
} from "../support/rollout";
import {
  appendRecords,
  call,
  MISLABELLED,
  POISONED,
  recordsOf,
  reply,
  result,
  savedError,
  thinking,
  transcript,
  user,
} from "../support/transcript";

const UNKNOWN = "API Error: 400 Request rejected (code 7)";
const OUTAGE = "API Error: 529 Overloaded";
/** Returns the record that a client saves for `error`. */
function saved(error, more?) {
  const record = savedError("", more);
  record.message.content[0].text = error;
  return record;
}

const WORK = [user("@Q1"), reply(thinking(), call("a")), user([result("a", "@R1")]), reply("@A1"), user("@Q2")];
const STUCK = transcript(...WORK, saved(UNKNOWN));

/** Returns a fake `retry`. It asks `answer` for this attempt's error, and saves that error or else a reply. */
function client(file, answer) {
  let attempts = 0;
  return async () => {
    const error = answer(read(file), ++attempts);
    appendRecords(file, user("Go on."), error ? saved(error) : reply("@done"));
    return error;
  };
}

const rulesOf = ({ findings }) => findings.map(({ rule }) => rule);
const rejectsCalls = (content) => (content.includes('"tool_use"') ? UNKNOWN : undefined);

describe("a recovery that works", () => {
  test("runs the rules first", async () => {
    const { file } = session(POISONED);
    const retry = client(file, (content) => (content.includes("image/png") ? UNKNOWN : undefined));
    const recovery = await recoverSession(file, { error: UNKNOWN, retry });
    expect([recovery.recovered, recovery.attempts, rulesOf(recovery)]).toEqual([true, 1, ["image-type"]]);
  });

  test("changes nothing if the error was temporary", async () => {
    const { file } = session(STUCK);
    const recovery = await recoverSession(file, { error: UNKNOWN, retry: async () => {} });
    expect([recovery, read(file)]).toEqual([{ recovered: true, attempts: 1, findings: [] }, STUCK]);
  });

  test("stops at the first step that helps, and one undo reverts all its steps", async () => {
    const { file } = session(STUCK);
    const recovery = await recoverSession(file, { error: UNKNOWN, retry: client(file, rejectsCalls) });
    expect(recovery).toMatchObject({ recovered: true, attempts: 3 });
    expect(read(file)).toMatch(/@Q1.*@R1.*@A1.*@Q2/s);
    expect((await undoSession(file)).remaining).toBe(0);
    expect(read(file).startsWith(STUCK)).toBe(true);
  });

  test("works with a client that does not save its errors", async () => {
    const { file } = session(transcript(...WORK));
    const retry = async () => (rejectsCalls(read(file)) ? new Error(UNKNOWN) : undefined);
    expect(await recoverSession(file, { error: UNKNOWN, retry })).toMatchObject({ recovered: true, attempts: 3 });
  });
});

describe("a recovery that fails undoes all its changes", () => {
  test.each([
    ["when no step is left", () => UNKNOWN, UNKNOWN],
    ["at an outage", (_, attempt) => (attempt < 3 ? UNKNOWN : OUTAGE), OUTAGE],
    [
      "when a stream is dropped",
      (_, attempt) => (attempt < 3 ? UNKNOWN : "API Error: terminated"),
      "API Error: terminated",
    ],
    ["when the connection fails", (_, attempt) => (attempt < 3 ? UNKNOWN : "Connection error."), "Connection error."],
  ])("%s", async (name, answer, error) => {
    const { file } = session(STUCK);
    const recovery = await recoverSession(file, { error: UNKNOWN, retry: client(file, answer) });
    expect(recovery).toEqual({ recovered: false, attempts: error === UNKNOWN ? 4 : 3, findings: [], error });
    expect(read(file).startsWith(STUCK)).toBe(true);
    await expect(undoSession(file)).rejects.toMatchObject({ code: "ERR_NOTHING_TO_UNDO" });
  });

  test("in a subagent's transcript too, but keeps an earlier repair", async () => {
    const it = session(transcript(user([MISLABELLED]), reply("seen"), ...WORK));
    await repairSession(it.file);
    const before = read(it.file);
    const subagent = subagentOf(it, POISONED);
    await recoverSession(it.file, { error: UNKNOWN, retry: client(it.file, () => UNKNOWN) });
    expect([read(it.file).startsWith(before), read(subagent)]).toEqual([true, POISONED]);
    expect(await discardUndo(it.file)).toEqual({ discarded: 1 });
  });

  test("even if the host runs a scrub before each retry", async () => {
    const it = session(STUCK);
    const resume = client(it.file, () => UNKNOWN);
    async function retry() {
      appendRecords(it.file, user([MISLABELLED]));
      await scrubPoisonedTranscript({ configDir: it.configDir, sessionId: it.sessionId });
      return resume();
    }
    expect((await recoverSession(it.file, { error: UNKNOWN, retry })).recovered).toBe(false);
    expect(read(it.file).startsWith(STUCK)).toBe(true);
  });

  test("if `retry` throws, or the call is aborted", async () => {
    const { file } = session(POISONED);
    const retry = () => Promise.reject(new Error("host bug"));
    await expect(recoverSession(file, { error: UNKNOWN, retry })).rejects.toThrow("host bug");
    expect(read(file)).toBe(POISONED);

    const stop = new AbortController();
    const abort = async () => stop.abort();
    const aborted = recoverSession(file, { error: UNKNOWN, retry: abort, signal: stop.signal });
    await expect(aborted).rejects.toMatchObject({ name: "AbortError" });
    expect(read(file)).toBe(POISONED);
  });

  test("in a Codex thread", async () => {
    const items = [ask("q"), reasoning(), functionCall("call_1"), output("call_1"), say("a"), ask("more")];
    const content = rollout(...items, apiError("code 7"));
    const { file } = thread(content);
    const seen = new Set();
    async function retry() {
      seen.add(JSON.stringify(itemsOf(read(file))));
      const next = recordsOf(read(file)).at(-1).ordinal + 1;
      appendFileSync(file, numbered(next, apiError("code 7")));
      return "400 code 7";
    }
    expect((await recoverSession(file, { retry })).recovered).toBe(false);
    expect(seen.size).toBeGreaterThan(2);
    expect([read(file).startsWith(content), itemsOf(read(file))]).toEqual([true, items]);
  });
});

test("an outage is not retried, even if only the saved error shows that it is one", async () => {
  const limit = "You've hit your limit · resets 3pm";
  const content = transcript(...WORK, saved(limit, { error: "rate_limit" }));
  const { file } = session(content);
  for (const error of [OUTAGE, limit]) {
    const recovery = await recoverSession(file, { error, retry: async () => expect.unreachable() });
    expect(recovery).toEqual({ recovered: false, attempts: 0, findings: [], error });
  }
  await repairSession(file, { error: limit, lastResort: true });
  expect(read(file)).toBe(content);
});

test("a change is kept if a reply followed it, and a later error is first retried without changes", async () => {
  const { file } = session(POISONED);
  const contents = [];
  async function retry() {
    contents.push(read(file));
    if (contents.length === 2) appendRecords(file, reply(thinking(), call("b")), user([result("b")]));
    appendRecords(file, saved(UNKNOWN));
    return contents.length < 4 ? UNKNOWN : OUTAGE;
  }
  const recovery = await recoverSession(file, { error: UNKNOWN, retry });
  expect([recovery.recovered, rulesOf(recovery)]).toEqual([false, ["image-type"]]);
  expect(contents.map((content) => content.includes('"thinking"'))).toEqual([false, false, true, false]);
  expect(read(file)).toMatch(/image\/jpeg.*"thinking"/s);
});

test("an error that is not clearly a rejection gets one retry without changes, and no last resort", async () => {
  const { file } = session(transcript(...WORK));
  const error = "stream disconnected before completion";
  const recovery = await recoverSession(file, {
    error,
    retry: client(file, (_, attempt) => (attempt < 3 ? error : undefined)),
  });
  expect(recovery).toEqual({ recovered: false, attempts: 1, findings: [], error });
});

test("an error that the client saved counts, even if `retry` misses it", async () => {
  const { file } = session(STUCK);
  const resume = client(file, () => UNKNOWN);
  const recovery = await recoverSession(file, { retry: async () => void (await resume()) });
  expect(recovery).toMatchObject({ recovered: false, findings: [], error: UNKNOWN });
  expect(read(file).startsWith(STUCK)).toBe(true);
});

test("a recovery stops after eight retries", async () => {
  const { file } = session(STUCK);
  async function retry() {
    appendRecords(file, reply("partly"), user("more"), saved(UNKNOWN));
    return UNKNOWN;
  }
  expect(await recoverSession(file, { error: UNKNOWN, retry })).toMatchObject({ recovered: false, attempts: 8 });
});

test("`lastResort: false` stops a recovery after the retry without changes", async () => {
  const { file } = session(STUCK);
  const recovery = await recoverSession(file, { error: UNKNOWN, retry: client(file, rejectsCalls), lastResort: false });
  expect(recovery).toMatchObject({ recovered: false, attempts: 1 });
});

test.each([{ undo: false }, { dryRun: true }, { retry: undefined }])("%j is a TypeError", async (options: any) => {
  await expect(recoverSession(session(STUCK).file, { retry: async () => {}, ...options })).rejects.toThrow(TypeError);
});
