// Tests `createSession`, which writes a host's own messages as a session.
import { createSession, listSessions, readForeignTranscript, repairSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { filesIn, SESSION_ID, scratch } from "../support/files";
import { PNG } from "../support/transcript";

const TYPED = { source: "human", kind: "prompt", visibility: "transcript" };
const ADDED = { source: "runtime", kind: "automation", visibility: "hidden" };
const text = (words) => ({ type: "text", text: words });
const IMAGE = { type: "image", mediaType: "image/png", data: PNG };
const CALL = { type: "tool_call", id: "one", name: "read", args: { path: 'a "b"\n' } };
const RESULT = { type: "tool_result", toolCallId: "one", content: [text("out"), IMAGE] };
const MESSAGES: any[] = [
  { role: "user", content: "added by the host", provenance: ADDED },
  { role: "user", content: [text("question"), IMAGE] },
  { role: "assistant", content: [{ type: "thinking", text: "hm" }, CALL, { ...CALL, id: "unanswered" }] },
  { role: "tool", content: [RESULT] },
  { role: "assistant", content: "answer" },
  { role: "user", content: " " },
];

describe.each(["claude", "codex"] as const)("for %s", (to) => {
  const place = () => ({ to, cwd: scratch(), [`${to}Dir`]: scratch() });

  test("the session is healthy and holds the messages, and what is left out is counted", async () => {
    const options = place();
    const created = await createSession(MESSAGES, { ...options, id: SESSION_ID, title: 'My "title"' });
    expect(created).toMatchObject({ dropped: { toolResults: 1, messages: 1 }, omitted: { unmapped: 1 } });
    const rows = await listSessions({ format: to, [`${to}Dir`]: options[`${to}Dir`] });
    expect(rows).toMatchObject([{ id: SESSION_ID, title: 'My "title"', preview: "question", cwd: options.cwd }]);
    expect((await repairSession(rows[0], { dryRun: true })).state).toBe("healthy");
    expect((await readForeignTranscript(rows[0], { images: "keep" })).messages).toMatchObject([
      MESSAGES[0],
      { ...MESSAGES[1], provenance: TYPED },
      { role: "assistant", content: [CALL] },
      MESSAGES[3],
      { role: "assistant", content: [text("answer")] },
    ]);
  });

  test("an id that already exists in any project is rejected", async () => {
    const options = { ...place(), id: "ABCDEF11-1111-4111-8111-111111111111" };
    await createSession(MESSAGES, options);
    const before = filesIn(options[`${to}Dir`]);
    await expect(createSession(MESSAGES, { ...options, cwd: scratch() })).rejects.toMatchObject({ code: "EEXIST" });
    expect(filesIn(options[`${to}Dir`])).toEqual(before);
  });

  test("a conversation is shortened to `maxTokens`", async () => {
    const long = [...MESSAGES.slice(0, 3), { role: "tool", content: [{ ...RESULT, content: "word ".repeat(7000) }] }];
    const { omitted } = await createSession([...long, ...MESSAGES.slice(4), MESSAGES[1]], {
      ...place(),
      maxTokens: 5000,
    });
    expect(omitted.shortened).toBeGreaterThan(0);
  });
});

test.each([
  [[{ role: "system", content: "x" }], {}, "messages[0].role"],
  [[MESSAGES[0], { role: "assistant", content: [{ type: "tool_use" }] }], {}, "messages[1].content[0].type"],
  [[{ role: "user", content: [RESULT] }], {}, "messages[0].content[0].type"],
  [[{ role: "tool", content: "out" }], {}, "messages[0].content"],
  [[{ role: "tool", content: [{ ...RESULT, content: { a: 1 } }] }], {}, "messages[0].content[0].content"],
  [[{ role: "assistant", content: [{ ...CALL, args: { big: 1n } }] }], {}, "messages[0]"],
  [MESSAGES, { id: "../../elsewhere" }, "id"],
  [MESSAGES, { cwd: undefined }, "cwd"],
  [[], {}, "no conversation"],
])("bad input %# throws an error that names it, and nothing is written", async (messages: any, more, name) => {
  const claudeDir = scratch();
  await expect(createSession(messages, { to: "claude", cwd: scratch(), claudeDir, ...more })).rejects.toThrow(name);
  expect(filesIn(claudeDir)).toEqual([]);
});
