// Runs the host examples in examples/ with the real Agent SDK and client.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InMemorySessionStore } from "@anthropic-ai/claude-agent-sdk";
import { createSession, locateTranscriptPath } from "threadmend";
import { expect, test } from "vitest";
import { deleteChat, GO_ON, runQuery, send } from "../../examples/host";
import { recoverStoredChat } from "../../examples/store";
import { CLIENTS, converse, environment, MODEL } from "../lab/client";
import * as codex from "../lab/codex";
import { startMock } from "../lab/mock";
import { filesIn, folderWith, read, scratch, SESSION_ID } from "../support/files";
import { call, text } from "../support/transcript";

const NEW = CLIENTS.at(-1);
const CALLS = /"type":"tool_use"/;
const LONG_FILES = Array.from({ length: 12 }, (_, index) => `${index}.txt`);

function newChat() {
  const long = LONG_FILES.map((name) => [name, `${"a line of a long file, much like the next\n".repeat(1200)}`]);
  const cwd = folderWith({ "a.txt": "@contents", ...Object.fromEntries(long) });
  const options: any = { cwd, model: MODEL, allowedTools: ["Read"], pathToClaudeCodeExecutable: NEW.command[0] };
  const chat = { sessionId: SESSION_ID, claudeDir: scratch(), options, onMessage() {} };
  return {
    chat,
    readOf: (name, id = `toolu_${name[0]}${name.length}`) => call(id, { input: { file_path: join(cwd, name) } }),
    /** Points the chat at a new endpoint, and returns the requests that it gets. */
    async useEndpoint(api) {
      const { url, requests } = await startMock(api);
      options.env = environment(chat.claudeDir, url);
      return requests;
    },
  };
}

function lastAccepted(requests) {
  expect(requests.at(-1).refused).toBeUndefined();
  return JSON.stringify(requests.at(-1).messages);
}

test(
  "a host recovers one session from several different failures, and undoes changes that did not help",
  { timeout: 300_000 },
  async () => {
    const { chat, readOf, useEndpoint } = newChat();
    await useEndpoint({ replies: [[readOf("a.txt")], [text("@answer")]] });
    await send(chat, "@first");
    const file = await locateTranscriptPath(chat.claudeDir, SESSION_ID);

    const illegalId = await useEndpoint({ replies: [[readOf("a.txt", "functions.Read:0")]] });
    await send(chat, "@second");
    expect(illegalId[1].refused).toContain("should match pattern");
    expect(lastAccepted(illegalId).match(/@second/g)).toHaveLength(1);

    const before = read(file);
    await useEndpoint({ rejects: /@first/ });
    await expect(send(chat, "@third")).rejects.toThrow("code 7");
    expect(read(file).startsWith(before)).toBe(true);

    const noCalls = await useEndpoint({ rejects: CALLS });
    await send(chat, "@fourth");
    expect(lastAccepted(noCalls)).toMatch(/@first.*@contents.*@answer.*@second.*@third.*@fourth/);

    const overflow = await useEndpoint({
      maxTokens: 200_000,
      replies: [LONG_FILES.map((name, at) => readOf(name, `toolu_${at}`))],
    });
    await send(chat, "@fifth");
    expect(overflow[1].refused).toContain("prompt is too long");
    expect(lastAccepted(overflow)).toMatch(CALLS);

    await deleteChat(chat);
    expect(filesIn(chat.claudeDir).filter((path) => /@first|a long file/.test(read(chat.claudeDir, path)))).toEqual([]);
  },
);

test("a host recovers a stored session from an unknown error, under a new id", { timeout: 300_000 }, async () => {
  const { chat, readOf, useEndpoint } = newChat();
  const store = new InMemorySessionStore();
  chat.options.sessionStore = store;
  await useEndpoint({ replies: [[readOf("a.txt")], [text("@answer")]] });
  await send(chat, "@first");
  const key = { projectKey: chat.options.cwd.replace(/[^a-zA-Z0-9]/g, "-"), sessionId: SESSION_ID };

  await useEndpoint({ rejects: /@first/ });
  const error = await runQuery(chat, GO_ON);
  const stored = structuredClone(await store.load(key));
  expect(await recoverStoredChat(chat, store, key, error)).toBeUndefined();
  expect(await store.listSessions(key.projectKey)).toHaveLength(1);

  const requests = await useEndpoint({ rejects: CALLS });
  const sessionId = await recoverStoredChat(chat, store, key, error);
  expect(await runQuery({ ...chat, sessionId }, GO_ON)).toBeUndefined();
  expect(lastAccepted(requests)).toMatch(/@first.*@contents.*@answer.*OK\./);
  expect(await store.load(key)).toEqual(stored);
});

const MESSAGES: any[] = [
  { role: "user", content: "@question" },
  { role: "assistant", content: [{ type: "tool_call", id: "call:1", name: "read file", args: {} }] },
  { role: "tool", content: [{ type: "tool_result", toolCallId: "call:1", content: "@result" }] },
  { role: "assistant", content: "@answer" },
];

test.each(CLIENTS)("Claude Code $version resumes a host's messages under the host's id", async (client) => {
  const it = { configDir: scratch(), cwd: scratch() };
  await createSession(MESSAGES, { to: "claude", id: SESSION_ID, cwd: it.cwd, claudeDir: it.configDir });
  expect(lastAccepted(await converse(client, it, ["--resume", SESSION_ID, "next"]))).toMatch(
    /@question.*@result.*@answer/,
  );
});

test.each([codex.OLD, codex.NEW])(
  "Codex $version resumes a host's messages under the id of a thread whose file was deleted",
  async (client) => {
    const it = { codexHome: scratch(), cwd: scratch(), client };
    await codex.exec(it, ["@lost"]);
    const lost = filesIn(it.codexHome).find((path) => path.includes("rollout-"));
    const id = lost.slice(-42, -6);
    rmSync(join(it.codexHome, lost));
    // A new file's name has the time in seconds, and must not match the old one by chance.
    await sleep(1100);
    await createSession(MESSAGES, { to: "codex", id, cwd: it.cwd, codexDir: it.codexHome, provider: "mock" });
    const [{ refused, input }] = await codex.exec(it, ["resume", id, "next"]);
    expect(refused).toBeUndefined();
    expect(JSON.stringify(input)).toMatch(/@question.*@result.*@answer/);
  },
);
