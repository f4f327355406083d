// Compares the working copy's subagent metadata with a host's store, and appends what the store lacks.
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { MetadataRepairReport, MetadataStore, SessionKey } from "../index.js";
import * as check from "./arguments.js";
import { callAddon } from "./call.js";
import { native } from "./native.js";

type Metadata = Record<string, unknown>;

const TYPE = "agent_metadata";
const MIRRORED_IF_DEFINED = [
  "agentType",
  "isFork",
  "isBuiltIn",
  "spawnDepth",
  "planModeRequired",
  "isObserver",
  "observerStopped",
  "observerTaskId",
  "armingPermissionMode",
];
const MIRRORED_IF_TRUTHY = [
  "worktreePath",
  "worktreeBranch",
  "cwd",
  "spawnMode",
  "description",
  "name",
  "toolUseId",
  "parentAgentId",
  "taskKind",
  "teamName",
  "color",
  "customAgentType",
  "model",
  "permissionMode",
];

export function mirroredMetadataFields(metadata: Metadata): Metadata {
  check.object(metadata, "metadata");
  const mirrored: Metadata = { type: TYPE };
  for (const field of MIRRORED_IF_DEFINED) if (metadata[field] !== undefined) mirrored[field] = metadata[field];
  for (const field of MIRRORED_IF_TRUTHY) if (metadata[field]) mirrored[field] = metadata[field];
  if (metadata.stoppedByUser) mirrored.stoppedByUser = true;
  return mirrored;
}

function parse(text: string): Metadata {
  let metadata: unknown;
  try {
    metadata = JSON.parse(text);
  } catch {
    // The parser's own message would quote the file.
    throw new Error("it is not valid JSON");
  }
  if (typeof metadata !== "object" || metadata === null || Array.isArray(metadata))
    throw new Error("it is not a JSON object");
  if ("type" in metadata && metadata.type !== TYPE)
    throw new Error("it has a type of its own, which would make it a transcript entry");
  return metadata as Metadata;
}

/**
 * Returns the mirrored fields as plain JSON values. A deep comparison also compares prototypes, and a store's objects
 * may have different ones, for example under Jest.
 */
function comparable(metadata: Metadata): unknown {
  return JSON.parse(JSON.stringify(mirroredMetadataFields(metadata)));
}

/** Appends the metadata unless the store already has it. Throws if the file must be skipped, with the reason. */
async function reconcile(
  shared: MetadataStore,
  key: SessionKey,
  metadata: Metadata,
): Promise<"repaired" | "identical"> {
  const isStored = async (): Promise<boolean> => {
    await shared.settle(key);
    const stored = (await shared.store.load(key))?.findLast((entry) => entry?.type === TYPE);
    if (stored && !isDeepStrictEqual(comparable(stored), comparable(metadata))) {
      throw new Error("the store holds different metadata, which is never overwritten");
    }
    return stored !== undefined;
  };
  if (await isStored()) return "identical";
  await shared.store.append(key, [{ type: TYPE, ...metadata }]);
  if (await isStored()) return "repaired";
  throw new Error("the append did not land in the store");
}

export async function repairTranscriptMetadata(
  root: string,
  shared: MetadataStore,
  eligible: (key: SessionKey) => boolean = () => true,
): Promise<MetadataRepairReport> {
  check.withMethods(check.withMethods(shared, "shared", ["settle"]).store, "shared.store", ["load", "append"]);
  if (typeof eligible !== "function") throw check.invalid("eligible", "a function");

  const report: MetadataRepairReport = { repaired: [], identical: [], skipped: [] };
  const folder = resolve(check.path(root, "root"));
  for (const { artifact, key, text } of await callAddon(native.metadataFiles, [folder])) {
    try {
      if (key && !eligible(key)) throw new Error("its transcript is not eligible");
      if (!key || text === undefined) throw new Error(artifact.reason);
      report[await reconcile(shared, key, parse(text))].push(artifact);
    } catch (error) {
      // `instanceof Error` would be false for an error from another realm.
      const cause = (error as Partial<Error> | null)?.message ?? String(error);
      report.skipped.push({ ...artifact, reason: `not appended: ${cause}` });
    }
  }
  return report;
}
