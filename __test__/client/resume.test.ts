// The real client writes a session, fails to resume it after the test damages it, and resumes it after the repair.
import { join } from "node:path";
import { importSessionToStore, InMemorySessionStore, query } from "@anthropic-ai/claude-agent-sdk";
import {
  healingSessionStore,
  imageSize,
  locateTranscriptPath,
  repairSession,
  repairTranscript,
  scrubPoisonedTranscript,
} from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { CLIENTS, converse, environment, MODEL } from "../lab/client";
import { blocksIn, startMock } from "../lab/mock";
import { threadmend } from "../support/cli";
import { folderWith, put, read, ROOT, scratch, SESSION_ID } from "../support/files";
import { call, image, MISLABELLED, recordingLog, recordsOf, text, thinking, toLines } from "../support/transcript";

const [OLD, NEW] = CLIENTS;
const imagesIn = ({ messages }) =>
  blocksIn(messages)
    .filter(({ type }) => type === "image")
    .map(({ source }) => source);
const shot = (width) => image("image/png", png(width, 8).toString("base64"));

const fileOf = ({ configDir, cwd }, id) => join(configDir, "projects", cwd.replace(/[^a-z0-9]/gi, "-"), `${id}.jsonl`);

/** Starting a client takes seconds, so each writes its session once, and every test gets a copy. */
const written = new Map();

async function writeSession(client) {
  const it = { configDir: scratch(), cwd: folderWith({ "a.txt": "contents" }) };
  const replies = [
    [thinking(btoa("signed")), call("toolu_one", { input: { file_path: join(it.cwd, "a.txt") } })],
    [text("@answer")],
  ];
  await converse(client, it, ["--session-id", SESSION_ID, "@question"], { replies });
  const content = read(await locateTranscriptPath(it.configDir, SESSION_ID));
  return (cwd) => content.replaceAll(it.cwd, cwd);
}

/** `poison` edits the blocks or the messages that the client wrote. */
async function poisonedSession(client, poison) {
  if (!written.has(client)) written.set(client, await writeSession(client));
  const it = { configDir: scratch(), cwd: folderWith({ "a.txt": "contents" }), sessionId: SESSION_ID };
  const records = recordsOf(written.get(client)(it.cwd));
  const replayed = records.filter(({ uuid }) => uuid).map(({ message }) => message);
  poison(Object.fromEntries(blocksIn(replayed).map((block) => [block.type, block])), replayed);
  const file = put(fileOf(it, SESSION_ID), toLines(records));
  return { ...it, file, resume: (api?) => converse(client, it, ["--resume", SESSION_ID, "next"], api) };
}

function expectWhole(request) {
  expect(request.refused).toBeUndefined();
  expect(JSON.stringify(request.messages)).toMatch(/@question.*tool_result.*@answer/);
}

const mislabel = (blocks) => (blocks.tool_result.content = [MISLABELLED]);

test(`${OLD.version} fails on every resume until the session is scrubbed`, async () => {
  const it = await poisonedSession(OLD, mislabel);
  for (const attempt of [await it.resume(), await it.resume()])
    expect(attempt.at(-1).refused).toContain("appears to be a image/jpeg");
  expect(await scrubPoisonedTranscript(it)).toMatchObject({ corrected: 1, changed: true });
  const [request] = await it.resume();
  expectWhole(request);
  expect(imagesIn(request)).toMatchObject([{ media_type: "image/jpeg" }]);
});

test(`${OLD.version} gets an API error for a result that follows text, and resumes after a repair`, async () => {
  const it = await poisonedSession(OLD, ({ tool_result: result }, messages) =>
    messages.find((message) => message?.content[0] === result).content.unshift(text("before")),
  );
  expect((await it.resume())[0].refused).toContain("without `tool_result` blocks");
  expect((await repairTranscript(it.file)).findings).toMatchObject([{ rule: "result-order" }]);
  expectWhole((await it.resume())[0]);
});

describe.each(CLIENTS)("$version gets an API error, and resumes after a repair", (client) => {
  test.each([
    ["an image too wide", (blocks) => (blocks.tool_result.content = [shot(8200)]), [8000]],
    ["too many images", (blocks) => (blocks.tool_result.content = [10, 11, 12, 12].map(shot)), [11, 12]],
    ["an illegal id", (blocks) => (blocks.tool_use.id = blocks.tool_result.tool_use_id = "functions.Read:0"), []],
    ["a foreign signature", (blocks) => (blocks.thinking.signature = btoa("foreign")), []],
  ])("of %s", async (_, poison, widths) => {
    const it = await poisonedSession(client, poison);
    const [first] = await it.resume({ maxImages: 2 });
    expect(first.refused).toBeDefined();
    await repairTranscript(it.file);
    const requests = await it.resume({ maxImages: 2 });
    expectWhole(requests[0]);
    expect(imagesIn(requests[0]).map(({ data }) => imageSize(data).width)).toEqual(widths);
  });
});

const readOf = (path, index) => call(`toolu_${index}`, { input: { file_path: path } });

/** Creates twelve long files and the calls that read them. Even the newest client cannot compact a round this long. */
function projectWithLongFiles() {
  const names = Array.from({ length: 12 }, (_, index) => `${index}.txt`);
  const contents = (name) => `${"a line of a long file, much like the next one\n".repeat(1200)}@end of ${name}`;
  const it = { configDir: scratch(), cwd: folderWith(Object.fromEntries(names.map((name) => [name, contents(name)]))) };
  return { it, reads: names.map((name, index) => readOf(join(it.cwd, name), index)) };
}

test(`${NEW.version} overflows, resumes after a repair, and reads a moved result back`, async () => {
  const { it, reads } = projectWithLongFiles();
  const api = { maxTokens: 200_000 };
  const first = await converse(NEW, it, ["--session-id", SESSION_ID, "@question"], { ...api, replies: [reads] });
  expect(first.at(-1).refused).toContain("prompt is too long");

  const { filePath, findings, unresolved } = await repairSession(SESSION_ID, { claudeDir: it.configDir });
  expect([findings.map(({ rule }) => rule), unresolved]).toEqual([["too-long"], undefined]);
  const [, moved] = /saved to: (\S+threadmend-\w+\.txt)/.exec(read(filePath));
  const [end] = /@end of \d+\.txt/.exec(read(moved));

  // No tool is allowed beforehand: the client lets the model read tool-results/ without asking.
  const replies = [[readOf(moved, "back")]];
  const [resumed, afterRead] = await converse(NEW, { ...it, allowed: [] }, ["--resume", SESSION_ID, "next"], {
    ...api,
    replies,
  });
  expect([resumed.refused, afterRead.refused]).toEqual([undefined, undefined]);
  const sent = JSON.stringify(resumed.messages);
  expect(["@question", moved, end].map((words) => sent.includes(words))).toEqual([true, true, false]);
  expect(JSON.stringify(blocksIn(afterRead.messages).find((block) => block.tool_use_id === "toolu_back"))).toContain(
    end,
  );
});

test("the bundled session is found, repaired, resumed and undone from the command line", async () => {
  const it = { configDir: scratch(), cwd: scratch() };
  const id = "c95e9790-8d05-4271-ba0d-0829302aa1e4";
  const bundled = read(ROOT, "examples/bricked/projects/-srv-demo-widgets", `${id}.jsonl`);
  put(fileOf(it, id), bundled.replaceAll("/srv/demo/widgets", it.cwd));
  const resume = async () => (await converse(OLD, it, ["--resume", id, "next"]))[0].refused;

  expect(await resume()).toBe("Could not process image");
  expect(threadmend(["repair"], it).stdout).toContain(`claude --resume ${id}`);
  expect(await resume()).toBeUndefined();
  // The session has had a reply since the repair, so it must be named.
  expect([threadmend(["undo"], it).status, threadmend(["undo", id], it).status]).toEqual([2, 0]);
  expect(await resume()).toBe("Could not process image");
});

test("the Agent SDK resumes from healingSessionStore, but gets an API error with the plain store", async () => {
  const it = await poisonedSession(NEW, mislabel);
  process.env.CLAUDE_CONFIG_DIR = it.configDir;
  async function firstRequest(wrap) {
    const store = new InMemorySessionStore();
    await importSessionToStore(SESSION_ID, store, { dir: it.cwd });
    const { url, requests } = await startMock();
    const options = {
      cwd: it.cwd,
      model: MODEL,
      resume: SESSION_ID,
      sessionStore: wrap(store),
      env: environment(scratch(), url),
      pathToClaudeCodeExecutable: NEW.command[0],
    };
    for await (const message of query({ prompt: "next", options })) if (message.type === "result") break;
    return requests[0];
  }
  expect((await firstRequest((store) => store)).refused).toContain("appears to be a image/jpeg");
  const request = await firstRequest(healingSessionStore);
  expectWhole(request);
  expect(imagesIn(request)).toMatchObject([{ media_type: "image/jpeg" }]);
});

test("an Agent SDK host gets an API error, scrubs, and finishes the turn in a new query", async () => {
  const it = await poisonedSession(
    NEW,
    (blocks) => (blocks.tool_use.id = blocks.tool_result.tool_use_id = "functions.Read:0"),
  );
  const { url, requests } = await startMock();
  async function isRejected(prompt) {
    const options = {
      cwd: it.cwd,
      model: MODEL,
      resume: SESSION_ID,
      env: environment(it.configDir, url),
      pathToClaudeCodeExecutable: NEW.command[0],
    };
    // Leaving the loop waits for the client to exit.
    for await (const message of query({ prompt, options })) if (message.type === "result") return message.is_error;
  }
  async function* goOn(): AsyncIterable<any> {
    yield { type: "user", message: { role: "user", content: "Go on." }, parent_tool_use_id: null, isSynthetic: true };
  }

  expect(await isRejected("@prompt")).toBe(true);
  expect((await scrubPoisonedTranscript(it)).changed).toBe(true);
  expect(await isRejected(goOn())).toBe(false);
  expectWhole(requests.at(-1));
  expect(JSON.stringify(requests.at(-1).messages).match(/@prompt/g)).toHaveLength(1);
});

describe("a host of the Agent SDK whose session has overflowed", () => {
  /** Runs one turn against a mock API with the settings `api`. Returns the SDK's result and the turn's last request. */
  async function turn(it, options, api) {
    const { url, requests } = await startMock(api);
    const client = { env: environment(it.configDir, url), pathToClaudeCodeExecutable: NEW.command[0] };
    const settings = { cwd: it.cwd, model: MODEL, allowedTools: ["Read"], ...client, ...options };
    for await (const message of query({ prompt: "@prompt", options: settings }))
      if (message.type === "result") return { result: message as any, request: requests.at(-1) };
  }

  async function overflowed() {
    const { it, reads } = projectWithLongFiles();
    const { result } = await turn(it, { sessionId: SESSION_ID }, { maxTokens: 200_000, replies: [reads] });
    expect(result.is_error).toBe(true);
    return { ...it, sessionId: SESSION_ID, error: result.result };
  }

  const wholeResultsIn = (request) => JSON.stringify(request.messages).match(/@end of \d+/g).length;

  test("keeps all content after a plain scrub, and continues with a larger model", async () => {
    const { error: _, ...it } = await overflowed();
    const log = recordingLog();
    expect((await scrubPoisonedTranscript({ ...it, log })).changed).toBe(false);
    expect(log.events).toMatchObject([{ level: "warn", data: { rule: "too-long" } }]);

    const { result, request } = await turn(it, { resume: SESSION_ID, model: `${MODEL}[1m]` }, { maxTokens: 1_000_000 });
    expect([result.is_error, wholeResultsIn(request)]).toEqual([false, 12]);
  });

  test("continues with the same model after a scrub that is given the error", async () => {
    const it = await overflowed();
    expect((await scrubPoisonedTranscript(it)).changed).toBe(true);
    const { result, request } = await turn(it, { resume: SESSION_ID }, { maxTokens: 200_000 });
    expect([result.is_error, request.refused]).toEqual([false, undefined]);
    expect(wholeResultsIn(request)).toBeLessThan(12);
  });
});

test.each(CLIENTS)(
  "the last resort recovers a $version session when the endpoint rejects all tool calls with an unknown error",
  async (client) => {
    const it = await poisonedSession(client, () => {});
    const resume = async () => (await it.resume({ rejects: /"type":"tool_use"/ })).at(-1);
    let request = await resume();
    expect(await repairTranscript(it.file)).toMatchObject({ changed: false, unresolved: {} });
    for (const step of [/removes .*thinking block/, /to text/]) {
      expect(request.refused).toBeDefined();
      expect((await repairTranscript(it.file, { lastResort: true })).findings[0].detail).toMatch(step);
      request = await resume();
    }
    expect(request.refused).toBeUndefined();
    expect(JSON.stringify(request.messages)).toMatch(/@question.*a\.txt.*contents.*@answer/);
  },
);
