// Checks that the real clients resume a session converted from another agent, and send all of it.
import { dirname, join } from "node:path";
import { convertSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { CLIENTS, converse } from "../lab/client";
import { exec } from "../lab/codex";
import { blocksIn } from "../lab/mock";
import { put, read, sample, scratch } from "../support/files";

const SAMPLES = [
  "codex/code-mode@0.177.3",
  "pi/image@1.10.0",
  "gemini/tools@0.72.0",
  "copilot/compact-auto@1.0.102",
  "opencode/mixed@1.19.5/injected",
];

describe.each(CLIENTS)("$version", (client) => {
  async function resume(name, cwd) {
    const [{ file, options, expected }, configDir] = [sample(name), scratch()];
    const { sessionId } = await convertSession(file, {
      to: "claude",
      sessionId: options.sessionId,
      cwd,
      handover: true,
      claudeDir: configDir,
    });
    const [request] = await converse(client, { configDir, cwd }, ["--resume", sessionId, "next"]);
    expect(request.refused).toBeUndefined();
    const sent = JSON.stringify(request.messages);
    for (const words of ["are not yours", ...expected.prompts, ...expected.replies, ...(expected.present ?? [])])
      expect(sent).toContain(JSON.stringify(words).slice(1, -1));
    expect(blocksIn(request.messages).filter(({ type }) => type === "tool_result")).toHaveLength(expected.toolCalls);
  }

  test.each(SAMPLES)("resumes %s", (name) => resume(name, scratch()));

  test("finds a converted session when the folder name is long enough to be truncated", () =>
    resume(SAMPLES[1], dirname(put(join(scratch(), "é🙂".repeat(20), "long".repeat(40), "a"), ""))));
});

test("Codex sends the messages that a conversion marked as automated, but not the marks", async () => {
  const [{ file }, codexHome, cwd] = [sample("pi/compact@1.10.0"), scratch(), scratch()];
  const options = { to: "codex", codexDir: codexHome, cwd, provider: "mock", handover: true } as const;
  const { sessionId, filePath } = await convertSession(file, options);
  expect(read(filePath)).toContain('"threadmend_origin":"automation"');
  const [{ refused, input }] = await exec({ codexHome, cwd }, ["resume", sessionId, "next"]);
  expect(refused).toBeUndefined();
  expect(JSON.stringify(input)).toContain("are not yours");
  expect(JSON.stringify(input)).not.toContain("threadmend_origin");
});
