// Generates seeded text and images, and writes generated records to a file.
import { closeSync, mkdirSync, openSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { crc32, deflateSync } from "node:zlib";

export type Random = () => number;

export function seeded(seed: number): Random {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

function chunk(name: string, body: Buffer): Buffer {
  const framed = Buffer.concat([Buffer.alloc(4), Buffer.from(name), body, Buffer.alloc(4)]);
  framed.writeUInt32BE(body.length);
  framed.writeUInt32BE(crc32(framed.subarray(4, -4)), body.length + 8);
  return framed;
}

/** Returns a greyscale PNG whose header says `width` by `height`, whatever `rows` holds. */
export function pngOf(width: number, height: number, rows: Buffer): Buffer {
  const header = Buffer.alloc(13);
  header.writeUInt32BE(width);
  header.writeUInt32BE(height, 4);
  header[8] = 8;
  const chunks = [
    chunk("IHDR", header),
    chunk("IDAT", deflateSync(rows, { level: 1 })),
    chunk("IEND", Buffer.alloc(0)),
  ];
  return Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), ...chunks]);
}

/** Returns a PNG whose first `noiseBytes` pixels are noise, so the file has about that many bytes. */
export function png(width: number, height: number, noiseBytes = 0, random = seeded(1)): Buffer {
  const rows = Buffer.alloc((width + 1) * height);
  for (let at = 0; at < Math.min(noiseBytes, rows.length); at++) if (at % (width + 1) !== 0) rows[at] = random() * 256;
  return pngOf(width, height, rows);
}

const WORDS =
  "request retry buffer image handler config parse stream cache token result error value index path session widget render".split(
    " ",
  );

export class Author {
  #clock = Date.UTC(2026, 6, 20);
  constructor(readonly random: Random) {}
  below = (bound: number): number => Math.floor(this.random() * bound);
  chance = (probability: number): boolean => this.random() < probability;
  /** Sizes in real sessions are about log-normal: most are small, and a few large ones hold much of the data. */
  size = (median: number, mean: number): number => {
    const normal = Math.sqrt(-2 * Math.log(1 - this.random())) * Math.cos(2 * Math.PI * this.random());
    return Math.ceil(median * Math.exp(Math.sqrt(2 * Math.log(mean / median)) * Math.min(normal, 2.75)));
  };
  now = (): string => new Date((this.#clock += 900)).toISOString();
  word = (): string => WORDS[this.below(WORDS.length)] ?? "";
  hex = (length: number): string => Array.from({ length }, () => this.below(16).toString(16)).join("");
  uuid = (): string => `${this.hex(8)}-${this.hex(4)}-4${this.hex(3)}-8${this.hex(3)}-${this.hex(12)}`;
  base64 = (length: number): string =>
    Buffer.from(Array.from({ length: Math.ceil(length / 4) * 3 }, () => this.below(256))).toString("base64");
  file = (): string => `/srv/demo/widgets/src/${this.word()}/${this.word()}.ts`;
  screenshot = (): string => png(1456, 816, 150_000 + this.below(600_000), this.random).toString("base64");

  /** Returns `length` words. `nonAscii` is the chance that the text has non-ASCII characters. */
  prose = (length: number, nonAscii = 0): string => {
    const words = Array.from({ length }, (_, index) => this.word() + (index % 30 === 29 ? ".\n\n" : " "));
    if (this.chance(nonAscii)) words.splice(this.below(length), 0, this.chance(0.9) ? "— it’s " : "déjà vu ✅ 🎉 ");
    return `${words.join("").trimEnd()}.`;
  };

  /** Returns lines of about 35 characters, with as many quotes and tabs to escape as real code has. */
  code(length: number): string[] {
    const { below, word } = this;
    const statements = [
      (): string => `const ${word()} = await ${word()}.${word()}("${word()}");`,
      (): string => `if (${word()}.${word()} !== undefined && !${word()}) {`,
      (): string => `return { ${word()}, ${word()}: ${word()}(${below(100)}) };`,
      (): string => `// ${this.prose(7, 0.02)}`,
      (): string => "}",
    ];
    return Array.from({ length }, () => "\t".repeat(below(3)) + statements[below(statements.length)]?.());
  }
}

export interface Corpus {
  megabytes: number;
  /** If true, the file has one image that the API rejects, about halfway through. */
  isPoisoned?: boolean;
  seed?: number;
}

/** A JSONL file that is written turn by turn until it is large enough. */
export class CorpusFile {
  readonly #file: number;
  readonly #size: number;
  #written = 0;
  #owesPoison: boolean;

  constructor(path: string, { megabytes, isPoisoned = false }: Corpus) {
    mkdirSync(dirname(path), { recursive: true });
    this.#file = openSync(path, "w");
    this.#size = megabytes * 2 ** 20;
    this.#owesPoison = isPoisoned;
  }

  get isFull(): boolean {
    return this.#written >= this.#size && !this.#owesPoison;
  }

  /** Returns true exactly once, for the turn that must hold the bad image. */
  takePoison(): boolean {
    const isDue = this.#owesPoison && this.#written > this.#size / 2;
    this.#owesPoison &&= !isDue;
    return isDue;
  }

  write(record: object): void {
    this.#written += writeSync(this.#file, `${JSON.stringify(record)}\n`);
  }

  close(): void {
    closeSync(this.#file);
  }
}
