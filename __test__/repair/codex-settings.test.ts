// Tests the settings that a Codex thread saves beside its conversation: its model, provider, tools and ordinals.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { findSession, repairSession } from "threadmend";
import { describe, expect, onTestFinished, test } from "vitest";
import { CLI, threadmend } from "../support/cli";
import { folderWith, put, read, scratch } from "../support/files";
import { program } from "../support/programs";
import {
  ask,
  event,
  failed,
  functionCall,
  header,
  inputImage,
  model,
  numbered,
  output,
  rollout,
  say,
  thread,
} from "../support/rollout";
import { recordsOf } from "../support/transcript";

const TURN = [ask("q"), event("user_message", { message: "q" }), say("a")];
const withConfig = (content, config) => thread(content, { codexHome: folderWith({ "config.toml": config }) });
const kindsOf = async ({ file }) => (await repairSession(file, { dryRun: true })).notices.map(({ kind }) => kind);

describe("a pinned model", () => {
  const failing = (error) => rollout(model("model-x"), ...TURN, ask("more"), failed(error));
  const GONE = "unexpected status 404 Not Found: The model `model-x` does not exist or you do not have access to it.";

  test.each([
    GONE,
    "unexpected status 400 Bad Request: Unknown model",
    "unexpected status 503: no channel for model-x",
  ])("gets a suggestion to resume with the configured model: %s", (error) => {
    const it = withConfig(failing(error), 'model = "model-y"');
    expect(threadmend(["check", it.id], it).stdout).toContain(`codex resume ${it.id} --model model-y\n`);
  });

  test("is not blamed if it is also the configured model, or if the error is about something else", async () => {
    expect(await kindsOf(withConfig(failing(GONE), 'model = "model-x"'))).toEqual([]);
    expect(await kindsOf(withConfig(failing("unexpected status 400: no credit"), 'model = "model-y"'))).toEqual([]);
  });
});

test("a thread that fails with its old provider gets a suggestion to convert it for the configured one", () => {
  const content = numbered(0, header({ cwd: scratch() }), ...TURN, failed("unexpected status 401 Unauthorized"));
  const it = withConfig(content, 'model_provider = "relay"');
  expect(threadmend(["check", it.id], it).stdout).toContain(`convert ${it.id} --to codex --provider relay\n`);
});

describe("a header without a provider", () => {
  const without = (more) => thread(numbered(0, header({ model_provider: undefined, ...more }), ...TURN));

  test("gets a suggestion to convert the thread", () => {
    const it = without({ cwd: scratch() });
    expect(threadmend(["check", it.id], it).stdout).toContain(`threadmend convert ${it.id} --to codex\n`);
  });

  test("is normal in a thread from an old Codex", async () => {
    expect(await kindsOf(without({ cli_version: "0.42.0" }))).toEqual([]);
  });
});

test("a torn header that still names its provider is rebuilt even if config.toml is invalid", async () => {
  const [first, ...rest] = numbered(0, header({ model_provider: "azure", pad: "x".repeat(400) }), ...TURN).split("\n");
  const { file } = withConfig([first.slice(0, -50), ...rest].join("\n"), 'model = "unclosed');
  await repairSession(file);
  expect(recordsOf(read(file))[0]).toMatchObject({ type: "session_meta", payload: { model_provider: "azure" } });
});

describe("version 2 of the multi-agent tools", () => {
  const V2 = { multi_agent_version: "v2" };
  const turn = { type: "turn_context", payload: { model: "gpt-5.5", ...V2 } };
  const rejected = (name) =>
    failed(
      JSON.stringify({ error: { message: `Invalid Value: 'tools'. Function '${name}' is odd.`, param: "tools" } }),
    );
  const versionsAfter = async (...records) => {
    const { file } = thread(numbered(0, ...records));
    await repairSession(file);
    return recordsOf(read(file)).flatMap(({ payload }) => payload.multi_agent_version ?? []);
  };

  test("is changed in the record that Codex reads", async () => {
    const records = [turn, ...TURN, turn, ask("more"), rejected("functions.spawn_agent")];
    expect(await versionsAfter(header(), ...records)).toEqual(["v2", "v1"]);
    expect(await versionsAfter(header(V2), ...records)).toEqual(["v1", "v2", "v2"]);
  });

  test("stays if the error is about another tool", async () => {
    expect(await versionsAfter(header(), turn, ask("q"), rejected("mcp__db__query"))).toEqual(["v2"]);
  });
});

test.each([
  ["up to the next token count", [3, event("token_count"), 7], [0, 1, 2, 3, 4, 5, 6, 7]],
  ["to the end, where one gets a digit more", [3, say("b"), 7, ask("c"), say("c")], [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]],
] as any)("repeated ordinals are raised %s", async (_, [first, record, next, ...more], expected) => {
  const content = rollout(...TURN) + numbered(first, ...TURN, record) + numbered(next, ask("b"), ...more);
  const { file } = thread(content);
  expect(await repairSession(file)).toMatchObject({ state: "history-missing", findings: [{ rule: "ordinal-order" }] });
  expect([recordsOf(read(file)).map(({ ordinal }) => ordinal), read(file).length]).toEqual([expected, content.length]);
});

test("an output's size is counted up to tool_output_token_limit", async () => {
  const content = rollout(ask("q"), functionCall("call_1"), output("call_1", "word ".repeat(80_000)), say("a"));
  const { file } = withConfig(content, "tool_output_token_limit = 90000");
  expect((await repairSession(file, { limits: { maxTokens: 60_000 } })).findings).toMatchObject([{ rule: "too-long" }]);
});

test("a thread is found from a folder that one of its turns ran in", async () => {
  const [cwd, later] = [scratch(), scratch()];
  const turnIn = (folder) => [{ type: "turn_context", payload: { cwd: folder } }, ...TURN];
  const it = thread(rollout(...turnIn(cwd), ...turnIn(later)));
  expect(await findSession({ cwd }, { codexDir: it.codexHome })).toMatchObject({ id: it.id });
});

describe.runIf(process.platform === "linux")("a thread that the daemon holds", () => {
  async function held() {
    const content = rollout(ask("q", inputImage(btoa("not an image"))), say("a"));
    const it = withConfig(content, "thread_unload_delay_secs = 30");
    const lock = put(join(it.codexHome, "thread-writer-locks", `${it.id}.lock`), "");
    const daemon = spawn(program("flock"), ["--no-fork", lock, "sh", "-c", "echo; exec cat"]);
    onTestFinished(() => void daemon.kill());
    put(join(it.codexHome, "app-server-daemon/daemon.pid"), JSON.stringify({ pid: daemon.pid }));
    await once(daemon.stdout, "data");
    return { ...it, daemon, content };
  }

  async function waiting({ file }) {
    const command = spawn(process.execPath, [CLI, "repair", file]);
    const [said] = await once(command.stderr, "data");
    expect(String(said)).toMatch(/daemon .* 30 seconds .* up to 40 seconds; press Ctrl-C/);
    return command;
  }

  test("makes repairSession reject with an error that names the daemon", async () => {
    const { file, daemon } = await held();
    const message = expect.stringContaining(`daemon (pid ${daemon.pid})`);
    await expect(repairSession(file)).rejects.toMatchObject({
      code: "ERR_SESSION_LIVE",
      retryAfterSeconds: 30,
      message,
    });
  });

  test("is repaired by the command once the daemon releases it", async () => {
    const it = await held();
    const command = await waiting(it);
    it.daemon.stdin.end();
    expect([(await once(command, "exit"))[0], read(it.file) === it.content]).toEqual([0, false]);
  });

  test("is unchanged after Ctrl-C, and the daemon keeps running", async () => {
    const it = await held();
    const command = await waiting(it);
    command.kill("SIGINT");
    expect([(await once(command, "exit"))[0], read(it.file), it.daemon.exitCode]).toEqual([130, it.content, null]);
  });
});
