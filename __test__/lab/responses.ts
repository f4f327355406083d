// A mock Responses API on loopback. It rejects some of the requests that the real API is reported to reject, so it does
// not prove what the real API does.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { say, ENCRYPTED } from "../support/rollout";

/** Dense text, such as code, takes more tokens than the client's guess of one for four bytes. */
const BYTES_PER_TOKEN = 2.5;

function faultOf({ id, type, name, encrypted_content: sealed }, index) {
  if (sealed && !sealed.startsWith(ENCRYPTED))
    return `The encrypted content for item ${id} could not be verified. Reason: Encrypted content could not be decrypted or parsed.`;
  if (type === "message" && id && !id.startsWith("msg"))
    return `Invalid 'input[${index}].id': '${id}'. Expected an ID that begins with 'msg'.`;
  if (name && !/^[\w-]+$/.test(name))
    return `Invalid 'input[${index}].name': string does not match pattern. Expected a string that matches the pattern '^[a-zA-Z0-9_-]+$'.`;
}

/** Answers with each of `replies` in turn, and then with "OK." A reply that is a function is called and waited for. */
export async function startResponses({ replies = [], window = Infinity, rejects = undefined } = {}) {
  const [requests, unsent] = [[], [...replies]];
  const server = createServer(async (request, response) => {
    if (!request.url.startsWith("/v1/responses")) return response.writeHead(404).end();
    const body = await text(request);
    const { input, tools } = JSON.parse(body);
    // The terminal UI also asks the model to name the thread, at no fixed time. That request must not use up a reply.
    if (body.includes(String.raw`\n\nUser prompt:\n`)) return response.writeHead(404).end();
    const tokens = Math.ceil(body.length / BYTES_PER_TOKEN);
    const fault = rejects?.test(JSON.stringify(input)) ? "Request rejected (code 7)" : input.map(faultOf).find(Boolean);
    const refused = fault ?? (tokens > window ? "Your input exceeds the context window of this model." : undefined);
    const isCompaction = input.some(({ type }) => type === "compaction_trigger");
    requests.push({ input, tools, isCompaction, refused });
    if (fault) {
      const error = { message: fault, type: "invalid_request_error" };
      return response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify({ error }));
    }
    const event = (type, data) => `event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`;
    const id = `resp_${crypto.randomUUID()}`;
    response
      .writeHead(200, { "content-type": "text/event-stream" })
      .write(event("response.created", { response: { id } }));
    if (refused) {
      const error = { code: "context_length_exceeded", message: refused };
      return response.end(event("response.failed", { response: { id, status: "failed", error } }));
    }
    const reply = unsent.shift() ?? [say("OK.")];
    for (const item of typeof reply === "function" ? await reply() : reply)
      response.write(event("response.output_item.done", { item }));
    const usage = { input_tokens: tokens, output_tokens: 10, total_tokens: tokens + 10 };
    response.end(event("response.completed", { response: { id, usage } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { url: `http://127.0.0.1:${(server.address() as any).port}/v1`, requests };
}
