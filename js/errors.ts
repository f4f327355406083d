export interface CodedError extends Error {
  code: string;
  path?: string;
}

export function codedError(message: string, code: string, path?: string): CodedError {
  return Object.assign(new Error(message), { code }, path === undefined ? {} : { path });
}
