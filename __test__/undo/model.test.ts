// Runs random sequences of client and user actions on sessions, and compares the outcome with a model that tracks only
// what the client wrote.
import fs from "node:fs";
import { dirname, join } from "node:path";
import { discardUndo, repairSession, revealSession, scrubPoisonedTranscript, undoSession } from "threadmend";
import { expect, test } from "vitest";
import { seeded } from "../../bench/corpus.mjs";
import { sessionIn } from "../support/cli";
import { isUnix, sideFilesNamedBy, put, read, scratch, SESSION_ID } from "../support/files";
import {
  call,
  GARBAGE,
  HEALTHY,
  MISLABELLED,
  recordsOf,
  reply,
  result,
  savedError,
  text,
  thinking,
  toLines,
  user,
} from "../support/transcript";

const STEPS = 30;
const ERRORS = [
  "prompt is too long: 215000 tokens > 200000 maximum",
  "messages.1.content.0: Invalid `signature` in `thinking` block",
  "something new",
];

/** Appends records as a client does, after the last record that is in the file now. */
function append(session, ...records) {
  let parentUuid = recordsOf(read(session.file)).findLast(({ uuid }) => uuid).uuid;
  const chained = records.flat().map((record) => {
    const linked = { parentUuid, uuid: crypto.randomUUID(), sessionId: session.id, ...record };
    parentUuid = linked.uuid;
    return linked;
  });
  fs.appendFileSync(session.file, toLines(chained));
  session.written += toLines(chained);
}

/** Returns whether there was something to undo. */
async function undo(session) {
  try {
    session.file = (await undoSession(session.file)).filePath;
    return true;
  } catch (error) {
    if (error.code !== "ERR_NOTHING_TO_UNDO") throw error;
    return false;
  }
}

/** Starts tracking a session. Undoing everything must restore the content `written` at the path `origin`. */
const tracked = (id, file) => ({ id, file, origin: file, written: read(file) });

function actionsIn({ configDir, folders, sessions, pick }) {
  return {
    append(session) {
      const id = `t${session.written.length}`;
      const block = pick([text("plain"), MISLABELLED, GARBAGE]);
      append(
        session,
        user([text("go"), block]),
        reply(thinking(), call(id)),
        user([result(id, `${id} `.repeat(6000))]),
        reply("done"),
      );
    },
    error: (session) => append(session, user("more"), savedError(pick(ERRORS))),
    scrub: ({ id }) => scrubPoisonedTranscript({ configDir, sessionId: id }),
    repair: ({ file }) => repairSession(file, pick([{}, { limits: { maxTokens: 25_000 } }])),
    lastResort: ({ file }) => repairSession(file, { lastResort: true, error: "API Error: 400 something new" }),
    fork(session) {
      const id = crypto.randomUUID();
      const copy = read(session.file).replaceAll(`"sessionId":"${session.id}"`, `"sessionId":"${id}"`);
      sessions.push(tracked(id, put(join(dirname(session.file), `${id}.jsonl`), copy)));
    },
    async reveal(session) {
      session.file = (await revealSession(session.file, { cwd: pick(folders) })).filePath;
    },
    undo,
    async discard(session) {
      await discardUndo(session.id, { claudeDir: configDir });
      Object.assign(session, tracked(session.id, session.file));
    },
  };
}

const WEIGHTS = { append: 4, error: 2, scrub: 1, repair: 3, lastResort: 2, fork: 1, reveal: 2, undo: 3, discard: 1 };
const NAMES = Object.entries(WEIGHTS).flatMap(([name, weight]) => Array(weight).fill(name));
const SEEDS = Array.from({ length: Number(process.env.THREADMEND_SEEDS ?? 12) }, (_, index) => index + 1);

// Some Windows accounts may not create the symlinks that keep moved files reachable.
test.runIf(isUnix).each(SEEDS)(
  "seed %i: no placeholder names a missing file, and undoing everything restores the bytes",
  async (seed) => {
    const random = seeded(seed);
    const pick = (items) => items[Math.floor(random() * items.length)];
    const folders = [scratch(), scratch(), scratch()];
    const { configDir, file } = sessionIn(folders[0], HEALTHY);
    const sessions = [tracked(SESSION_ID, file)];
    const actions = actionsIn({ configDir, folders, sessions, pick });
    const done = [];
    const missing = () =>
      sessions.flatMap((session) => sideFilesNamedBy(session.file)).filter((path) => !fs.existsSync(path));

    for (let step = 0; step < STEPS; step++) {
      const [name, session] = [pick(NAMES), pick(sessions)];
      done.push(`${name}(${sessions.indexOf(session)})`);
      await actions[name](session);
      expect(missing(), done.join(" ")).toEqual([]);
    }
    for (const session of sessions) {
      while (await undo(session)) expect(missing(), done.join(" ")).toEqual([]);
      expect([session.file, read(session.file) === session.written], done.join(" ")).toEqual([session.origin, true]);
    }
  },
);
