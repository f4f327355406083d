/**
 * This module exports every function of `threadmend` under the same name, and each returns a promise. Parsing and
 * `carryBackSessionArtifacts` run off the main thread.
 */
import type * as api from "./index.js";

export type * from "./index.js";

type Promised<F extends (...args: never[]) => unknown> = (...args: Parameters<F>) => Promise<ReturnType<F>>;

export declare const MIN_DEDUP_IMAGE_CHARS = 1000;

export declare const convertSession: typeof api.convertSession;
export declare const createSession: typeof api.createSession;
export declare const discardUndo: typeof api.discardUndo;
export declare const findSession: typeof api.findSession;
export declare const importForeignSession: typeof api.importForeignSession;
export declare const listSessions: typeof api.listSessions;
export declare const locateTranscriptPath: typeof api.locateTranscriptPath;
export declare const readForeignTranscript: typeof api.readForeignTranscript;
export declare const recoverSession: typeof api.recoverSession;
export declare const repairMessages: typeof api.repairMessages;
export declare const repairSession: typeof api.repairSession;
export declare const repairTranscript: typeof api.repairTranscript;
export declare const repairTranscriptMetadata: typeof api.repairTranscriptMetadata;
export declare const revealSession: typeof api.revealSession;
export declare const scrubPoisonedTranscript: typeof api.scrubPoisonedTranscript;
export declare const undoRepair: typeof api.undoRepair;
export declare const undoSession: typeof api.undoSession;

export declare const carryBackSessionArtifacts: Promised<typeof api.carryBackSessionArtifacts>;
export declare const dedupImages: Promised<typeof api.dedupImages>;
export declare const describeDropped: Promised<typeof api.describeDropped>;
export declare const describeImage: Promised<typeof api.describeImage>;
export declare const describeOmitted: Promised<typeof api.describeOmitted>;
export declare const detectForeignFormat: Promised<typeof api.detectForeignFormat>;
export declare const estimateImageTokens: Promised<typeof api.estimateImageTokens>;
export declare const imageBackReference: Promised<typeof api.imageBackReference>;
export declare const imageSize: Promised<typeof api.imageSize>;
export declare const isImageBlock: Promised<typeof api.isImageBlock>;
export declare const mirroredMetadataFields: Promised<typeof api.mirroredMetadataFields>;
export declare const parseClaudeTranscript: Promised<typeof api.parseClaudeTranscript>;
export declare const parseCodexTranscript: Promised<typeof api.parseCodexTranscript>;
export declare const parseCursorTranscript: Promised<typeof api.parseCursorTranscript>;
export declare const sniffImageMediaType: Promised<typeof api.sniffImageMediaType>;

export declare function parseForeignTranscript(
  text: string,
  format?: api.ForeignFormat,
): Promise<api.ForeignImportResult>;
export declare function parseForeignTranscript(
  text: string,
  format?: api.AgentFormat,
): Promise<api.ForeignImportResult<api.AgentFormat>>;
export declare function parseForeignTranscript(
  text: string,
  format?: api.ForeignFormat,
): Promise<api.ForeignImportResult>;

export declare function healingSessionStore<Store extends Parameters<typeof api.healingSessionStore>[0]>(
  store: Store,
  options?: api.HealingOptions,
): Promise<Store>;
