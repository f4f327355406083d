// The real Codex writes a thread, fails to resume it, and resumes it after the repair.
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findSession, repairTranscript } from "threadmend";
import { expect, test } from "vitest";
import { Author, seeded } from "../../bench/corpus.mjs";
import { exec, terminalUi } from "../lab/codex";
import { threadmend } from "../support/cli";
import { folderWith, read, scratch } from "../support/files";
import { functionCall, reasoning, say, ENCRYPTED } from "../support/rollout";

async function begin(api, files = {}) {
  const it = { codexHome: scratch(), cwd: folderWith(files) };
  await exec(it, ["@question"], api);
  const { id, filePath: file } = await findSession({ cwd: it.cwd }, { codexDir: it.codexHome });
  return { ...it, id, file, resume: (later?) => exec(it, ["resume", id, "next"], later) };
}

function expectWhole({ refused, input }) {
  expect(refused).toBeUndefined();
  expect(JSON.stringify(input)).toMatch(/@question.*@answer.*function_call_output.*next/);
}

const REPLIES = [
  [reasoning(), say("@answer", { id: "msg_1" }), functionCall("call_1", { id: "fc_1", name: "lookup" })],
];

test("a damaged thread is rejected, then repaired, resumed and undone from the command line", async () => {
  const it = await begin({ replies: REPLIES });
  // The test harness names its provider on the command line, where threadmend cannot see it.
  writeFileSync(join(it.codexHome, "config.toml"), 'model_provider = "mock"\n[model_providers.mock]\nname = "mock"\n');
  const poisons = [
    [ENCRYPTED, "gAAAAABelse"],
    ['"name":"lookup"', '"name":"look.p"'],
  ];
  writeFileSync(
    it.file,
    poisons.reduce((content, [sound, poison]) => content.replace(sound, poison), read(it.file)),
  );
  expect((await it.resume())[0].refused).toContain("could not be verified");
  expect(threadmend(["repair"], it).stdout).toContain(`codex resume ${it.id}`);
  expectWhole((await it.resume())[0]);
  // The session has had a reply since the repair, so it must be named.
  expect([threadmend(["undo"], it).status, threadmend(["undo", it.id], it).status]).toEqual([2, 0]);
  expect((await it.resume())[0].refused).toContain("could not be verified");
});

test("a thread is not repaired while Codex has it open, and the running turn is saved", async () => {
  const it = await begin({ replies: REPLIES });
  const repair = (force) =>
    repairTranscript(it.file, { force, error: "The encrypted content for item rs_1 could not be verified." });
  let outcomes;
  async function repairMeanwhile() {
    outcomes = [await repair(false).catch(({ code }) => code), await repair(true).catch(({ code }) => code)];
    return [say("@meanwhile")];
  }
  await it.resume({ replies: [repairMeanwhile] });
  expect(outcomes).toEqual(["ERR_SESSION_LIVE", "ERR_SESSION_LIVE"]);
  expect(read(it.file)).toContain("@meanwhile");
  expect((await repair(false)).changed).toBe(true);
});

test("a thread that is too long even to compact resumes after the repair", async () => {
  const [window, author] = [60_000, new Author(seeded(1))];
  const names = Array.from({ length: 8 }, (_, index) => `${index}.txt`);
  const files = Object.fromEntries(names.map((name) => [name, author.code(2000).join("\n").slice(0, 30_000)]));
  const reads = names.map((name, index) =>
    functionCall(`call_${index}`, { arguments: JSON.stringify({ cmd: `cat ${name}`, login: false }) }),
  );
  const it = await begin({ window, replies: [[say("@answer"), ...reads]] }, files);
  expect(await it.resume({ window })).toMatchObject([
    { isCompaction: true, refused: expect.stringContaining("exceeds") },
  ]);

  expect((await repairTranscript(it.file)).findings).toMatchObject([{ rule: "too-long" }]);
  const requests = await it.resume({ window });
  expect(requests).toMatchObject([{ isCompaction: false }]);
  expectWhole(requests[0]);
  expect(requests[0].input.findLast(({ output }) => output).output).toContain(files["7.txt"].slice(0, 200));
});

test("the last resort recovers a thread when the endpoint rejects all tool calls with an unknown error", async () => {
  const it = await begin({ replies: REPLIES });
  const resume = async () => (await it.resume({ rejects: /"type":"function_call"/ })).at(-1);
  let request = await resume();
  expect(await repairTranscript(it.file)).toMatchObject({ changed: false, unresolved: {} });
  for (const step of [/removes .*thinking block/, /to text/]) {
    expect(request.refused).toBeDefined();
    expect((await repairTranscript(it.file, { lastResort: true })).findings[0].detail).toMatch(step);
    request = await resume();
  }
  expect(request.refused).toBeUndefined();
  expect(JSON.stringify(request.input)).toMatch(/@question.*@answer.*lookup.*next/);
});

test("the command repairs a thread right after /exit in the terminal UI, without stopping the daemon", async () => {
  const it = { codexHome: scratch(), cwd: folderWith({}) };
  const replies = [[reasoning({ encrypted_content: "gAAAAABelse" }), say("@answer"), functionCall("call_1")]];
  const ui = await terminalUi(it, { replies }, 8);
  await ui.converse(["@question"], "could not be verified");
  const daemon = ui.daemonPid();

  const { status, stderr } = threadmend(["repair"], it);
  expect([status, stderr]).toEqual([0, expect.stringContaining("daemon")]);
  await ui.converse(["resume", "--last", "next"], "OK.");
  expectWhole(ui.requests.at(-1));
  expect(ui.daemonPid()).toBe(daemon);
});

test("the command that `reveal --from` prints moves a thread to its renamed folder", async () => {
  const it = await begin({ replies: REPLIES });
  const moved = { ...it, cwd: join(scratch(), "new-name") };
  renameSync(it.cwd, moved.cwd);
  const [, command] = /To resume it here: codex (.*)/.exec(threadmend(["reveal", "--from", it.cwd], moved).stdout);
  // The UI shows the earlier replies too, so each turn waits for a reply with new text.
  const ui = await terminalUi(moved, { replies: [[say("@moved")], [say("@listed")]] }, 1);
  await ui.converse([...command.split(" "), "next"], "@moved");
  await ui.converse(["resume", "--last", "--include-non-interactive", "again"], "@listed");
  expect((await findSession({ cwd: moved.cwd }, { codexDir: it.codexHome })).id).toBe(it.id);
  expectWhole(ui.requests.at(-1));
});

test("a thread that is pinned to version 2 of the multi-agent tools gets version 1", async () => {
  const it = await begin({ replies: REPLIES });
  writeFileSync(it.file, read(it.file).replaceAll('"multi_agent_version":"v1"', '"multi_agent_version":"v2"'));
  const sendsVersion2 = async () => JSON.stringify((await it.resume())[0].tools).includes("followup_task");
  expect(await sendsVersion2()).toBe(true);
  const error = "Invalid Value: 'tools'. Function 'functions.followup_task' declares encrypted parameters.";
  await repairTranscript(it.file, { error });
  expect(await sendsVersion2()).toBe(false);
});
