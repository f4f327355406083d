// Builds blocks and records as Claude Code writes them.
import { appendFileSync } from "node:fs";
import { imageFixture, SESSION_ID, read } from "./files";

export const text = (words, more?) => ({ type: "text", text: words, ...more });
export const image = (type, data) => ({ type: "image", source: { type: "base64", media_type: type, data } });
export const pdf = (body) => ({
  type: "document",
  source: { type: "base64", media_type: "application/pdf", data: btoa(body) },
});
export const thinking = (signature = "c2lnbmVk") => ({ type: "thinking", thinking: "hm", signature });
export const call = (id, more?) => ({ type: "tool_use", id, name: "Read", input: {}, ...more });
export const result = (id, content: unknown = "out", more?) => ({
  type: "tool_result",
  tool_use_id: id,
  content,
  ...more,
});
export const CACHED = { cache_control: { type: "ephemeral" } };

export const PNG = imageFixture("plain-37x21.png");
export const JPEG = imageFixture("baseline-37x21.jpg");
export const MISLABELLED = image("image/png", JPEG);
export const GARBAGE = image("image/png", btoa("<html>404 Not Found</html>"));

export const user = (content, more?) => ({ type: "user", message: { role: "user", content }, ...more });

/** Returns one assistant record for each block, all with the same message id. */
export function reply(...blocks) {
  const message = { id: `msg_${crypto.randomUUID()}`, role: "assistant", model: "claude-sonnet-4-5" };
  return blocks.map((block) => ({
    type: "assistant",
    message: { ...message, content: [typeof block === "string" ? text(block) : block] },
  }));
}

export const savedError = (words, more?) => ({
  type: "assistant",
  isApiErrorMessage: true,
  message: {
    id: crypto.randomUUID(),
    role: "assistant",
    model: "<synthetic>",
    content: [text(`API Error: 400 ${words}`)],
  },
  ...more,
});

/** Links records into a chain. The record on line N gets the uuid `uN`, unless it sets its own. */
export const chain = (...records) =>
  records.flat().map((record, index) => ({
    parentUuid: index === 0 ? null : `u${index}`,
    uuid: `u${index + 1}`,
    sessionId: SESSION_ID,
    cwd: "/srv/demo",
    ...record,
  }));

export const toLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join("");
export const transcript = (...records) => toLines(chain(...records));

export const recordsOf = (content) =>
  content
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => JSON.parse(line));

/** Returns the blocks of every message, including those inside tool results. */
export const blocksOf = (content) =>
  recordsOf(content)
    .flatMap(({ message }) => (Array.isArray(message?.content) ? message.content : []))
    .flatMap((block) => [block, ...(Array.isArray(block.content) ? block.content : [])]);

export const POISONED = transcript(user([text("look"), MISLABELLED]), reply("seen"));
export const HEALTHY = transcript(user("hello"), reply("hi"));

/** Reformats a file in the ways that other programs might save it. */
export const SAVED_FORMS = {
  CRLF: (content) => content.replaceAll("\n", "\r\n"),
  "a byte-order mark": (content) => `\ufeff${content}`,
  "blank lines": (content) => `\n${content.replaceAll("\n", "\n \n")}`,
  "spaced JSON": (content) =>
    recordsOf(content)
      .map((record) => `${JSON.stringify(record, null, 1).replace(/\n */g, " ")}\n`)
      .join(""),
  "no final newline": (content) => content.trimEnd(),
};

export function recordingLog() {
  const events = [];
  const method = (level) => (message, data) => events.push({ level, message, data });
  return { events, info: method("info"), warn: method("warn") };
}

/** Appends records to a transcript as its client would, each linked to the one before. */
export function appendRecords(file, ...records) {
  let parentUuid = recordsOf(read(file)).findLast(({ uuid }) => uuid).uuid;
  for (const record of records.flat()) {
    const uuid = crypto.randomUUID();
    appendFileSync(file, toLines([{ ...record, uuid, parentUuid }]));
    parentUuid = uuid;
  }
}
