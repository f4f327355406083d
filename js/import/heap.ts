// Stops an import before it fills the JavaScript heap, because V8 aborts the process when the heap is full.
import { codedError } from "../errors.js";

const MIB = 2 ** 20;
/** The heap is checked each time the import may have grown by this many bytes. */
const CHECK_INTERVAL_BYTES = 4 * MIB;
/** V8 aborts if the heap stays fuller than this fraction. */
const USABLE_SHARE = 0.8;

/**
 * Returns the size limit of V8's old generation. `heap_size_limit` alone can be far too high: it includes the young
 * generation, which is most of the heap when the old generation is set to a small size.
 */
function oldSpaceLimit(heapLimit: number): number {
  const { resourceLimits } = require("node:worker_threads") as typeof import("node:worker_threads");
  const flags = `${process.env.NODE_OPTIONS ?? ""} ${process.execArgv.join(" ")}`;
  const fromFlag = [...flags.matchAll(/--max[-_]old[-_]space[-_]size[= ](\d+)/g)].at(-1)?.[1];
  const mebibytes = Number(fromFlag) || resourceLimits?.maxOldGenerationSizeMb || Infinity;
  return Math.min(heapLimit, mebibytes * MIB);
}

export class HeapGuard {
  #uncheckedBytes = 0;

  /** Throws `ENOMEM` unless the heap has room for `bytes` more bytes. */
  require(bytes: number): void {
    this.#uncheckedBytes += bytes;
    if (this.#uncheckedBytes < CHECK_INTERVAL_BYTES) return;
    this.#uncheckedBytes = 0;
    // `node:v8` is loaded only when needed, because loading it takes longer than a small import.
    const heap = (require("node:v8") as typeof import("node:v8")).getHeapStatistics();
    if (heap.used_heap_size + bytes + CHECK_INTERVAL_BYTES <= oldSpaceLimit(heap.heap_size_limit) * USABLE_SHARE)
      return;
    const advice = "shorten it with `maxTokens`, or raise Node's --max-old-space-size";
    throw codedError(`the conversation does not fit in JavaScript's heap; ${advice}`, "ENOMEM");
  }
}
