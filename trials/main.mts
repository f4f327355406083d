// Runs the trials of docs/safety.md, on Linux: npm run trials -- [--quick] [--seed N] [trial ...]
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { seeded } from "../bench/corpus.mjs";
import { useAsHome } from "../bench/home.mjs";
import { caps } from "./caps.mjs";
import { carry } from "./carry.mjs";
import { changing, disk, hang } from "./disk.mjs";
import { interrupt } from "./interrupt.mjs";
import { kill } from "./kill.mjs";
import { load } from "./load.mjs";
import { memory } from "./memory.mjs";
import { appends, links } from "./race.mjs";
import { reveal } from "./reveal.mjs";
import type { Trial } from "./support.mjs";

const TRIALS: Record<string, Trial> = {
  kill,
  reveal,
  disk,
  changing,
  hang,
  interrupt,
  appends,
  links,
  carry,
  load,
  caps,
  memory,
};

const { values, positionals } = parseArgs({
  options: { quick: { type: "boolean" }, seed: { type: "string", default: "1" } },
  allowPositionals: true,
});
const scaled = (count: number): number => Math.ceil(values.quick ? count / 10 : count);

for (const name of positionals.length > 0 ? positionals : Object.keys(TRIALS)) {
  const trial = TRIALS[name];
  if (!trial) throw new Error(`the trials are ${Object.keys(TRIALS).join(", ")}`);
  const folder = mkdtempSync(join(tmpdir(), "threadmend-trial-"));
  // One trial runs as another user.
  chmodSync(folder, 0o755);
  useAsHome(join(folder, "person"));
  try {
    console.log(`ok   ${name}: ${await trial({ folder, random: seeded(Number(values.seed)), scaled })}`);
  } catch (error) {
    console.log(`FAIL ${name}:`, error);
    process.exitCode = 1;
  }
  rmSync(folder, { recursive: true, force: true });
}
