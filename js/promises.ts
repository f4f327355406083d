// The entry point of `threadmend/promises`, which has the same functions as `threadmend`, all returning promises.
import type { ForeignImportResult, HealingOptions } from "../index.js";
import { parseOffThread } from "./import/parse.js";
import * as api from "./index.js";

export { carryOffThread as carryBackSessionArtifacts } from "./carry.js";
export {
  convertSession,
  createSession,
  discardUndo,
  findSession,
  importForeignSession,
  listSessions,
  locateTranscriptPath,
  MIN_DEDUP_IMAGE_CHARS,
  readForeignTranscript,
  recoverSession,
  repairMessages,
  repairSession,
  repairTranscript,
  repairTranscriptMetadata,
  revealSession,
  scrubPoisonedTranscript,
  undoRepair,
  undoSession,
} from "./index.js";

export const parseForeignTranscript = parseOffThread;
export const parseClaudeTranscript = (text: string): Promise<ForeignImportResult> => parseOffThread(text, "claude");
export const parseCodexTranscript = (text: string): Promise<ForeignImportResult> => parseOffThread(text, "codex");
export const parseCursorTranscript = (text: string): Promise<ForeignImportResult> => parseOffThread(text, "cursor");

/** Makes a function return a promise. The work stays on the main thread, because it is too short to be worth moving. */
function promised<Args extends unknown[], Result>(run: (...args: Args) => Result): (...args: Args) => Promise<Result> {
  return async (...args) => run(...args);
}

export const dedupImages = promised(api.dedupImages);
export const describeDropped = promised(api.describeDropped);
export const describeImage = promised(api.describeImage);
export const describeOmitted = promised(api.describeOmitted);
export const detectForeignFormat = promised(api.detectForeignFormat);
export const estimateImageTokens = promised(api.estimateImageTokens);
export const imageBackReference = promised(api.imageBackReference);
export const imageSize = promised(api.imageSize);
export const isImageBlock = promised(api.isImageBlock);
export const mirroredMetadataFields = promised(api.mirroredMetadataFields);
export const sniffImageMediaType = promised(api.sniffImageMediaType);

export async function healingSessionStore<Store extends Parameters<typeof api.healingSessionStore>[0]>(
  store: Store,
  options?: HealingOptions,
): Promise<Store> {
  return api.healingSessionStore(store, options);
}
