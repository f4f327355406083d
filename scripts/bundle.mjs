// How js/ is bundled into dist/. Each file that Node requires costs about half a millisecond, which is most of the time
// that loading takes.

/** @type {import("rolldown").BuildOptions} */
export const BUNDLE = {
  input: { index: "js/index.ts", promises: "js/promises.ts", cli: "js/cli/main.ts" },
  external: [/^@?threadmend/, /\.node$/],
  makeAbsoluteExternalsRelative: false,
  platform: "node",
  transform: { target: "node20" },
  output: { dir: "dist", cleanDir: true, format: "cjs", strict: true, chunkFileNames: "[name].chunk.js" },
};
