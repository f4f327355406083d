// Benchmarks repairs of a conversation that a host holds in memory.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { healingSessionStore, repairMessages } from "threadmend";
import { writeTranscript } from "./corpus.mjs";
import { compare, longestStall } from "./measure.mjs";

const STORE_ENTRIES = 40_000;

interface StoredEntry {
  message?: { role: "user" | "assistant"; content: string | object[] };
}

function storedEntries(folder: string, megabytes: number): StoredEntry[] {
  const file = join(folder, "entries.jsonl");
  writeTranscript(file, { kind: "text", megabytes });
  return fs
    .readFileSync(file, "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}

export async function store(folder: string): Promise<void> {
  const all = storedEntries(folder, 125);
  // End on a prompt, so that no call is left without its result.
  const end = all.findIndex(({ message }, index) => index >= STORE_ENTRIES && typeof message?.content === "string");
  assert.ok(end > 0, "the corpus is too short");
  const entries = all.slice(0, end + 1);
  const log = { info() {}, warn: (message: string): void => console.error(message) };
  const healing = healingSessionStore({ load: async (_key: object) => entries }, { log });
  const load = async (): Promise<void> =>
    assert.ok((await healing.load({ projectKey: "k", sessionId: "s" })) === entries);
  const name = "`healingSessionStore`, 40,000 entries";
  await compare(`${name}, against \`JSON.stringify\``, load, () => JSON.stringify(entries));
  await longestStall(name, load);
}

/** Returns the first `megabytes` of what the client would send, ending on a prompt. */
function requestOf(entries: StoredEntry[], megabytes: number): { role: "user" | "assistant"; content: object[] }[] {
  const messages: ReturnType<typeof requestOf> = [];
  let size = 0;
  for (const { message } of entries) {
    if (!message) continue;
    const { role, content } = message;
    const blocks = typeof content === "string" ? [{ type: "text", text: content }] : content;
    if (messages.at(-1)?.role === role) messages.at(-1)?.content.push(...blocks);
    else messages.push({ role, content: [...blocks] });
    size += JSON.stringify(blocks).length;
    if (size >= megabytes * 2 ** 20 && typeof content === "string") return messages;
  }
  assert.fail("the corpus is too short");
}

export async function messages(folder: string): Promise<void> {
  const request = requestOf(storedEntries(folder, 70), 20);
  const repair = async (): Promise<void> => assert.deepEqual((await repairMessages(request)).findings, []);
  await compare("`repairMessages`, a healthy 20 MB request, against `JSON.stringify`", repair, () =>
    JSON.stringify(request),
  );
  await longestStall("`repairMessages`", repair);

  const data = Buffer.from(`%PDF-1.7\n${"0".repeat(15 << 20)}\n%%EOF\n`).toString("base64");
  const document = { type: "document", source: { type: "base64", media_type: "application/pdf", data } };
  await longestStall("`repairMessages`, one PDF of 20 MB", async () =>
    assert.deepEqual((await repairMessages([{ role: "user", content: [document] }])).findings, []),
  );
}
