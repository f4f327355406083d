// Benchmarks sessions of typical sizes, one at a time. They are generated, or come from a folder of real sessions.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { readForeignTranscript, repairTranscript } from "threadmend";
import * as baseline from "./baseline.mjs";
import { Author, seeded, writeRollout, writeTranscript } from "./corpus.mjs";
import { compare, figure } from "./measure.mjs";

function seededSessions(folder: string): string {
  const [home, { size }] = [join(folder, "sessions"), new Author(seeded(1))];
  // The medians and means, in KB, of 146 public Claude Code sessions and 51 Codex ones.
  for (let seed = 1; seed <= 100; seed++) {
    writeTranscript(join(home, `claude-${seed}.jsonl`), { kind: "text", megabytes: size(448, 759) / 1024, seed });
    writeRollout(join(home, `codex-${seed}.jsonl`), { megabytes: size(287, 720) / 1024, seed });
  }
  execFileSync("sync");
  return home;
}

/** Returns copies of `files` that lack the final newline, a small fault that many real sessions have. */
function withFindings(files: string[], folder: string): string[] {
  return files.map((file, index) => {
    const copy = join(folder, `with-finding-${index}.jsonl`);
    fs.writeFileSync(copy, fs.readFileSync(file, "utf8").trimEnd());
    // Make the file old. A check waits on a file that was just written, in case an append is in progress.
    fs.utimesSync(copy, 1e9, 1e9);
    return copy;
  });
}

/**
 * Groups the files in `home` by agent. Skips any that threadmend or the baseline rejects, such as one with a torn line.
 */
async function filesByAgent(home: string): Promise<Record<string, string[]>> {
  const files: Record<string, string[]> = {};
  for (const name of fs.readdirSync(home, { recursive: true, encoding: "utf8" }).sort()) {
    if (!name.endsWith(".jsonl")) continue;
    const file = join(home, name);
    try {
      await baseline.scan(file);
      (files[(await readForeignTranscript(file)).format] ??= []).push(file);
    } catch (error) {
      console.error(`Left out ${name}: ${(error as NodeJS.ErrnoException).code ?? (error as Error).name}`);
    }
  }
  return files;
}

/** `real` is a folder of sessions to use instead of seeded ones. They are only read. */
export async function sessions(folder: string, real?: string): Promise<void> {
  const { claude = [], codex = [] } = await filesByAgent(real ?? seededSessions(folder));
  const check = (file: string): Promise<unknown> => repairTranscript(file, { dryRun: true });
  for (const [job, files, ours, theirs] of [
    ["Full check, Claude Code", claude, check, baseline.scan],
    ["Full check, Claude Code, each with a finding", withFindings(claude, folder), check, baseline.scan],
    ["Import, Claude Code", claude, readForeignTranscript, baseline.read],
    ["Import, Codex", codex, readForeignTranscript, baseline.read],
  ] as const) {
    if (files.length === 0) continue;
    const megabytes = files.reduce((sum, file) => sum + fs.statSync(file).size, 0) / 2 ** 20;
    const inTurn = (work: (file: string) => Promise<unknown>) => async (): Promise<void> => {
      for (const file of files) await work(file);
    };
    await compare(`${job}: ${files.length} sessions, ${figure(megabytes)} MB in all`, inTurn(ours), inTurn(theirs));
  }
}
