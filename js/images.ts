// Picks images out of blocks, and hands the addon no more of a payload than it needs.
import type { ImageBlock, ImageCostOptions, ImageDedupResult, ImageTier } from "../index.js";
import * as check from "./arguments.js";
import { native } from "./native.js";

export const MIN_DEDUP_IMAGE_CHARS = 1000;

/** In the order of the addon's formats. */
const MEDIA_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TIERS = ["standard", "high"] as const;
const SNIFFED_CHARS = 32;
/** Enough for every header but a JPEG's. */
const HEADER_CHARS = 64;
const PACKED_WIDTH = 2 ** 20;
const DATA_URL = /^data:([^;,]*)[^,]{0,200};base64,/i;

type Size = { width: number; height: number };
type Payload = Pick<ImageBlock, "data" | "mediaType">;

/** Any value can be read this way, unless it has a getter that throws. */
type Unchecked =
  | { type?: unknown; source?: { data?: unknown; media_type?: unknown }; image_url?: { url?: unknown } }
  | null
  | undefined;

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

/** `blocks.map(describeImage)` passes an index as the options, which has no tier. */
const tierOf = (options?: ImageCostOptions): ImageTier | undefined => check.oneOf(options?.tier, "tier", TIERS);

function describe({ data, mediaType }: Payload, tier: ImageTier | undefined): ImageBlock {
  const size = imageSize(data);
  if (!size) return { data, mediaType, tokens: null, width: null, height: null };
  const tokens = tier ? estimateImageTokens(size, tier) : Math.ceil((size.width * size.height) / 750);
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
  const [tier, payload] = [tierOf(options), orNull(() => payloadOf(block as Unchecked))];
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

export function dedupImages(
  blocks: readonly { readonly block: unknown; readonly touchable: boolean }[],
  options?: ImageCostOptions,
): ImageDedupResult {
  const tier = tierOf(options);
  const length = orNull(() => Array.isArray(blocks) && blocks.length) || 0;
  const replacements: (string | null)[] = [];
  const images: { index: number; payload: Payload; touchable: unknown }[] = [];
  for (let index = 0; index < length; index++) {
    replacements.push(null);
    const payload = orNull(() => payloadOf(blocks[index]?.block as Unchecked));
    if (payload) images.push({ index, payload, touchable: orNull(() => blocks[index]?.touchable) });
  }

  const firsts = native.firstCopies(images.map(({ payload }) => payload.data));
  const ordinals = new Map<number | undefined, number>();
  let [tokensSaved, collapsed] = [0, 0];
  for (const [position, { index, payload, touchable }] of images.entries()) {
    const ordinal = ordinals.get(firsts[position]);
    if (ordinal === undefined) {
      ordinals.set(position, ordinals.size + 1);
    } else if (touchable && payload.data.length >= MIN_DEDUP_IMAGE_CHARS) {
      const image = describe(payload, tier);
      replacements[index] = imageBackReference(image, ordinal);
      tokensSaved += image.tokens ?? 0;
      collapsed++;
    }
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
