// Loads the Rust addon and tells it how much memory the process has. The build generates binding.d.ts from src/node/.
import { totalmem } from "node:os";
import { loadAddon } from "./platform.js";

export type * as Native from "./binding.js";

export const native = loadAddon() as typeof import("./binding.js");

native.initialize(Math.min(process.constrainedMemory() || Infinity, totalmem()));
