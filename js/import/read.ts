import type { ForeignImportResult, ReadForeignTranscriptOptions } from "../../index.js";
import * as check from "../arguments.js";
import { Call, type CodedError, codedError } from "../call.js";
import { native, type Native } from "../native.js";
import { gradually } from "../steps.js";
import { withMessages } from "./batch.js";
import { FORMATS } from "./parse.js";

export async function readForeignTranscript(
  filePath: string,
  options: ReadForeignTranscriptOptions = {},
): Promise<ForeignImportResult> {
  const { signal } = check.callOptions({ signal: check.object(options, "options").signal });
  const call = new Call(check.path(filePath, "filePath"));
  const settings: Native.ImportOptions = {
    format: check.oneOf(options.format, "format", FORMATS),
    keepsCompacted: check.oneOf(options.history, "history", ["live", "full"]) === "full",
    keepsImages: check.oneOf(options.images, "images", ["omit", "keep"]) === "keep",
  };
  const answer = await call
    .run((job) => native.importFile(job, filePath, settings), { signal })
    .catch((error: CodedError) => {
      if (signal?.aborted || error.code === "ERR_UNKNOWN_FORMAT") throw error;
      throw codedError(`Could not read transcript at ${error.message}`, error.code, filePath);
    });
  return gradually(withMessages(call, answer), signal);
}
