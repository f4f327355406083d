// Tests convertSession and the convert command.
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { getSessionInfo } from "@anthropic-ai/claude-agent-sdk";
import { convertSession, imageSize, listSessions, readForeignTranscript, repairTranscript } from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import * as codex from "../support/rollout";
import { threadmend } from "../support/cli";
import { filesIn, folderWith, isUnix, put, read, sample, samplesOf, scratch, session } from "../support/files";
import {
  blocksOf,
  call,
  HEALTHY,
  image,
  PNG,
  recordsOf,
  reply,
  result,
  text,
  thinking,
  toLines,
  transcript,
  user,
} from "../support/transcript";

const TARGETS = ["claude", "codex"] as const;
const NO_REPLY = "[reply omitted on import]";
const SAMPLES = ["claude", "codex", "pi", "gemini", "copilot", "opencode"].flatMap(samplesOf);

async function convert(file, to, options?) {
  const home = options?.[`${to}Dir`] ?? scratch();
  return { home, ...(await convertSession(file, { to, cwd: scratch(), [`${to}Dir`]: home, ...options })) };
}

/** Returns every text, call, result and image in order, ignoring message boundaries. */
const contentOf = ({ messages }) =>
  messages
    .flatMap(({ content }) => (typeof content === "string" ? [text(content)] : content))
    .filter(({ type, text: words }) => type !== "thinking" && words !== NO_REPLY)
    .map(({ text: words, data, id, name, args, content }) => words?.trim() ?? data ?? content ?? [id, name, args]);

describe.each(TARGETS)("to %s", (to) => {
  test.each(SAMPLES)("%s keeps its content, and needs no repair", async (name) => {
    const { file, options } = sample(name);
    const { filePath } = await convert(file, to, { sessionId: options.sessionId });
    const [before, after] = await Promise.all(
      [file, filePath].map((one) => readForeignTranscript(one, { ...options, images: "keep" })),
    );
    expect([after.format, contentOf(after)]).toEqual([to, contentOf(before)]);
    expect((await repairTranscript(filePath, { dryRun: true })).findings).toEqual([]);
  });

  test("lists the copy under its title and real folder, and makes a new session each time", async () => {
    const [{ file }, cwd] = [sample("pi/chat@1.10.0"), scratch()];
    const link = join(scratch(), "link");
    fs.symlinkSync(cwd, link, "junction");
    const first = await convert(file, to, { cwd: link });
    const second = await convert(file, to, { cwd, [`${to}Dir`]: first.home });
    const rows = await listSessions({ format: to, [`${to}Dir`]: first.home, cwd });
    expect(rows.map(({ id, title }) => [id, title]).sort()).toEqual(
      [first, second].map(({ sessionId }) => [sessionId, "Greeting test"]).sort(),
    );
    expect(first.omitted).toEqual({ unmapped: 1 });
    if (isUnix) expect(fs.statSync(first.filePath).mode & 0o777).toBe(0o600);
  });

  test("writes nothing when it fails", async () => {
    const home = scratch();
    const failure = (content, options) =>
      convert(session(content).file, to, { [`${to}Dir`]: home, ...options }).catch((error) => error);
    expect(await failure(HEALTHY, { cwd: undefined })).toMatchObject({
      code: "ERR_NO_CWD",
      message: expect.stringMatching(/srv.demo.*the "cwd" option/),
    });
    expect(await failure(toLines([{ type: "last-prompt" }]), {})).toMatchObject({ code: "ERR_NO_CONVERSATION" });
    expect(await failure(HEALTHY, { signal: AbortSignal.abort("stop") })).toBe("stop");
    expect(await failure(HEALTHY, { maxTokens: 0 })).toBeInstanceOf(TypeError);
    expect(await failure(HEALTHY, { to: "cursor" })).toBeInstanceOf(TypeError);
    expect(fs.readdirSync(home)).toEqual([]);
  });

  const copyOf = async (file, options?) =>
    readForeignTranscript((await convert(file, to, options)).filePath, { images: "keep" });

  test("keeps the provenance of each message", async () => {
    const records = [
      user("so far", { isCompactSummary: true }),
      user("q"),
      user("a skill", { isMeta: true }),
      reply("a"),
    ];
    const { messages } = await copyOf(session(transcript(...records)).file);
    expect(messages.map(({ provenance }) => provenance?.kind)).toEqual([
      "compaction_summary",
      "prompt",
      "automation",
      undefined,
    ]);
  });

  test("each message is later than the one before, and none is in the future", async () => {
    const { filePath } = await convert(session(transcript(user("q"), reply("a"), user("r"), reply("b"))).file, to);
    const said = recordsOf(read(filePath)).filter(({ uuid, type }) => uuid || type === "response_item");
    const times = said.map(({ timestamp }) => Date.parse(timestamp));
    expect(times.map((time) => time - times[0])).toEqual([0, 1, 2, 3]);
    // On Windows, JavaScript's clock can be a tick behind the addon's.
    expect(times[3]).toBeLessThanOrEqual(Date.now() + 50);
  });

  test("obeys the history and images options", async () => {
    const { file } = session(
      transcript(
        user([text("q"), image("image/png", PNG)]),
        reply("a"),
        user("rewound"),
        user("r", { parentUuid: "u2" }),
      ),
    );
    expect(contentOf(await copyOf(file))).toEqual(["q", PNG, "a", "r"]);
    expect(contentOf(await copyOf(file, { history: "all", images: "omit" }))).toEqual([
      "q\n\n[image omitted on import]",
      "a",
      "rewound",
      "r",
    ]);
  });

  test("drops trailing slash commands of the old client, but keeps a prompt that looks like one", async () => {
    const command = (name) => user(`<command-name>/${name}</command-name>`);
    const { file } = session(transcript(user("q"), reply("a"), user("/tmp is full"), command("copy"), command("exit")));
    expect(contentOf(await copyOf(file))).toEqual(["q", "a", "/tmp is full"]);
  });

  test.each([
    ["/plan", "migrate it"],
    ["/review", ""],
  ])("keeps a trailing %s, because it may be a request", async (name, args) => {
    const command = user(`<command-name>${name}</command-name><command-args>${args}</command-args>`);
    const { file } = session(transcript(user("q"), reply("a"), command, user("<command-name>/exit</command-name>")));
    expect(contentOf(await copyOf(file))).toEqual(["q", "a", `${name} ${args}`.trim()]);
  });

  test("uses the user's first prompt as the preview", async () => {
    const untyped = [user("so far", { isCompactSummary: true }), user("a skill", { isMeta: true })];
    const { home, filePath } = await convert(session(transcript(untyped, user("q"), reply("a"))).file, to);
    const [listed] = await listSessions({ format: to, [`${to}Dir`]: home });
    expect([listed.preview, (await readForeignTranscript(filePath)).preview]).toEqual(["q", "q"]);
  });

  test.each([
    ["encrypted", [{ type: "compaction", encrypted_content: codex.ENCRYPTED }]],
    ["gone", []],
  ])("no old prompt looks unanswered where the summary is %s, even after a repair", async (_, summary) => {
    const kept = [codex.ask("kill them"), codex.ask("drop it"), ...summary];
    const repairRecord = {
      type: "compacted",
      payload: { ...codex.compacted(...kept, codex.ask("q")).payload, origin: "threadmend" },
    };
    for (const later of [[], [repairRecord]]) {
      const { file } = codex.thread(codex.rollout(codex.compacted(...kept), codex.ask("q"), ...later, codex.ask("r")));
      const texts = (await copyOf(file)).messages.map(({ content }) =>
        typeof content === "string" ? content : content[0],
      );
      expect(texts).toEqual(["kill them", text(NO_REPLY), "drop it", text(NO_REPLY), "q", "r"]);
    }
  });

  test("no old prompt looks unanswered, after a compaction or a cut", async () => {
    const summary = "Another language model started to solve this problem";
    const compacted = codex.thread(
      codex.rollout(codex.compacted(codex.ask("kill them"), codex.ask("q"), codex.ask(summary))),
    );
    expect((await copyOf(compacted.file)).messages.map(({ role }) => role).join()).toBe(
      "user,assistant,user,assistant,user",
    );
    const turns = Array.from({ length: 300 }, (_, turn) => [user(`q${turn}`), ...reply("word ".repeat(120))]);
    const { messages } = await copyOf(session(transcript(...turns)).file, { maxTokens: 60_000 });
    const afterPrompts = messages.filter((_, index) => messages[index - 1]?.provenance?.source === "human");
    expect(afterPrompts.map(({ role }) => role)).toEqual(Array(300).fill("assistant"));
    expect(afterPrompts[0].content).toEqual([text(NO_REPLY)]);
  });

  test("a shortened output keeps its start, and names the file with the full text", async () => {
    const output = `Chunk ID: 1\nWall time: 1 second\nProcess exited with code 0\nOutput:\nFIRST ${"word ".repeat(8000)}`;
    const rounds = [..."abcdefghijkl"].flatMap((id) => [codex.functionCall(id), codex.output(id, output)]);
    const { file } = codex.thread(codex.rollout(codex.ask("q"), ...rounds));
    const [{ content }] = (await copyOf(file, { maxTokens: 100_000 })).messages[2].content as { content: string }[];
    expect([content.slice(0, 5), content]).toEqual(["FIRST", expect.stringContaining(`saved to: ${file}]`)]);
  });

  test("removes NUL characters", async () => {
    const input = { a: "x\0y", b: "\\u0000" };
    const { file } = session(transcript(user("\0"), reply(call("c", { input })), user([result("c", "h\0i\0")])));
    expect(contentOf(await copyOf(file))).toEqual(["[no content]", ["c", "Read", { a: "xy", b: "\\u0000" }], "hi"]);
  });

  test("the command adds a handover message unless --no-handover is given", async () => {
    const [{ file }, cwd] = [sample("pi/chat@1.10.0"), scratch()];
    const lastOf = async (...flags) => {
      const { stdout } = threadmend(["convert", file, "--to", to, "--cwd", cwd, "--json", ...flags]);
      return (await readForeignTranscript(JSON.parse(stdout).filePath)).messages.at(-1);
    };
    const { content, provenance } = await lastOf();
    expect([provenance.kind, content]).toEqual([
      "automation",
      expect.stringMatching(/of pi in "\/srv\/demo\/widgets".*not yours/),
    ]);
    expect(content).toContain(JSON.stringify(cwd));
    expect((await lastOf("--no-handover")).role).toBe("assistant");
  });

  test("removes a killed conversion's temporary files anywhere in the agent's folder", async () => {
    const elsewhere = to === "claude" ? "projects/-srv-other" : "sessions/2020/01/01";
    // An empty temporary file must stay, because its writer may be about to lock it.
    const home = folderWith({ [`${elsewhere}/a.threadmend-tmp`]: HEALTHY, [`${elsewhere}/b.threadmend-tmp`]: "" });
    const { file } = session(HEALTHY);
    await Promise.all(Array.from({ length: 8 }, () => convert(file, to, { [`${to}Dir`]: home })));
    expect(filesIn(home).filter((path) => path.endsWith("-tmp"))).toEqual([`${elsewhere}/b.threadmend-tmp`]);
  });

  test.runIf(process.getuid?.() === 0)("files that root creates belong to the folder's owner", async () => {
    const home = scratch();
    fs.chownSync(home, 1234, 1234);
    await convert(session(HEALTHY).file, to, { [`${to}Dir`]: home });
    const owners = fs
      .readdirSync(home, { recursive: true, encoding: "utf8" })
      .map((path) => fs.statSync(join(home, path)).uid);
    expect(new Set(owners)).toEqual(new Set([1234]));
  });

  test("downscales an image that the API would reject", async () => {
    const { file } = session(transcript(user([text("look"), image("image/png", png(9000, 9).toString("base64"))])));
    const { filePath, omitted } = await convert(file, to);
    const { messages } = await readForeignTranscript(filePath, { images: "keep" });
    expect([imageSize(messages[0].content[1].data), omitted]).toEqual([{ width: 8000, height: 8 }, undefined]);
  });
});

describe("for Claude Code", () => {
  test("the newest 100 images are kept, downscaled to the limit for many images", async () => {
    const images = [...Array(101).fill(PNG), png(2500, 10).toString("base64")].map((data) => image("image/png", data));
    const { filePath, omitted } = await convert(session(transcript(user(images))).file, "claude");
    const blocks = blocksOf(read(filePath));
    expect([omitted, blocks[1].type, blocks[2].type]).toEqual([{ images: 2 }, "text", "image"]);
    expect(imageSize(blocks.at(-1).source.data).width).toBe(2000);
  });

  test("a copy has no thinking, model or usage, and each reply has its own id", async () => {
    const { file } = session(transcript(user("q"), reply(thinking(), "a"), user("more"), reply("b")));
    const replies = recordsOf(read((await convert(file, "claude")).filePath)).filter(
      ({ type }) => type === "assistant",
    );
    const [first, second] = replies.map(({ message }) => message);
    expect(first).toStrictEqual({ id: expect.any(String), type: "message", role: "assistant", content: [text("a")] });
    expect(second.id).not.toBe(first.id);
  });

  test.each(["naïve 🙂 folder", "long".repeat(50)])("the SDK finds a session of the folder %s", async (name) => {
    const cwd = dirname(put(join(scratch(), name, "a"), ""));
    const { home, sessionId, filePath } = await convert(session(HEALTHY).file, "claude", { cwd });
    process.env.CLAUDE_CONFIG_DIR = home;
    expect(await getSessionInfo(sessionId, { dir: cwd })).toMatchObject({ customTitle: "hello" });
    const hash = Math.abs([...cwd].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) | 0, 0)).toString(36);
    if (cwd.length > 200) expect(basename(dirname(filePath)).slice(200)).toBe(`-${hash}`);
  });
});

describe("for Codex", () => {
  const withConfig = (config) =>
    convert(session(HEALTHY).file, "codex", { codexDir: folderWith({ "config.toml": config }) });

  test.each([
    ["", "openai"],
    ["\ufeff# mine\r\nmodel_provider = 'azure' # here\r\n", "azure"],
    ['[profiles.other]\nmodel_provider = "unused"', "openai"],
    ['model_provider = "a"\nprofile = "work"\n[profiles.work]\nmodel_provider = "b"', "b"],
  ])("the provider in %j is %s", async (config, provider) => {
    expect(recordsOf(read((await withConfig(config)).filePath))[0].payload.model_provider).toBe(provider);
  });

  test.each([
    ["nothing names another", "company", {}, "company"],
    [
      "a profile defines it",
      "company",
      { "config.toml": "model_provider = 'other'", "work.config.toml": "[model_providers.company]" },
      "company",
    ],
    ["it is the default", "openai", { "config.toml": "model_provider = 'other'" }, "openai"],
    ["it has been replaced", "company", { "config.toml": "model_provider = 'other'" }, "other"],
  ])("a thread's copy gets the right provider when %s", async (_, own, files, expected) => {
    const codexDir = folderWith(files);
    const { file } = codex.thread(codex.numbered(0, codex.header({ model_provider: own }), codex.ask("q")), {
      codexHome: codexDir,
    });
    const { filePath, provider } = await convert(file, "codex", { codexDir });
    expect([provider, recordsOf(read(filePath))[0].payload.model_provider]).toEqual([expected, expected]);
    expect((await convert(file, "codex", { codexDir, provider: "named" })).provider).toBe("named");
  });

  test("if config.toml names no provider, a copy uses openai, not a profile's or the newest thread's", async () => {
    const { codexHome } = codex.thread(codex.numbered(0, codex.header({ model_provider: "work" })), {
      codexHome: folderWith({ "work.config.toml": "model_provider = 'work'" }),
    });
    expect((await convert(session(HEALTHY).file, "codex", { codexDir: codexHome })).provider).toBe("openai");
  });

  test("a failed call is still marked as failed when the rollout is read back", async () => {
    const { file } = session(transcript(user("go"), reply(call("a")), user([result("a", "no", { is_error: true })])));
    const { messages } = await readForeignTranscript((await convert(file, "codex")).filePath);
    expect(messages[2].content).toMatchObject([{ isError: true }]);
  });

  test("the error for a broken config.toml gives the line number, but not the text", async () => {
    const { code, message } = await withConfig('a = 1\ntoken = "SECRET').catch((error) => error);
    expect([code, /line 2 of .*config\.toml/.test(message), message.includes("SECRET")]).toEqual([
      "ERR_BAD_CONFIG",
      true,
      false,
    ]);
  });

  test("a title is added to the index on a line of its own", async () => {
    const codexDir = folderWith({ "session_index.jsonl": '{"id":"a","thread_name":"theirs"}' });
    await convert(session(HEALTHY).file, "codex", { codexDir });
    expect(recordsOf(read(codexDir, "session_index.jsonl")).map((entry) => entry.thread_name)).toEqual([
      "theirs",
      "hello",
    ]);
  });

  test("arguments and outputs are shortened to the API's limits", async () => {
    const [input, output] = [{ text: '"'.repeat(2 ** 20) }, "é".repeat(6e6)];
    const { file } = session(transcript(user("q"), reply(call("c", { input })), user([result("c", output)])));
    const { filePath, omitted } = await convert(file, "codex", { maxTokens: Infinity });
    const [made, answer] = recordsOf(read(filePath)).filter(({ payload }) => payload.type?.startsWith("function_call"));
    expect([made.payload.arguments.length <= 2 ** 20, answer.payload.output.length <= 10 * 2 ** 20]).toEqual([
      true,
      true,
    ]);
    expect([JSON.parse(made.payload.arguments).raw, omitted]).toEqual([
      expect.stringContaining(`saved to: ${file}]`),
      { shortened: 2 },
    ]);
  });
});

describe("the command", () => {
  test("finds a session in a database, says what was left out, and ends with how to resume", () => {
    const [{ file, options }, codexHome, cwd] = [sample("opencode/basics@2.2.5/undo"), scratch(), scratch()];
    process.env.OPENCODE_DB = file;
    const { status, stdout } = threadmend(["convert", options.sessionId.slice(0, 14), "--to", "codex", "--cwd", cwd], {
      codexHome,
    });
    const [, id] = /codex resume (\S+)\n$/.exec(stdout);
    expect([status, filesIn(codexHome).filter((path) => path.includes(id)).length]).toEqual([0, 1]);
    expect(stdout).toContain("3 record(s) of abandoned turns");
  });

  test("needs --to, and a working folder that exists", () => {
    const { file } = session(HEALTHY);
    expect(threadmend(["convert", file])).toMatchObject({ status: 2, stderr: expect.stringContaining("--to") });
    expect(threadmend(["convert", file, "--to", "claude"])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("--cwd"),
    });
    const { stdout } = threadmend(["convert", file, "--to", "claude", "--cwd", ".", "--json"]);
    expect(fs.existsSync(JSON.parse(stdout).filePath)).toBe(true);
  });
});
