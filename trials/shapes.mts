// Generates seeded inputs for the memory trial: small sessions with one huge part, and images with one huge header
// value.
import fs from "node:fs";
import { join } from "node:path";
import { png, pngOf, type Random } from "../bench/corpus.mjs";

/** The trials run in the project's root. */
const FIXTURES = "__test__/fixtures";
const MIB = 2 ** 20;

export const pick = <Item,>(random: Random, items: readonly Item[]): Item =>
  items[Math.floor(random() * items.length)] as Item;

const IMAGE = png(8, 8).toString("base64");

export function claudeSession(imageData: string, error: string): object[] {
  const image = { type: "image", source: { type: "base64", media_type: "image/gif", data: imageData } };
  const said = (role: string, ...content: object[]): object => ({ type: role, message: { id: role, role, content } });
  const records = [
    said("user", { type: "text", text: "look" }, { type: "text", text: "" }, image),
    said(
      "assistant",
      { type: "thinking", thinking: "hm", signature: "c2ln" },
      { type: "tool_use", id: "toolu_1", name: "Read", input: { path: "a", lines: [1] } },
    ),
    said("user", { type: "tool_result", tool_use_id: "toolu_1", content: [{ type: "text", text: "out" }] }),
    said("user", { type: "tool_result", tool_use_id: "orphan", content: "out" }, { type: "text", text: "go on" }),
    { ...said("assistant", { type: "text", text: `API Error: 400 ${error}` }), isApiErrorMessage: true },
  ];
  return records.map((record, index) => ({
    parentUuid: index === 0 ? null : `u${index - 1}`,
    uuid: `u${index}`,
    sessionId: "s",
    cwd: "/srv/demo",
    ...record,
  }));
}

function codexSession(error: string): object[] {
  const item = (payload: object): object => ({ type: "response_item", payload });
  const image = { type: "input_image", image_url: `data:image/png;base64,${btoa("junk".repeat(40))}` };
  return [
    { type: "session_meta", payload: { id: "01a2b235-00f2-7293-8fe4-913c15b54180", cwd: "/srv/demo" } },
    item({ type: "message", role: "user", content: [{ type: "input_text", text: "look" }, image] }),
    item({ type: "reasoning", summary: [{ type: "summary_text", text: "hm" }], encrypted_content: "gAAAAAB" }),
    item({ type: "function_call", call_id: "call_1", name: "shell", arguments: '{"command":"ls"}' }),
    item({ type: "function_call_output", call_id: "call_1", output: "out" }),
    item({ type: "message", role: "assistant", content: [{ type: "output_text", text: "done" }] }),
    item({ type: "message", role: "user", content: [{ type: "input_text", text: "go on" }] }),
    { type: "event_msg", payload: { type: "task_complete", error: { message: error } } },
  ].map((record) => ({ timestamp: "2026-07-20T00:00:00.000Z", ...record }));
}

export const toLines = (records: object[]): string => records.map((record) => `${JSON.stringify(record)}\n`).join("");

/** Long strings repeat one of these. They are written as Latin-1, so the last two become invalid UTF-8. */
const FILLERS = ["x", "a b\\n", "\\u0001", "\\ud83d", '\\"', "<a>", "\xe9", "a\xff"];
/** Junk that a crash or another program can leave between records. */
const DAMAGE = ["\n", "x\n", "{}\n", "\0", '{"type":"a","sessionId":"s"}', "[", "\xe9"];

const repeated = (text: string, bytes: number): string => text.repeat(bytes / text.length);

/** Picks a random match of `pattern`, as the place where the text will grow. */
function somewhere(random: Random, text: string, pattern: RegExp): RegExpExecArray {
  return pick(random, [...text.matchAll(pattern)]);
}
const inserted = (text: string, at: number, more: string): string => text.slice(0, at) + more + text.slice(at);

type Growth = (random: Random, text: string) => [description: string, text: string];

const longString: Growth = (random, text) => {
  const { 0: whole, 1: key, index } = somewhere(random, text, /"(?!type"|role"|timestamp")(\w+)":"(?:[^"\\]|\\.)*/g);
  const filler = pick(random, FILLERS);
  const grown = inserted(text, index + whole.length, repeated(filler, 24 * MIB));
  return [`${key} at byte ${index} filled with ${JSON.stringify(filler)}`, grown];
};

const longList: Growth = (random, text) => {
  const { 0: first, index } = somewhere(random, text, /(?<=[[,])\{"type"(?:[^{}]|\{[^{}]*\})*\}|(?<=\[)1/g);
  const item = pick(random, [first, first, "0", "{}"]);
  return [
    `a list at byte ${index} filled with ${item.slice(0, 40)}`,
    inserted(text, index, repeated(`${item},`, 6 * MIB)),
  ];
};

const manyLines: Growth = (random, text) => {
  const { 0: line, index } = somewhere(random, text, /.+\n/g);
  const copies = Array.from({ length: Math.floor((24 * MIB) / line.length) }, (_, count) =>
    line.replace(/"(uuid|call_id)":"/, `$&${count}-`),
  );
  return [`the line at byte ${index} repeated`, inserted(text, index, copies.join(""))];
};

const muchDamage: Growth = (random, text) => {
  const { 0: line, index } = somewhere(random, text, /.+\n/g);
  const damage = pick(random, DAMAGE);
  const grown = inserted(text, index + line.length, `${repeated(damage, 4 * MIB)}\n`);
  return [`${JSON.stringify(damage)} repeated after byte ${index}`, grown];
};

export function grownSession(random: Random): [description: string, content: Buffer] {
  const isCodex = random() < 0.5;
  const tooLong = isCodex
    ? "Your input exceeds the context window of this model."
    : "prompt is too long: 240000 tokens > 200000 maximum";
  const error = pick(random, [tooLong, "something new"]);
  const text = toLines(isCodex ? codexSession(error) : claudeSession(IMAGE, error));
  const [how, grown] = pick(random, [longString, longString, longList, manyLines, muchDamage])(random, text);
  return [`${isCodex ? "Codex" : "Claude Code"}, ${error.slice(0, 18)}: ${how}`, Buffer.from(grown, "latin1")];
}

/** Returns valid images that are one pixel high or one pixel wide, and millions of pixels long. */
export const thinImages = (): Buffer[] => [
  pngOf(8_000_000, 1, Buffer.alloc(8_000_001)),
  pngOf(1, 4_000_000, Buffer.alloc(8_000_000)),
];

/** Returns the smallest possible TIFF: one grey pixel. */
function tiff(): Buffer {
  const fields = Object.entries({ 256: 1, 257: 1, 258: 8, 259: 1, 262: 1, 273: 8, 278: 1, 279: 1 });
  const bytes = Buffer.alloc(16 + 12 * fields.length);
  bytes.write("II*\0\x0a", "latin1");
  bytes.writeUInt16LE(fields.length, 10);
  for (const [index, [tag, value]] of fields.entries()) {
    bytes.writeUInt32LE(Number(tag) + (4 << 16), 12 + 12 * index);
    bytes.writeUInt32LE(1, 16 + 12 * index);
    bytes.writeUInt32LE(value, 20 + 12 * index);
  }
  return bytes;
}

export function sampleImages(): Buffer[] {
  const folder = join(FIXTURES, "images");
  return [tiff(), ...fs.readdirSync(folder).map((name) => fs.readFileSync(join(folder, name)))];
}

/** Writes a large number near the start or end of an image, where formats keep their lengths and sizes. */
export function withLargeClaim(random: Random, imageData: Buffer): Buffer {
  const offset = Math.floor(random() * Math.min(imageData.length - 4, 200));
  const claim = pick(random, ["ff", "3f", "ff3fff3f", "3fff3fff", "00007000", "00700000", "ffffff7f"]);
  const changed = Buffer.from(imageData);
  changed.write(claim, random() < 0.8 ? offset : imageData.length - 4 - offset, "hex");
  return changed;
}
