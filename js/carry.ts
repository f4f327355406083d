import { resolve } from "node:path";
import type { ArtifactCarryReport } from "../index.js";
import * as check from "./arguments.js";
import { Call } from "./call.js";

function carryCall(root: string, storeHome: string): Call<"carryBack"> {
  return new Call("carryBack", {
    root: resolve(check.path(root, "root")),
    storeHome: resolve(check.path(storeHome, "storeHome")),
  });
}

export function carryBackSessionArtifacts(root: string, storeHome: string): ArtifactCarryReport {
  return carryCall(root, storeHome).runSync();
}

export async function carryOffThread(root: string, storeHome: string): Promise<ArtifactCarryReport> {
  return carryCall(root, storeHome).run();
}
