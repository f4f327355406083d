// Checks that after a repair appends a new history, the real Codex sends the same items as before, apart from the
// fixes.
import { appendFileSync, cpSync, rmSync } from "node:fs";
import { convertSession, findSession, repairSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { exec, NEW, OLD } from "../lab/codex";
import { folderWith, read, scratch, session } from "../support/files";
import {
  ask,
  compacted,
  event,
  functionCall,
  header,
  inputImage,
  numbered,
  output,
  reasoning,
  say,
  thread,
  words,
} from "../support/rollout";
import { call, PNG, recordsOf, reply, result, toLines, transcript, user } from "../support/transcript";

const REJECTED = "The encrypted content for item rs_1 could not be verified.";
const long = (bytes) => Array.from({ length: bytes / 10 }, (_, line) => `é${String(line).padStart(7)}\n`).join("");
const withMetadata = (payload, metadata) => ({ type: "response_item", payload, metadata });
const communication = (fields) => ({
  type: "inter_agent_communication",
  payload: { author: "/root/a", recipient: "/root", other_recipients: [], trigger_turn: true, ...fields },
});
const ghost = { id: "a".repeat(40), parent: null, preexisting_untracked_files: [], preexisting_untracked_dirs: [] };

const FOR_BOTH = {
  "only what the client wrote": [],
  "long outputs": [
    functionCall("call_a"),
    output("call_a", long(300_000)),
    functionCall("call_b"),
    output("call_b", [words(long(30_000)), words(long(30_000)), inputImage(PNG), words("one"), words("two")]),
    { type: "custom_tool_call", call_id: "call_c", name: "apply_patch", input: "a patch" },
    { type: "custom_tool_call_output", call_id: "call_c", output: long(100_000) },
  ],
  "items that are not sent": [
    { type: "ghost_snapshot", ghost_commit: ghost },
    { type: "mystery" },
    { type: "message", role: "system", content: [words("never sent")] },
  ],
  "items that cannot be parsed": [
    { type: "message", role: "user", content: "a string" },
    ask("with a file", { type: "input_file", file_id: "file_1" }),
    functionCall("call_d", { arguments: {} }),
    { type: "reasoning", encrypted_content: null },
  ],
  "a rollback": [
    event("task_started", { turn_id: "a" }),
    ask("taken back"),
    say("gone too"),
    event("thread_rolled_back", { num_turns: 1 }),
  ],
  "a compaction": [compacted(ask("kept"), functionCall("call_e"), output("call_e", long(100_000)), ask("summary"))],
};
const FOR_NEW = {
  "messages from other agents": [
    communication({ content: "news" }),
    communication({ id: "amsg_1", content: "", encrypted_content: "gAAAAABours" }),
  ],
  "an output with its own budget": [
    functionCall("call_f"),
    withMetadata(output("call_f", long(9000)), { fallback_token_limit_override: 500 }),
  ],
};

/** Returns a request's input, without the ids of the new prompt and its context, which differ on each run. */
function inputOf([request]) {
  const last = request.input.findLastIndex(({ role }) => role === "assistant");
  return request.input.map((item, index) => (index > last ? item.content : item));
}

describe.each([OLD, NEW])("$version", (client) => {
  const cases = Object.entries({ ...FOR_BOTH, ...(client === NEW && FOR_NEW) });

  test.each(cases)("%s", async (_, records) => {
    const it = { client, codexHome: scratch(), cwd: folderWith({}) };
    const seq = functionCall("call_1", { arguments: '{"cmd":"seq 50000","max_output_tokens":90000,"login":false}' });
    await exec(it, ["@question"], { replies: [[seq], [say("@answer")]] });
    const { id, filePath: file } = await findSession({ cwd: it.cwd }, { codexDir: it.codexHome });
    const added = recordsOf(numbered(recordsOf(read(file)).length, ...records, ask("more"), reasoning(), say("done")));
    const asOld = ({ timestamp, type, payload }) => ({ timestamp, type, payload });
    appendFileSync(file, toLines(client === OLD ? added.map(asOld) : added));
    const saved = scratch();
    cpSync(it.codexHome, saved, { recursive: true });
    const before = inputOf(await exec(it, ["resume", id, "next"]));
    rmSync(it.codexHome, { recursive: true });
    cpSync(saved, it.codexHome, { recursive: true });

    // A fork shares the records, so the repair must leave them as they are.
    const fork = crypto.randomUUID();
    const base = { thread_id: id, end_byte_offset: Buffer.byteLength(read(file)) };
    thread(numbered(0, header({ id: fork, history_base: base })), { codexHome: it.codexHome, id: fork });
    await repairSession(file, { error: REJECTED });
    expect(read(file)).toContain('"origin":"threadmend"');

    const expected = before.filter(({ type }) => type !== "reasoning");
    expect(expected).toHaveLength(before.length - 1);
    expect(inputOf(await exec(it, ["resume", id, "next"]))).toEqual(expected);
  });

  test("sends a converted output unchanged, because the conversion already shortened it and counted that", async () => {
    const source = session(transcript(user("go"), reply(call("a")), user([result("a", long(90_000))]), reply("done")));
    const it = { client, codexHome: scratch(), cwd: folderWith({}) };
    const options = { to: "codex", codexDir: it.codexHome, cwd: it.cwd, provider: "mock" } as const;
    const { sessionId, filePath, omitted } = await convertSession(source.file, options);
    const saved = recordsOf(read(filePath)).find(({ payload }) => payload.output).payload.output;
    const [{ input }] = await exec(it, ["resume", sessionId, "next"]);
    expect([omitted.shortened, input.find((item) => item.output).output]).toEqual([1, saved]);
  });
});
