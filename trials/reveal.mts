// Sends SIGKILL before each system call that renames, links, removes or flushes, in a reveal and in its undo.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Context, filesBelow } from "./support.mjs";

const CLI = fileURLToPath(new URL("dist/cli.js", import.meta.resolve("threadmend/package.json")));
const CALLS = ["renameat2", "?rename,?renameat", "?symlink,symlinkat", "?unlink,unlinkat", "fsync"];
const [FIRST, SECOND] = ["11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"];
const OLD = "/srv/old-name";

interface World {
  configDir: string;
  cwd: string;
}

function lines(id: string, prompt: string): string {
  const common = { cwd: OLD, sessionId: id, entrypoint: "sdk-ts" };
  const records = [
    { ...common, type: "user", uuid: "u1", parentUuid: null, message: { role: "user", content: prompt } },
    { ...common, type: "assistant", uuid: "u2", parentUuid: "u1", message: { role: "assistant", content: "done" } },
  ];
  return records.map((record) => `${JSON.stringify(record)}\n`).join("");
}

/** Creates a moved project with two sessions. The first has every kind of file, and a stub at its destination. */
function build({ configDir, cwd }: World): void {
  const files = {
    [`-srv-old-name/${FIRST}.jsonl`]: lines(FIRST, `see ${FIRST}/tool-results/output.txt`),
    [`-srv-old-name/${FIRST}/tool-results/output.txt`]: "output",
    [`-srv-old-name/agent-beside.jsonl`]: lines(FIRST, "a subagent's task"),
    [`-srv-old-name/${SECOND}.jsonl`]: lines(SECOND, "another"),
    [`-srv-old-name/memory/MEMORY.md`]: "notes",
    [`${cwd.replace(/[^a-zA-Z0-9]/g, "-")}/${FIRST}.jsonl`]: '{"type":"ai-title","aiTitle":"stub"}\n',
  };
  fs.rmSync(configDir, { recursive: true, force: true });
  for (const [name, content] of Object.entries(files)) {
    const path = join(configDir, "projects", name);
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, content);
  }
}

/** Lists each project file with its content. The random part of a set-aside file's name is removed. */
function contents({ configDir }: World): string[] {
  const projects = join(configDir, "projects");
  const describe = (name: string): string => {
    const path = join(projects, name);
    const content = fs.lstatSync(path).isSymbolicLink() ? fs.readlinkSync(path) : fs.readFileSync(path, "utf8");
    return `${name.replace(/aside-\w+/, "aside")}: ${content}`;
  };
  return filesBelow(projects).map(describe).sort();
}

function run(
  { configDir, cwd }: World,
  args: string[],
  wrapper: string[] = [],
): { isKilled: boolean; status: unknown } {
  const [program = "", ...rest] = [...wrapper, process.execPath, CLI, ...args, "--config-dir", configDir];
  const { status, signal } = spawnSync(program, rest, { cwd });
  return { isKilled: signal === "SIGKILL", status };
}

function killing(calls: string, nth: number): string[] {
  return [
    "strace",
    "-f",
    "-qq",
    "-o",
    "/dev/null",
    "-e",
    `trace=${calls}`,
    "-e",
    `inject=${calls}:signal=KILL:when=${nth}`,
  ];
}

const JOBS = {
  "a reveal": { before: [], killed: ["reveal", FIRST], again: ["reveal", FIRST] },
  "its undo": { before: ["reveal", FIRST], killed: ["undo", FIRST], again: ["reveal", FIRST] },
  "a project's reveal": { before: [], killed: ["reveal", "--from", OLD], again: ["reveal", "--from", OLD] },
};

export async function reveal({ folder, random, scaled }: Context): Promise<string> {
  const world = { configDir: join(folder, "config"), cwd: join(fs.realpathSync(folder), "new-name") };
  fs.mkdirSync(world.cwd);
  // With --quick, only every fourth kill point is tried.
  const stride = scaled(10) < 10 ? 4 : 1;
  const seen = [];
  for (const [name, { before, killed, again }] of Object.entries(JOBS)) {
    build(world);
    const original = contents(world);
    assert.equal(run(world, again).status, 0);
    const revealed = contents(world);
    let kills = 0;
    for (const calls of CALLS) {
      for (let nth = 1 + Math.floor(random() * stride); ; nth += stride) {
        build(world);
        if (before.length > 0) run(world, before);
        if (!run(world, killed, killing(calls, nth)).isKilled) break;
        kills++;
        // The next operation must clean up, whether it is a reveal or an undo.
        const where = `after a kill in ${name}, at ${calls} number ${nth}`;
        if (random() < 0.5) {
          run(world, again);
          assert.deepEqual(contents(world), revealed, `a second reveal does not finish the first, ${where}`);
        }
        for (const id of [FIRST, SECOND]) run(world, ["undo", id]);
        assert.deepEqual(contents(world), original, `an undo does not put everything back, ${where}`);
      }
    }
    seen.push(`${kills} in ${name}`);
  }
  return `SIGKILLs: ${seen.join(", ")}`;
}
