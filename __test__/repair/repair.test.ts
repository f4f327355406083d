// Tests each repair rule on Claude Code transcripts.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { imageSize, repairTranscript, undoRepair } from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { codexCases } from "../support/codex-cases";
import { ruleNames } from "../support/rules";
import { CASES } from "../support/cases";
import { markAsOpen, imageFixture, read, sample, samplesOf, scratch, session } from "../support/files";
import {
  blocksOf,
  call,
  GARBAGE,
  HEALTHY,
  image,
  JPEG,
  MISLABELLED,
  pdf,
  PNG,
  POISONED,
  recordsOf,
  reply,
  result,
  SAVED_FORMS,
  savedError,
  text,
  thinking,
  transcript,
  user,
} from "../support/transcript";

async function repaired(content, options?) {
  const { file } = session(content);
  const { findings } = await repairTranscript(file, options);
  const after = read(file);
  return { findings, after, rules: findings.map(({ rule }) => rule) };
}

const imagesIn = (content) =>
  blocksOf(content)
    .filter(({ type }) => type === "image")
    .map(({ source }) => source.data);
const shot = (width, height, noise = 0) => image("image/png", png(width, height, noise).toString("base64"));

const ruleOf = (name) => name.split(",")[0];

test("every rule has a case", async () => {
  const testedElsewhere = [
    "citation-stale",
    "caller-stale",
    "prefill",
    "system-place",
    "last-resort",
    "ordinal-order",
    "multi-agent-version",
    "shared-message-id",
  ];
  const tested = [...Object.keys(CASES).map(ruleOf), ...codexCases.map(({ rule }) => rule), ...testedElsewhere];
  expect([...new Set(tested)].sort()).toEqual(await ruleNames());
});

describe.each(Object.entries(CASES))("%s", (name, { content, line, becomes, has, lacks }: any) => {
  const rule = ruleOf(name);

  test("is found by a dry run, fully fixed, and undone exactly", async () => {
    const { file } = session(content);
    const dry = await repairTranscript(file, { dryRun: true });
    expect(dry.findings).toContainEqual(expect.objectContaining({ rule, line }));
    expect([dry.changed, read(file)]).toEqual([false, content]);

    expect(await repairTranscript(file)).toEqual({ filePath: file, changed: true, findings: dry.findings });
    const after = read(file);
    if (becomes) expect(after).toBe(becomes);
    if (has) expect(after).toMatch(has);
    if (lacks) expect(after).not.toMatch(lacks);
    expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });

    await undoRepair(file);
    expect(read(file)).toBe(content);
  });

  test("can be skipped, while another rule still runs", async () => {
    const [other, spoiled] =
      rule === "nul-bytes" ? ["final-newline", content.trimEnd()] : ["nul-bytes", `\0\0\0\0${content}`];
    const { rules } = await repaired(spoiled, { skip: [rule], dryRun: true });
    expect(rules).toContain(other);
    expect(rules).not.toContain(rule);
  });
});

describe("a repair does not change", () => {
  test.each(samplesOf("claude").filter((name) => !name.includes("self-healed")))(
    "%s, from the real client",
    async (name) => {
      const content = read(sample(name).file);
      expect(await repaired(content)).toMatchObject({ findings: [], after: content });
    },
  );

  test.each(
    Object.entries({
      "empty thinking with a signature": transcript(user("go"), reply({ ...thinking(), thinking: "" }, "said")),
      "whitespace beside text": transcript(user([text("go"), text(" ")])),
      "an unanswered call that no error names": transcript(user("go"), reply(call("a")), user("next")),
      "a late result that no error names": transcript(
        user("go"),
        reply(call("a")),
        user([text("b"), result("a", "c")]),
      ),
      "an error since recovered from": transcript(
        user("go"),
        reply(thinking(), "a"),
        user("b"),
        savedError("Invalid `signature` in `thinking` block"),
        user("c"),
        reply("d"),
      ),
      "poison in a rewound turn": transcript(
        user("go"),
        reply("a"),
        user([GARBAGE]),
        user("instead", { parentUuid: "u2" }),
      ),
      "poison before a compaction": transcript(
        user([GARBAGE]),
        { type: "system", subtype: "compact_boundary", parentUuid: null, logicalParentUuid: "u1" },
        user("summary"),
      ),
      "an empty file": "",
    }),
  )("%s", async (_, content) => {
    expect(await repaired(content)).toMatchObject({ findings: [], after: content });
  });
});

describe("images", () => {
  test("an image with too many bytes keeps its dimensions if recompressing is enough", async () => {
    const [kept] = imagesIn(
      (
        await repaired(transcript(user([image("image/jpeg", imageFixture("long-headers-37x21.jpg"))])), {
          limits: { maxImageBase64: 5000 },
        })
      ).after,
    );
    expect([imageSize(kept), kept.length <= 5000]).toEqual([{ width: 37, height: 21 }, true]);
  });

  test("noise that cannot be compressed is scaled down to fit, in proportion", async () => {
    const [kept] = imagesIn(
      (await repaired(transcript(user([shot(400, 200, 80_000)])), { limits: { maxImageBase64: 20_000 } })).after,
    );
    expect(kept.length).toBeLessThanOrEqual(20_000);
    expect(imageSize(kept).width / imageSize(kept).height).toBeCloseTo(2, 1);
  });

  test("EXIF orientation is applied", async () => {
    const { after } = await repaired(transcript(user([image("image/jpeg", imageFixture("turned-80x40.jpg"))])), {
      limits: { maxImageSide: 40 },
    });
    expect(imagesIn(after).map(imageSize)).toEqual([{ width: 20, height: 40 }]);
  });

  test("the lower size limit applies from 21 images on", async () => {
    const request = (count) => transcript(user([shot(3200, 16), ...Array(count - 1).fill(shot(8, 8))]));
    expect((await repaired(request(20))).findings).toEqual([]);
    expect(imageSize(imagesIn((await repaired(request(21))).after)[0])).toEqual({ width: 3000, height: 15 });
  });

  test("an active error sets the size limit, but an error followed by a reply does not", async () => {
    const turns = [
      user([shot(200, 100)]),
      savedError("At least one of the image dimensions exceed max allowed size: 100 pixels"),
    ];
    expect(imagesIn((await repaired(transcript(...turns))).after).map(imageSize)).toEqual([{ width: 100, height: 50 }]);
    expect((await repaired(transcript(...turns, user("again"), reply("fine")))).findings).toEqual([]);
  });

  test.each([
    [{ maxImages: 3 }, [0, 1, 2]],
    [{ maxImages: 2 }, [1, 2]],
    [{ maxRequestBytes: 15_000 }, [0, 1, 2]],
    [{ maxRequestBytes: 11_000 }, [1, 2]],
  ])("with %j, duplicates are removed first, and then the oldest images", async (limits, kept) => {
    const shots = [3000, 3001, 3002].map((noise) => shot(64, 64, noise));
    const { after } = await repaired(transcript(user(shots), reply("seen"), user([shots[1]])), { limits });
    expect(imagesIn(after)).toEqual(kept.map((index) => shots[index].source.data));
  });

  test("a truncated image is replaced, and a BMP is converted", async () => {
    const { after } = await repaired(
      transcript(
        user([
          image("image/png", PNG.slice(0, 64)),
          image("image/jpeg", JPEG.slice(0, -40)),
          image("image/bmp", imageFixture("other-37x21.bmp")),
        ]),
      ),
    );
    expect(blocksOf(after).map(({ type, source }) => source?.media_type ?? type)).toEqual([
      "text",
      "text",
      "image/png",
    ]);
  });

  test("the real client's error marker is removed along with its cause", async () => {
    const { rules, after } = await repaired(read(sample("claude/self-healed-image@2.1.358").file));
    expect(rules).toContain("error-marker");
    expect(after).not.toContain("media_removed");
  });
});

describe("a repair removes only what caused the error", () => {
  const [LOCKED, OPEN] = [pdf("%PDF-1.7 /Encrypt %%EOF"), pdf("%PDF-1.7 %%EOF")];
  const isLocked = "The PDF specified is password protected";

  test("the locked PDF is removed, even if something else was broken too", async () => {
    const { after } = await repaired(transcript(user([LOCKED, OPEN, pdf("junk"), GARBAGE]), savedError(isLocked)));
    expect(blocksOf(after).filter(({ type }) => type !== "text")).toEqual([OPEN]);
  });

  test("an error marker stays as long as its PDF does", async () => {
    const marker = savedError("removed", { errorDetails: isLocked });
    expect(
      (await repaired(transcript(user([MISLABELLED, LOCKED]), marker, user("again"), reply("fine")))).rules,
    ).toEqual(["image-type"]);
  });

  test("documents are removed if there is no image to remove", async () => {
    const { after } = await repaired(transcript(user([LOCKED, OPEN])), { limits: { maxImages: 1 } });
    expect(blocksOf(after).map(({ type }) => type)).toEqual(["text", "document"]);
  });

  test("text is shortened if the text alone is over the limit", async () => {
    const content = transcript(user("go"), reply("x".repeat(90_000)), user([text("see"), shot(64, 64, 3000)]));
    const { rules, after } = await repaired(content, { limits: { maxRequestBytes: 50_000 } });
    expect([rules, after.length < 50_000, after.includes('"type":"image"')]).toEqual([["request-size"], true, true]);
  });

  test("only the tool that the error names is removed", async () => {
    const pair = (name) => [
      { type: "server_tool_use", id: `srvtoolu_${name}`, name, input: {} },
      { type: `${name}_tool_result`, tool_use_id: `srvtoolu_${name}` },
    ];
    const server = await repaired(
      transcript(
        user("go"),
        reply(...pair("advisor"), ...pair("web_search")),
        user("next"),
        savedError("Advisor tool result content could not be processed"),
      ),
    );
    expect(server.after.match(/srvtoolu_\w+/g)).toEqual(["srvtoolu_web_search", "srvtoolu_web_search"]);

    const references = ["a.b", "tools"].map((name) => ({ type: "tool_reference", tool_name: name }));
    const { after } = await repaired(
      transcript(
        user("go"),
        reply(call("a")),
        user([result("a", references)]),
        savedError("Tool reference 'a.b' not found in available tools"),
      ),
    );
    expect(blocksOf(after).filter(({ type }) => type === "tool_reference")).toEqual([references[1]]);
  });
});

describe("the parent chain", () => {
  test("a record without a session id is not mistaken for a fragment", async () => {
    const snapshot = '{"type":"file-history-snapshot","snapshot":{}}\n';
    expect((await repaired(HEALTHY.trimEnd() + snapshot)).after).toBe(HEALTHY + snapshot);
  });

  test("a torn compaction does not revive what it replaced", async () => {
    const { after } = await repaired(
      `${HEALTHY}{"parentUuid":null,"type":"sys\n${transcript(user("later", { uuid: "x", parentUuid: "torn" }))}`,
    );
    expect(recordsOf(after).at(-1).parentUuid).toBeNull();
  });

  test("removing a record relinks its children and the bookmark", async () => {
    const bookmark = { type: "last-prompt", leafUuid: "u3", uuid: undefined, parentUuid: undefined };
    const { after } = await repaired(
      transcript(user("go"), reply("said", thinking("")), bookmark, user("next", { parentUuid: "u3" })),
    );
    expect(recordsOf(after).map((record) => record.leafUuid ?? record.parentUuid)).toEqual([null, "u1", "u2", "u2"]);
  });

  test.each(["gone", "u5"])("relinking a parent of %j does not revive a rewound turn", async (parentUuid) => {
    const turn = (turnIndex) => ({ turnPosition: { turnIndex } });
    const { after } = await repaired(
      transcript(
        user("one", turn(0)),
        reply("a"),
        user("rewound", turn(1)),
        reply("b"),
        user("two", { ...turn(1), parentUuid }),
      ),
    );
    expect(recordsOf(after).at(-1).parentUuid).toBe("u2");
  });

  test("a link to a parent whose uuid is not UTF-8 is fixed in one repair", async () => {
    const { file } = session(Buffer.from(transcript(user("go", { uuid: "\xff" }), reply("said")), "latin1"));
    expect((await repairTranscript(file)).findings).toMatchObject([{ rule: "missing-parent" }]);
    expect((await repairTranscript(file)).findings).toEqual([]);
  });

  test("a new tool id never collides with an existing one", async () => {
    const pair = (id) => [...reply(call(id)), user([result(id)])];
    const { after } = await repaired(transcript(user("go"), pair("a.b"), pair("a_b_2_0"), pair("a:b")));
    expect(new Set(blocksOf(after).map((block) => block.id ?? block.tool_use_id)).size).toBe(3);
  });

  test.each(["CRLF", "a byte-order mark", "blank lines", "spaced JSON"])(
    "a file with %s gets the same fixes",
    async (form) => {
      const content = transcript(user([text(""), MISLABELLED]), reply(thinking(), "said"));
      const [clean, saved] = [await repaired(content), await repaired(SAVED_FORMS[form](content))];
      expect([saved.rules, recordsOf(saved.after.replace("\ufeff", ""))]).toEqual([
        clean.rules,
        recordsOf(clean.after),
      ]);
    },
  );
});

test("every remaining call gets exactly one result, even with a queued prompt inside its reply", async () => {
  const inReply = (content) => ({ type: "assistant", message: { id: "m", content } });
  const { file } = session(
    transcript(
      reply(call("a", { name: undefined })),
      inReply([thinking()]),
      { type: "attachment", attachment: { type: "queued_command", prompt: "wait" } },
      inReply([call("b"), call("c")]),
      user("next"),
      savedError("`tool_use` ids were found without `tool_result` blocks immediately after: a, b"),
    ),
  );
  await repairTranscript(file);
  expect((await repairTranscript(file)).findings).toEqual([]);
  const ids = (key) => blocksOf(read(file)).flatMap((block) => block[key] ?? []);
  expect([ids("id"), ids("tool_use_id")]).toEqual([
    ["b", "c"],
    ["b", "c"],
  ]);
});

test("a call gets a result even if the records that follow it come earlier in the file", async () => {
  const { file } = session(
    transcript(
      user("next", { parentUuid: "u6" }),
      { type: "attachment", attachment: { type: "queued_command", prompt: "wait" } },
      savedError("`tool_use` ids were found without `tool_result` blocks immediately after: a"),
      user("go", { parentUuid: null }),
      reply(call("a")),
      reply("words"),
      { type: "last-prompt", uuid: undefined, parentUuid: undefined, leafUuid: "u3" },
    ),
  );
  expect((await repairTranscript(file)).findings.map(({ rule }) => rule)).toEqual(["unanswered-call"]);
  expect(recordsOf(read(file))[0].message.content).toMatchObject([{ tool_use_id: "a" }, text("next")]);
  expect((await repairTranscript(file)).findings).toEqual([]);
});

test("a call is removed if answering it would bring back a result from another branch", async () => {
  const { file } = session(
    transcript(
      user("go"),
      reply("words", call("a")),
      user([text("next")]),
      savedError("`tool_use` ids were found without `tool_result` blocks immediately after: a"),
      user([result("a")], { parentUuid: "u4" }),
      { type: "last-prompt", uuid: undefined, parentUuid: undefined, leafUuid: "u5", explicit: true },
    ),
  );
  await repairTranscript(file);
  const contents = recordsOf(read(file)).map(({ message }) => message?.content);
  expect(contents.slice(0, 3)).toEqual(["go", [text("words")], [text("next")]]);
  expect(await repairTranscript(file)).toEqual({ filePath: file, changed: false, findings: [] });
});

test("a preserved record gets the parent that a torn line names, so the leaf does not move", async () => {
  const lines = transcript(
    user("go"),
    reply("abandoned"),
    { type: "last-prompt", uuid: undefined, parentUuid: undefined, leafUuid: "u1" },
    user("torn", { parentUuid: "u1" }),
    user("preserved"),
    { type: "system", subtype: "compact_boundary", compactMetadata: { preservedMessages: { uuids: ["u5"] } } },
  ).split("\n");
  const { file } = session(lines.with(3, lines[3].slice(0, 40)).join("\n"));
  await repairTranscript(file);
  expect(recordsOf(read(file)).find(({ uuid }) => uuid === "u5").parentUuid).toBe("u1");
});

describe("safety checks", () => {
  test("an open session can be checked, but is repaired only with force", async () => {
    const { file, ...it } = session(POISONED);
    markAsOpen(it);
    await expect(repairTranscript(file)).rejects.toMatchObject({ code: "ERR_SESSION_LIVE", path: file });
    expect((await repairTranscript(file, { dryRun: true })).findings).toHaveLength(1);
    expect((await repairTranscript(file, { force: true })).changed).toBe(true);
  });

  test("a client that has exited does not block a repair", async () => {
    const { file, ...it } = session(POISONED);
    markAsOpen(it, { pid: spawnSync(process.execPath, ["-v"]).pid });
    expect((await repairTranscript(file)).changed).toBe(true);
  });

  const prettyPrinted = (indent) => JSON.stringify(JSON.parse(POISONED.split("\n")[0]), null, indent);

  test("a line torn after its brace is not mistaken for a pretty-printed record", async () => {
    const { file } = session(`{\n${HEALTHY}`);
    await repairTranscript(file);
    expect(read(file)).toBe(HEALTHY);
  });

  test.each([
    ["another agent's file", fs.readFileSync(sample("pi/chat@1.10.0").file), /Unrecognized transcript format/],
    ["prose", Buffer.from("some notes\n"), /Unrecognized transcript format/],
    ["UTF-16", Buffer.from(`\ufeff${HEALTHY}`, "utf16le"), /UTF-16/],
    ["a pretty-printed record", Buffer.from(HEALTHY + prettyPrinted(2)), /line 3 starts a record that spans/],
    ["a pretty-printed file", Buffer.from(`\ufeff${prettyPrinted("\t").replaceAll("\n", "\r\n")}`), /line 1 starts/],
  ])("%s is not mistaken for a torn transcript", async (_, bytes, message) => {
    const { file } = session(bytes);
    await expect(repairTranscript(file)).rejects.toMatchObject({
      code: "ERR_UNKNOWN_FORMAT",
      message: expect.stringMatching(message),
    });
    expect(fs.readFileSync(file).equals(bytes)).toBe(true);
  });

  test("a missing file, a folder and an unknown rule each give their own error", async () => {
    await expect(repairTranscript(join(scratch(), "none"))).rejects.toMatchObject({ code: "ENOENT" });
    await expect(repairTranscript(scratch())).rejects.toMatchObject({ code: "EISDIR" });
    await expect(repairTranscript(session(HEALTHY).file, { skip: ["typo" as any] })).rejects.toThrow(TypeError);
  });
});

describe("records that share a message id", () => {
  const idsAfter = async (...records) => {
    const { file } = session(transcript(user("go"), ...records));
    await repairTranscript(file);
    return recordsOf(read(file)).flatMap(({ message }) => message.id ?? []);
  };
  const part = (block, more?) => ({
    type: "assistant",
    message: { id: "m", role: "assistant", content: [block], ...more },
  });
  const start = [
    part(thinking()),
    part(call("a")),
    user([result("a")]),
    part(thinking()),
    part(call("b")),
    user([result("b")]),
  ];

  test("get one id for each step if they are a whole tool loop", async () => {
    expect(await idsAfter(...start, part(text("done")))).toEqual(["m_1", "m_1", "m_2", "m_2", "m"]);
  });

  test("keep it if they are one reply that was streamed slowly", async () => {
    expect(await idsAfter(...start)).toEqual(["m", "m", "m", "m"]);
    expect(await idsAfter(...start, part(text("now"), { stop_reason: "tool_use" }))).toEqual(["m", "m", "m", "m", "m"]);
  });
});
