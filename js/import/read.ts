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

/** Returns the file to import, and the id of the session in it. */
export function sourceOf(file: SessionFile, { sessionId }: { sessionId?: string }): Native.SessionSource {
  return { ...fileOf(file), ...(sessionId !== undefined && { id: check.string(sessionId, "sessionId") }) };
}

/** Checks the options that choose what to import. `keepImages` is the default for `images`. */
export function contentOf(
  { history, images, maxTokens }: Options,
  keepImages: boolean,
): Omit<Native.ImportOptions, "format" | "formats"> {
  return {
    history: check.oneOf(history, "history", ["live", "full", "all"]) ?? "live",
    keepImages: images === undefined ? keepImages : check.choice(images, "images", ["omit", "keep"]) === "keep",
    maxTokens: check.bound(maxTokens, "maxTokens", 1),
  };
}

export interface TitledTranscript {
  transcript: ForeignImportResult<AgentFormat>;
  title: string | undefined;
}

export async function readWithTitle(file: SessionFile, options: Options): Promise<TitledTranscript> {
  const { signal, log } = checkKeys("readForeignTranscript", options);
  const source = sourceOf(file, options);
  const filePath = source.path;
  const call = new Call(filePath);
  const settings: Native.ImportOptions = {
    format: check.oneOf(options.format, "format", FORMATS),
    formats: formatsOf(options),
    ...contentOf(options, false),
  };

  try {
    const answer = await call.run((job) => native.importFile(job, source, settings), { signal, log });
    const transcript = await runYielding(withMessages(call, answer), signal);
    return { transcript, title: answer.summary().title };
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
