// Tests carry-back, which copies a session's other files to a shared store, and the repair of subagent metadata.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { InMemorySessionStore } from "@anthropic-ai/claude-agent-sdk";
import { carryBackSessionArtifacts, mirroredMetadataFields, repairTranscriptMetadata } from "threadmend";
import * as promises from "threadmend/promises";
import { describe, expect, test } from "vitest";
import { filesIn, folderWith, isUnix, read, scratch, SESSION_ID } from "../support/files";

const SESSION = `projects/key/${SESSION_ID}`;
const home = (files) =>
  folderWith(Object.fromEntries(Object.entries(files).map(([path, content]) => [`${SESSION}/${path}`, content])));
const names = (report) =>
  Object.fromEntries(
    Object.entries<any>(report).map(([kind, list]) => [kind, list.map(({ path }) => path.split("/").at(-1))]),
  );

describe("carryBackSessionArtifacts", () => {
  test("copies what is missing, overwrites nothing, and reports the rest", () => {
    const others = {
      "world.jsonl": "",
      "subagents/agent-a.jsonl": "",
      "subagents/agent-a.meta.json": "{}",
      "a.lock": "",
      "a.tmp-1": "",
    };
    const root = home({
      ...others,
      "out/new é": "new",
      "out/same": "same",
      "out/differs": "mine",
      "stray.jsonl": "",
      "lonely.meta.json": "{}",
    });
    const store = home({ "out/same": "same", "out/differs": "ours" });
    const report = carryBackSessionArtifacts(root, store);
    expect(names(report)).toEqual({
      copied: ["new é"],
      identical: ["same"],
      conflicts: ["differs"],
      skipped: ["lonely.meta.json", "stray.jsonl"],
    });
    expect(report.copied).toStrictEqual([
      {
        path: `key/${SESSION_ID}/out/new é`,
        source: join(root, SESSION, "out/new é"),
        projectKey: "key",
        sessionId: SESSION_ID,
      },
    ]);
    expect(filesIn(store).map((path) => read(store, path))).toEqual(["ours", "new", "same"]);
  });

  test("skips lock and temporary names only if they are regular files", () => {
    const root = home({ "build.lock/out.txt": "", "run.tmp-1/result.txt": "", "run.tmp-1/part.tmp-2": "" });
    for (const name of ["stray.jsonl", "loose.txt", "own.tmp-1.jsonl"])
      fs.writeFileSync(join(root, "projects", name), "");
    if (isUnix) fs.symlinkSync("nowhere", join(root, SESSION, "link.lock"));
    expect(names(carryBackSessionArtifacts(root, scratch()))).toEqual({
      copied: ["out.txt", "result.txt"],
      identical: [],
      conflicts: [],
      skipped: [...(isUnix ? ["link.lock"] : []), "stray.jsonl"],
    });
  });

  test.runIf(isUnix)("keeps a file's permissions, and copies a name of the maximum length", () => {
    const [name, store] = ["n".repeat(255), scratch()];
    const root = home({ [name]: "#!/bin/sh" });
    fs.chmodSync(join(root, SESSION, name), 0o4750);
    expect(names(carryBackSessionArtifacts(root, store)).copied).toEqual([name]);
    expect(fs.statSync(join(store, SESSION, name)).mode & 0o7777).toBe(0o750);
  });

  test("removes the temporary files of a killed run, but not those of other programs", () => {
    const store = home({ ".tmp-threadmend-1": "half", "index.tmp-1": "theirs" });
    carryBackSessionArtifacts(home({ a: "a" }), store);
    expect(filesIn(join(store, SESSION))).toEqual(["a", "index.tmp-1"]);
  });

  test("reports files in name order when several threads copy a large folder", () => {
    const all = Array.from({ length: 600 }, (_, index) => String(100 + index));
    const [odd, even] = [1, 0].map((rest) => all.filter((name) => Number(name) % 2 === rest));
    const [root, store] = [all, odd].map((list) => home(Object.fromEntries(list.map((name) => [name, name]))));
    expect(names(carryBackSessionArtifacts(root, store))).toMatchObject({ copied: even, identical: odd });
    expect(filesIn(store).map((path) => read(store, path))).toEqual(all);
  });

  test("sees a difference in the last byte", () => {
    const [root, store] = ["a", "b"].map((last) => home({ large: "x".repeat(300_000) + last }));
    expect(names(carryBackSessionArtifacts(root, store)).conflicts).toEqual(["large"]);
  });

  test.runIf(isUnix)("follows no symlink on either side, and does not block on a pipe", () => {
    const [root, store, outside] = [
      home({ "linked/a": "a", "out/b": "b", "out/c": "c", "private/d": "d" }),
      home({ "out/kept": "" }),
      folderWith({ secret: "s" }),
    ];
    fs.symlinkSync(outside, join(root, SESSION, "escape"));
    execFileSync("mkfifo", [join(root, SESSION, "pipe")]);
    fs.symlinkSync(outside, join(store, SESSION, "linked"));
    fs.symlinkSync(join(outside, "absent"), join(store, SESSION, "out/b"));
    expect(names(carryBackSessionArtifacts(root, store))).toEqual({
      copied: ["c", "d"],
      identical: [],
      conflicts: ["a", "b"],
      skipped: ["escape", "pipe"],
    });
    expect([filesIn(outside), fs.statSync(join(store, SESSION, "private")).mode & 0o777]).toEqual([["secret"], 0o700]);
  });

  test("when two runs overlap, exactly one of them copies each file, in full", async () => {
    const store = scratch();
    const roots = ["a", "b"].map((letter) =>
      home(Object.fromEntries(Array.from({ length: 100 }, (_, index) => [index, letter.repeat(5000)]))),
    );
    const reports = await Promise.all(roots.map((root) => promises.carryBackSessionArtifacts(root, store)));
    expect([
      reports.flatMap(({ copied }) => copied).length,
      reports.flatMap(({ conflicts }) => conflicts).length,
      filesIn(store).length,
    ]).toEqual([100, 100, 100]);
    for (const { path, source } of reports.flatMap(({ copied }) => copied))
      expect(read(store, "projects", path)).toBe(read(source));
  });

  test.runIf(isUnix)("reports an unreadable projects/ folder instead of treating it as empty", async () => {
    const root = join(scratch(), "loop");
    fs.symlinkSync(root, root);
    const skipped = [expect.objectContaining({ path: ".", reason: expect.stringContaining("cannot be read") })];
    expect(carryBackSessionArtifacts(root, scratch())).toEqual({ copied: [], identical: [], conflicts: [], skipped });
    const shared = { store: { load: async () => null, append: async () => {} }, settle: async () => {} };
    expect(await repairTranscriptMetadata(root, shared)).toEqual({ repaired: [], identical: [], skipped });
  });

  // Windows also exposes each drive as a network share, which an administrator may open.
  test.runIf(process.platform === "win32" && process.env.CI)("copies from and to a network share", () => {
    const onShare = (path) => path.replace(/^(\w):/, (_, drive) => `\\\\localhost\\${drive}$`);
    const [root, store] = [home({ "a.txt": "a" }), scratch()];
    expect(carryBackSessionArtifacts(onShare(root), onShare(store)).copied).toHaveLength(1);
    expect(read(store, SESSION, "a.txt")).toBe("a");
  });

  test("copies nothing if there is no projects/ folder", () => {
    expect(carryBackSessionArtifacts(scratch(), scratch())).toEqual({
      copied: [],
      identical: [],
      conflicts: [],
      skipped: [],
    });
  });
});

describe("metadata", () => {
  const keyOf = (name) => ({ projectKey: "key", sessionId: SESSION_ID, subpath: `subagents/agent-${name}` });
  const agents = (metadata) =>
    home(
      Object.fromEntries(
        Object.entries(metadata).flatMap(([name, json]) => [
          [`subagents/agent-${name}.jsonl`, ""],
          [`subagents/agent-${name}.meta.json`, json],
        ]),
      ),
    );

  test("only the mirrored fields are kept", () => {
    const metadata = { type: "other", agentType: "", isFork: false, name: "", model: "m", stoppedByUser: 1, extra: 1 };
    expect(mirroredMetadataFields(metadata)).toStrictEqual({
      type: "agent_metadata",
      agentType: "",
      isFork: false,
      model: "m",
      stoppedByUser: true,
    });
  });

  test("missing metadata is appended to the Agent SDK's store only once", async () => {
    const store = new InMemorySessionStore();
    await store.append(keyOf("differs"), [{ type: "agent_metadata", agentType: "theirs" }]);
    const root = agents({
      differs: '{"agentType":"ours"}',
      garbled: "{",
      ineligible: "{}",
      missing: '\ufeff{"agentType":"x","extra":1}\r\n',
    });
    const run = async () =>
      names(
        await repairTranscriptMetadata(
          root,
          { store, settle: async () => {} },
          ({ subpath }) => !subpath.endsWith("ineligible"),
        ),
      );
    const skipped = ["differs", "garbled", "ineligible"].map((name) => `agent-${name}.meta.json`);
    expect(await run()).toEqual({ repaired: ["agent-missing.meta.json"], identical: [], skipped });
    expect(await run()).toEqual({ repaired: [], identical: ["agent-missing.meta.json"], skipped });
    expect(await store.load(keyOf("missing"))).toEqual([{ type: "agent_metadata", agentType: "x", extra: 1 }]);
    expect(await store.load(keyOf("differs"))).toHaveLength(1);
  });

  test.each([
    ["throws", () => Promise.reject(new Error("down")), /down/],
    ["loses the append", async () => null, /did not land/],
  ])("a store that %s is reported", async (_, load, reason) => {
    const { skipped } = await repairTranscriptMetadata(agents({ a: "{}" }), {
      store: { load, append: async () => {} },
      settle: async () => {},
    });
    expect(skipped).toMatchObject([{ reason: expect.stringMatching(reason) }]);
  });
});
