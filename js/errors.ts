// Creates errors that have a `code`, as Node's system errors do.
import type { ErrorCode, ThreadmendError } from "../index.js";

export function codedError(message: string, code: ErrorCode, path?: string): ThreadmendError {
  return Object.assign(new Error(message), { code }, path === undefined ? {} : { path });
}
