// The docs' examples run against a copy of the bundled session, and their lists agree with the code.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { CASES } from "./support/cases";
import { threadmend } from "./support/cli";
import { filesIn, read, ROOT, scratch } from "./support/files";

const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)];
const all = (path, pattern) => [...read(ROOT, path).matchAll(pattern)].map(([, found]) => found);

function brickedProject() {
  const [configDir, cwd] = [scratch(), scratch()];
  cpSync(join(ROOT, "examples/bricked"), configDir, { recursive: true });
  const file = join(configDir, filesIn(configDir)[0]);
  writeFileSync(file, read(file).replaceAll('"/srv/demo/widgets"', JSON.stringify(cwd)));
  return { configDir, cwd };
}

describe.each(PAGES)("%s", (page) => {
  test.each(all(page, /```js\n(.*?)```/gs))("example %# prints what its comments say", (code) => {
    const env = { ...process.env, CLAUDE_CONFIG_DIR: brickedProject().configDir };
    const output = execFileSync(process.execPath, ["--input-type=module"], {
      input: code,
      cwd: ROOT,
      env,
      encoding: "utf8",
    });
    expect(output.trimEnd().split("\n")).toEqual([...code.matchAll(/; \/\/ (.*)/g)].map(([, printed]) => printed));
  });

  const commands = all(page, /^npx threadmend ([^#\n]*)/gm).map((line) => line.trim().split(" "));
  if (commands.length > 0) {
    test("its commands work, in order", () => {
      const project = brickedProject();
      for (const args of commands)
        expect(threadmend(args, project)).toMatchObject({ status: args[0] === "check" ? 1 : 0, stderr: "" });
    });
  }

  test("its links lead somewhere", () => {
    expect(all(page, /\]\(([^)#:]+)[)#]/g).filter((link) => !existsSync(join(ROOT, dirname(page), link)))).toEqual([]);
  });
});

test("every rule has a type, a row and a case", () => {
  const rules = all("src/repair/rules/mod.rs", /rule\("([\w-]+)"/g);
  expect(/type RuleName =(.*?);/s.exec(read(ROOT, "index.d.ts"))[1].match(/[\w-]+/g)).toEqual(rules);
  expect(all("docs/rules.md", /^\| `([a-z\d-]+)`/gm)).toEqual(rules);
  expect(Object.keys(CASES)).toEqual(rules);
});

test("every error code is documented", () => {
  const sources = ["src/error.rs", ...filesIn(join(ROOT, "js")).map((path) => `js/${path}`)];
  const codes = (paths) => new Set(paths.flatMap((path) => all(path, /["`](ERR_\w+)/g)));
  expect(codes(["docs/api.md", "docs/cli.md"])).toEqual(codes(sources));
});
