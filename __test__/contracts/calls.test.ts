// Tests what all asynchronous calls have in common: their errors, abort signals and threads.
import { spawnSync } from "node:child_process";
import { getEventListeners } from "node:events";
import { repairMessages, repairTranscript } from "threadmend";
import { expect, test } from "vitest";
import { read, ROOT, session } from "../support/files";
import { HEALTHY, POISONED } from "../support/transcript";

function inHost(script, args, env = {}) {
  const options = { cwd: ROOT, env: { ...process.env, ...env }, encoding: "utf8" };
  const whole = `const api = require("threadmend"), [, ...args] = process.argv; (async () => { ${script} })()`;
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--expose-gc", "-e", whole, ...args], options);
  expect([status, stderr]).toEqual([0, ""]);
  return stdout.trim();
}

test("a failure is a plain Error with a code, the path and the caller's stack", async () => {
  const path = `${session(HEALTHY).file}.absent`;
  async function hostsOwnFunction() {
    await repairTranscript(path);
  }
  const error = await hostsOwnFunction().catch((thrown) => thrown);
  expect({ ...error }).toEqual({ code: "ENOENT", path });
  expect(String(error)).toContain(`Error: ${path}: `);
  expect(error.stack).toContain("hostsOwnFunction");
});

test("calls that share a signal use one listener, and remove it when they end", async () => {
  const [{ file }, { signal }] = [session(HEALTHY), new AbortController()];
  const calls = Array.from({ length: 50 }, () => repairTranscript(file, { signal }));
  expect(getEventListeners(signal, "abort")).toHaveLength(1);
  await Promise.all(calls);
  expect(getEventListeners(signal, "abort")).toHaveLength(0);
});

test("one abort stops every call that shares the signal, and a call that rejects has changed nothing", async () => {
  const files = Array.from({ length: 200 }, () => session(POISONED).file);
  const controller = new AbortController();
  const calls = files.map((file) => repairTranscript(file, { signal: controller.signal }));
  controller.abort("stop");
  const outcomes = await Promise.allSettled(calls);
  expect(outcomes.at(-1)).toEqual({ status: "rejected", reason: "stop" });
  expect(files.map((file) => read(file) === POISONED)).toEqual(outcomes.map(({ reason }) => reason === "stop"));
});

test("repairMessages stops reading messages once it is aborted", async () => {
  const controller = new AbortController();
  let reads = 0;
  const message = {
    role: "user",
    get content() {
      if (++reads === 10) controller.abort("stop");
      return "word ".repeat(400);
    },
  };
  await expect(repairMessages(Array(50_000).fill(message), { signal: controller.signal })).rejects.toBe("stop");
  expect(reads).toBeLessThan(10_000);
});

test("a call survives garbage collection even if nothing holds its promise", () => {
  const script = `let left = args.length;
    for (const file of args) api.repairTranscript(file).then(({ changed }) => changed && --left === 0 && console.log("all"));
    for (let round = 0; round < 3; round++) await new Promise((resume) => setImmediate(() => resume(gc())));`;
  const files = Array.from({ length: 100 }, () => session(POISONED).file);
  expect(inHost(script, files)).toBe("all");
});

test.runIf(process.platform === "linux")(
  "if no thread can be started, each call rejects and the process survives",
  () => {
    const script = `for (const file of args) console.log(await api.repairTranscript(file).catch(({ code }) => code))`;
    const { file } = session(POISONED);
    expect(inHost(script, [file, file], { RUST_MIN_STACK: String(1e18) })).toBe("EAGAIN\nEAGAIN");
    expect(read(file)).toBe(POISONED);
  },
);
