// Picks images out of blocks, and hands the addon no more of a payload than it needs.
import type { ImageBlock, ImageCostOptions, ImageDedupResult, ImageTier } from "../index.js";
import * as check from "./arguments.js";
import { native } from "./native.js";
import { checkLargerObject } from "./option-keys.js";

export const MIN_DEDUP_IMAGE_CHARS = 1000;

/** In the order of the addon's formats. */
const MEDIA_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TIERS = ["standard", "high"] as const;
const SNIFFED_CHARS = 32;
/** Enough for every header but a JPEG's. */
const HEADER_CHARS = 64;
/** The API scales a picture down until it costs no more. */
const MOST_TOKENS = 4784;
const PACKED_WIDTH = 2 ** 20;
const DATA_URL = /^data:([^;,]*)[^,]{0,200};base64,/i;

type Size = { width: number; height: number };
type Payload = Pick<ImageBlock, "data" | "mediaType">;

/** Any value can be read this way, unless it has a getter that throws. */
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

/** A picture that the model sees, in whatever form. */
interface Picture {
  /** Its data or its address. */
  identity: string;
  /** How finely the model is to look at it. */
  detail: string;
  /** Set if it is an image block itself, which alone can be replaced or referred to. */
  own?: { index: number; payload: Payload; touchable: unknown };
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

/** `blocks.map(describeImage)` passes an index as the options, which has no tier. */
function tierOf(name: string, options?: ImageCostOptions): ImageTier | undefined {
  checkLargerObject(name, options);
  return check.oneOf(options?.tier, "tier", TIERS);
}

function describe({ data, mediaType }: Payload, tier: ImageTier | undefined): ImageBlock {
  const size = imageSize(data);
  if (!size) return { data, mediaType, tokens: null, width: null, height: null };
  const tokens = tier
    ? estimateImageTokens(size, tier)
    : Math.min(Math.ceil((size.width * size.height) / 750), MOST_TOKENS);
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
  const [tier, payload] = [tierOf("describeImage", options), orNull(() => payloadOf(block as Unchecked))];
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

function pictureOf(block: Unchecked, payload: Payload | null): Picture | null {
  if (block?.type !== "image" && block?.type !== "image_url" && block?.type !== "input_image") return null;
  const { source, image_url: link } = block;
  const identity = payload?.data ?? source?.url ?? source?.file_id ?? link?.url ?? link ?? block.file_id;
  const detail = link?.detail ?? block.detail;
  return {
    identity: typeof identity === "string" ? identity : crypto.randomUUID(),
    detail: typeof detail === "string" ? detail : "auto",
  };
}

function addPictures(pictures: Picture[], index: number, entry: { block: unknown; touchable: boolean }): void {
  const block = entry.block as Unchecked;
  const payload = payloadOf(block);
  const picture = pictureOf(block, payload);
  if (picture) {
    if (payload) picture.own = { index, payload, touchable: orNull(() => entry.touchable) };
    pictures.push(picture);
  } else if (block?.type === "tool_result" && Array.isArray(block.content)) {
    // These only count. The host may pass each again as a block, which must not be taken for a repeat of itself.
    for (const inner of block.content) {
      const nested = pictureOf(inner, payloadOf(inner));
      if (nested) pictures.push(nested);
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
  const pictures: Picture[] = [];
  for (let index = 0; index < length; index++) {
    replacements.push(null);
    orNull(() => blocks[index] && addPictures(pictures, index, blocks[index]!));
  }

  const firsts = native.firstCopies(pictures.map(({ identity }) => identity));
  const distinct = new Map<string, { ordinal: number; isShown: boolean }>();
  let [tokensSaved, collapsed] = [0, 0];
  for (const [position, { detail, own }] of pictures.entries()) {
    const key = `${firsts[position]} ${detail}`;
    let first = distinct.get(key);
    if (!first) distinct.set(key, (first = { ordinal: distinct.size + 1, isShown: false }));
    if (!own) continue;
    if (first.isShown && own.touchable && own.payload.data.length >= MIN_DEDUP_IMAGE_CHARS) {
      const image = describe(own.payload, tier);
      replacements[own.index] = imageBackReference(image, first.ordinal);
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
