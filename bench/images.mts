// Benchmarks the image functions, which a host calls on every request.
import assert from "node:assert/strict";
import { dedupImages, imageSize, sniffImageMediaType } from "threadmend";
import * as baseline from "./baseline.mjs";
import { png, seeded } from "./corpus.mjs";
import { compare } from "./measure.mjs";

type Request = { touchable: boolean; block: { source: { data: string } } }[];

/** Returns a function that parses a fresh request each time, because V8 caches the hash of a string. */
function requestOf(payloads: string[]): () => Request {
  const json = JSON.stringify(
    payloads.map((data) => ({
      touchable: true,
      block: { type: "image", source: { type: "base64", media_type: "image/png", data } },
    })),
  );
  return () => JSON.parse(json);
}

export async function images(): Promise<void> {
  const shots = Array.from({ length: 40 }, (_, seed) =>
    png(1456, 816, 400_000 + seed * 5000, seeded(seed)).toString("base64"),
  );
  const [first = ""] = shots;
  const collapsing = (count: number) => (request: Request) => assert.equal(dedupImages(request).collapsed, count);
  await compare(
    "Dedup, 100 screenshots, 60 of them repeats",
    collapsing(60),
    baseline.dedup,
    requestOf([...shots, ...shots, ...shots.slice(20)]),
  );
  const twins = Array.from(
    { length: 300 },
    (_, index) => first.slice(0, 400_000) + String(index).padStart(4, "0") + first.slice(400_004),
  );
  await compare("Dedup, 300 near-identical screenshots", collapsing(0), baseline.dedup, requestOf(twins));
  const often = (work: (data: string) => unknown) => (): void => {
    for (let round = 0; round < 500; round++) for (const shot of shots) work(shot);
  };
  await compare("`sniffImageMediaType`, 20,000 times", often(sniffImageMediaType), often(baseline.widthOf));
  await compare("`imageSize`, 20,000 times", often(imageSize), often(baseline.widthOf));
}
