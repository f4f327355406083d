// Unpacks the messages that src/node/batch.rs packs.
import type { AgentFormat, ForeignImportResult, ImportedMessage } from "../../index.js";
import type { Call } from "../call.js";
import type { Native } from "../native.js";
import type { Steps } from "../steps.js";

/** A message, a result or a part. Until it is unpacked, its text is a length: negative if the text is in `wide`. */
interface Packed {
  content?: number | string | Packed[];
  text?: number | string;
  data?: number | string;
}

function unpack([json, ascii, wide]: [string, string, string]): ImportedMessage[] {
  let asciiAt = 0;
  let wideAt = 0;
  const take = (length: number): string =>
    length >= 0 ? ascii.slice(asciiAt, (asciiAt += length)) : wide.slice(wideAt, (wideAt -= length));
  const fill = (packed: Packed): void => {
    if (typeof packed.content === "number") packed.content = take(packed.content);
    else if (typeof packed.content === "object") packed.content.forEach(fill);
    else if (typeof packed.text === "number") packed.text = take(packed.text);
    else if (typeof packed.data === "number") packed.data = take(packed.data);
  };
  const messages = JSON.parse(json);
  messages.forEach(fill);
  return messages;
}

export function* withMessages(call: Call, imported: Native.Import): Steps<ForeignImportResult<AgentFormat>> {
  const { format, ...rest } = imported.takeSummary();
  const messages: ImportedMessage[] = [];
  for (let batch; (batch = call.runSync((job) => imported.nextBatch(job))); yield)
    for (const message of unpack(batch)) messages.push(message);
  return { format, messages, ...rest };
}
