// Runs an ES module from V8's code cache, which halves the time that the JavaScript client takes to start.
//   node --experimental-vm-modules differential-launch.mjs <cache file> <module> [arguments]
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { setFlagsFromString } from "node:v8";
import { SourceTextModule, SyntheticModule } from "node:vm";

const [, cache] = process.argv.splice(1, 2);
const url = pathToFileURL(process.argv[1]).href;
const source = readFileSync(process.argv[1], "utf8");

if (!existsSync(cache)) {
  setFlagsFromString("--no-lazy");
  const compiled = new SourceTextModule(source, { identifier: url });
  // V8 rejects a cache that was saved with different flags.
  setFlagsFromString("--lazy");
  writeFileSync(cache, compiled.createCachedData());
}
const client = new SourceTextModule(source, {
  identifier: url,
  cachedData: readFileSync(cache),
  initializeImportMeta: (meta) => (meta.url = url),
  importModuleDynamically: (name) => import(name),
});
await client.link(async (name) => {
  const exports = await import(name);
  const module = new SyntheticModule(Object.keys(exports), () => {
    for (const [key, value] of Object.entries(exports)) module.setExport(key, value);
  });
  return module;
});
await client.evaluate();
