// Runs the package's main job by require, by import and by the command, in whichever runtime runs this file.
// Copy it into a project that has threadmend installed.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const { dirname, join } = require("node:path");
const { Worker, isMainThread, workerData } = require("node:worker_threads");

const JPEG = {
  type: "image",
  source: {
    type: "base64",
    media_type: "image/png",
    data: "/9j/4AAQSkZJRgABAQAAAQABAAD/wAALCAABAAEBAREA/9oACAEBAAA/AAD/2Q==",
  },
};

async function cures(repair) {
  const configDir = fs.mkdtempSync(join(tmpdir(), "threadmend-smoke-"));
  const file = join(configDir, "projects/-srv-demo/s.jsonl");
  const record = `${JSON.stringify({ type: "user", uuid: "u", parentUuid: null, message: { content: [JPEG] } })}\n`;
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, record);
  await repair({ configDir, sessionId: "s" });
  assert.equal(fs.readFileSync(file, "utf8"), record.replace("image/png", "image/jpeg"));
  assert.equal((await require("threadmend").readForeignTranscript(file)).messages.length, 1);
  fs.rmSync(configDir, { recursive: true });
}

async function main() {
  await cures(require("threadmend").scrubPoisonedTranscript);
  await cures((await import("threadmend")).scrubPoisonedTranscript);
  await cures((await import("threadmend/promises")).scrubPoisonedTranscript);
  await cures(
    (options) =>
      new Promise((done, failed) =>
        new Worker(__filename, { workerData: options }).on("exit", done).on("error", failed),
      ),
  );
  // Under an emulator, a child process would not run.
  if (!process.argv.includes("--no-command")) {
    const command = join(dirname(require.resolve("threadmend")), "cli.js");
    await cures(({ configDir }) => execFileSync(process.execPath, [command, "repair", "s", "--config-dir", configDir]));
  }
  console.log(
    `ok ${process.platform}-${process.arch} ${process.versions.bun ? `Bun ${process.versions.bun}` : `Node ${process.version}`}`,
  );
}

if (isMainThread) main();
else require("threadmend").scrubPoisonedTranscript(workerData);
