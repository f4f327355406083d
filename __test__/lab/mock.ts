// A mock Messages API on loopback. It rejects some of the requests that the real API is reported to reject, so it does
// not prove what the real API does.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

const MAGIC = { "image/png": "iVBORw0KGg", "image/jpeg": "/9j/" };
const inside = (holder) => (Array.isArray(holder?.content) ? holder.content : []);
export const blocksIn = (messages) => messages.flatMap(inside).flatMap((block) => [block, ...inside(block)]);

function faultOf(block) {
  if (block.type === "image") {
    const { data, media_type: declared } = block.source;
    const actual = Object.keys(MAGIC).find((type) => data.startsWith(MAGIC[type]));
    if (!actual) return "Could not process image";
    if (actual !== declared)
      return `messages.0.content.0.image.source.base64: The image was specified using the ${declared} media type, but the image appears to be a ${actual} image`;
    if (actual === "image/png" && Buffer.from(data, "base64").readUInt32BE(16) > 8000)
      return "At least one of the image dimensions exceed max allowed size: 8000 pixels";
  }
  if (block.type === "thinking" && block.signature !== btoa("signed"))
    return "messages.1.content.0: Invalid `signature` in `thinking` block";
  if (block.type === "tool_use" && !/^[\w-]+$/.test(block.id))
    return "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'";
}

function lateResult(message) {
  const blocks = inside(message);
  const late = blocks.find(({ type }, index) => type === "tool_result" && index > 0 && blocks[index - 1].type !== type);
  return late && `\`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${late.tool_use_id}`;
}

/** Estimates the tokens of the messages, without the system prompt and the tools. */
const tokensIn = (messages) => Math.ceil(JSON.stringify(messages).length / 3);

function rejection(messages, { maxImages, maxTokens, rejects }) {
  if (rejects?.test(JSON.stringify(messages))) return "Request rejected (code 7)";
  if (tokensIn(messages) > maxTokens) return `prompt is too long: ${tokensIn(messages)} tokens > ${maxTokens} maximum`;
  const images = blocksIn(messages).filter(({ type }) => type === "image").length;
  return images > maxImages
    ? `too many images and documents: ${images} + 0 > ${maxImages}`
    : [...blocksIn(messages).map(faultOf), ...messages.map(lateResult)].find(Boolean);
}

function stream(response, message, blocks, stopReason) {
  const send = (type, data?) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  send("message_start", { message });
  for (const [index, block] of blocks.entries()) {
    const [opening, ...deltas] = {
      text: () => [{ text: "" }, { type: "text_delta", text: block.text }],
      thinking: () => [
        { thinking: "", signature: "" },
        { type: "thinking_delta", thinking: block.thinking },
        { type: "signature_delta", signature: block.signature },
      ],
      tool_use: () => [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }],
    }[block.type]();
    send("content_block_start", { index, content_block: { ...block, ...opening } });
    for (const delta of deltas) send("content_block_delta", { index, delta });
    send("content_block_stop", { index });
  }
  send("message_delta", { delta: { stop_reason: stopReason, stop_sequence: null }, usage: { output_tokens: 20 } });
  send("message_stop");
  response.end();
}

/** Answers with each of `replies` in turn, and then with "OK." Side requests, such as for a title, are not recorded. */
export async function startMock({ replies = [], maxImages = 600, maxTokens = Infinity, rejects = undefined } = {}) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const answer = (status, value) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
    const fail = (status, type, message) => answer(status, { type: "error", error: { type, message } });
    if (request.url.split("?")[0] !== "/v1/messages") return fail(404, "not_found_error", "mock");
    const body: any = await json(request);
    const isMain = body.tools?.length > 0;
    const refused = rejection(body.messages, { maxImages, maxTokens, rejects });
    if (isMain) requests.push({ messages: body.messages, refused });
    if (refused) return fail(400, "invalid_request_error", refused);
    const blocks = (isMain && replies[requests.length - 1]) || [{ type: "text", text: "OK." }];
    const stopReason = blocks.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn";
    const usage = { input_tokens: 100, output_tokens: 1 };
    const message = {
      id: `msg_${crypto.randomUUID()}`,
      type: "message",
      role: "assistant",
      model: body.model,
      content: [],
      usage,
    };
    if (body.stream) stream(response, message, blocks, stopReason);
    else answer(200, { ...message, content: blocks, stop_reason: stopReason });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { url: `http://127.0.0.1:${(server.address() as any).port}`, requests };
}
