// Tests records that the real Claude Code saves in one form and sends in another.
import { join } from "node:path";
import { repairSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { CLIENTS, converse } from "../lab/client";
import { folderWith, put, read, scratch, SESSION_ID } from "../support/files";
import { call, recordsOf, text, thinking, toLines } from "../support/transcript";

describe.each(CLIENTS)("$version", (client) => {
  async function begin(files, prompt, api?) {
    const it = { configDir: scratch(), cwd: folderWith(files) };
    await converse(client, it, ["--session-id", SESSION_ID, prompt], api?.(it));
    const file = join(it.configDir, "projects", it.cwd.replace(/[^a-z0-9]/gi, "-"), `${SESSION_ID}.jsonl`);
    const resume = async (later?) => (await converse(client, it, ["--resume", SESSION_ID, "next"], later)).at(-1);
    return { ...it, file, resume };
  }

  test("the last resort removes a text file that was attached with @", async () => {
    const rejects = /POISON/;
    const it = await begin({ "a.log": `POISON ${"a line\n".repeat(400)}` }, "see @a.log", () => ({ rejects }));
    expect((await it.resume({ rejects })).refused).toBeDefined();
    await repairSession(it.file, { lastResort: true });
    const { refused, messages } = await it.resume({ rejects });
    expect(refused).toBeUndefined();
    expect(JSON.stringify(messages)).toMatch(/removed: the request was refused.*see @a\.log/);
  });

  test("a tool loop that was saved under one message id is sent in order again", async () => {
    const step = (id, { cwd }) => [thinking(btoa("signed")), call(id, { input: { file_path: join(cwd, "a.txt") } })];
    const replies = (it) => ({ replies: [step("toolu_1", it), step("toolu_2", it), [text("@answer")]] });
    const it = await begin({ "a.txt": "contents" }, "@question", replies);
    const records = recordsOf(read(it.file)).filter(({ uuid }) => uuid);
    for (const { type, message } of records) if (type === "assistant") message.id = "msg_shared";
    put(it.file, toLines(records));

    expect((await repairSession(it.file)).findings).toMatchObject([{ rule: "shared-message-id" }]);
    const { messages } = await it.resume();
    const sent = messages
      .filter(({ role }) => role === "assistant")
      .map(({ content }) => content.map(({ type }) => type));
    expect(sent).toEqual([["thinking", "tool_use"], ["thinking", "tool_use"], ["text"]]);
  });
});
