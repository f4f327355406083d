// Tries disks that are full, read-only, failing or stuck, and files that change during a scan.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { carryBackSessionArtifacts, repairTranscript, scrubPoisonedTranscript, undoRepair } from "threadmend";
import { inChild } from "../bench/child.mjs";
import {
  type Agent,
  AGENTS,
  assertUntouched,
  type Context,
  descriptors,
  filesBelow,
  idle,
  poisoned,
  poisonedSession,
  type Session,
  sessionIn,
  injectingFault,
  temporaryOf,
  threads,
} from "./support.mjs";

/** Asserts that a repair fails with `code`. For Claude Code, also asserts that the scrub logs that code. */
export async function assertFailsWith(it: Session, code: string, timeoutMs?: number): Promise<void> {
  const warnings: unknown[] = [];
  const log = { info() {}, warn: (_: string, data?: Record<string, unknown>) => warnings.push(data?.code) };
  await assert.rejects(repairTranscript(it.file, { timeoutMs }), { code });
  if (it.agent !== "claude") return;
  assert.equal((await scrubPoisonedTranscript({ ...it, log, timeoutMs })).changed, false);
  assert.deepEqual(warnings, [code]);
}

function carryToFullDisk(folder: string, disk: string, content: Buffer): void {
  const { configDir: root } = sessionIn(join(folder, "root"), "");
  fs.writeFileSync(join(root, "projects/-srv-demo/a-large"), content);
  fs.writeFileSync(join(root, "projects/-srv-demo/b-small"), "small");
  const { conflicts, copied } = carryBackSessionArtifacts(root, disk);
  assert.match(conflicts[0]?.reason ?? "", /No space/);
  assert.equal(copied.length, 1);
  fs.rmSync(join(disk, "projects/-srv-demo/b-small"));
}

export async function onSmallDisk(folder: string, agent: Agent): Promise<void> {
  const disk = join(folder, "disk");
  fs.mkdirSync(disk, { recursive: true });
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=3500k", "tmpfs", disk]);
  const remount = (options: string): unknown => execFileSync("mount", ["-o", `remount,${options}`, disk]);
  const [it, content] = poisonedSession(agent, disk, 2);
  await assertFailsWith(it, "ENOSPC");
  if (agent === "claude") carryToFullDisk(folder, disk, content);
  assertUntouched(it, content);

  remount("size=9m,ro");
  await assertFailsWith(it, "EROFS");
  remount("rw");
  await repairTranscript(it.file);
  remount("size=3500k");
  await assert.rejects(undoRepair(it.file), { code: "ENOSPC" });
  remount("size=9m");
  await undoRepair(it.file);
  assertUntouched(it, content);
}

export async function withoutPermission(it: Session): Promise<void> {
  if (process.getuid?.() === 0) {
    execFileSync("chown", ["-R", "65534:65534", it.configDir]);
    process.setgid?.(65534);
    process.setuid?.(65534);
  }
  for (const [path, mode] of [
    [dirname(it.file), 0o500],
    [it.file, 0o000],
  ] as const) {
    fs.chmodSync(path, mode);
    await assertFailsWith(it, "EACCES");
    fs.chmodSync(path, 0o700);
  }
}

export async function repairAndUndo({ file }: Session): Promise<void> {
  assert.ok((await repairTranscript(file)).changed);
  await undoRepair(file);
}

const RENAME = "rename,renameat,renameat2";

/** The errors that SMB and FAT return, and that a user gets for a group they are not in. None may stop a repair. */
const quirks = (it: Session): string[][] => [
  injectingFault("fsync,fdatasync", "error=EOPNOTSUPP"),
  injectingFault("flock", "error=EOPNOTSUPP"),
  injectingFault("fchown,lchown,fchownat,fchmod", "error=EPERM"),
  injectingFault(RENAME, "error=EBUSY:when=1..3", temporaryOf(it)),
];

async function onBadDisks(folder: string, agent: Agent): Promise<void> {
  await inChild(import.meta.url, onSmallDisk, [folder, agent], ["unshare", process.getuid?.() === 0 ? "-m" : "-rm"]);
  const [it, content] = poisonedSession(agent, join(folder, agent), 0.5);
  // Only root can give the file a group that a new file would not have.
  if (process.getuid?.() === 0) fs.chownSync(it.file, 0, 65534);
  for (const [call, path] of [
    ["pread64", it.file],
    ["fsync", temporaryOf(it)],
    [RENAME, temporaryOf(it)],
  ] as const) {
    await inChild(import.meta.url, assertFailsWith, [it, "EIO"], injectingFault(call, "error=EIO", path));
    assertUntouched(it, content);
  }
  for (const quirk of quirks(it)) {
    await inChild(import.meta.url, repairAndUndo, [it], quirk);
    assertUntouched(it, content);
  }
  await inChild(import.meta.url, withoutPermission, [it]);
  assertUntouched(it, content);
}

export async function disk({ folder }: Context): Promise<string> {
  for (const agent of AGENTS) await onBadDisks(folder, agent);
  return "for both agents, full, read-only, forbidden, and failing at read, fsync and rename: failed with the cause, nothing changed; without fsync, flock, chown or chmod, or busy at the rename: repaired and undone";
}

const DISRUPTIONS = {
  truncated: { code: "ERR_FILE_CHANGED", left: "", upset: (file: string): void => fs.truncateSync(file) },
  deleted: { code: "ENOENT", left: null, upset: (file: string): void => fs.rmSync(file) },
  // The repair starts over, and finds the new file healthy.
  replaced: {
    code: undefined,
    left: "\n",
    upset(file: string): void {
      fs.writeFileSync(`${file}.new`, "\n");
      fs.renameSync(`${file}.new`, file);
    },
  },
};

export async function disruptMidScan(file: string, name: keyof typeof DISRUPTIONS): Promise<void> {
  const outcome = repairTranscript(file).catch((error) => error);
  await sleep(500);
  DISRUPTIONS[name].upset(file);
  const { code, changed } = await outcome;
  assert.deepEqual([code, Boolean(changed)], [DISRUPTIONS[name].code, false]);
}

export async function changing({ folder }: Context): Promise<string> {
  const content = poisoned(folder, 0.5);
  for (const name of ["truncated", "deleted", "replaced"] as const) {
    const { configDir, file } = sessionIn(join(folder, name), content);
    await inChild(
      import.meta.url,
      disruptMidScan,
      [file, name],
      injectingFault("pread64", "delay_enter=1500ms:when=3", file),
    );
    const left = filesBelow(configDir).map((path) => fs.readFileSync(join(configDir, path), "utf8"));
    assert.deepEqual(left, DISRUPTIONS[name].left === null ? [] : [DISRUPTIONS[name].left]);
  }
  return "truncated, deleted and replaced in mid-scan: the other program's change stands";
}

const STUCK_MS = 4000;

export async function whileStuck(stuck: Session, healthy: Session): Promise<void> {
  await scrubPoisonedTranscript(healthy);
  await idle();
  const before = [descriptors(), threads()];
  let settled = 0;
  const calls = Array.from({ length: 6 }, () =>
    assert.rejects(
      repairTranscript(stuck.file, { timeoutMs: 2000 }).finally(() => settled++),
      { code: "ERR_TIMEOUT" },
    ),
  );
  await sleep(100);
  await repairTranscript(healthy.file);
  assert.equal(settled, 0, "a stuck file held up another");
  await Promise.all(calls);
  // The stuck calls resume during this wait, and must not do any more work.
  await sleep(STUCK_MS);
  await idle();
  assert.deepEqual([descriptors(), threads()], before);
}

export async function hang({ folder }: Context): Promise<string> {
  const content = poisoned(folder, 0.5);
  const [stuck, healthy] = [sessionIn(join(folder, "stuck"), content), sessionIn(join(folder, "healthy"), "")];
  const delay = `delay_enter=${STUCK_MS}ms`;
  await inChild(import.meta.url, whileStuck, [stuck, healthy], injectingFault("pread64", delay, stuck.file));
  assertUntouched(stuck, content);
  await inChild(import.meta.url, whileSyncIsStuck, [stuck], injectingFault("fsync", delay, temporaryOf(stuck)));
  assertUntouched(stuck, content);
  return "a stuck read and a stuck fsync time out, hold up no other file, leak nothing and never rename";
}

export async function whileSyncIsStuck(it: Session): Promise<void> {
  await assert.rejects(repairTranscript(it.file, { timeoutMs: 1000 }), { code: "ERR_TIMEOUT" });
  assert.deepEqual(
    filesBelow(it.configDir).filter((path) => !path.endsWith(".lock")),
    ["projects/-srv-demo/session.jsonl"],
  );
  await sleep(STUCK_MS);
}
