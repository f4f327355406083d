// Tests revealing hidden sessions and moved projects in a folder's resume picker, and undoing that.
import fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import {
  convertSession,
  discardUndo,
  findSession,
  listSessions,
  readForeignTranscript,
  repairSession,
  revealSession,
  undoSession,
} from "threadmend";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { projectOf, sessionIn, threadmend } from "../support/cli";
import {
  markAsOpen,
  contentsOf,
  filesIn,
  isUnix,
  makeOld,
  put,
  read,
  scratch,
  SESSION_ID,
  subagentOf,
} from "../support/files";
import { HEALTHY, POISONED, recordsOf, reply, SAVED_FORMS, toLines, transcript, user } from "../support/transcript";

const GONE = resolve("/srv/old-name");
const OTHER_ID = "22222222-2222-4222-8222-222222222222";
const STUB = '{"type":"ai-title","aiTitle":"stub"}\n';
const marked = (fields) => transcript(user("hello", fields), reply("hi"), user("more", fields));
const projectsOf = ({ configDir }) => contentsOf(join(configDir, "projects"));
const kindsOf = async (file) => (await repairSession(file, { dryRun: true })).notices.map(({ kind }) => kind);

function moveTo(it, path) {
  fs.renameSync(it.file, put(path, ""));
  return { ...it, file: path };
}

describe("a hidden session", () => {
  const HIDDEN = {
    "started-by-sdk": (cwd) => sessionIn(cwd, marked({ entrypoint: "sdk-cli" })),
    team: (cwd) => sessionIn(cwd, marked({ teamName: "crew" })),
    nested: (cwd) => sessionIn(cwd, marked({ nestedSession: true })),
    "folder-gone": () => sessionIn(GONE, HEALTHY),
    "other-folder"(cwd) {
      const it = sessionIn(cwd, HEALTHY);
      return moveTo(it, join(it.configDir, "projects/-elsewhere", basename(it.file)));
    },
    "too-deep"(cwd) {
      const it = sessionIn(cwd, HEALTHY);
      return moveTo(it, join(dirname(it.file), "-nested", basename(it.file)));
    },
    ...(isUnix && {
      link(cwd) {
        const it = sessionIn(cwd, HEALTHY);
        fs.symlinkSync(moveTo(it, join(scratch(), "kept-elsewhere")).file, it.file);
        return it;
      },
    }),
  };

  test.each(Object.entries(HIDDEN))(
    "of kind %s is reported, revealed, and restored by an undo",
    async (kind, build) => {
      const cwd = scratch();
      const it = build(cwd);
      const [options, before] = [{ claudeDir: it.configDir, cwd }, projectsOf(it)];
      const { messages } = await readForeignTranscript(it.file);
      expect(await repairSession(SESSION_ID, { claudeDir: it.configDir })).toMatchObject({
        changed: false,
        notices: [{ kind }],
      });

      const filePath = join(projectOf(it.configDir, cwd), `${SESSION_ID}.jsonl`);
      expect(await revealSession(SESSION_ID, { ...options, dryRun: true })).toMatchObject({ filePath, changed: false });
      expect(projectsOf(it)).toEqual(before);
      expect(await revealSession(SESSION_ID, options)).toMatchObject({ filePath, cwd, changed: true, notices: [] });
      expect([fs.lstatSync(filePath).isFile(), (await readForeignTranscript(filePath)).messages]).toEqual([
        true,
        messages,
      ]);
      expect((await revealSession(SESSION_ID, options)).changed).toBe(false);

      expect(await undoSession(SESSION_ID, { claudeDir: it.configDir })).toMatchObject({
        filePath: it.file,
        remaining: 0,
      });
      expect([projectsOf(it), await kindsOf(it.file)]).toEqual([before, [kind]]);
    },
  );

  test.each(Object.entries(SAVED_FORMS))("is revealed when it is saved with %s", async (_, form) => {
    const { file, configDir } = sessionIn(GONE, marked({ entrypoint: "sdk-ts", teamName: "crew" }));
    const before = read(put(file, form(read(file))));
    const { filePath, notices } = await revealSession(file, { claudeDir: configDir, cwd: scratch() });
    const entrypoints = recordsOf(read(filePath).replace("\ufeff", "")).flatMap(({ entrypoint }) => entrypoint ?? []);
    expect([notices, entrypoints]).toEqual([[], ["cli", "sdk-ts"]]);
    await undoSession(filePath);
    expect(read(file)).toBe(before);
  });

  test("gets its title back if the title is outside the part of the file that the picker reads", async () => {
    const cwd = scratch();
    const long = transcript(user("hello"), reply("word ".repeat(20_000)), user("more"), reply("word ".repeat(20_000)));
    const lines = long.split(/(?<=\n)/).toSpliced(2, 0, toLines([{ type: "custom-title", customTitle: "Named" }]));
    const { configDir: claudeDir } = sessionIn(cwd, lines.join(""));
    expect(await repairSession(SESSION_ID, { claudeDir })).toMatchObject({
      title: "Named",
      notices: [{ kind: "title" }],
    });
    await revealSession(SESSION_ID, { claudeDir, cwd });
    expect(await listSessions({ claudeDir, format: "claude" })).toMatchObject([{ title: "Named" }]);
  });

  test("from another folder with the same project name is reported, and is shown as stuck once revealed", () => {
    const parent = scratch();
    const [cwd, twin] = ["my-app", "my_app"].map((name) => dirname(put(join(parent, name, "file"), "")));
    const it = { ...sessionIn(twin, POISONED), cwd };
    expect(JSON.parse(threadmend(["check", "111", "--json"], it).stdout).sessions[0].notices).toMatchObject([
      { kind: "same-name" },
    ]);
    expect(threadmend(["reveal", "111"], it).stdout).toMatch(/^Revealed.*also stuck/s);
  });

  test("that cannot be revealed is reported as still hidden", () => {
    const cwd = scratch();
    const { status, stdout } = threadmend(["reveal", "111"], {
      ...sessionIn(cwd, marked({ sessionKind: "daemon" })),
      cwd,
    });
    expect([status, stdout]).toEqual([1, expect.stringMatching(/^Still hidden.*background/s)]);
  });
});

describe("a move", () => {
  function moved(content = HEALTHY) {
    const [it, cwd] = [sessionIn(GONE, content), scratch()];
    const place = join(projectOf(it.configDir, cwd), `${SESSION_ID}.jsonl`);
    return { ...it, place, options: { claudeDir: it.configDir, cwd } };
  }

  test("moves all the session's files, and no others", async () => {
    const it = moved();
    subagentOf(it, HEALTHY);
    put(join(dirname(it.file), "agent-beside.jsonl"), HEALTHY);
    put(join(dirname(it.file), "agent-other.jsonl"), HEALTHY.replaceAll(SESSION_ID, OTHER_ID));
    put(join(dirname(it.place), SESSION_ID, "tool-results/there.txt"), "there");
    makeOld(it.configDir, 1);
    const before = projectsOf(it);
    await revealSession(it.file, it.options);
    const left = filesIn(dirname(it.file)).filter((path) => path.endsWith(".jsonl"));
    expect([left, filesIn(dirname(it.place)).length]).toEqual([["agent-other.jsonl"], 4]);
    await undoSession(it.place);
    expect(projectsOf(it)).toEqual(before);
  });

  test.runIf(isUnix)(
    "keeps a saved output reachable at its old path, through several moves and their undo",
    async () => {
      const it = moved();
      const output = put(join(dirname(it.file), SESSION_ID, "tool-results/a.txt"), "kept");
      fs.appendFileSync(it.file, toLines([user(`saved to: ${output}`, { uuid: "u3", parentUuid: "u2" })]));
      // Make the files old. A file newer than a move may refer to the new path, so an undo would leave a symlink there.
      makeOld(it.configDir, 1);
      const before = projectsOf(it);
      for (const cwd of [it.options.cwd, scratch(), it.options.cwd]) {
        await revealSession(SESSION_ID, { ...it.options, cwd });
        expect(read(output)).toBe("kept");
      }
      for (const _ of [1, 2, 3]) await undoSession(SESSION_ID, { claudeDir: it.configDir });
      expect(projectsOf(it)).toEqual(before);
    },
  );

  test.each([
    ["a conversation", HEALTHY],
    ["a torn line", '{"type":"user","message":{"content":"only co'],
  ])("does not overwrite %s", async (_, content) => {
    const it = moved();
    subagentOf(it, HEALTHY);
    put(it.place, content);
    const before = projectsOf(it);
    await expect(revealSession(it.file, it.options)).rejects.toMatchObject({ code: "EEXIST" });
    expect(projectsOf(it)).toEqual(before);
  });

  test("sets aside a stub in its way, which an undo restores and a discard deletes", async () => {
    const it = moved();
    put(it.place, STUB);
    await revealSession(SESSION_ID, it.options);
    await undoSession(SESSION_ID, { claudeDir: it.configDir });
    expect(read(it.place)).toBe(STUB);
    await revealSession(SESSION_ID, it.options);
    await discardUndo(SESSION_ID, { claudeDir: it.configDir });
    expect(Object.values(contentsOf(it.configDir)).filter((content) => content.includes("stub"))).toEqual([]);
  });

  test("is not undone if that would overwrite a new file", async () => {
    const it = moved();
    await revealSession(it.file, it.options);
    put(it.file, STUB);
    const before = projectsOf(it);
    await expect(undoSession(it.place)).rejects.toMatchObject({ code: "EEXIST" });
    expect(projectsOf(it)).toEqual(before);
  });

  test("is undone in order with the repairs around it, and later turns stay", async () => {
    const it = moved(POISONED);
    const [original, later] = [read(it.file), POISONED.replace(/"u(\d)/g, '"v$1')];
    await repairSession(it.file);
    await revealSession(it.file, it.options);
    fs.appendFileSync(it.place, later);
    await repairSession(it.place);
    for (const filePath of [it.place, it.file, it.file])
      expect(await undoSession(SESSION_ID, { claudeDir: it.configDir })).toMatchObject({ filePath });
    expect(read(it.file)).toBe(original + later);
  });

  test("and its undo fail while a client has the session open, unless they are forced", async () => {
    const it = moved();
    markAsOpen(it);
    await expect(revealSession(it.file, it.options)).rejects.toMatchObject({ code: "ERR_SESSION_LIVE" });
    await revealSession(it.file, { ...it.options, force: true });
    await expect(undoSession(it.place)).rejects.toMatchObject({ code: "ERR_SESSION_LIVE" });
    expect((await undoSession(it.place, { force: true })).filePath).toBe(it.file);
  });

  test("needs a folder that exists", async () => {
    const it = moved();
    await expect(revealSession(it.file, { cwd: join(scratch(), "typo") })).rejects.toMatchObject({
      code: "ERR_NO_CWD",
    });
  });
});

describe("reveal --from", () => {
  function project() {
    const it = { ...sessionIn(GONE, HEALTHY), cwd: scratch() };
    sessionIn(GONE, marked({ entrypoint: "sdk-ts" }), { ...it, sessionId: OTHER_ID });
    const [old, now] = [dirname(it.file), projectOf(it.configDir, it.cwd)];
    for (const name of ["MEMORY.md", "style.md"]) put(join(old, "memory", name), "old");
    return { ...it, old, now };
  }

  test("moves the sessions and the memory files, reports what it leaves, and is undone as one", () => {
    const it = project();
    put(join(it.now, "memory/MEMORY.md"), "new");
    const nested = dirname(sessionIn(`${GONE}/web`, HEALTHY, { ...it, sessionId: "nested" }).file);
    sessionIn(`${GONE}-too`, HEALTHY, { ...it, sessionId: "neighbour" });
    const before = projectsOf(it);

    const { sessions, left } = JSON.parse(threadmend(["reveal", "--from", GONE, "--json"], it).stdout);
    expect(sessions.map(({ id, notices }) => [id, notices.map(({ kind }) => kind)])).toEqual([
      [SESSION_ID, []],
      [OTHER_ID, ["started-by-sdk"]],
    ]);
    expect(left.map(({ path }) => path)).toEqual([join(it.old, "memory/MEMORY.md"), nested]);
    expect(contentsOf(join(it.now, "memory"))).toEqual({ "MEMORY.md": "new", "style.md": "old" });

    expect(threadmend(["undo"], it).status).toBe(0);
    expect(projectsOf(it)).toEqual(before);
  });

  test("prints an undo command that keeps a later repair and a later memory file", async () => {
    const it = project();
    const other = sessionIn(it.cwd, POISONED, { ...it, sessionId: "other" });
    const undo = /To undo: +threadmend (.*)/.exec(threadmend(["reveal", "--from", GONE], it).stdout)[1].split(" ");
    await repairSession(other.file);
    const repaired = read(other.file);
    put(join(it.now, "memory/later.md"), "later");
    expect(threadmend(["undo", "--cwd", "typo"], it).status).toBe(2);
    expect(threadmend(undo, it).stdout).toContain("Undid the reveal of 2 sessions");
    expect([read(other.file), filesIn(it.now)]).toEqual([repaired, ["memory/later.md", "other.jsonl"]]);
  });

  test("keeps the memory with the sessions until the last of them is undone", async () => {
    const it = project();
    const before = projectsOf(it);
    threadmend(["reveal", "--from", GONE], it);
    await undoSession(OTHER_ID, { claudeDir: it.configDir });
    expect(filesIn(join(it.now, "memory"))).toEqual(["MEMORY.md", "style.md"]);
    await undoSession(SESSION_ID, { claudeDir: it.configDir });
    expect(projectsOf(it)).toEqual(before);
  });

  test("is not undone at all if that would overwrite a new memory file", () => {
    const it = project();
    threadmend(["reveal", "--from", GONE], it);
    put(join(it.old, "memory/MEMORY.md"), "new");
    const before = projectsOf(it);
    expect([threadmend(["undo"], it).status, projectsOf(it)]).toEqual([2, before]);
  });

  test("moves the memory files of a project with no sessions, and can be undone", () => {
    const it = { configDir: scratch(), cwd: scratch() };
    put(join(projectOf(it.configDir, GONE), "memory/MEMORY.md"), "kept");
    const before = projectsOf(it);
    expect(threadmend(["reveal", "--from", GONE], it).status).toBe(0);
    expect(read(projectOf(it.configDir, it.cwd), "memory/MEMORY.md")).toBe("kept");
    expect([threadmend(["undo", "--from", GONE], it).status, projectsOf(it)]).toEqual([0, before]);
  });

  test("is undone by undo --from in any folder, unless --cwd names another destination", () => {
    const it = project();
    const before = projectsOf(it);
    threadmend(["reveal", "--from", GONE], it);
    const moved = projectsOf(it);
    const elsewhere = { ...it, cwd: scratch() };
    expect([threadmend(["undo", "--from", GONE, "--cwd", "."], elsewhere).status, projectsOf(it)]).toEqual([2, moved]);
    expect([threadmend(["undo", "--from", GONE], elsewhere).status, projectsOf(it)]).toEqual([0, before]);
  });

  test("moves nothing while a client has one of the sessions open", () => {
    const it = project();
    markAsOpen({ ...it, sessionId: OTHER_ID });
    const before = projectsOf(it);
    expect([threadmend(["reveal", "--from", GONE], it).status, projectsOf(it)]).toEqual([2, before]);
  });
});

test("the picker uses the last entrypoint if a long first prompt hides the first one", async () => {
  const cwd = scratch();
  const from = (first, last) =>
    sessionIn(
      cwd,
      transcript(user("a".repeat(70_000), { entrypoint: first }), reply("hi"), user("more", { entrypoint: last })),
    );
  expect(await kindsOf(from("sdk-ts", "cli").file)).toEqual([]);
  const { file } = from("cli", "sdk-ts");
  expect(await kindsOf(file)).toEqual(["started-by-sdk"]);
  await revealSession(file, { cwd });
  expect(recordsOf(read(file)).flatMap(({ entrypoint }) => entrypoint ?? [])).toEqual(["cli", "cli"]);
});

test("CLAUDE_CODE_PROJECT_DIR_NAME names the project for a check, a reveal and a conversion", async () => {
  const cwd = scratch();
  const it = sessionIn(cwd, HEALTHY);
  vi.stubEnv("CLAUDE_CONFIG_DIR", it.configDir);
  vi.stubEnv("CLAUDE_CODE_PROJECT_DIR_NAME", "work");
  onTestFinished(() => void vi.unstubAllEnvs());
  const project = join(it.configDir, "projects/work");
  expect(await kindsOf(it.file)).toEqual(["other-folder"]);
  const { filePath } = await revealSession(it.file, { cwd });
  expect([dirname(filePath), await kindsOf(filePath)]).toEqual([project, []]);
  expect(dirname((await convertSession(filePath, { to: "claude" })).filePath)).toBe(project);
});

test("a session is found from a folder in which it worked for a while", async () => {
  const cwd = scratch();
  const it = sessionIn(scratch(), transcript(user("hello"), reply("hi"), user("there", { cwd }), user("back")));
  expect(await findSession({ cwd }, { claudeDir: it.configDir })).toMatchObject({ id: it.sessionId });
});
