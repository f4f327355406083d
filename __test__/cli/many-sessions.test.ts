// Tests how the command behaves for a user who has many sessions.
import { appendFileSync, mkdirSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { sessionIn, threadmend } from "../support/cli";
import { read, scratch } from "../support/files";
import { ask, model, rollout, say, THREAD_ID, thread } from "../support/rollout";
import { appendRecords, call, HEALTHY, MISLABELLED, POISONED, recordsOf, reply, result } from "../support/transcript";
import { savedError, thinking, toLines, transcript, user } from "../support/transcript";

function project() {
  const it = { configDir: scratch(), codexHome: scratch(), cwd: scratch() };
  function add(content, hoursAgo = 0, cwd = it.cwd) {
    const added = sessionIn(cwd, content, { configDir: it.configDir, sessionId: crypto.randomUUID() });
    const then = new Date(Date.now() - hoursAgo * 3_600_000);
    utimesSync(added.file, then, then);
    return added;
  }
  const addThread = (cwd) =>
    thread(rollout(ask("in Codex"), say("a")).replace('"/srv/demo"', JSON.stringify(cwd)), { codexHome: it.codexHome });
  return { ...it, add, addThread, run: (...args) => threadmend(args, it) };
}

describe("with no id", () => {
  test("`repair` picks a stuck session that was used within a day of the newest", () => {
    const { add, run } = project();
    const stuck = add(POISONED, 120);
    add(HEALTHY, 100);
    expect(run("repair").stdout).toMatch(new RegExp(`^Repaired.*${stuck.sessionId}.*"look".*Last used: 5d ago`, "s"));
  });

  test("`repair` mentions an older stuck session, but does not change it", () => {
    const { add, run } = project();
    const old = add(POISONED, 25);
    const before = read(old.file);
    const newest = add(HEALTHY);
    const { stdout } = run("repair");
    expect(stdout).toMatch(new RegExp(`^Healthy.*${newest.sessionId}`, "s"));
    expect(stdout).toContain(`"look", last used 1d ago\n    threadmend check ${old.sessionId}`);
    expect(read(old.file)).toBe(before);
  });

  test("a session that was just repaired is preferred to a newer healthy one", () => {
    const { add, run } = project();
    const failing = add(transcript(user("q"), reply(thinking(), "a"), user("r"), savedError("code 7")), 1);
    add(HEALTHY);
    run("repair", "--last-resort");
    expect(run("check").stdout).toContain(failing.sessionId);
    expect(run("repair", "--last-resort", "--error", "400 code 7").stderr).toContain("name the session");
  });

  test.each(["claude", "codex"])("`convert` skips its own copy for %s until that copy has been used", (to) => {
    const { add, run } = project();
    const source = add(HEALTHY, 1);
    const copy = JSON.parse(run("convert", "--to", to, "--json").stdout);
    const second = run("convert", "--to", to).stdout;
    expect(second).toContain(`session ${source.sessionId} to`);
    const parentUuid = recordsOf(read(copy.filePath)).findLast(({ uuid }) => uuid)?.uuid;
    const turn = to === "claude" ? { ...reply("more")[0], uuid: crypto.randomUUID(), parentUuid } : model("m");
    appendFileSync(copy.filePath, toLines([turn]).replace('"/srv/demo"', JSON.stringify(copy.cwd)));
    expect(run("convert", "--to", to).stdout).toContain(`session ${copy.sessionId} to`);
  });
});

test("when the last resort has no steps left, one printed command undoes them all and keeps an earlier repair that worked", () => {
  const { add, run } = project();
  const { file, sessionId } = add(transcript(user([MISLABELLED]), reply("seen")));
  run("repair");
  appendRecords(file, user("q"), reply(thinking(), call("a")), user([result("a")]), savedError("code 7"));
  const before = read(file);
  let stdout;
  while ((stdout = run("repair", "--last-resort").stdout).startsWith("Changed"))
    appendRecords(file, user("again"), savedError("code 7"));
  expect(stdout).toMatch(new RegExp(`threadmend undo ${sessionId} --since-reply\n.*threadmend convert`, "s"));
  expect(run("undo", sessionId, "--since-reply").stdout).toMatch(/^Undid the \d repairs since the last reply/);
  expect(read(file).startsWith(before)).toBe(true);
  expect(run("undo", sessionId, "--since-reply")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("since its last"),
  });
});

describe("`list`", () => {
  test("--search matches every word against the title or first prompt, before --limit applies", () => {
    const { add, addThread, cwd, run } = project();
    const titled = add(`${transcript(user("Fix the CAFÉ page"))}{"type":"custom-title","customTitle":"Login"}\n`, 2);
    add(transcript(user("login only")), 1);
    addThread(cwd);
    const ids = (...args) => JSON.parse(run("list", "--json", ...args).stdout).map(({ id }) => id);
    expect(ids("--search", "cafe  login", "--limit", "1")).toEqual([titled.sessionId]);
    expect(ids("--agent", "codex")).toEqual([THREAD_ID]);
    expect(run("list", "--agent", "other")).toMatchObject({ status: 2, stderr: expect.stringContaining("opencode") });
  });

  test("shortens long titles so that the part that differs stays visible", () => {
    const { add, run } = project();
    for (const [hours, end] of ["login page", "search box"].entries())
      add(transcript(user(`Please ${"look closely and ".repeat(20)}fix the ${end}`)), hours);
    expect(run("list").stdout).toMatch(/ {2}Please look…login page\n.* {2}Please look…search box\n$/);
  });
});

test("`check --all` counts hidden sessions, and still exits with 0", () => {
  const { add, run } = project();
  add(HEALTHY);
  const hidden = add(transcript(user("q", { entrypoint: "sdk-cli" }), reply("a")));
  const { status, stdout } = run("check", "--all");
  expect([status, stdout]).toEqual([
    0,
    expect.stringMatching(new RegExp(`: 1 hidden.*check ${hidden.sessionId}`, "s")),
  ]);
});

describe("in a renamed folder", () => {
  test("`check` suggests `reveal --from`, the likeliest folder first", () => {
    const { add, cwd, run } = project();
    add(HEALTHY, 0, join(scratch(), "unrelated"));
    add(HEALTHY, 5, join(dirname(cwd), "old-name"));
    add(HEALTHY, 1, join(dirname(cwd), "old-name/inner"));
    const { status, stdout } = run("check");
    expect([status, stdout]).toEqual([
      2,
      expect.stringMatching(/reveal --from \S*old-name\n.*reveal --from \S*unrelated\n$/),
    ]);
  });

  test("`reveal --from` suggests moving a subfolder's sessions to the same subfolder of the new location", () => {
    const { add, cwd, run } = project();
    const old = join(scratch(), "old-name");
    for (const folder of [old, join(old, "web")]) add(HEALTHY, 0, folder);
    mkdirSync(join(cwd, "web"));
    expect(run("reveal", "--from", old).stdout).toContain(
      `reveal --from ${join(old, "web")} --cwd ${join(cwd, "web")}`,
    );
  });

  test.each([0, 1])("`reveal --from` prints how to resume a Codex thread, with %i other sessions present", (count) => {
    const { add, addThread, run } = project();
    const old = join(scratch(), "old-name");
    if (count > 0) add(HEALTHY, 0, old);
    addThread(old);
    expect(run("reveal", "--from", old).stdout).toMatch(new RegExp(`"in Codex".*\n.*codex resume ${THREAD_ID} --cd `));
  });
});
