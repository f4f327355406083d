// The addon. binding.d.ts is generated from src/node/ by the build.
import { totalmem } from "node:os";
import { loadAddon } from "./platform.js";

export type * as Native from "./binding.js";

export const native = loadAddon() as typeof import("./binding.js");

native.initialize(Math.min(process.constrainedMemory() || Infinity, totalmem()));
