// Copies a session's files other than its transcripts from a working folder to a shared store ("carry-back").
import { resolve } from "node:path";
import type { ArtifactCarryReport } from "../index.js";
import * as check from "./arguments.js";
import { Call, callAddon } from "./call.js";
import { native } from "./native.js";

function folders(root: string, storeHome: string): [root: string, storeHome: string] {
  return [resolve(check.path(root, "root")), resolve(check.path(storeHome, "storeHome"))];
}

export function carryBackSessionArtifacts(root: string, storeHome: string): ArtifactCarryReport {
  return new Call().runSync((job) => native.carryBackSync(job, ...folders(root, storeHome))) as ArtifactCarryReport;
}

/** Implements `carryBackSessionArtifacts` for `threadmend/promises`. */
export async function carryOffThread(root: string, storeHome: string): Promise<ArtifactCarryReport> {
  return callAddon(native.carryBack, folders(root, storeHome)) as Promise<ArtifactCarryReport>;
}
