// Unpacks the messages that src/node/batch.rs packs.
import { lossesOf } from "./describe.js";
import type { AgentFormat, ForeignImportResult, ImportedMessage } from "../../index.js";
import type { Call } from "../call.js";
import type { Native } from "../native.js";
import type { Steps } from "../steps.js";
import { HeapGuard } from "./heap.js";

const Tag = { assistant: 3, tool: 4, text: 5, thinking: 6, image: 7 } as const;

/** Returns the provenance for a user message's tag. The object is always new, because hosts mutate messages. */
const provenanceOf = (tag: number): object =>
  tag === 0
    ? { source: "human", kind: "prompt", visibility: "transcript" }
    : tag === 1
      ? { source: "runtime", kind: "automation", visibility: "hidden" }
      : { source: "runtime", kind: "compaction_summary", visibility: "summary" };

/** Decodes one batch. Each private method reads one production of the grammar in batch.rs. */
class Batch {
  readonly #list: unknown[];
  readonly #ascii: string;
  readonly #wide: string;
  #listAt = 0;
  #asciiAt = 0;
  #wideAt = 0;

  constructor([json, ascii, wide]: [string, string, string]) {
    this.#list = JSON.parse(json);
    this.#ascii = ascii;
    this.#wide = wide;
  }

  addTo(messages: ImportedMessage[]): void {
    while (this.#listAt < this.#list.length) messages.push(this.#message() as ImportedMessage);
  }

  #number(): number {
    return this.#list[this.#listAt++] as number;
  }

  #text(length = this.#number()): string {
    return length >= 0
      ? this.#ascii.slice(this.#asciiAt, (this.#asciiAt += length))
      : this.#wide.slice(this.#wideAt, (this.#wideAt -= length));
  }

  #message(): object {
    const tag = this.#number();
    if (tag === Tag.assistant) return { role: "assistant", content: this.#parts(this.#number()) };
    if (tag !== Tag.tool) return { role: "user", content: this.#content(), provenance: provenanceOf(tag) };
    const content = [];
    for (let count = this.#number(); count > 0; count--) content.push(this.#result());
    return { role: "tool", content };
  }

  #result(): object {
    const toolCallId = this.#text();
    const content = this.#content();
    return this.#number()
      ? { type: "tool_result", toolCallId, content, isError: true }
      : { type: "tool_result", toolCallId, content };
  }

  #content(): string | object[] {
    const count = this.#number();
    return count === 0 ? this.#text() : this.#parts(count);
  }

  #parts(count: number): object[] {
    const parts = [];
    while (parts.length < count) parts.push(this.#part());
    return parts;
  }

  #part(): object {
    switch (this.#number()) {
      case Tag.text:
        return { type: "text", text: this.#text() };
      case Tag.thinking:
        return { type: "thinking", text: this.#text() };
      case Tag.image:
        return { type: "image", mediaType: this.#text(), data: this.#text() };
      default:
        return { type: "tool_call", id: this.#text(), name: this.#text(), args: this.#arguments() };
    }
  }

  #arguments(): object {
    const entries: [string, unknown][] = [];
    for (let count = this.#number(); count > 0; count--) {
      const key = this.#list[this.#listAt++] as string;
      const value = this.#list[this.#listAt++] as number | [unknown];
      entries.push([key, typeof value === "number" ? this.#text(value) : value[0]]);
    }
    // Unlike an assignment, `fromEntries` treats `__proto__` as an ordinary key, as `JSON.parse` does.
    return Object.fromEntries(entries);
  }
}

/** Builds the result of an import, fetching one batch of messages from the addon in each step. */
export function* withMessages(call: Call, imported: Native.Import): Steps<ForeignImportResult<AgentFormat>> {
  const { format, title: _, dropped, omitted, ...rest } = imported.summary();
  const messages: ImportedMessage[] = [];
  const heap = new HeapGuard();
  for (let bytes; (bytes = call.runSync((job) => imported.weighBatch(job))) !== null; yield) {
    heap.require(bytes);
    new Batch(imported.takeBatch()).addTo(messages);
  }
  return { format, messages, ...rest, ...lossesOf({ dropped, omitted }) };
}
