// Detects, measures and deduplicates images in content blocks. Copying base64 data into the addon is slow, so only the
// start of the data is sent where that is enough.
import type { ImageBlock, ImageCostOptions, ImageDedupResult, ImageTier } from "../index.js";
import * as check from "./arguments.js";
import { native } from "./native.js";
import { checkLargerObject } from "./option-keys.js";

export const MIN_DEDUP_IMAGE_CHARS = 1000;

/** The addon returns an index into this list, so the order must match its `Format::ALL`. */
const MEDIA_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TIERS = ["standard", "high"] as const;
const SNIFFED_CHARS = 32;
/** This many base64 characters hold the image size in every format except JPEG. */
const HEADER_CHARS = 64;
/** The API scales an image down until it costs at most this many tokens. */
const MAX_IMAGE_TOKENS = 4784;
/** The addon returns a size as one number: `width * PACKED_WIDTH + height`. */
const PACKED_WIDTH = 2 ** 20;
const DATA_URL = /^data:([^;,]*)[^,]{0,200};base64,/i;

type Size = { width: number; height: number };
type Payload = Pick<ImageBlock, "data" | "mediaType">;

/** A block that has not been validated. Reading these fields is safe for any value, unless a getter throws. */
type Unchecked =
  | {
      type?: unknown;
      source?: { data?: unknown; media_type?: unknown; url?: unknown; file_id?: unknown };
      image_url?: { url?: unknown; detail?: unknown };
      file_id?: unknown;
      detail?: unknown;
      content?: unknown;
    }
  | null
  | undefined;

/** An image that the model sees, whether it is given as base64 data, a URL or a file id. */
interface SeenImage {
  /** The data, URL or file id. Two images with the same identity are copies. */
  identity: string;
  /** The block's `detail` setting, which selects the resolution at which the model sees the image. */
  detail: string;
  /** Only a top-level block with base64 data has this field. No other image can be replaced or referred to. */
  topLevel?: { index: number; payload: Payload; touchable: unknown };
}

function orNull<T>(read: () => T): T | null {
  try {
    return read();
  } catch {
    return null;
  }
}

function payloadOf(block: Unchecked): Payload | null {
  if (block?.type === "image") {
    const { data, media_type } = block.source ?? {};
    return typeof data === "string"
      ? { data, mediaType: typeof media_type === "string" ? media_type : "unknown" }
      : null;
  }
  const url = block?.type === "image_url" ? (block.image_url?.url ?? block.image_url) : null;
  if (typeof url !== "string") return null;
  const prefix = DATA_URL.exec(url);
  return prefix && { data: url.slice(prefix[0].length), mediaType: prefix[1] || "unknown" };
}

/** Returns the `tier` option. `options` may be a number, because `blocks.map(describeImage)` passes an index. */
function tierOf(name: string, options?: ImageCostOptions): ImageTier | undefined {
  checkLargerObject(name, options);
  return check.oneOf(options?.tier, "tier", TIERS);
}

function describe({ data, mediaType }: Payload, tier: ImageTier | undefined): ImageBlock {
  const size = imageSize(data);
  if (!size) return { data, mediaType, tokens: null, width: null, height: null };
  const tokens = tier
    ? estimateImageTokens(size, tier)
    : Math.min(Math.ceil((size.width * size.height) / 750), MAX_IMAGE_TOKENS);
  return { data, mediaType, tokens, width: size.width, height: size.height };
}

export function sniffImageMediaType(base64: string): string | null {
  return MEDIA_TYPES[native.sniffFormat(check.string(base64, "base64").slice(0, SNIFFED_CHARS))] ?? null;
}

export function imageSize(data: string): Size | null {
  if (typeof data !== "string") return null;
  for (let length = HEADER_CHARS; ; length *= 16) {
    const packed = native.packedSize(data.slice(0, length));
    if (packed > 0) return { width: Math.floor(packed / PACKED_WIDTH), height: packed % PACKED_WIDTH };
    if (packed === 0 || length >= data.length) return null;
  }
}

export function isImageBlock(block: unknown): boolean {
  return orNull(() => payloadOf(block as Unchecked)) !== null;
}

export function describeImage(block: unknown, options?: ImageCostOptions): ImageBlock | null {
  const tier = tierOf("describeImage", options);
  const payload = orNull(() => payloadOf(block as Unchecked));
  return payload && describe(payload, tier);
}

export function imageBackReference(image: ImageBlock, ordinal: number): string {
  const reference = orNull(() => {
    const size = image.width && image.height ? `${image.width}x${image.height} ` : "";
    const cost = image.tokens ? `, about ${String(image.tokens).replace(/\B(?=(\d{3})+$)/g, ",")} tokens` : "";
    return `${size}${image.mediaType ?? "unknown"} image already shown above (#${ordinal})${cost}`;
  });
  return `[... the same ${reference ?? "image already shown above"} -- not repeated here]`;
}

function seenImageOf(block: Unchecked, payload: Payload | null): SeenImage | null {
  if (block?.type !== "image" && block?.type !== "image_url" && block?.type !== "input_image") return null;
  const { source, image_url: link } = block;
  const identity = payload?.data ?? source?.url ?? source?.file_id ?? link?.url ?? link ?? block.file_id;
  const detail = link?.detail ?? block.detail;
  return {
    identity: typeof identity === "string" ? identity : crypto.randomUUID(),
    detail: typeof detail === "string" ? detail : "auto",
  };
}

function collectImages(images: SeenImage[], index: number, entry: { block: unknown; touchable: boolean }): void {
  const block = entry.block as Unchecked;
  const payload = payloadOf(block);
  const image = seenImageOf(block, payload);
  if (image) {
    if (payload) image.topLevel = { index, payload, touchable: orNull(() => entry.touchable) };
    images.push(image);
  } else if (block?.type === "tool_result" && Array.isArray(block.content)) {
    // Images inside a tool result only affect the numbering. The host may also pass each one as a top-level block, and
    // that block must not be treated as a duplicate of itself.
    for (const inner of block.content) {
      const nested = seenImageOf(inner, payloadOf(inner));
      if (nested) images.push(nested);
    }
  }
}

export function dedupImages(
  blocks: readonly { readonly block: unknown; readonly touchable: boolean }[],
  options?: ImageCostOptions,
): ImageDedupResult {
  const tier = tierOf("dedupImages", options);
  const length = orNull(() => Array.isArray(blocks) && blocks.length) || 0;
  const replacements: (string | null)[] = [];
  const images: SeenImage[] = [];
  for (let index = 0; index < length; index++) {
    replacements.push(null);
    orNull(() => blocks[index] && collectImages(images, index, blocks[index]!));
  }

  const firsts = native.firstCopies(images.map(({ identity }) => identity));
  const distinct = new Map<string, { ordinal: number; isShown: boolean }>();
  let tokensSaved = 0;
  let collapsed = 0;
  for (const [position, { detail, topLevel }] of images.entries()) {
    const key = `${firsts[position]} ${detail}`;
    let first = distinct.get(key);
    if (!first) distinct.set(key, (first = { ordinal: distinct.size + 1, isShown: false }));
    if (!topLevel) continue;
    if (first.isShown && topLevel.touchable && topLevel.payload.data.length >= MIN_DEDUP_IMAGE_CHARS) {
      const image = describe(topLevel.payload, tier);
      replacements[topLevel.index] = imageBackReference(image, first.ordinal);
      tokensSaved += image.tokens ?? 0;
      collapsed++;
    }
    first.isShown = true;
  }
  return { replacements, tokensSaved, collapsed };
}

export function estimateImageTokens(size: Size, tier: ImageTier): number {
  const side = (name: keyof Size): number => {
    const pixels = check.integer(check.object(size, "size")[name], `size.${name}`, 1);
    if (pixels >= 2 ** 32) throw check.invalid(`size.${name}`, "under 2 ** 32");
    return pixels;
  };
  return native.imageTokens(side("width"), side("height"), check.oneOf(tier ?? "", "tier", TIERS) === "high");
}
