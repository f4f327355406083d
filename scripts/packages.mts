// Lays out the packages that are published, and packs them: one for each platform, and the root that depends on those.
import { execSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { readNapiConfig } from "@napi-rs/cli";

const LICENCES = ["LICENSE", "THIRD-PARTY-NOTICES.txt"];

const config = await readNapiConfig("package.json");
export const { targets } = config;
export type Target = (typeof targets)[number];

const readManifest = (folder: string): { version: string; files: string[] } =>
  JSON.parse(fs.readFileSync(join(folder, "package.json"), "utf8"));

/** Writes the tarball beside `folder`. */
function pack(folder: string, manifest: { files: string[] }): void {
  // npm checks provenance against this.
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: path } = process.env;
  const origin = path ? { repository: { type: "git", url: `git+${server}/${path}.git` } } : {};
  const files = [...new Set([...manifest.files, ...LICENCES])];
  fs.writeFileSync(join(folder, "package.json"), `${JSON.stringify({ ...manifest, ...origin, files }, null, 2)}\n`);
  for (const name of LICENCES) fs.copyFileSync(name, join(folder, name));
  execSync("npm pack --silent --pack-destination ..", { cwd: folder, stdio: "inherit" });
}

/** `addBinary` puts the addon into the folder that it is given. `fields` are added to the manifest. */
export function packPlatform(target: Target, release: string, addBinary: (folder: string) => void, fields = {}): void {
  const folder = join(release, target.platformArchABI);
  fs.rmSync(folder, { recursive: true, force: true });
  fs.cpSync(join("npm", target.platformArchABI), folder, { recursive: true });
  addBinary(folder);
  pack(folder, { ...readManifest(folder), ...fields });
}

export function packRoot(release: string, fields = {}): void {
  const folder = join(release, "root");
  const manifest = readManifest(".");
  const files = manifest.files.filter((name) => !name.endsWith(".node"));
  fs.rmSync(folder, { recursive: true, force: true });
  for (const name of [...files, "README.md"]) fs.cpSync(name, join(folder, name), { recursive: true });
  // In the checkout's own manifest, packages that are not yet published would make `npm ci` fail.
  const optionalDependencies = Object.fromEntries(
    targets.map(({ platformArchABI }) => [`${config.packageName}-${platformArchABI}`, manifest.version]),
  );
  const changes = { files, scripts: undefined, devDependencies: undefined, optionalDependencies };
  pack(folder, { ...manifest, ...changes, ...fields });
}
