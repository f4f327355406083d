// Tests THREADMEND_LOG. Each case needs its own process, because the variable is read only once.
import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { ROOT, session } from "../support/files";
import { MISLABELLED, reply, text, transcript, user } from "../support/transcript";

/** Returns the stderr of a process that repairs a session, fails to repair another, and imports the first. */
function logOf(setting) {
  const { file } = session(transcript(user([text("PRIVATE prompt"), MISLABELLED]), reply("PRIVATE reply")));
  const script = `const api = require("threadmend"), file = process.argv[1];
    api.repairTranscript(file)
      .then(() => api.repairTranscript(file + ".absent").catch(() => {}))
      .then(() => api.readForeignTranscript(file))`;
  const env = { ...process.env, THREADMEND_LOG: setting };
  const { status, stdout, stderr } = spawnSync(process.execPath, ["-e", script, file], { cwd: ROOT, env });
  expect([status, String(stdout)]).toEqual([0, ""]);
  return String(stderr);
}

test.each([undefined, "", "0", "off", "false", "error"])(
  "THREADMEND_LOG=%s logs nothing for ordinary calls",
  (setting) => expect(logOf(setting)).toBe(""),
);

test.each(["debug", "TRACE", "1", "true"])("THREADMEND_LOG=%s logs each call's id and outcome", (setting) => {
  const log = logOf(setting);
  const [, repaired] = /call\{operation=repair\w* id=(\d+)\}.* succeeded\n/.exec(log);
  const [, failed] = /call\{operation=repair\w* id=(\d+)\}.* failed code="ENOENT"\n/.exec(log);
  expect(failed).not.toBe(repaired);
  expect(log).toMatch(/call\{operation=import\w* id=\d+\}.* succeeded\n/);
  expect(log).not.toContain("PRIVATE");
});
