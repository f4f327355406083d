// Tests the functions that detect, measure and deduplicate images.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import {
  dedupImages,
  describeImage,
  estimateImageTokens,
  imageBackReference,
  imageSize,
  isImageBlock,
  MIN_DEDUP_IMAGE_CHARS,
  sniffImageMediaType,
} from "threadmend";
import { describe, expect, test } from "vitest";
import { png, pngOf, seeded } from "../../bench/corpus.mjs";
import { FIXTURES, imageFixture } from "../support/files";
import { image, PNG, text } from "../support/transcript";

const TYPES = { png: "image/png", jpg: "image/jpeg", gif: "image/gif", webp: "image/webp" };
const SHOT = png(1456, 816, 2000).toString("base64");
const request = (...payloads) => payloads.map((data) => ({ block: image("image/png", data), touchable: true }));

describe.each(readdirSync(join(FIXTURES, "images")))("%s", (name) => {
  const [, width, height, extension] = /(\d+)x(\d+)\.(\w+)$/.exec(name);
  const size = TYPES[extension] ? { width: Number(width), height: Number(height) } : null;

  test("has the right media type and size", () => {
    expect([sniffImageMediaType(imageFixture(name)), imageSize(imageFixture(name))]).toEqual([
      TYPES[extension] ?? null,
      size,
    ]);
  });

  test("never gets a wrong size when truncated", () => {
    const data = imageFixture(name);
    for (let length = 0; length < data.length; length += 1 + (length >> 6))
      expect([null, size]).toContainEqual(imageSize(data.slice(0, length)));
  });
});

test("imageSize returns null for a side of 0 or over 100,000", () => {
  const sizes = [0, 100_000, 100_001].map((width) => imageSize(pngOf(width, 1, Buffer.alloc(0)).toString("base64")));
  expect(sizes).toEqual([null, { width: 100_000, height: 1 }, null]);
});

test("describeImage accepts both image and image_url blocks", () => {
  const described = { data: SHOT, mediaType: "image/png", tokens: 1585, width: 1456, height: 816 };
  expect(describeImage(image("image/png", SHOT))).toEqual(described);
  expect(describeImage({ type: "image_url", image_url: { url: `data:image/png;base64,${SHOT}` } })).toEqual(described);
  expect(describeImage(image(undefined, "AAAA"))).toEqual({
    data: "AAAA",
    mediaType: "unknown",
    tokens: null,
    width: null,
    height: null,
  });
  expect(describeImage(image("image/png", SHOT), { tier: "standard" }).tokens).toBe(1560);
});

test("the image functions accept any value without throwing", () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  for (const value of [
    undefined,
    null,
    1,
    1n,
    Symbol(),
    "\ud83d",
    [],
    {},
    { type: "image" },
    { type: "image", source: null },
    proxy,
  ] as any[]) {
    expect([isImageBlock(value), describeImage(value), imageSize(value), dedupImages([value]).collapsed]).toEqual([
      false,
      null,
      null,
      0,
    ]);
    expect(imageBackReference(value, 1)).toContain("already shown above");
  }
});

test.each([
  [200, 200, 64, 64],
  [1000, 1000, 1296, 1296],
  [1920, 1080, 1560, 2691],
  [2000, 1500, 1564, 3888],
  [3840, 2160, 1560, 4784],
])("%ix%i costs %i tokens, or %i on the high tier", (width, height, standard, high) => {
  expect([estimateImageTokens({ width, height }, "standard"), estimateImageTokens({ width, height }, "high")]).toEqual([
    standard,
    high,
  ]);
});

describe("dedupImages", () => {
  test("refers a duplicate to its first copy, and includes small images in the numbering", () => {
    const blocks = [{ block: text("no image"), touchable: true }, ...request(PNG, SHOT, PNG, SHOT)];
    const reference =
      "[... the same 1456x816 image/png image already shown above (#2), about 1,585 tokens -- not repeated here]";
    expect(dedupImages(blocks)).toEqual({
      replacements: [null, null, null, null, reference],
      tokensSaved: 1585,
      collapsed: 1,
    });
  });

  const numbers = (...blocks) =>
    dedupImages(blocks.map((block) => ({ block, touchable: true }))).replacements.map((one) => one?.match(/#\d+/)[0]);
  const shot = image("image/png", SHOT);

  test.each([
    { type: "image", source: { type: "url", url: "https://a.example/a.png" } },
    { type: "image", source: { type: "file", file_id: "file_1" } },
    { type: "image_url", image_url: { url: "https://a.example/a.png" } },
    { type: "input_image", file_id: "file_1" },
    { type: "tool_result", content: [image("image/png", PNG)] },
  ])("counts %j once, and never replaces it", (other) => {
    expect(numbers(other, other, shot, shot)).toEqual([undefined, undefined, undefined, "#2"]);
  });

  test("does not treat an image as a duplicate if it is passed both in a tool result and as a block", () => {
    expect(numbers({ type: "tool_result", content: [shot] }, shot, shot)).toEqual([undefined, undefined, "#1"]);
  });

  test("treats a copy with a different detail setting as a different image", () => {
    const at = (detail?) => ({ type: "image_url", image_url: { url: `data:image/png;base64,${SHOT}`, detail } });
    expect(numbers(at("low"), at("auto"), at(), at("low"))).toEqual([undefined, undefined, "#2", "#1"]);
  });

  test("caps tokensSaved at the most that the API charges for an image", () => {
    const large = png(3840, 2160, 2000).toString("base64");
    expect(dedupImages(request(large, large)).tokensSaved).toBe(4784);
  });

  test("keeps images that are not touchable, or are under the minimum size", () => {
    const [short, long] = [MIN_DEDUP_IMAGE_CHARS - 1, MIN_DEDUP_IMAGE_CHARS].map((length) => "A".repeat(length));
    const blocks = [...request(short, short, long, long), { ...request(long)[0], touchable: false }];
    expect(dedupImages(blocks).replacements.map(Boolean)).toEqual([false, false, false, true, false]);
  });

  test("tells near-identical images apart, and gives the same result for every prefix of a request", () => {
    const random = seeded(1);
    const twin = (at, letter) => SHOT.slice(0, at) + letter + SHOT.slice(at + 1);
    const payloads = Array.from({ length: 200 }, () =>
      twin(1500 + Math.floor(random() * 30), "!\u0121\u0221"[Math.floor(random() * 3)]),
    );
    const { replacements } = dedupImages(request(...payloads));
    const distinct = [...new Set(payloads)];
    const ordinals = payloads.map((data, index) =>
      payloads.indexOf(data) < index ? `#${distinct.indexOf(data) + 1}` : undefined,
    );
    expect(replacements.map((replacement) => replacement?.match(/#\d+/)[0])).toEqual(ordinals);
    for (let length = 0; length < 200; length += 7)
      expect(dedupImages(request(...payloads.slice(0, length))).replacements).toEqual(replacements.slice(0, length));
  });
});
