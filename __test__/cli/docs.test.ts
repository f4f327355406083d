// Runs the examples in the docs against a copy of the bundled session, and checks the docs' lists against the code.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { projectOf, threadmend } from "../support/cli";
import { filesIn, read, ROOT, scratch } from "../support/files";
import { ruleNames } from "../support/rules";

const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)];
const all = (path, pattern) => [...read(ROOT, path).matchAll(pattern)].map(([, found]) => found);
const anchorsOf = (page) =>
  all(page, /^#+ (.*)/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

function brickedProject() {
  const [configDir, cwd] = [scratch(), scratch()];
  cpSync(join(ROOT, "examples/bricked/projects/-srv-demo-widgets"), projectOf(configDir, cwd), { recursive: true });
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

  test("every link points to an existing file and heading", () => {
    const isBroken = (link) => {
      const [file, anchor] = link.split("#");
      const path = file ? join(dirname(page), file) : page;
      return !existsSync(join(ROOT, path)) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
    };
    expect(all(page, /\]\(([^):]+)\)/g).filter(isBroken)).toEqual([]);
  });
});

test("every example compiles under strict TypeScript", () => {
  const project = scratch();
  mkdirSync(join(project, "node_modules"));
  symlinkSync(ROOT, join(project, "node_modules/threadmend"), "junction");
  for (const scope of ["@anthropic-ai", "@types"])
    symlinkSync(join(ROOT, "node_modules", scope), join(project, "node_modules", scope), "junction");
  const examples = PAGES.flatMap((page) => all(page, /```[jt]s\n(.*?)```/gs));
  expect(examples).not.toEqual([]);
  for (const [index, code] of examples.entries()) writeFileSync(join(project, `${index}.mts`), code);
  const compilerOptions = { strict: true, noEmit: true, module: "nodenext", types: ["node"], skipLibCheck: true };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  const tsc = [join(ROOT, "node_modules/typescript/bin/tsc"), "-p", project];
  expect(spawnSync(process.execPath, tsc, { encoding: "utf8" })).toMatchObject({ stdout: "", status: 0 });
});

test.each(["README.md", "docs/cli.md"])("the commands of %s work, in order", (page) => {
  const project = brickedProject();
  const commands = all(page, /```sh\n(threadmend .*?)```/gs).flatMap((block) => block.trim().split("\n"));
  expect(commands).not.toEqual([]);
  for (const args of commands.map((line) => line.split("#")[0].trim().split(" ").slice(1)))
    expect(threadmend(args, project)).toMatchObject({ status: args[0] === "check" ? 1 : 0, stderr: "" });
});

test("the README shows what a repair really prints", () => {
  const project = brickedProject();
  const printed = threadmend(["repair"], project)
    .stdout.replace(projectOf(project.configDir, project.cwd), "/home/me/.claude/projects/-srv-demo-widgets")
    .replace(project.cwd, "/srv/demo/widgets");
  expect(all("README.md", /```text\n(.*?)```/gs)).toEqual([printed.replaceAll("\\", "/")]);
});

test("the README lists every page", () => {
  const manual = read(ROOT, "README.md").split("## The manual")[1];
  expect(manual.match(/docs\/[\w-]+\.md/g).sort()).toEqual(PAGES.slice(1).sort());
});

test("every rule is in the RuleName type and in docs/rules.md", async () => {
  expect(unionOf("RuleName").sort()).toEqual(await ruleNames());
  expect(all("docs/rules.md", /^\| `([a-z\d-]+)`/gm).sort()).toEqual(await ruleNames());
});

const unionOf = (name) => all("index.d.ts", new RegExp(`type ${name} =(.*?);`, "gs"))[0].match(/[\w-]+/g);

test("the types list every notice kind, and every error code of the addon", () => {
  const kinds = all("src/agents/notice.rs", /^ {4}([A-Z]\w+),$/gm);
  expect(unionOf("NoticeKind")).toEqual(kinds.map((kind) => kind.replace(/\B[A-Z]/g, "-$&").toLowerCase()));
  expect(unionOf("ErrorCode")).toEqual(expect.arrayContaining(all("src/error.rs", /"([A-Z_]{3,})"/g)));
});

test("every error code is documented", () => {
  const sources = ["src/error.rs", ...filesIn(join(ROOT, "js")).map((path) => `js/${path}`)];
  // Skip codes that appear only in a comparison, because they may be Node's own.
  const codes = (paths) => new Set(paths.flatMap((path) => all(path, /(?<!== )["`](ERR_\w+)/g)));
  expect(codes(["docs/api.md", "docs/cli.md"])).toEqual(codes(sources));
});
