// Baselines for the benchmark: the least work that plain JavaScript must do for each job.
import fs from "node:fs";
import { open, readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";

export async function scan(path: string): Promise<number> {
  let records = 0;
  for await (const line of createInterface({ input: fs.createReadStream(path), crlfDelay: Infinity }))
    if (JSON.parse(line).message) records++;
  return records;
}

export const parse = (text: string): unknown[] =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => {
      const { message, payload } = JSON.parse(line);
      return message?.content ?? payload;
    });

export const read = async (path: string): Promise<unknown[]> => parse(await readFile(path, "utf8"));

/** Reads the file and discards the bytes. No single-threaded scan can be faster. */
export function plainRead(path: string): void {
  const [file, buffer] = [fs.openSync(path, "r"), Buffer.allocUnsafe(256 << 10)];
  while (fs.readSync(file, buffer) > 0);
  fs.closeSync(file);
}

export async function copyDurably(from: string, to: string): Promise<void> {
  await fs.promises.copyFile(from, to);
  const file = await open(to, "r+");
  await file.sync();
  await file.close();
}

export async function writeDurably(path: string, records: readonly unknown[]): Promise<void> {
  const file = await open(path, "w");
  await file.writeFile(records.map((record) => `${JSON.stringify(record)}\n`).join(""));
  await file.sync();
  await file.close();
}

export const widthOf = (png: string): number => Buffer.from(png.slice(0, 1400), "base64").readUInt32BE(16);

export function dedup(blocks: { block: { source: { data: string } } }[]): (string | null)[] {
  const seen = new Map<string, number>();
  return blocks.map(({ block: { source } }) => {
    const width = widthOf(source.data);
    if (seen.has(source.data)) return `${width} #${seen.get(source.data)}`;
    seen.set(source.data, seen.size + 1);
    return null;
  });
}

/** Compares and copies files, ignoring symlinks, crashes and concurrent runs. Returns how many were identical. */
export function carryBack(from: string, to: string): number {
  let identical = 0;
  fs.mkdirSync(to, { recursive: true });
  for (const entry of fs.readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) identical += carryBack(source, target);
    else if (!fs.existsSync(target)) fs.copyFileSync(source, target, fs.constants.COPYFILE_EXCL);
    else if (fs.readFileSync(source).equals(fs.readFileSync(target))) identical++;
  }
  return identical;
}
