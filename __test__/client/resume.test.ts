// The real client writes a session, fails to resume it once it is poisoned, and resumes it after the repair.
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { importSessionToStore, InMemorySessionStore, query } from "@anthropic-ai/claude-agent-sdk";
import {
  healingSessionStore,
  imageSize,
  locateTranscriptPath,
  repairTranscript,
  scrubPoisonedTranscript,
} from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { CLIENTS, converse, environment, MODEL } from "../lab/client";
import { blocksIn, startMock } from "../lab/mock";
import { threadmend } from "../support/cli";
import { folderWith, read, ROOT, scratch, SESSION_ID } from "../support/files";
import { call, image, MISLABELLED, recordsOf, text, thinking, toLines } from "../support/transcript";

const [OLD, NEW] = CLIENTS;
const picturesIn = ({ messages }) =>
  blocksIn(messages)
    .filter(({ type }) => type === "image")
    .map(({ source }) => source);
const shot = (width) => image("image/png", png(width, 8).toString("base64"));

/** `poison` edits the blocks or the messages that the client wrote. */
async function poisonedSession(client, poison) {
  const it = { configDir: scratch(), cwd: folderWith({ "a.txt": "contents" }), sessionId: SESSION_ID };
  const replies = [
    [thinking(btoa("signed")), call("toolu_one", { input: { file_path: join(it.cwd, "a.txt") } })],
    [text("@answer")],
  ];
  await converse(client, it, ["--session-id", SESSION_ID, "@question"], { replies });
  const file = await locateTranscriptPath(it.configDir, SESSION_ID);
  const records = recordsOf(read(file));
  const replayed = records.filter(({ uuid }) => uuid).map(({ message }) => message);
  poison(Object.fromEntries(blocksIn(replayed).map((block) => [block.type, block])), replayed);
  writeFileSync(file, toLines(records));
  return { ...it, file, resume: (api?) => converse(client, it, ["--resume", SESSION_ID, "next"], api) };
}

function expectWhole(request) {
  expect(request.refused).toBeUndefined();
  expect(JSON.stringify(request.messages)).toMatch(/@question.*tool_result.*@answer/);
}

const mislabel = (blocks) => (blocks.tool_result.content = [MISLABELLED]);

test(`${OLD.version} fails again and again, and resumes after the scrub`, async () => {
  const it = await poisonedSession(OLD, mislabel);
  for (const attempt of [await it.resume(), await it.resume()])
    expect(attempt.at(-1).refused).toContain("appears to be a image/jpeg");
  expect(await scrubPoisonedTranscript(it)).toMatchObject({ corrected: 1, changed: true });
  const [request] = await it.resume();
  expectWhole(request);
  expect(picturesIn(request)).toMatchObject([{ media_type: "image/jpeg" }]);
});

test(`${OLD.version} is refused a result that follows text, and resumes after a repair`, async () => {
  const it = await poisonedSession(OLD, ({ tool_result: result }, messages) =>
    messages.find((message) => message?.content[0] === result).content.unshift(text("before")),
  );
  expect((await it.resume())[0].refused).toContain("without `tool_result` blocks");
  expect((await repairTranscript(it.file)).findings).toMatchObject([{ rule: "result-order" }]);
  expectWhole((await it.resume())[0]);
});

describe.each(CLIENTS)("$version, once refused, resumes after a repair", (client) => {
  test.each([
    ["a picture too wide", (blocks) => (blocks.tool_result.content = [shot(8200)]), [8000]],
    ["too many pictures", (blocks) => (blocks.tool_result.content = [10, 11, 12, 12].map(shot)), [11, 12]],
    ["an illegal id", (blocks) => (blocks.tool_use.id = blocks.tool_result.tool_use_id = "functions.Read:0"), []],
    ["a foreign signature", (blocks) => (blocks.thinking.signature = btoa("foreign")), []],
  ])("of %s", async (_, poison, widths) => {
    const it = await poisonedSession(client, poison);
    const [first] = await it.resume({ maxImages: 2 });
    expect(first.refused).toBeDefined();
    await repairTranscript(it.file);
    const requests = await it.resume({ maxImages: 2 });
    expectWhole(requests[0]);
    expect(picturesIn(requests[0]).map(({ data }) => imageSize(data).width)).toEqual(widths);
  });
});

test("the bundled session is found, repaired, resumed and undone from the command line", async () => {
  const it = { configDir: scratch(), cwd: scratch() };
  const id = "c95e9790-8d05-4271-ba0d-0829302aa1e4";
  const file = join(it.configDir, "projects", it.cwd.replace(/[^a-z0-9]/gi, "-"), `${id}.jsonl`);
  cpSync(join(ROOT, "examples/bricked/projects/-srv-demo-widgets", `${id}.jsonl`), file);
  writeFileSync(file, read(file).replaceAll("/srv/demo/widgets", it.cwd));
  const resume = async () => (await converse(OLD, it, ["--resume", id, "next"]))[0].refused;

  expect(await resume()).toBe("Could not process image");
  expect(threadmend(["repair"], it).stdout).toContain(`claude --resume ${id}`);
  expect(await resume()).toBeUndefined();
  expect(threadmend(["undo"], it).status).toBe(0);
  expect(await resume()).toBe("Could not process image");
});

test("the Agent SDK resumes from a healing store, and is refused from the plain one", async () => {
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
  expect(picturesIn(request)).toMatchObject([{ media_type: "image/jpeg" }]);
});
