// Gets the request that a real client sends when it resumes a transcript. The client versions are pinned, so requests
// are cached in target/.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { converse } from "../lab/client";
import { ROOT, scratch } from "../support/files";
import { SESSION } from "./differential-transcripts";

function withCodeCache({ command }, folder) {
  const [program, script] = command;
  if (!script) return command;
  const launch = join(ROOT, "__test__/client/differential-launch.mjs");
  return [program, "--experimental-vm-modules", launch, join(folder, `code-${process.version}`), script, "--bare"];
}

export async function requestOf(client, transcript) {
  const folder = join(ROOT, "target/requests", client.version);
  const kept = join(folder, `${createHash("sha1").update(transcript).digest("hex")}.json`);
  if (!existsSync(kept)) {
    const it = { configDir: scratch(), cwd: scratch() };
    const project = join(it.configDir, "projects", it.cwd.replace(/[^a-z0-9]/gi, "-"));
    for (const one of [folder, project]) mkdirSync(one, { recursive: true });
    writeFileSync(join(project, `${SESSION}.jsonl`), transcript);
    const args = ["next", "--tools", "Read", "--resume", SESSION];
    const [request] = await converse({ command: withCodeCache(client, folder) }, it, args);
    if (!request) throw new Error(`${client.version} sent no request`);
    writeFileSync(kept, JSON.stringify(request.messages));
  }
  return JSON.parse(readFileSync(kept, "utf8"));
}
