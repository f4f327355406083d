export interface CodedError extends Error {
  code: string;
  path?: string;
  /** Codex's daemon holds the thread, and lets go this long after the user has left it. */
  retryAfterSeconds?: number;
}

export function codedError(message: string, code: string, path?: string): CodedError {
  return Object.assign(new Error(message), { code }, path === undefined ? {} : { path });
}
