// Sends SIGKILL at random moments of a repair, an undo and a carry-back.
import assert from "node:assert/strict";
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { carryBackSessionArtifacts, repairTranscript, undoRepair } from "threadmend";
import { start } from "../bench/child.mjs";
import { time } from "../bench/measure.mjs";
import {
  type Agent,
  AGENTS,
  assertUntouched,
  type Context,
  filesBelow,
  poisonedSession,
  WRITER_LOCKS,
} from "./support.mjs";

const JOBS = {
  repair: repairTranscript,
  undo: undoRepair,
  carry: (root: string) => carryBackSessionArtifacts(root, `${root}-store`),
};
type Job = keyof typeof JOBS;

export async function victim(job: Job, path: string): Promise<void> {
  fs.writeSync(1, "starting\n");
  await JOBS[job](path);
}

/** Returns whether the kill came before the job was done. */
async function killDuring(job: Job, path: string, afterMs: number): Promise<boolean> {
  const child: ChildProcess = start(import.meta.url, victim, [job, path]);
  let output = "";
  child.stdout?.on("data", (data) => (output += data));
  const closed = once(child, "close");
  await once(child.stdout ?? child, "data");
  await sleep(afterMs);
  child.kill("SIGKILL");
  const [status, signal] = await closed;
  assert.ok(status === 0 || signal === "SIGKILL");
  return output === "starting\n";
}

async function killRewrites(
  { folder, random }: Context,
  agent: Agent,
  job: "repair" | "undo",
  kills: number,
): Promise<string> {
  const [it, broken] = poisonedSession(agent, join(folder, agent, job), 4);
  const duration = await time(() => repairTranscript(it.file));
  const repaired = fs.readFileSync(it.file);
  assert.ok(agent !== "codex" || repaired.length === broken.length, "a rollout has changed its length");
  await undoRepair(it.file);
  const seen = { old: 0, new: 0 };
  while (seen.old + seen.new < kills) {
    if (job === "undo") await repairTranscript(it.file);
    const hasLanded = await killDuring(job, it.file, random() * duration);
    const content = fs.readFileSync(it.file);
    assert.ok(content.equals(broken) || content.equals(repaired), "the file is neither old nor new");
    if (hasLanded) seen[content.equals(broken) === (job === "repair") ? "old" : "new"]++;

    // The next operation must clean up, whether it is a repair or an undo.
    if (random() < 0.5) await repairTranscript(it.file);
    await undoRepair(it.file).catch((error) => assert.equal(error.code, "ERR_NOTHING_TO_UNDO"));
    // Codex's own lock file may stay, unlocked, as it does when Codex is killed.
    fs.rmSync(join(it.configDir, WRITER_LOCKS, `${it.sessionId}.lock`), { force: true });
    assertUntouched(it, broken);
  }
  return `${kills} in ${job} for ${agent} (${seen.old} old, ${seen.new} new)`;
}

async function killCarries({ folder, random }: Context, kills: number): Promise<string> {
  const [root, store] = [join(folder, "root"), join(folder, "root-store")];
  for (let index = 0; index < 120; index++) {
    fs.mkdirSync(join(root, `projects/key/${index % 3}`), { recursive: true });
    fs.writeFileSync(join(root, `projects/key/${index % 3}/${index}.txt`), Buffer.alloc(70_000, `${index} `));
  }
  const duration = await time(() => JOBS.carry(root));
  for (let landed = 0; landed < kills;) {
    fs.rmSync(store, { recursive: true });
    fs.mkdirSync(store);
    landed += Number(await killDuring("carry", root, random() * duration));
    for (const path of filesBelow(store).filter((name) => !name.includes(".tmp-"))) {
      assert.ok(fs.readFileSync(join(store, path)).equals(fs.readFileSync(join(root, path))), `${path} is partial`);
    }
    assert.deepEqual(JOBS.carry(root).conflicts, []);
    assert.deepEqual(filesBelow(store).sort(), filesBelow(root).sort());
  }
  return `${kills} in carry-back`;
}

export async function kill(context: Context): Promise<string> {
  const { scaled } = context;
  const seen = [];
  for (const agent of AGENTS)
    for (const job of ["repair", "undo"] as const) seen.push(await killRewrites(context, agent, job, scaled(100)));
  seen.push(await killCarries(context, scaled(100)));
  return `SIGKILLs before the job was done: ${seen.join(", ")}`;
}
