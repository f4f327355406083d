// Benchmarks reading one opencode session from a database that holds nothing else, and from a 2 GB database.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { listSessions, readForeignTranscript } from "threadmend";
import { inChild, peakMemory } from "./child.mjs";
import { figure, median, row, time } from "./measure.mjs";

const MESSAGES = 400;

/** Returns SQL that creates interleaved sessions of 2 MB, and then the events that make up most of a real file. */
const script = (sessions: number, events: number): string => `
  CREATE TABLE session (id TEXT PRIMARY KEY, directory TEXT, title TEXT, time_updated INTEGER);
  CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, data TEXT);
  CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT, data TEXT);
  CREATE TABLE event (data BLOB);
  CREATE INDEX message_by_session ON message (session_id, time_created, id);
  CREATE INDEX part_by_message ON part (message_id, id);
  CREATE TEMP TABLE counter AS WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up LIMIT 200000) SELECT n FROM up;
  INSERT INTO session SELECT 'ses_' || n, '/srv/demo', 'Title', n FROM counter LIMIT ${sessions};
  INSERT INTO message
    SELECT 'msg_' || n, 'ses_' || (n % ${sessions}), n, json_object('role', iif(n / ${sessions} % 2, 'assistant', 'user'))
    FROM counter LIMIT ${sessions * MESSAGES};
  INSERT INTO part SELECT id, id, json_object('type', 'text', 'text', hex(zeroblob(2500))) FROM message;
  INSERT INTO event SELECT zeroblob(10000) FROM counter LIMIT ${events};
  PRAGMA journal_mode = wal;`;

/** Creates the database with Python, because Node 20 has no built-in SQLite. */
function create(file: string, sql: string): void {
  const program = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())";
  execFileSync("python3", ["-c", program, file], { input: sql });
  execFileSync("sync");
}

async function medianTime(work: () => unknown): Promise<number> {
  const times = [];
  for (let round = 0; round < 7; round++) times.push(await time(work));
  return median(times);
}

export async function readOne(file: string): Promise<{ ms: number; megabytes: number }> {
  const read = async (): Promise<void> =>
    assert.equal(
      (await readForeignTranscript(file, { format: "opencode", sessionId: "ses_0" })).messages.length,
      MESSAGES,
    );
  await read();
  return { megabytes: peakMemory(), ms: await medianTime(read) };
}

export async function database(folder: string): Promise<void> {
  const file = join(folder, "opencode.db");
  for (const [sessions, events] of [
    [1, 0],
    [400, 120_000],
  ] as const) {
    create(file, script(sessions, events));
    const size = `${figure(fs.statSync(file).size / 1e6)} MB`;
    const { ms, megabytes } = await inChild(import.meta.url, readOne, [file]);
    row(
      `Read a 2 MB opencode session from a database of ${size}`,
      `${figure(ms)} ms, ${figure(megabytes)} MB peak`,
      "",
      "",
    );
    const list = async (): Promise<void> =>
      assert.equal((await listSessions({ format: "opencode", opencodeDir: folder })).length, sessions);
    if (sessions > 1) row(`List its ${sessions} sessions`, `${figure(await medianTime(list))} ms`, "", "");
    for (const suffix of ["", "-wal", "-shm"]) fs.rmSync(file + suffix, { force: true });
  }
}
