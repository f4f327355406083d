import type { AgentFormat, AnyAgent, ForeignImportResult, ReadForeignTranscriptOptions } from "../../index.js";
import * as check from "../arguments.js";
import { Call, type CodedError, codedError } from "../call.js";
import { FORMATS, formatsOf } from "../formats.js";
import { native, type Native } from "../native.js";
import { gradually } from "../steps.js";
import { withMessages } from "./batch.js";

type Options = AnyAgent<ReadForeignTranscriptOptions>;

export const sessionIdOf = ({ sessionId }: { sessionId?: string }): string | undefined =>
  sessionId === undefined ? undefined : check.string(sessionId, "sessionId");

/** `Infinity` becomes a number that no conversation reaches. */
export const maxTokensOf = ({ maxTokens }: { maxTokens?: number }): number | undefined =>
  maxTokens === undefined ? undefined : check.integer(maxTokens === Infinity ? 2 ** 40 : maxTokens, "maxTokens", 1);

export function readForeignTranscript(
  filePath: string,
  options?: ReadForeignTranscriptOptions,
): Promise<ForeignImportResult>;
export function readForeignTranscript(filePath: string, options: Options): Promise<ForeignImportResult<AgentFormat>>;
export async function readForeignTranscript(
  filePath: string,
  options: Options = {},
): Promise<ForeignImportResult<AgentFormat>> {
  const { signal, log } = check.callOptions({ signal: check.object(options, "options").signal, log: options.log });
  const call = new Call(check.path(filePath, "filePath"));
  const settings: Native.ImportOptions = {
    format: check.oneOf(options.format, "format", FORMATS),
    formats: formatsOf(options),
    history: check.oneOf(options.history, "history", ["live", "full", "all"]) ?? "live",
    keepsImages: check.oneOf(options.images, "images", ["omit", "keep"]) === "keep",
    maxTokens: maxTokensOf(options),
  };
  const source = { path: filePath, sessionId: sessionIdOf(options) };
  const answer = await call
    .run((job) => native.importFile(job, source, settings), { signal, log })
    .catch((error: CodedError) => {
      if (signal?.aborted || error.code === "ERR_UNKNOWN_FORMAT") throw error;
      throw codedError(`Could not read transcript at ${error.message}`, error.code, filePath);
    });
  return gradually(withMessages(call, answer), signal);
}
