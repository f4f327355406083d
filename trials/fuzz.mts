// Runs the fuzz targets, starting from the test fixtures: npm run fuzz -- [--seconds 600] [json|repair|import ...]
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";

const FIXTURES = "__test__/fixtures";
const LONGEST_INPUT = 4096;

const { values, positionals } = parseArgs({
  options: { seconds: { type: "string", default: "600" } },
  allowPositionals: true,
});

/** Yields groups of whole lines from the fixtures, short enough for the fuzzer to mutate well. */
function* seeds(): Generator<string> {
  for (const path of readdirSync(FIXTURES, { recursive: true, encoding: "utf8" }).filter((name) =>
    /^(claude|codex).*\.jsonl$/.test(name),
  )) {
    let seed = "";
    for (const line of readFileSync(join(FIXTURES, path), "utf8").split(/(?<=\n)/)) {
      if (line.length > LONGEST_INPUT) continue;
      if (seed.length + line.length > LONGEST_INPUT) {
        yield seed;
        seed = "";
      }
      seed += line;
    }
    yield seed;
  }
}

for (const target of positionals.length > 0 ? positionals : ["json", "repair", "import"]) {
  const corpus = join("fuzz/corpus", target);
  mkdirSync(corpus, { recursive: true });
  [...seeds()].forEach((seed, index) =>
    writeFileSync(join(corpus, `seed-${index}`), target === "json" ? (seed.split("\n")[0] ?? "") : seed),
  );
  const limits = [
    `-max_total_time=${values.seconds}`,
    `-max_len=${LONGEST_INPUT}`,
    "-timeout=10",
    "-print_final_stats=1",
  ];
  // The fuzzed code has no `unsafe`, so it needs no sanitizer. Without one, the fuzzer builds on stable Rust.
  execFileSync("cargo", ["fuzz", "run", "--sanitizer", "none", "--codegen-units", "16", target, "--", ...limits], {
    stdio: "inherit",
  });
}
