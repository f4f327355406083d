// Prints the tables of docs/performance.md: npm run bench -- [--sessions folder] [suite ...]
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { codex } from "./codex.mjs";
import { convert } from "./convert.mjs";
import { database } from "./database.mjs";
import { carry, checkAll, list } from "./folders.mjs";
import { useAsHome } from "./home.mjs";
import { images } from "./images.mjs";
import { row } from "./measure.mjs";
import { messages, store } from "./in-memory.mjs";
import { sessions } from "./sessions.mjs";
import { check, read, rewrite, scale, scrub, startUp } from "./transcripts.mjs";

const { values, positionals } = parseArgs({ options: { sessions: { type: "string" } }, allowPositionals: true });

const SUITES: Record<string, (folder: string) => Promise<void>> = {
  sessions: (folder) => sessions(folder, values.sessions),
  scrub,
  rewrite,
  check,
  codex,
  read,
  convert,
  store,
  messages,
  list,
  checkAll,
  database,
  images,
  carry,
  startUp,
  scale,
};

const names = positionals.length > 0 ? positionals : Object.keys(SUITES);
if (names.some((name) => !SUITES[name])) throw new Error(`the suites are ${Object.keys(SUITES).join(", ")}`);

const folder = mkdtempSync(join(tmpdir(), "threadmend-bench-"));
useAsHome(join(folder, "person"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
process.on("SIGINT", () => process.exit(130));

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}\n`);
row("Job", "threadmend", "Baseline", "Ratio");
row("---", "---:", "---:", "---:");
for (const name of names) await SUITES[name]?.(folder);
