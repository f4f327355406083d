// Builds items and records as Codex writes them.
import { join } from "node:path";
import { put, scratch } from "./files";
import { recordsOf, toLines } from "./transcript";

export const THREAD_ID = "01a2b235-00f2-7293-8fe4-913c15b54180";
/** Encrypted content that the mock API accepts starts with this prefix. */
export const ENCRYPTED = "gAAAAABours";

export const words = (text) => ({ type: "input_text", text });
export const inputImage = (data, type = "image/png") => ({
  type: "input_image",
  image_url: `data:${type};base64,${data}`,
});
export const ask = (text, ...parts) => ({ type: "message", role: "user", content: [words(text), ...parts] });
export const say = (text, more?) => ({
  type: "message",
  role: "assistant",
  content: [{ type: "output_text", text }],
  ...more,
});
export const reasoning = (more?) => ({
  type: "reasoning",
  id: "rs_1",
  summary: [],
  content: null,
  encrypted_content: ENCRYPTED,
  ...more,
});
export const functionCall = (id, more?) => ({
  type: "function_call",
  name: "exec_command",
  arguments: "{}",
  call_id: id,
  ...more,
});
export const output = (id, content: unknown = "out") => ({
  type: "function_call_output",
  call_id: id,
  output: content,
});

export const event = (type, fields?) => ({ type: "event_msg", payload: { type, ...fields } });
export const model = (name) => ({ type: "turn_context", payload: { cwd: "/srv/demo", model: name } });
export const compacted = (...items) => ({ type: "compacted", payload: { message: "", replacement_history: items } });
export const failed = (message, info = "other") =>
  event("task_complete", { error: { message, codex_error_info: info } });
/** Returns the record of an API error. Codex saves the body of a 400 response unchanged. */
export const apiError = (message) => failed(JSON.stringify({ error: { message, type: "invalid_request_error" } }));

export function usage(tokens, window) {
  const counts = { input_tokens: tokens, cached_input_tokens: 0, output_tokens: 10, total_tokens: tokens + 10 };
  return event("token_count", {
    info: { total_token_usage: counts, last_token_usage: counts, model_context_window: window },
  });
}

const timestamp = "2026-12-20T10:00:00.000Z";

export function header(more?) {
  const client = { originator: "codex_cli_rs", cli_version: "0.177.3", source: "cli", model_provider: "openai" };
  return {
    type: "session_meta",
    payload: { id: THREAD_ID, timestamp, cwd: "/srv/demo", ...client, history_mode: "paginated", ...more },
  };
}

/** Returns `records` as lines, with ordinals from `first` on. A bare item is wrapped in a record. */
export const numbered = (first, ...records) =>
  toLines(
    records.map((record, index) => ({
      timestamp,
      ordinal: first + index,
      ...(record.payload
        ? record
        : { type: "response_item", payload: record, metadata: { history_sequence: index, client_authored: false } }),
    })),
  );

export const rollout = (...records) => numbered(0, header(), ...records);

/** Returns the items of every record, including those inside compactions. */
export const itemsOf = (content) =>
  recordsOf(content).flatMap(({ type, payload }) =>
    type === "response_item" ? [payload] : (payload.replacement_history ?? []),
  );

/** Creates a Codex home with one thread. */
export function thread(content, { codexHome = scratch(), id = THREAD_ID } = {}) {
  return {
    codexHome,
    id,
    file: put(join(codexHome, `sessions/2026/12/20/rollout-2026-12-20T10-00-00-${id}.jsonl`), content),
  };
}
