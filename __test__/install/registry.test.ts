// A rehearsal of publishing, and of what users do with the published package. The tests run in order.
//
// The workflow names its eight real packages in THREADMEND_TARBALLS. Otherwise only this machine's has a real binary.
import { execFile } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { packPlatform, packRoot, targets } from "../../scripts/packages.mjs";
import { filesIn, put, read, ROOT, scratch } from "../support/files";
import { POISONED } from "../support/transcript";
import { installTools, startRegistry } from "./registry";

const { version } = JSON.parse(read(ROOT, "package.json"));
const PLATFORMS = targets.map(({ platformArchABI }) => `@threadmend/binding-${platformArchABI}`);
const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "threadmend-registry-")));
const tarballs = resolve(process.env.THREADMEND_TARBALLS ?? join(folder, "release"));
const tools = installTools();
let registry;

function packWithStandIns() {
  for (const target of targets) {
    const name = `threadmend.${target.platformArchABI}.node`;
    const built = join(ROOT, name);
    packPlatform(target, tarballs, (into) =>
      put(join(into, name), fs.existsSync(built) ? fs.readFileSync(built) : "stand-in"),
    );
  }
  packRoot(tarballs);
}

beforeAll(async () => {
  if (!process.env.THREADMEND_TARBALLS) packWithStandIns();
  registry = await startRegistry(tools, folder);
});

afterAll(() => {
  registry?.stop();
  fs.rmSync(folder, { recursive: true });
});

/** Never blocks, because the registry's proxy runs in this process. */
function run(command, args, cwd = folder, env = {}): Promise<any> {
  return new Promise((done) => {
    execFile(command, args, { cwd, env: { ...registry.env, ...env } }, (error, stdout, stderr) =>
      done({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}

async function outputOf(...command: Parameters<typeof run>) {
  const { status, stdout, stderr } = await run(...command);
  expect(status, stderr).toBe(0);
  return stdout;
}

describe("publishing", () => {
  const publish = (...more) => run(process.execPath, [join(ROOT, "scripts/publish.mjs"), version, tarballs, ...more]);

  test("does not start if a tarball is missing", async () => {
    const partial = scratch();
    for (const name of fs.readdirSync(tarballs).filter((file) => /^(?!.*win32-x64).*\.tgz$/.test(file)))
      fs.copyFileSync(join(tarballs, name), join(partial, name));
    const { status, stderr } = await run(process.execPath, [join(ROOT, "scripts/publish.mjs"), version, partial]);
    expect([status, stderr, registry.uploads]).toEqual([1, expect.stringContaining("win32-x64"), []]);
  });

  test("stops at a package that the registry rejects", async () => {
    registry.rejected = PLATFORMS[3];
    expect([(await publish()).status, registry.uploads]).toEqual([1, PLATFORMS.slice(0, 3)]);
    registry.rejected = undefined;
  });

  test("goes on from there, and holds the root back while a platform package is not served", async () => {
    registry.hidden = PLATFORMS[0];
    const { status, stderr } = await publish("0");
    expect([status, stderr, registry.uploads]).toEqual([
      1,
      expect.stringContaining(`serve ${PLATFORMS[0]}`),
      PLATFORMS,
    ]);
  });

  test("publishes the root once they are all served", async () => {
    const hiddenSince = registry.misses;
    const running = publish();
    await vi.waitUntil(() => registry.misses > hiddenSince + 3, { timeout: 300_000, interval: 100 });
    expect(registry.uploads).toEqual(PLATFORMS);
    registry.hidden = undefined;
    expect([(await running).status, registry.uploads]).toEqual([0, [...PLATFORMS, "threadmend"]]);
  });

  test("fails if the version was published from another build", async () => {
    const rebuilt = scratch();
    fs.cpSync(tarballs, rebuilt, { recursive: true });
    packPlatform(targets[0], rebuilt, (into) =>
      put(join(into, `threadmend.${targets[0].platformArchABI}.node`), "other"),
    );
    const { status, stderr } = await run(process.execPath, [join(ROOT, "scripts/publish.mjs"), version, rebuilt]);
    expect([status, stderr]).toEqual([1, expect.stringContaining("other contents")]);
  });
});

test("with no Rust on the PATH, `npx threadmend repair` repairs the example", async () => {
  const PATH = scratch();
  for (const name of ["node", "npx", "sh"])
    fs.symlinkSync((await outputOf("sh", ["-c", `command -v ${name}`])).trim(), join(PATH, name));
  const configDir = scratch();
  fs.cpSync(join(ROOT, "examples/bricked"), configDir, { recursive: true });
  const npx = (command) =>
    outputOf("npx", ["--yes", "threadmend", command, "c95e", "--config-dir", configDir], scratch(), { PATH });
  expect(await npx("repair")).toMatch(/^Repaired.*npx threadmend undo/s);
  expect(await npx("check")).not.toMatch(/^Stuck/);
});

describe("in a project that has installed it", () => {
  const project = join(folder, "project");
  const bunPackage = fs.readdirSync(join(tools, "@oven")).find((name) => !name.includes("musl"));
  const bun = join(tools, "@oven", bunPackage, "bin/bun");
  const esbuild = (...args) =>
    run(
      process.execPath,
      [join(tools, "esbuild/bin/esbuild"), "host.ts", "--bundle", "--platform=node", ...args],
      project,
    );

  beforeAll(async () => {
    put(join(project, "package.json"), "{}");
    await outputOf("npm", ["install", "threadmend"], project);
    fs.cpSync(join(ROOT, "__test__/install/smoke.cjs"), join(project, "smoke.cjs"));
    const host = `import { repairTranscript } from "threadmend";
      repairTranscript(process.argv[2]).then(({ findings }) => console.log(findings[0].rule));`;
    put(join(project, "host.ts"), host);
  });

  async function expectHostToRepair(command, ...args) {
    const file = put(join(scratch(), "session.jsonl"), POISONED);
    expect(await outputOf(command, [...args, file], scratch())).toBe("image-type\n");
  }

  test("`--help` names the manual, and each package has the licence notices", async () => {
    const docs = (await outputOf("npx", ["threadmend", "--help"], project)).trim().split("\n").at(-1);
    expect(filesIn(docs)).toEqual(filesIn(join(ROOT, "docs")));
    const notices = filesIn(join(project, "node_modules")).filter((path) => path.endsWith("THIRD-PARTY-NOTICES.txt"));
    expect(notices).toEqual([expect.stringMatching(/^@threadmend\/binding-/), expect.stringMatching(/^threadmend\//)]);
  });

  test("Node and Bun run it", async () => {
    expect(await outputOf(process.execPath, ["smoke.cjs"], project)).toMatch(/^ok .* Node/);
    expect(await outputOf(bun, ["smoke.cjs"], project)).toMatch(/^ok .* Bun/);
  });

  test("Bun compiles it into a program that needs no node_modules", async () => {
    const program = join(scratch(), "host");
    await outputOf(bun, ["build", "--compile", "host.ts", "--outfile", program], project);
    await expectHostToRepair(program);
  });

  test.each(["cjs", "mjs"])("esbuild leaves it out of a .%s bundle, as the README says", async (extension) => {
    const bundle = join(project, `bundle.${extension}`);
    const format = extension === "mjs" ? "esm" : "cjs";
    expect((await esbuild(`--format=${format}`, `--outfile=${bundle}`, "--external:threadmend")).status).toBe(0);
    await expectHostToRepair(process.execPath, bundle);
  });

  test("esbuild copies the addon beside a bundle that ships without node_modules", async () => {
    const bundle = join(scratch(), "bundle.mjs");
    const banner = 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';
    const flags = ["--format=esm", `--outfile=${bundle}`, "--loader:.node=copy", `--banner:js=${banner}`];
    expect((await esbuild(...flags)).status).toBe(0);
    await expectHostToRepair(process.execPath, bundle);
  });
});
