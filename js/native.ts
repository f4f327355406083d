// The addon as src/node/ defines it.
import type * as Api from "../index.js";
import { loadAddon } from "./platform.js";

export interface NativeRepairOptions {
  mode: "scrub" | "full" | "store";
  limits: Api.Limits;
  skip?: readonly string[];
  dryRun?: boolean;
  allowLive?: boolean;
  stubHugeImages?: boolean;
  withoutJournal?: boolean;
  /** When the repair began. Files that share it are undone together. */
  run?: number;
  configDir?: string;
}

export interface NativeImportOptions {
  format?: Api.ForeignFormat;
  keepCompacted?: boolean;
  keepImages?: boolean;
}

export type Counts = Pick<Api.ScrubTranscriptResult, "corrected" | "stubbed" | "cacheStripped">;

export interface MetadataFile {
  /** It has a reason exactly when there is no text. */
  artifact: Api.CarriedArtifact & { reason?: string };
  key: Api.SessionKey;
  text?: string;
}

/** Each operation's arguments and answer. */
export interface Operations {
  locate: [{ configDir: string; sessionId: string }, string | null];
  sessions: [{ configDir: string }, { sessionId: string; filePath: string }[]];
  subagents: [{ sessions: string[] }, string[][]];
  repair: [
    { path: string; options: NativeRepairOptions },
    { changed: boolean; counts: Counts; findings: Api.Finding[] },
  ];
  heal: [{ options: NativeRepairOptions }, { lines: [number, string | null][]; findings: Api.Finding[] }];
  undo: [{ path: string }, { remaining: number }];
  lastRun: [{ path: string }, number];
  detect: [{ path?: undefined }, Api.ForeignFormat | "undecided" | "unknown"];
  import: [{ path?: string; options: NativeImportOptions }, Omit<Api.ForeignImportResult, "messages">];
  list: [{ query: { homes: Record<string, string>; cwd?: string; limit?: number } }, Api.SessionSummary[]];
  carryBack: [{ root: string; storeHome: string }, Api.ArtifactCarryReport];
  metadataFiles: [{ root: string }, MetadataFile[]];
}

export type Batch = [json: string, ascii: string, wide: string];

export interface NativeCall {
  write(slice: string, total: number): void;
  runSync(request: string): string;
  run(request: string, timeoutMs: number): Promise<string>;
  abort(): void;
  nextBatch(): Batch | null;
}

export const native = loadAddon() as {
  Call: new () => NativeCall;
  sniffFormat(prefix: string): number;
  packedSize(prefix: string): number;
  imageTokens(width: number, height: number, isHighTier: boolean): number;
  firstCopies(payloads: string[]): number[];
};
