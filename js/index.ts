// The entry point of the `threadmend` package. index.d.ts documents these exports.
export { carryBackSessionArtifacts } from "./carry.js";
export {
  dedupImages,
  describeImage,
  estimateImageTokens,
  imageBackReference,
  imageSize,
  isImageBlock,
  MIN_DEDUP_IMAGE_CHARS,
  sniffImageMediaType,
} from "./images.js";
export { convertSession } from "./import/convert.js";
export { createSession } from "./import/create.js";
export { describeDropped, describeOmitted } from "./import/describe.js";
export { listSessions } from "./import/list.js";
export {
  detectForeignFormat,
  parseClaudeTranscript,
  parseCodexTranscript,
  parseCursorTranscript,
  parseForeignTranscript,
} from "./import/parse.js";
export { readForeignTranscript } from "./import/read.js";
export { importForeignSession } from "./import/session.js";
export { mirroredMetadataFields, repairTranscriptMetadata } from "./metadata.js";
export { locateTranscriptPath, scrubPoisonedTranscript } from "./repair/scrub.js";
export { repairMessages } from "./repair/messages.js";
export { healingSessionStore } from "./repair/store.js";
export { findSession } from "./sessions/find.js";
export { recoverSession } from "./sessions/recover.js";
export { repairSession, repairTranscript } from "./sessions/repair.js";
export { revealSession } from "./sessions/reveal.js";
export { discardUndo, undoRepair, undoSession } from "./sessions/undo.js";
