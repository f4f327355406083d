// Implements `readForeignTranscript`, which imports the messages of a session file, and validates the import options.
import type { AgentFormat, ForeignImportResult, ReadForeignTranscriptOptions as Options } from "../../index.js";
import type { SessionFile, ThreadmendError } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { codedError } from "../errors.js";
import { FORMATS, formatsOf } from "../formats.js";
import { native, type Native } from "../native.js";
import { checkKeys } from "../option-keys.js";
import { fileOf } from "../sessions/find.js";
import { runYielding } from "../steps.js";
import { withMessages } from "./batch.js";

export const sessionIdOf = ({ sessionId }: { sessionId?: string }): string | undefined =>
  sessionId === undefined ? undefined : check.string(sessionId, "sessionId");

/** Returns the `maxTokens` option. `Infinity` becomes a number that no conversation reaches. */
export const maxTokensOf = ({ maxTokens }: { maxTokens?: number }): number | undefined =>
  maxTokens === undefined ? undefined : check.integer(maxTokens === Infinity ? 2 ** 40 : maxTokens, "maxTokens", 1);

export const historyOf = ({ history }: Pick<Options, "history">): Native.History =>
  check.oneOf(history, "history", ["live", "full", "all"]) ?? "live";

export const imagesOf = ({ images }: Pick<Options, "images">): Options["images"] =>
  check.oneOf(images, "images", ["omit", "keep"]);

export interface TitledTranscript {
  transcript: ForeignImportResult<AgentFormat>;
  title: string | undefined;
}

export async function readWithTitle(file: SessionFile, options: Options): Promise<TitledTranscript> {
  const { signal, log } = check.callOptions(checkKeys("readForeignTranscript", options));
  const { path: filePath, id } = fileOf(file);
  const call = new Call(filePath);
  const settings: Native.ImportOptions = {
    format: check.oneOf(options.format, "format", FORMATS),
    formats: formatsOf(options),
    history: historyOf(options),
    keepsImages: imagesOf(options) === "keep",
    maxTokens: maxTokensOf(options),
  };
  const source = { path: filePath, sessionId: sessionIdOf(options) ?? id };
  try {
    const answer = await call.run((job) => native.importFile(job, source, settings), { signal, log });
    const transcript = await runYielding(withMessages(call, answer), signal);
    return { transcript, title: answer.takeTitle() ?? undefined };
  } catch (failure) {
    const error = failure as ThreadmendError;
    if (signal?.aborted || error.code === "ERR_UNKNOWN_FORMAT") throw error;
    const reason = error.path === undefined ? `${filePath}: ${error.message}` : error.message;
    throw codedError(`Could not read transcript at ${reason}`, error.code, filePath);
  }
}

export async function readForeignTranscript(
  file: SessionFile,
  options: Options = {},
): Promise<ForeignImportResult<AgentFormat>> {
  return (await readWithTitle(file, options)).transcript;
}
