// Codex's terminal UI runs on a background daemon, which keeps a thread for a while after the user has left it.
import { codedError } from "../errors.js";
import { setTimeout as sleep } from "node:timers/promises";
import type { ThreadmendError } from "../../index.js";
import { counted, drawStatus, printError } from "./terminal.js";

/** The daemon needs a moment to shut the thread down once its delay is over. */
const GRACE_SECONDS = 10;
const RETRY_MS = 1000;

/** Runs `change`, and runs it again for as long as the daemon may be about to release the thread. */
export async function waitingForDaemon<T>(change: () => Promise<T>, signal: AbortSignal): Promise<T> {
  let deadline: number | undefined;
  for (;;) {
    try {
      return await change();
    } catch (error) {
      const { retryAfterSeconds: delay, code, path } = error as ThreadmendError;
      if (delay === undefined) throw error;
      if (deadline === undefined) {
        deadline = performance.now() + (delay + GRACE_SECONDS) * 1000;
        const why = `Codex's background daemon keeps a thread open for ${counted(delay, "second")} after you leave it`;
        printError({ message: `${why}. Waiting up to ${delay + GRACE_SECONDS} seconds; press Ctrl-C to stop.` });
      }
      const left = Math.ceil((deadline - performance.now()) / 1000);
      if (left <= 0) {
        const message =
          "Codex's background daemon still has this thread open. Leave the thread in every Codex window, and run " +
          "this command again.";
        throw codedError(message, code, path);
      }
      drawStatus(`${left} s left`);
      await sleep(RETRY_MS, undefined, { signal }).finally(() => drawStatus(""));
    }
  }
}
