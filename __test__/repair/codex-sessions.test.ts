// Tests Codex threads in a Codex home: how they are found, what forks inherit, and what happens when Codex has them
// open.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { basename, join } from "node:path";
import { discardUndo, repairSession, repairTranscript, undoRepair, undoSession } from "threadmend";
import { describe, expect, onTestFinished, test } from "vitest";
import { threadmend } from "../support/cli";
import { filesIn, put, read, scratch } from "../support/files";
import { program } from "../support/programs";
import {
  ask,
  failed,
  header,
  inputImage,
  model,
  numbered,
  reasoning,
  apiError,
  rollout,
  say,
  thread,
  THREAD_ID,
} from "../support/rollout";
import { PNG } from "../support/transcript";

const OTHER_ID = "02b3c346-00f2-7293-8fe4-913c15b54181";
const UNVERIFIED = "The encrypted content for item rs_1 could not be verified.";
const BROKEN = ask("look", inputImage(PNG.slice(0, 64)));
const TURN = [ask("go"), reasoning(), say("done")];
const POISONED = rollout(BROKEN, say("seen"));
const at = ({ codexHome }) => ({ codexDir: codexHome });

/** Forks `parent` after `inherited`, which its file starts with. */
function forkOf(parent, inherited, ...records) {
  const ordinal = inherited.split("\n").length - 1;
  const base = { thread_id: parent.id, end_ordinal_exclusive: ordinal, end_byte_offset: Buffer.byteLength(inherited) };
  const content = numbered(
    ordinal,
    header({ id: OTHER_ID, forked_from_id: parent.id, history_base: base }),
    ...records,
  );
  return { ...thread(content, { codexHome: parent.codexHome, id: OTHER_ID }), content };
}

describe("a fork", () => {
  test("gets inherited damage fixed in its parent, and one undo reverts both files", async () => {
    const parent = thread(POISONED);
    const fork = forkOf(parent, POISONED, BROKEN);
    const { findings, files } = await repairSession(fork.id, at(fork));
    expect(findings.map(({ line, filePath }) => [line, filePath])).toEqual([
      [2, undefined],
      [2, parent.file],
    ]);
    expect(files).toMatchObject([fork, parent].map(({ file }) => ({ filePath: file, changed: true })));
    expect(read(parent.file) + read(fork.file)).not.toContain("input_image");
    expect(fs.statSync(parent.file).size).toBe(POISONED.length);

    expect(await undoSession(fork.id, at(fork))).toMatchObject({ undone: [{}, {}], errors: [], remaining: 0 });
    expect([read(parent.file), read(fork.file)]).toEqual([POISONED, fork.content]);
  });

  test("gets its API error fixed without changing its parent", async () => {
    const [inherited, later] = [rollout(...TURN), numbered(4, ask("more"), reasoning({ id: "rs_2" }), BROKEN)];
    const parent = thread(inherited + later);
    const fork = forkOf(parent, inherited, ask("next"), apiError(UNVERIFIED));
    expect(await repairTranscript(fork.file)).toMatchObject({
      changed: true,
      findings: [{ rule: "thinking-refused" }],
    });
    expect(read(parent.file)).toBe(inherited + later);
    expect(await repairTranscript(fork.file)).toEqual({ filePath: fork.file, changed: false, findings: [] });
    await undoRepair(fork.file);
    expect([read(parent.file), read(fork.file)]).toEqual([inherited + later, fork.content]);
  });

  test("undoes a repair that changed only its parent", async () => {
    const parent = thread(POISONED);
    const fork = forkOf(parent, POISONED, ...TURN);
    expect((await repairTranscript(fork.file)).changed).toBe(true);
    expect(read(fork.file)).toBe(fork.content);
    await undoRepair(fork.file);
    expect(read(parent.file)).toBe(POISONED);
  });

  test("keeps the reasoning that its parent's provider needs, until the API rejects it", async () => {
    const plain = reasoning({ encrypted_content: null, content: [{ type: "reasoning_text", text: "hm" }] });
    const inherited = rollout(model("deepseek-reasoner"), ask("go"), plain, say("done"));
    const fork = forkOf(thread(inherited), inherited, model("gpt-5"), ask("next"));
    expect((await repairTranscript(fork.file)).findings).toEqual([]);
    const { findings } = await repairTranscript(fork.file, { error: "Invalid 'input[1].content': array too long." });
    expect(findings).toMatchObject([{ rule: "thinking-signature" }]);
  });

  test("cannot be undone until a later repair of its parent is undone", async () => {
    const parent = thread(POISONED);
    const fork = forkOf(parent, POISONED, BROKEN);
    await repairTranscript(fork.file);
    fs.appendFileSync(parent.file, numbered(3, BROKEN));
    await repairTranscript(parent.file);
    await expect(undoRepair(fork.file)).rejects.toMatchObject({ code: "ERR_UNDO_CONFLICT" });
    expect(read(fork.file)).not.toContain("input_image");
    await undoRepair(parent.file);
    await undoRepair(fork.file);
    expect([read(parent.file), read(fork.file)]).toEqual([POISONED + numbered(3, BROKEN), fork.content]);
  });

  test("keeps its offset when a repair that lengthened its parent is undone", async () => {
    const parent = thread(`${rollout(...TURN)}${JSON.stringify({ type: "response_item", payload: ask("old") })}\n`);
    const before = read(parent.file);
    expect((await repairTranscript(parent.file)).findings).toMatchObject([{ rule: "last-ordinal" }]);
    const inherited = read(parent.file);
    forkOf(parent, inherited, ...TURN);
    await undoRepair(parent.file);
    expect(read(parent.file)).toBe(`${before.padEnd(inherited.length - 1)}\n`);
  });

  test("finds its parent after the parent's file has moved", async () => {
    const parent = thread(POISONED);
    const fork = forkOf(parent, POISONED, ...TURN);
    const holders = async () => (await repairSession(fork.file, { dryRun: true })).findings.map((one) => one.filePath);
    let path = parent.file;
    for (const folder of ["archived_sessions", "sessions/elsewhere"]) {
      expect(await holders()).toEqual([path]);
      fs.renameSync(path, (path = put(join(parent.codexHome, folder, basename(path)), "")));
    }
    expect(await holders()).toEqual([path]);
    fs.rmSync(path);
    expect(await repairSession(fork.file)).toMatchObject({ state: "history-missing", findings: [] });
    expect(threadmend(["check", "--all"], fork).status).toBe(1);
  });

  test("does not undo its parent's own repair", async () => {
    const parent = thread(POISONED);
    const fork = forkOf(parent, POISONED, ...TURN);
    await repairSession(parent.id, at(parent));
    await expect(undoSession(fork.id, at(fork))).rejects.toMatchObject({ code: "ERR_NOTHING_TO_UNDO" });
    expect(read(parent.file)).not.toContain("input_image");
  });
});

describe("the command", () => {
  test.each(["path", "id", "start of its id", "folder"])("checks, repairs and undoes a thread by its %s", (way) => {
    const cwd = scratch();
    const content = numbered(0, header({ cwd }), BROKEN);
    const it = { ...thread(content), cwd };
    const older = thread(numbered(0, header({ cwd, id: OTHER_ID }), BROKEN), { ...it, id: OTHER_ID });
    fs.utimesSync(older.file, 1, 1);
    const args = { path: [it.file], id: [it.id], "start of its id": [it.id.slice(0, 8)], folder: [] }[way];

    expect(threadmend(["check", ...args], it)).toMatchObject({
      status: 1,
      stdout: expect.stringContaining("image-data"),
    });
    expect(threadmend(["repair", ...args], it)).toMatchObject({
      status: 0,
      stdout: expect.stringContaining(`codex resume ${it.id}`),
    });
    expect([it, older].map(({ file }) => read(file).includes("input_image"))).toEqual([false, true]);
    expect(threadmend(["undo", ...args], it).status).toBe(0);
    expect(read(it.file)).toBe(content);
  });

  test("--all repairs a parent and its fork", () => {
    const parent = thread(POISONED);
    const fork = forkOf(parent, POISONED, BROKEN);
    const { status, stdout } = threadmend(["repair", "--all", "--json"], parent);
    expect([status, JSON.parse(stdout).sessions.map(({ sessionId }) => sessionId)]).toEqual([0, [parent.id, fork.id]]);
    expect(read(parent.file) + read(fork.file)).not.toContain("input_image");
    expect(threadmend(["check", "--all"], parent).status).toBe(0);
  });

  test("--error supplies an API error that the client did not save", () => {
    const it = thread(rollout(...TURN, ask("next")));
    expect(threadmend(["check", it.id], it).status).toBe(0);
    expect(threadmend(["repair", it.id, "--error", UNVERIFIED], it).status).toBe(0);
    expect(read(it.file)).not.toContain("rs_1");
  });

  test.each([
    "stream disconnected before completion: websocket closed by server before response.completed",
    "stream disconnected before completion: Request too large for gpt-5 on tokens per min (TPM): Limit 30000",
    "stream disconnected before completion: Upstream request failed",
    '{"error":{"message":"This model is not set up for that function.","param":"tools"}}',
  ])("reports a thread as failing, and the last resort does not change it, after %s", (words) => {
    const content = rollout(...TURN, ask("next"), failed(words));
    const it = thread(content);
    const { status, stdout } = threadmend(["repair", it.id, "--last-resort"], it);
    expect([status, stdout.split(":")[0], read(it.file)]).toEqual([1, "Failing", content]);
  });

  test("list shows enough of an id to tell it from a thread of the same minute", () => {
    const it = thread(rollout(...TURN));
    thread(rollout(...TURN), { ...it, id: THREAD_ID.replace("00f2", "00f3") });
    const [shown] = threadmend(["list", "--limit", "1"], it).stdout.split("\n")[1].split(" ");
    expect(threadmend(["check", shown], it).status).toBe(0);
  });

  test("exits with 1 on an API error that no rule fixes, and suggests the last resort", () => {
    const it = thread(rollout(...TURN, ask("next"), apiError("Invalid 'input[2].phase': no such thing.")));
    expect(threadmend(["repair", it.id], it)).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/no such thing.*--last-resort/s),
    });
  });
});

describe("a compressed rollout", () => {
  /** Replaces the file with a zstd frame that holds it as one raw block. */
  function compress({ file }) {
    const content = fs.readFileSync(file);
    const head = Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, 0x38, 0, 0, 0]);
    head.writeUIntLE((content.length << 3) | 1, 6, 3);
    fs.rmSync(file);
    return put(`${file}.zst`, Buffer.concat([head, content]));
  }

  test("is checked, and gives ERR_COMPRESSED only if it needs repair", async () => {
    expect(await repairTranscript(compress(thread(rollout(...TURN))))).toMatchObject({ changed: false, findings: [] });
    const it = thread(POISONED);
    const file = compress(it);
    const before = fs.readFileSync(file);
    expect((await repairSession(it.id, { ...at(it), dryRun: true })).findings).toMatchObject([
      { rule: "image-data", line: 2 },
    ]);
    await expect(repairSession(it.id, at(it))).rejects.toMatchObject({
      code: "ERR_COMPRESSED",
      path: file,
      message: expect.stringMatching(/resume|zstd/),
    });
    expect([fs.readFileSync(file), filesIn(it.codexHome).length]).toEqual([before, 1]);
  });

  test("that was repaired earlier makes an undo fail, and can have its journals discarded", async () => {
    const parent = thread(POISONED);
    const fork = forkOf(parent, POISONED, BROKEN);
    await repairSession(fork.file);
    const repaired = read(fork.file);
    compress(parent);
    for (const { id } of [fork, parent])
      await expect(undoSession(id, at(fork))).rejects.toMatchObject({ code: "ERR_COMPRESSED" });
    expect(read(fork.file)).toBe(repaired);
    expect(await discardUndo(parent.id, at(parent))).toEqual({ discarded: 1 });
  });

  test("stops its fork's repair only if it holds the damage", async () => {
    const [sound, poisoned] = [rollout(...TURN), POISONED].map((content) => {
      const parent = thread(content);
      compress(parent);
      return forkOf(parent, content, BROKEN);
    });
    expect((await repairTranscript(sound.file)).changed).toBe(true);
    await expect(repairTranscript(poisoned.file)).rejects.toMatchObject({ code: "ERR_COMPRESSED" });
    expect(read(poisoned.file)).toBe(poisoned.content);
  });
});

describe.runIf(process.platform === "linux")("a running Codex", () => {
  const lockOf = ({ codexHome, id }) => put(join(codexHome, "thread-writer-locks", `${id}.lock`), "");
  const SIGNS = {
    "its lock": (it) => [program("flock"), "--no-fork", lockOf(it), "cat"],
    "its open file": ({ file }) => ["sh", "-c", 'exec cat 3>>"$0"', file],
  };

  /** Starts a command and waits until it echoes a line. Returns a function that ends it. */
  async function run([command, ...args]: string[]) {
    const child = spawn(command, args);
    onTestFinished(() => void child.kill());
    child.stdin.write("\n");
    await once(child.stdout, "data");
    return () => once(child.stdin.end() && child, "close");
  }

  describe.each(Object.entries(SIGNS))("detected by %s", (_, command) => {
    const LIVE = { code: "ERR_SESSION_LIVE" };

    test("blocks a repair and an undo, even with force, but not a dry run", async () => {
      const it = thread(POISONED);
      let end = await run(command(it));
      for (const force of [false, true]) {
        await expect(repairTranscript(it.file, { force })).rejects.toMatchObject(LIVE);
        await expect(repairSession(it.id, { ...at(it), force })).rejects.toMatchObject(LIVE);
      }
      expect((await repairTranscript(it.file, { dryRun: true })).findings).toHaveLength(1);
      expect(read(it.file)).toBe(POISONED);
      await end();

      await repairTranscript(it.file);
      end = await run(command(it));
      await expect(undoRepair(it.file)).rejects.toMatchObject(LIVE);
      for (const force of [false, true])
        await expect(undoSession(it.id, { ...at(it), force })).rejects.toMatchObject(LIVE);
      expect(read(it.file)).not.toContain("input_image");
      await end();
      await undoRepair(it.file);
      expect(read(it.file)).toBe(POISONED);
    });

    test("stops a fork's repair only if the parent that it has open must change", async () => {
      const forks = [];
      for (const content of [rollout(...TURN), POISONED]) {
        const parent = thread(content);
        await run(command(parent));
        forks.push(forkOf(parent, content, BROKEN));
      }
      expect((await repairTranscript(forks[0].file)).changed).toBe(true);
      await expect(repairTranscript(forks[1].file)).rejects.toMatchObject(LIVE);
      expect(read(forks[1].file)).toBe(forks[1].content);
    });
  });

  test("is waited for while it swaps files under its coordination lock", async () => {
    const it = thread(POISONED);
    const end = await run([program("flock"), "--no-fork", lockOf({ ...it, id: ".coordination" }), "cat"]);
    await expect(repairTranscript(it.file, { timeoutMs: 200 })).rejects.toMatchObject({ code: "ERR_TIMEOUT" });
    await end();
    expect((await repairTranscript(it.file)).changed).toBe(true);
    expect(fs.readdirSync(join(it.codexHome, "thread-writer-locks"))).toEqual([".coordination.lock"]);
  });

  test("is not assumed because of a reader, or a lock file that a killed Codex left", async () => {
    const it = thread(POISONED);
    const lock = lockOf(it);
    await run(["sh", "-c", 'exec cat 3<"$0"', it.file]);
    expect((await repairTranscript(it.file)).changed).toBe(true);
    expect(spawnSync(program("flock"), ["--nonblock", lock, "true"]).status).toBe(0);
  });
});

describe("undo journals", () => {
  test("follow a thread into the archive", async () => {
    const it = thread(POISONED);
    await repairSession(it.id, at(it));
    const archived = put(join(it.codexHome, "archived_sessions", basename(it.file)), "");
    fs.renameSync(it.file, archived);
    expect(await undoSession(it.id, at(it))).toMatchObject({ format: "codex", id: THREAD_ID, filePath: archived });
    expect([read(archived), filesIn(it.codexHome).length]).toEqual([POISONED, 1]);
  });

  test("of a rewound thread are discarded for all its files", async () => {
    const it = thread(POISONED);
    await repairSession(it.file);
    put(it.file.replace(".jsonl", `_${OTHER_ID}.jsonl`), rollout(...TURN));
    expect(await discardUndo(it.id, at(it))).toEqual({ discarded: 1 });
  });

  test.each([false, true])("can be discarded (the thread is gone: %s)", async (isGone) => {
    const it = thread(POISONED);
    await repairSession(it.id, at(it));
    if (isGone) fs.rmSync(it.file);
    expect(await discardUndo(it.id, at(it))).toEqual({ discarded: 1 });
    expect(filesIn(it.codexHome)).toHaveLength(isGone ? 0 : 1);
  });
});
