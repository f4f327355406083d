// Benchmarks shortening a session to fit a context window, and converting it for another agent.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { convertSession, readForeignTranscript } from "threadmend";
import * as baseline from "./baseline.mjs";
import { writeRollout, writeTranscript } from "./corpus.mjs";
import { compare } from "./measure.mjs";

const WINDOW = { maxTokens: 200_000 };

export async function convert(folder: string): Promise<void> {
  const [transcript, rollout] = [join(folder, "from-claude.jsonl"), join(folder, "from-codex.jsonl")];
  writeTranscript(transcript, { kind: "text", megabytes: 100 });
  writeRollout(rollout, { megabytes: 100 });

  const whole = (await readForeignTranscript(transcript)).messages.length;
  await compare(
    "Fit 100 MB into 200,000 tokens, against reading it whole",
    async () => assert.ok((await readForeignTranscript(transcript, WINDOW)).messages.length < whole),
    () => readForeignTranscript(transcript),
  );

  const home = join(folder, "converted");
  const empty = (): void => {
    fs.rmSync(home, { recursive: true, force: true });
    fs.mkdirSync(home);
  };
  for (const [file, to, agent] of [
    [transcript, "codex", "Codex"],
    [rollout, "claude", "Claude Code"],
  ] as const) {
    await compare(
      `\`convertSession\`, 100 MB to ${agent}, against fitting it and a write with fsync`,
      () => convertSession(file, { to, cwd: folder, claudeDir: home, codexDir: home, ...WINDOW }),
      async () =>
        baseline.writeDurably(join(home, "session.jsonl"), (await readForeignTranscript(file, WINDOW)).messages),
      empty,
    );
  }
}
