// Tests finding, repairing and undoing a session together with all its files.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { discardUndo, findSession, repairSession, repairTranscript, undoRepair, undoSession } from "threadmend";
import { describe, expect, test } from "vitest";
import { CLI, threadmend } from "../support/cli";
import {
  markAsOpen,
  contentsOf,
  filesIn,
  FIXTURES,
  isUnix,
  put,
  read,
  sample,
  scratch,
  session,
  SESSION_ID,
  subagentOf,
} from "../support/files";
import { HEALTHY, POISONED, transcript, user } from "../support/transcript";

const codeOf = (promise) =>
  promise.then(
    () => "resolved",
    ({ code }) => code,
  );
const journalsIn = (configDir) => filesIn(configDir).filter((path) => /^threadmend\/.*\.undo$/.test(path));

function withSubagents(...contents) {
  const it = session(contents[0]);
  const files = [it.file, ...contents.slice(1).map((content, index) => subagentOf(it, content, `s${index}`))];
  return { ...it, files, options: { claudeDir: it.configDir } };
}

describe("findSession", () => {
  test("accepts a path, an id, an id prefix, a folder, or its own earlier result", async () => {
    const { file, options } = withSubagents(HEALTHY, HEALTHY);
    const found = { format: "claude", id: SESSION_ID, filePath: file, cwd: "/srv/demo" };
    for (const query of [file, SESSION_ID, "111", found, ...(isUnix ? [{ cwd: "/srv/demo/" }] : [])])
      expect(await findSession(query, options)).toEqual(found);
  });

  test("prefers an exact id to longer ids that start with it, and rejects an ambiguous prefix", async () => {
    const claudeDir = scratch();
    for (const sessionId of ["abc", "abcd", "abce"]) session(HEALTHY, { configDir: claudeDir, sessionId });
    expect((await findSession("abc", { claudeDir })).id).toBe("abc");
    expect(await codeOf(findSession("ab", { claudeDir }))).toBe("ERR_AMBIGUOUS_SESSION");
    for (const query of ["bc", { cwd: scratch() }])
      expect(await codeOf(findSession(query, { claudeDir }))).toBe("ERR_NO_SESSION");
  });

  test("picks the newest session of a folder, and the newest file of an id", async () => {
    const [configDir, cwd] = [scratch(), scratch()];
    const stamped = (path, seconds, folder = cwd) => {
      const file = put(join(configDir, "projects", `${path}.jsonl`), transcript(user("hi", { cwd: folder })));
      fs.utimesSync(file, seconds, seconds);
      return file;
    };
    const [, newest] = [
      stamped("-a/one", 1),
      stamped("-b/one", 3),
      stamped("-c/one", 2),
      stamped("-b/two", 4, "/other"),
    ];
    for (const query of ["one", { cwd }])
      expect((await findSession(query, { claudeDir: configDir })).filePath).toBe(newest);
  });

  test("finds a session that is too broken to be listed", async () => {
    const { file, options } = withSubagents(HEALTHY.slice(0, 60));
    expect((await findSession("111", options)).filePath).toBe(file);
  });

  test("finds any agent's session, unless `formats` leaves that agent out", async () => {
    const { home, file } = sample("pi/chat@1.10.0");
    const { id } = await findSession(file);
    expect(await findSession(id, { piDir: home })).toMatchObject({ format: "pi", filePath: file });
    expect(await codeOf(findSession(id, { piDir: home, formats: ["claude"] }))).toBe("ERR_NO_SESSION");
    await expect(repairSession(id, { piDir: home })).rejects.toThrow(/session of pi.*convert/);
  });

  test("prefers a conversation to a newer stub with its id", async () => {
    const { configDir, file, options } = withSubagents(HEALTHY);
    fs.utimesSync(file, 1, 1);
    put(join(configDir, "projects/-new", `${SESSION_ID}.jsonl`), '{"type":"ai-title","aiTitle":"stub"}\n');
    expect((await findSession(SESSION_ID, options)).filePath).toBe(file);
  });

  test("names the searched folder when it finds nothing", async () => {
    const claudeDir = scratch();
    for (const query of ["ffff", { cwd: scratch() }])
      await expect(findSession(query, { claudeDir })).rejects.toThrow(claudeDir);
  });

  test.each([[""], [42], [null], [{}], [[]], ["a\0"], [{ cwd: 1 }]])("%j is a TypeError", async (query) => {
    for (const run of [findSession, repairSession, undoSession, discardUndo] as any[])
      await expect(run(query)).rejects.toThrow(TypeError);
  });
});

describe("a session and its subagents", () => {
  test("are repaired and undone as one", async () => {
    const { configDir, files, options } = withSubagents(POISONED, HEALTHY, POISONED);
    const before = contentsOf(configDir);
    const dry = await repairSession("111", { ...options, dryRun: true });
    expect([dry.changed, contentsOf(configDir)]).toEqual([false, before]);

    const repair = await repairSession("111", options);
    expect(repair).toMatchObject({ format: "claude", id: SESSION_ID, changed: true, findings: dry.findings });
    expect(repair.findings.map(({ filePath }) => filePath)).toEqual([undefined, files[2]]);
    expect(repair.files.map(({ filePath, changed }) => [filePath, changed])).toEqual(
      files.map((file, index) => [file, index !== 1]),
    );

    const { undone, errors, remaining } = await undoSession("111", options);
    expect([undone.map(({ filePath }) => filePath).sort(), errors, remaining]).toEqual([
      [files[0], files[2]].sort(),
      [],
      0,
    ]);
    expect(contentsOf(configDir)).toEqual(before);
    expect(await codeOf(undoSession("111", options))).toBe("ERR_NOTHING_TO_UNDO");
  });

  test("repairs in quick succession are undone one by one", async () => {
    const { files, file } = withSubagents(HEALTHY, HEALTHY, HEALTHY);
    for (const path of files) {
      fs.writeFileSync(path, POISONED);
      await repairSession(file);
    }
    for (const remaining of [2, 1, 0])
      expect(await undoSession(file)).toMatchObject({ undone: [{ filePath: files[remaining] }], remaining });
  });

  test("a subagent that cannot be repaired does not block the others", async () => {
    const { file } = withSubagents(POISONED, Buffer.from(`\ufeff${HEALTHY}`, "utf16le"), POISONED);
    expect((await repairSession(file)).files.map(({ changed, error }) => error?.code ?? changed)).toEqual([
      true,
      "ERR_UNKNOWN_FORMAT",
      true,
    ]);
  });

  test("a deleted subagent does not block the undo", async () => {
    const { file, files } = withSubagents(POISONED, POISONED);
    await repairSession(file);
    fs.rmSync(files[1]);
    expect([(await undoSession(file)).errors, read(file)]).toEqual([[], POISONED]);
  });

  test.each([
    ["ERR_BAD_JOURNAL", ({ journal }) => fs.truncateSync(journal, fs.statSync(journal).size - 1)],
    ["ERR_BAD_JOURNAL", ({ journal }) => fs.truncateSync(journal, 0)],
    ["ERR_UNDO_CONFLICT", ({ subagent }) => fs.writeFileSync(subagent, HEALTHY)],
  ])("%s in a subagent stops an undo before it touches any file", async (code, damage) => {
    const { configDir, file, files } = withSubagents(POISONED, POISONED);
    await repairSession(file);
    damage({
      subagent: files[1],
      journal: join(
        configDir,
        journalsIn(configDir).find((path) => path.includes("agent-")),
      ),
    });
    const before = contentsOf(configDir);
    expect([await codeOf(undoSession(file)), contentsOf(configDir)]).toEqual([code, before]);
  });

  test("two concurrent repairs fix each problem only once", async () => {
    const { file, files } = withSubagents(POISONED, POISONED);
    const repairs = await Promise.all([repairSession(file), repairSession(file)]);
    expect(repairs.flatMap(({ findings }) => findings)).toHaveLength(2);
    while ((await undoSession(file)).remaining > 0);
    expect(files.map((path) => read(path))).toEqual([POISONED, POISONED]);
  });

  test("a multi-file repair by the first release is undone as one, after a newer repair is undone", async () => {
    const claudeDir = scratch();
    fs.cpSync(join(FIXTURES, "undo-v1-session/after"), claudeDir, { recursive: true });
    const { filePath } = await findSession("111", { claudeDir });
    const { size } = fs.statSync(filePath);
    fs.appendFileSync(filePath, '{"torn');
    await repairSession(filePath);
    expect((await undoSession(filePath)).undone).toEqual([{ filePath, remaining: 1 }]);
    fs.truncateSync(filePath, size);
    expect((await undoSession(filePath)).undone).toHaveLength(2);
    expect(contentsOf(claudeDir)).toEqual(contentsOf(join(FIXTURES, "undo-v1-session/before")));
  });
});

test("a file in an unknown format is left alone, even in a config folder", async () => {
  const qwen = '{"uuid":"a","parentUuid":null,"type":"user","message":{"role":"user","parts":[{"text":"q"}]}}\n';
  const { file } = session(qwen);
  for (const repair of [repairSession, repairTranscript]) expect(await codeOf(repair(file))).toBe("ERR_UNKNOWN_FORMAT");
  expect(read(file)).toBe(qwen);
});

test.each([
  '{"type":"assistant","message":{"role":"assistant","content":[]},"uuid":"u1"}\nWarning: a line of a log\n',
  '{"type":"user","uuid":"a","parentUuid":null,"name":"bob"}\n',
])("a loose file that only resembles a session is left alone: %j", async (content) => {
  const file = put(join(scratch(), "rows.jsonl"), content);
  expect([await codeOf(repairTranscript(file)), read(file)]).toEqual(["ERR_UNKNOWN_FORMAT", content]);
});

test("a subagent that was just added to a large project is found", async () => {
  const { file } = session(HEALTHY);
  for (let index = 0; index < 300; index++) put(join(dirname(file), `agent-${index}.jsonl`), '{"sessionId":"other"}\n');
  await repairSession(file);
  put(join(dirname(file), "agent-new.jsonl"), `{"sessionId":"${SESSION_ID}"}\n${POISONED}`);
  expect((await repairSession(file, { dryRun: true })).findings).toHaveLength(1);
});

describe("discardUndo", () => {
  test.each([".bak", ".jsonl"])("keeps a session's journals when given a copy whose name adds %s", async (ending) => {
    const { file } = session(POISONED);
    await repairSession(file);
    expect(await discardUndo(put(file + ending, read(file)))).toEqual({ discarded: 0 });
    await undoSession(file);
    expect(read(file)).toBe(POISONED);
  });

  test.each(["is there", "has been deleted"])("deletes only the journals of a session that %s", async (state) => {
    const { configDir, file, options } = withSubagents(POISONED, POISONED);
    const other = session(POISONED, { configDir, sessionId: "other" }).file;
    for (const path of [file, other]) await repairSession(path);
    if (state !== "is there")
      for (const path of [file, file.replace(".jsonl", "")]) fs.rmSync(path, { recursive: true });
    expect(await discardUndo(SESSION_ID, options)).toEqual({ discarded: 2 });
    expect(await discardUndo(file, options)).toEqual({ discarded: 0 });
    await undoSession(other);
    expect(journalsIn(configDir)).toEqual([]);
  });
});

describe("a running client", () => {
  const CLIENTS = {
    here: {},
    // No local process has this pid.
    "in a container": { pid: 2 ** 31 - 2, pidDomain: "linux:another-machine:pid:[1]" },
  };

  test.each(Object.entries(CLIENTS))("%s blocks a repair and an undo, unless they are forced", async (_, client) => {
    const it = withSubagents(HEALTHY, POISONED);
    markAsOpen(it, client);
    const rejection = { status: 2, stderr: expect.stringContaining("--force") };
    expect(await codeOf(repairSession(it.file))).toBe("ERR_SESSION_LIVE");
    expect(await codeOf(repairTranscript(it.files[1]))).toBe("ERR_SESSION_LIVE");
    expect([threadmend(["repair", it.file]), read(it.files[1])]).toMatchObject([rejection, POISONED]);
    expect((await repairSession(it.file, { force: true })).changed).toBe(true);

    expect(await codeOf(undoSession(it.file))).toBe("ERR_SESSION_LIVE");
    expect(threadmend(["undo", it.file])).toMatchObject(rejection);
    expect([threadmend(["undo", it.file, "--force"]).status, read(it.files[1])]).toEqual([0, POISONED]);
  });

  test("does not block a repair that has nothing to write", async () => {
    const it = withSubagents(HEALTHY, HEALTHY);
    markAsOpen(it);
    expect(await repairSession(it.file)).toMatchObject({ state: "healthy", changed: false });
  });

  test.each([
    ["another session", { sessionId: "other" }],
    ["another session in a container", { ...CLIENTS["in a container"], sessionId: "other" }],
    ...(process.platform === "linux" ? [["a pid that has since been reused", { procStart: "1" }]] : []),
  ] as [string, object][])("with %s does not block a repair", async (_, client) => {
    const it = session(POISONED);
    markAsOpen(it, client);
    put(join(it.configDir, "sessions/2.json"), '{"torn');
    expect((await repairSession(it.file)).changed).toBe(true);
  });

  test.runIf(isUnix)("is detected through a symlinked projects folder", async () => {
    const [real, configDir] = [session(POISONED), scratch()];
    fs.symlinkSync(join(real.configDir, "projects"), join(configDir, "projects"));
    markAsOpen({ ...real, configDir });
    expect(await codeOf(repairSession(real.file.replace(real.configDir, configDir)))).toBe("ERR_SESSION_LIVE");
  });
});

describe("journals", () => {
  test("the last repair is undone, though the next record starts like the fragment that it removed", async () => {
    const next = transcript(user("again", { uuid: "u3", parentUuid: "u2" }));
    const { file } = session(POISONED);
    await repairSession(file);
    const repaired = read(file);
    fs.appendFileSync(file, next.slice(0, 60));
    await repairSession(file);
    fs.appendFileSync(file, next);
    expect([(await undoSession(file)).remaining, read(file)]).toEqual([1, `${repaired}${next.slice(0, 60)}\n${next}`]);
  });

  test("a copy of a session can be undone, and so can the original", async () => {
    const { configDir, file } = session(POISONED);
    await repairSession(file);
    const copy = put(join(configDir, "projects/-srv-copy", `${SESSION_ID}.jsonl`), read(file));
    for (const path of [copy, file]) await undoSession(path);
    expect([read(copy), read(file)]).toEqual([POISONED, POISONED]);
  });

  test("journals still work after the config folder is moved", async () => {
    const [{ configDir, file }, claudeDir] = [withSubagents(POISONED, POISONED), join(scratch(), "moved")];
    const before = contentsOf(configDir);
    await repairSession(file);
    fs.cpSync(configDir, claudeDir, { recursive: true });
    await undoSession("111", { claudeDir });
    expect(contentsOf(claudeDir)).toEqual(before);
  });

  test.runIf(isUnix)("journals are kept while the session's drive is unplugged", async () => {
    const [{ configDir, file }, drive] = [session(POISONED), join(scratch(), "drive")];
    await repairSession(file);
    fs.renameSync(dirname(file), `${drive}-away`);
    fs.symlinkSync(drive, dirname(file));
    threadmend(["repair", put(join(configDir, "projects/-other/other.jsonl"), POISONED)]);
    expect(journalsIn(configDir).map((path) => path.split("/").at(-1))).toEqual(["000001.undo", "000001.undo"]);
    fs.renameSync(`${drive}-away`, drive);
    await undoSession(file);
    expect(read(file)).toBe(POISONED);
  });

  test("a folder that happens to be named projects is not treated as part of a config folder", async () => {
    const folder = scratch();
    await repairSession(put(join(folder, "projects/myapp", `${SESSION_ID}.jsonl`), POISONED));
    expect(fs.readdirSync(folder)).toEqual(["projects"]);
  });

  test.runIf(isUnix)("a name at the length limit is repaired and undone", async () => {
    const { file } = session(POISONED, { sessionId: "n".repeat(249) });
    expect((await repairSession(file)).changed).toBe(true);
    await undoRepair(file);
    expect(read(file)).toBe(POISONED);
  });
});

test.runIf(isUnix)("the printed commands work as pasted, from a config folder with an awkward name", () => {
  const cwd = join(scratch(), "it's $HOME");
  fs.mkdirSync(cwd);
  const content = POISONED.replaceAll("/srv/demo", () => cwd);
  const { configDir, file } = session(content, { configDir: join(scratch(), "my `config` dir") });
  const { stdout } = threadmend(["repair", "111", "--config-dir", configDir]);
  const [resume, undo] = [/To resume: +(.*)/, /To undo: +(.*)/].map((line) => line.exec(stdout)[1]);
  const script = `claude() { echo "$PWD|$CLAUDE_CONFIG_DIR|$*"; }; threadmend() { "$NODE" "$CLI" "$@"; }; ${resume}; ${undo}`;
  const env = { ...process.env, NODE: process.execPath, CLI };
  expect(execFileSync("sh", ["-c", script], { env, encoding: "utf8" })).toContain(
    `${cwd}|${configDir}|--resume ${SESSION_ID}`,
  );
  expect(read(file)).toBe(content);
});
