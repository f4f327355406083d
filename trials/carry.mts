// Tries carry-back on disks that fail or lack a feature, and in a process that is short of descriptors or threads.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { type ArtifactCarryReport, carryBackSessionArtifacts, repairTranscriptMetadata } from "threadmend";
import { inChild } from "../bench/child.mjs";
import { type Context, filesBelow, injectingFault } from "./support.mjs";

const TAKEN = "key/session/taken";
const LEFTOVERS = ["key/session", "key/session/results-9"].map((folder) => `projects/${folder}/.tmp-threadmend-left`);
const NEW_FILES = [
  `key/session/${"d/".repeat(60)}deep`,
  `key/session/${"n".repeat(255)}`,
  ...Array.from({ length: 120 }, (_, index) => `key/session/results-${index % 40}/${index}`),
].sort();

interface Homes {
  root: string;
  store: string;
}

function put(path: string, content: string): void {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, content);
}

/** Creates a store with one conflicting file, and with old temporary files from a killed run. */
function storeFor(root: string): Homes {
  const store = fs.mkdtempSync(`${root}-store-`);
  put(join(store, "projects", TAKEN), "the store's");
  for (const path of LEFTOVERS) {
    put(join(store, path), "half");
    fs.utimesSync(join(store, path), 0, 0);
  }
  return { root, store };
}

const pathsOf = (artifacts: { path: string }[]): string[] => artifacts.map(({ path }) => path).sort();

/** Asserts that the store holds exactly the files in the report, each one complete. */
function assertTruthful({ store }: Homes, { copied }: ArtifactCarryReport): void {
  const projects = join(store, "projects");
  assert.deepEqual(filesBelow(projects).sort(), [...pathsOf(copied), TAKEN].sort());
  for (const { path } of copied) assert.equal(fs.readFileSync(join(projects, path), "utf8"), path);
  assert.equal(fs.readFileSync(join(projects, TAKEN), "utf8"), "the store's");
}

/** Runs a carry-back. If `spare` is given, the process has only that many free file descriptors. */
export function carryWith({ root, store }: Homes, spare?: number): ArtifactCarryReport {
  const held: number[] = [];
  if (spare !== undefined) {
    const hoard = (): never => {
      for (;;) held.push(fs.openSync("/dev/null", "r"));
    };
    assert.throws(hoard, { code: "EMFILE" });
    for (const file of held.splice(0, spare)) fs.closeSync(file);
  }
  const report = carryBackSessionArtifacts(root, store);
  for (const file of held) fs.closeSync(file);
  return report;
}

/** Runs a carry-back that cannot start threads. Root is exempt from that limit, so it switches to another user. */
export function carryWithoutThreads(homes: Homes): ArtifactCarryReport {
  if (process.getuid?.() === 0) {
    execFileSync("chown", ["-R", "65534:65534", homes.store]);
    process.setgid?.(65534);
    process.setuid?.(65534);
  }
  execFileSync("prlimit", ["--nproc=1", `--pid=${process.pid}`]);
  return carryWith(homes);
}

/** Returns a command prefix that makes each of the named system calls fail with its error. */
function failingCalls(errors: Record<string, string>): string[] {
  const injections = Object.entries(errors).flatMap(([call, error]) => ["-e", `inject=${call}:error=${error}`]);
  return ["strace", "-f", "-qq", "-o", "/dev/null", "--seccomp-bpf", `--trace=${Object.keys(errors)}`, ...injections];
}

const DISKS: Record<string, Record<string, string>> = {
  NFS: { renameat2: "EINVAL", copy_file_range: "EXDEV" },
  FAT: { renameat2: "EINVAL", linkat: "EPERM", fchmod: "EPERM" },
  "exFAT through FUSE": { renameat2: "ENOSYS", linkat: "ENOSYS", fchmod: "ENOSYS" },
  // Linux has no F_FULLFSYNC, so its equivalent calls fail here instead.
  SMB: { renameat2: "EOPNOTSUPP", linkat: "EOPNOTSUPP", "syncfs,fsync,fdatasync": "EOPNOTSUPP" },
  "no locks": { flock: "ENOLCK" },
  "another program's write error": { syncfs: "EIO" },
};

async function carriesAll(root: string, what: string, run: (homes: Homes) => Promise<ArtifactCarryReport>) {
  const homes = storeFor(root);
  const report = await run(homes);
  assert.deepEqual([what, report.skipped, pathsOf(report.conflicts)], [what, [], [TAKEN]]);
  assert.deepEqual(pathsOf(report.copied), NEW_FILES);
  assertTruthful(homes, report);
}

async function failedFlushNamesNothing(root: string): Promise<void> {
  const homes = storeFor(root);
  const report = await inChild(import.meta.url, carryWith, [homes], failingCalls({ "syncfs,fsync,fdatasync": "EIO" }));
  assert.deepEqual(pathsOf(report.conflicts.filter(({ reason }) => /os error 5/.test(reason))), NEW_FILES);
  assertTruthful(homes, report);
}

/** Traces each thread, and asserts that every copy is flushed before its rename. Returns the number of flushes. */
async function flushesBeforeNaming(root: string): Promise<number> {
  const [homes, traces] = [storeFor(root), fs.mkdtempSync(`${root}-trace-`)];
  const calls = "--trace=fchmod,syncfs,fsync,fdatasync,renameat2";
  execFileSync("sync");
  await inChild(import.meta.url, carryWith, [homes], ["strace", "-ff", "-y", "-o", join(traces, "thread"), calls]);
  let [flushes, named] = [0, 0];
  for (const trace of fs.readdirSync(traces)) {
    const unflushed = new Set<string>();
    const lines = fs.readFileSync(join(traces, trace), "utf8");
    for (const [, call, copy = ""] of lines.matchAll(/^(\w+)\(.*(\.tmp-threadmend-\w+)/gm)) {
      if (call === "fchmod") unflushed.add(copy);
      else if (call === "renameat2") named += Number(!unflushed.has(copy));
      else if (call === "syncfs") unflushed.clear();
      else unflushed.delete(copy);
      flushes += Number(call?.includes("sync"));
    }
  }
  assert.equal(named, NEW_FILES.length, "a copy was named before it was flushed");
  return flushes;
}

export async function skippedByBoth({ root, store }: Homes): Promise<string[][]> {
  const shared = { store: { load: async () => null, append: async () => {} }, settle: async () => {} };
  const reports = [carryBackSessionArtifacts(root, store), await repairTranscriptMetadata(root, shared)];
  return reports.map(({ skipped }) => pathsOf(skipped));
}

export async function carry({ folder }: Context): Promise<string> {
  const [root, url] = [join(folder, "root"), import.meta.url];
  for (const path of [...NEW_FILES, TAKEN]) put(join(root, "projects", path), path);

  for (const [disk, errors] of Object.entries(DISKS))
    await carriesAll(root, disk, (homes) => inChild(url, carryWith, [homes], failingCalls(errors)));
  for (const spare of [4, 9, 40]) {
    const limit = ["prlimit", "--nofile=2048"];
    await carriesAll(root, `${spare} descriptors`, (homes) => inChild(url, carryWith, [homes, spare], limit));
  }
  await carriesAll(root, "no threads", (homes) => inChild(url, carryWithoutThreads, [homes]));
  await failedFlushNamesNothing(root);

  const unreadable = "key/session/results-7";
  const failing = injectingFault("getdents64", "error=EIO", join(root, "projects", unreadable));
  assert.deepEqual(await inChild(url, skippedByBoth, [storeFor(root)], failing), [[unreadable], [unreadable]]);

  const flushes = await flushesBeforeNaming(root);
  return `${NEW_FILES.length} files carried on ${Object.keys(DISKS).length} kinds of disk, with 4 spare descriptors and with no threads; none named before its flush (${flushes} in all)`;
}
