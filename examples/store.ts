// Recovers a session that lives in an Agent SDK `SessionStore` from an error that `healingSessionStore` cannot fix.
//
// A store can only be appended to. So the recovery runs on a local copy, which becomes a new session in the store if the
// API accepts it. The old session is never changed.
import { randomUUID } from "node:crypto";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { SessionKey, SessionStore, SessionStoreEntry } from "@anthropic-ai/claude-agent-sdk";
import { discardUndo, healingSessionStore, recoverSession } from "threadmend";
import { type Chat, GO_ON, runQuery } from "./host.js";

/** Resolves to the id under which the chat goes on, or to nothing if the API accepted no request. */
export async function recoverStoredChat(
  chat: Chat,
  store: SessionStore,
  key: SessionKey,
  error: string,
): Promise<string | undefined> {
  const sessionId = randomUUID();
  const renamed = (entry: SessionStoreEntry): SessionStoreEntry =>
    "sessionId" in entry ? { ...entry, sessionId } : entry;
  const entries = await healingSessionStore(store).load(key);
  if (entries === null) throw new Error(`The store has no session ${key.sessionId}.`);

  const file = join(chat.claudeDir, "projects", key.projectKey, `${sessionId}.jsonl`);
  await mkdir(dirname(file), { recursive: true });
  const lines = entries.map((entry) => `${JSON.stringify(renamed(entry))}\n`);
  await writeFile(file, lines, { mode: 0o600 });
  try {
    // Without a store among its options, the client resumes the local file and appends to it.
    const local = { ...chat, sessionId, options: { ...chat.options, sessionStore: undefined } };
    const { recovered } = await recoverSession(file, { error, retry: () => runQuery(local, GO_ON) });
    if (!recovered) return undefined;

    const recoveredLines = (await readFile(file, "utf8")).split("\n").filter(Boolean);
    await store.append(
      { ...key, sessionId },
      recoveredLines.map((line) => JSON.parse(line)),
    );
    for (const subpath of (await store.listSubkeys?.(key)) ?? []) {
      const subagent = (await store.load({ ...key, subpath })) ?? [];
      await store.append({ ...key, sessionId, subpath }, subagent.map(renamed));
    }
    return sessionId;
  } finally {
    // The folder beside the file stays, because the conversation may tell the model to read long outputs from there.
    await discardUndo(file);
    await rm(file);
  }
}
