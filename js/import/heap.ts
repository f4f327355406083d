// A full JavaScript heap aborts the process, so an import asks before it grows.
import { codedError } from "../errors.js";

const MIB = 2 ** 20;
/** The heap is looked at each time an import may have grown by this much. */
const WORTH_ASKING = 4 * MIB;
/** V8 gives up on a heap that stays fuller than this. */
const USABLE_SHARE = 0.8;

/** `heap_size_limit` includes the young generation, which is most of it where the old one has been made small. */
function oldSpaceLimit(heapLimit: number): number {
  const { resourceLimits } = require("node:worker_threads") as typeof import("node:worker_threads");
  const flags = `${process.env.NODE_OPTIONS ?? ""} ${process.execArgv.join(" ")}`;
  const fromFlag = [...flags.matchAll(/--max[-_]old[-_]space[-_]size[= ](\d+)/g)].at(-1)?.[1];
  const mebibytes = Number(fromFlag) || resourceLimits?.maxOldGenerationSizeMb || Infinity;
  return Math.min(heapLimit, mebibytes * MIB);
}

export class HeapRoom {
  #unasked = 0;

  /** Throws `ENOMEM` unless `bytes` more fit. */
  require(bytes: number): void {
    this.#unasked += bytes;
    if (this.#unasked < WORTH_ASKING) return;
    this.#unasked = 0;
    // Loaded late, since that takes longer than a small import does.
    const heap = (require("node:v8") as typeof import("node:v8")).getHeapStatistics();
    if (heap.used_heap_size + bytes + WORTH_ASKING <= oldSpaceLimit(heap.heap_size_limit) * USABLE_SHARE) return;
    const advice = "shorten it with `maxTokens`, or raise Node's --max-old-space-size";
    throw codedError(`the conversation does not fit in JavaScript's heap; ${advice}`, "ENOMEM");
  }
}
