// Tests repairs in a process that is short of resources or permissions, and on a file that changes during the repair.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { crc32 } from "node:zlib";
import { repairTranscript, undoRepair } from "threadmend";
import { describe, expect, test } from "vitest";
import { png } from "../../bench/corpus.mjs";
import { read, session } from "../support/files";
import {
  call,
  image,
  POISONED,
  recordsOf,
  reply,
  result,
  savedError,
  text,
  transcript,
  user,
} from "../support/transcript";

/** Runs `script` in a process of its own, which has the package as `api` and the transcript as `file`. */
function inHost(script, file, limits = "") {
  const entry = createRequire(import.meta.url).resolve("threadmend");
  const whole = `const fs = require("fs"), api = require(process.argv[1]), file = process.argv[2]; (async () => { ${script} })()`;
  const command = ["-c", `${limits} exec "$@"`, "sh", process.execPath, "-e", whole, entry, file];
  const { status, signal, stdout, stderr } = spawnSync("sh", command, { encoding: "utf8" });
  expect([signal ?? status, stderr]).toEqual([0, ""]);
  return stdout.trim();
}

describe.runIf(process.platform === "linux")("a host", () => {
  test("that runs out of file descriptors loses no earlier journal", async () => {
    const { file } = session(POISONED);
    await repairTranscript(file);
    const outcomes = inHost(
      `await api.repairTranscript(file, { dryRun: true });
      for (let free = 0; free <= 10; free++) {
        fs.appendFileSync(file, '{"torn\\n');
        const held = [];
        try { for (;;) held.push(fs.openSync("/dev/null")); } catch {}
        held.splice(0, free).forEach((one) => fs.closeSync(one));
        const outcome = await api.repairTranscript(file).then(({ changed }) => changed, ({ code }) => code);
        held.forEach((one) => fs.closeSync(one));
        console.log(outcome);
      }`,
      file,
      "ulimit -n 128;",
    );
    expect(new Set(outcomes.split("\n"))).toEqual(new Set(["EMFILE", "true"]));
    while ((await undoRepair(file)).remaining > 0);
    expect(read(file)).toBe(POISONED + '{"torn\n'.repeat(11));
  });

  test("that is short of memory survives an image of 196 megapixels", () => {
    const header = png(8, 8);
    for (const offset of [16, 20]) header.writeUInt32BE(14_000, offset);
    header.writeUInt32BE(crc32(header.subarray(12, 29)), 29);
    const content = transcript(user([image("image/png", header.toString("base64"))]));
    const { file } = session(content);
    const script = `console.log(await api.repairTranscript(file).then(({ changed }) => changed, ({ code }) => code))`;
    expect(inHost(script, file, "ulimit -d 700000;")).toBe("ENOMEM");
    expect(read(file)).toBe(content);
  });

  describe.runIf(process.getuid?.() === 0)("that is not root", () => {
    const USER = 54_321;
    function asUser(script, damage) {
      const { configDir, file } = session(POISONED);
      fs.chmodSync(process.env.HOME, 0o755);
      execFileSync("chown", ["-R", `${USER}:${USER}`, configDir]);
      damage(file);
      const become = `process.setgroups([]); process.setgid(${USER}); process.setuid(${USER});`;
      return inHost(`${become} const claudeDir = ${JSON.stringify(configDir)}; console.log(await ${script})`, file);
    }

    test("gets EACCES for an unreadable folder, instead of being told that the session does not exist", () => {
      const lock = (file) => fs.chmodSync(dirname(file), 0);
      expect(asUser(`api.repairSession("111", { claudeDir }).catch(({ code }) => code)`, lock)).toBe("EACCES");
    });

    test("repairs its own file, whatever the file's group", () => {
      const regroup = (file) => fs.chownSync(file, USER, 0);
      expect(asUser(`api.repairSession(file).then(({ changed }) => changed)`, regroup)).toBe("true");
    });
  });
});

test("a file that another program rewrites in place during a repair loses no records", async () => {
  const [prompt, answer] = transcript(
    user([image("image/png", png(8200, 1000).toString("base64"))]),
    reply("kept"),
  ).split(/(?<=\n)/);
  const before = `${prompt}{"parentUuid":"torn\n${answer}`;
  const after = prompt + answer + transcript(user("next", { uuid: "u3", parentUuid: "u2" }));

  // Downscaling the image delays the repair between its read and its write. The test overwrites the file at several
  // points in that interval. Each time, the repair must start again or fail.
  const start = performance.now();
  await repairTranscript(session(before).file);
  const duration = performance.now() - start;
  for (const share of [0.15, 0.5, 0.7]) {
    const { file } = session(before);
    const repair = repairTranscript(file).catch((error) => expect(error.code).toBe("ERR_FILE_CHANGED"));
    await setTimeout(share * duration);
    fs.writeFileSync(file, after, { flag: "r+" });
    await repair;
    expect(recordsOf(read(file)).map(({ uuid }) => uuid)).toEqual(["u1", "u2", "u3"]);
  }
});

test("moving a tool result keeps the invalid UTF-8 next to it", async () => {
  const late = user([text("caf\xe9"), result("a")]);
  const content = transcript(user("go"), reply(call("a")), late, savedError("due to tool use concurrency issues."));
  const { file } = session(Buffer.from(content, "latin1"));
  await repairTranscript(file);
  expect(fs.readFileSync(file, "latin1")).toContain(JSON.stringify([result("a"), text("caf\xe9")]));
});
