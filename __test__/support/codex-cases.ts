// Broken Codex rollouts for each rule. The repaired file must contain `has`, and must not contain `lacks`.
import { png } from "../../bench/corpus.mjs";
import {
  ask,
  compacted,
  event,
  functionCall,
  inputImage,
  model,
  output,
  reasoning,
  apiError,
  rollout,
  say,
  usage,
  words,
} from "./rollout";
import { JPEG, PNG } from "./transcript";

const FOREIGN = "gAAAAABtheirs";
const unverified = (id) => apiError(`The encrypted content for item ${id} could not be verified.`);
const shot = (noise) => inputImage(png(64, 64, noise).toString("base64"));
const withTool = (call, answer: unknown = "out") => [call, output(call.call_id, answer)];

/** In each case, `items` go between a prompt and a reply. `error` is the API error for the next prompt. */
const ITEM_CASES = {
  "thinking-signature": [
    {
      of: "plain text",
      items: [reasoning({ content: [{ type: "reasoning_text", text: "hm" }], encrypted_content: null })],
      lacks: "reasoning",
    },
    {
      of: "only an id",
      items: [reasoning({ encrypted_content: null }), say("a", { id: "msg_1" })],
      lacks: /reasoning|msg_1/,
    },
  ],
  "thinking-refused": [
    {
      items: [
        reasoning({ encrypted_content: FOREIGN }),
        say("a", { id: "msg_1" }),
        ...withTool(functionCall("call_1", { id: "fc_1" })),
      ],
      error: unverified("rs_1"),
      has: "call_1",
      lacks: /reasoning|msg_1|fc_1/,
    },
  ],
  "thinking-parted": [
    {
      of: "reasoning alone",
      items: [reasoning(), ask("more")],
      error: apiError("Item 'rs_1' of type 'reasoning' was provided without its required following item."),
      lacks: "rs_1",
    },
    {
      of: "a reply alone",
      items: [say("kept", { id: "msg_1" })],
      error: apiError("Item 'msg_1' of type 'message' was provided without its required 'reasoning' item: 'rs_1'."),
      has: "kept",
      lacks: "msg_1",
    },
  ],
  "unencrypted-part": [
    {
      items: [
        {
          type: "agent_message",
          author: "/root/a",
          recipient: "/root",
          content: [{ type: "encrypted_content", encrypted_content: "Done." }],
        },
      ],
      has: JSON.stringify(words("Done.")),
      lacks: "encrypted_content",
    },
  ],
  "search-action": [
    { items: [{ type: "web_search_call", status: "completed", action: { type: "other" } }], lacks: "web_search_call" },
  ],
  "orphan-result": [
    {
      of: "a message from another thread",
      items: [
        {
          type: "function_call_output",
          id: "fco_01a2b235-03f1-7842-9cf4-56120d723c22",
          name: "send_message_to_thread",
          output: "news",
        },
      ],
      error: apiError("Function call output requires call_id"),
      has: JSON.stringify(words("[earlier tool result]\nnews")),
      lacks: "function_call_output",
    },
    {
      of: "a tool search",
      items: [{ type: "tool_search_output", call_id: "", status: "completed", execution: "client", tools: [] }],
      lacks: "tool_search_output",
    },
  ],
  "item-id": [
    {
      of: "the wrong prefix",
      items: [{ ...ask("kept"), id: "review_rollout_user" }],
      has: "kept",
      lacks: "review_rollout_user",
    },
    { of: "too long", items: [say("kept", { id: `msg_${"a".repeat(62)}` })], has: "kept", lacks: "msg_a" },
  ],
  "illegal-tool-id": [
    {
      of: "too long",
      items: withTool(functionCall(`call_${"a".repeat(80)}`)),
      has: /"call_id":"(\w{1,64})".*"call_id":"\1"/,
    },
    {
      of: "empty",
      items: withTool(functionCall("", { id: `fc_${"0".repeat(50)}` })).map((item) => ({
        id: `fco_${"0".repeat(36)}`,
        ...item,
      })),
      has: /"call_id":"(\w{1,64})".*"call_id":"\1"/,
    },
  ],
  "tool-name": [
    { items: withTool(functionCall("call_1", { name: "update\0\0.plan" })), has: /"name":"update[\w-]*plan"/ },
  ],
  "tool-input": [
    {
      of: "runaway arguments",
      items: withTool(functionCall("call_1", { arguments: `{"plan":[]${" ".repeat(1_100_000)}` })),
      has: /"call_1".*"call_1"/,
      lacks: " ".repeat(500_000),
    },
    {
      of: "a runaway key",
      items: [
        { type: "tool_search_call", call_id: "call_1", execution: "client", arguments: { ["x".repeat(538)]: 1 } },
      ],
      has: "tool_search_call",
      lacks: "x".repeat(257),
    },
    {
      of: "not JSON",
      items: withTool(functionCall("call_1", { arguments: '{"plan":' })),
      error: apiError("Invalid function arguments: EOF while parsing"),
      has: '"arguments":"{}"',
    },
  ],
  "tool-output": [
    {
      items: withTool(functionCall("call_1"), `start${"x".repeat(5000)}end`),
      error: apiError(
        "Invalid 'input[2].output': string too long. Expected a string with maximum length 1000, but got a string with length 5008 instead.",
      ),
      has: /"start.*end"/,
      lacks: "x".repeat(1000),
    },
  ],
  "image-data": [
    { of: "empty", items: [ask("look", inputImage(""))], has: "removed", lacks: "input_image" },
    { of: "cut short", items: [ask("look", inputImage(PNG.slice(0, 64)))], has: "removed", lacks: "input_image" },
    {
      of: "a web page, in an output",
      items: withTool(functionCall("call_1"), [inputImage(btoa("<html>404 Not Found</html>"))]),
      has: "removed",
      lacks: "input_image",
    },
  ],
  "image-count": [
    {
      items: [ask("look", shot(1), shot(2000), shot(3000))],
      error: apiError("Exceeded maximum number of images (2) allowed in the request."),
      has: shot(3000).image_url,
      lacks: shot(1).image_url,
    },
  ],
  "image-size": [
    {
      items: [ask("look", shot(4000))],
      error: apiError(
        "Invalid 'input[1].content[1].image_url': string too long. Expected a string with maximum length 3000.",
      ),
      has: "input_image",
      lacks: shot(4000).image_url,
    },
  ],
  "request-size": [
    {
      items: [ask("look", shot(4000), shot(3000))],
      error: apiError("Request too large (max 0.007MB)."),
      has: "input_image",
      lacks: shot(4000).image_url,
    },
  ],
  base64: [{ items: [ask("look", inputImage(PNG.replace(/.{40}/g, "$&\n")))], has: inputImage(PNG).image_url }],
  "image-type": [
    {
      items: [ask("look", inputImage(JPEG, "application/octet-stream"))],
      has: inputImage(JPEG, "image/jpeg").image_url,
    },
  ],
  "lone-surrogate": [{ items: [ask("cut \ud83d")], has: "cut \ufffd" }],
  "too-long": [
    {
      items: ["old ", "new "].flatMap((word) =>
        withTool(functionCall(word.trim()), word.repeat(word === "old " ? 50_000 : 500)),
      ),
      options: { limits: { maxTokens: 15_000 } },
      has: "new ".repeat(500),
      lacks: "old ".repeat(40_000),
    },
  ],
};

const PLACES = {
  "as a record": (items) => items,
  "in a compaction": (items) => [compacted(...items)],
};

function placed(rule, { of = undefined, items, error = undefined, ...expected }) {
  return Object.entries(PLACES).map(([place, hold]) => ({
    rule,
    name: [of, place].filter(Boolean).join(", "),
    content: rollout(
      model("gpt-5.5"),
      ...hold([ask("@question"), ...items, say("@answer")]),
      ...(error ? [ask("next"), error] : []),
    ),
    ...expected,
  }));
}

const instructions = { type: "message", role: "developer", content: [words("Be careful. ".repeat(40))] };
const TURN = [model("gpt-5.5"), ask("@question"), say("@answer"), usage(100, 258_400)];
const sound = rollout(instructions, ...TURN);
const beforePrompt = (debris) =>
  Buffer.from(
    sound.replace(/^.*@question/m, (line) => debris + line),
    "latin1",
  );
const FRAGMENT = '{"timestamp":"2026-12-20T10:00:00.000Z","type":"event_msg","payload":{"text":"';

const FILE_CASES = [
  {
    rule: "session-header",
    name: "missing",
    content: sound.replace(/.*\n/, ""),
    has: /^\[\{[^}]*"ordinal":0,"type":"session_meta".*"history_mode":"paginated"/,
  },
  { rule: "session-header", name: "behind a byte-order mark", content: `\ufeff${sound}`, lacks: "\ufeff" },
  { rule: "torn-line", name: "before a record", content: beforePrompt(FRAGMENT) },
  { rule: "torn-line", name: "inside a character", content: beforePrompt(`${FRAGMENT}\xe6\x87\n`), lacks: "\ufffd" },
  {
    rule: "torn-line",
    name: "inside a character, at the end",
    content: Buffer.from(`${sound}${FRAGMENT}\xe6\x87`, "latin1"),
    appends: /^\n$/,
  },
  { rule: "joined-lines", name: "two items", content: sound.replace(/(@question.*)\n/, "$1") },
  { rule: "nul-bytes", name: "before a record", content: beforePrompt("\0".repeat(64)) },
  {
    rule: "invalid-utf8",
    name: "in a record",
    content: Buffer.from(sound.replace("careful", "caf\xe9"), "latin1"),
    has: "caf?",
  },
  {
    rule: "last-ordinal",
    name: "after an older client's turn",
    content: `${sound}${JSON.stringify({ timestamp: "2026-12-20T10:00:00.000Z", ...event("task_complete") })}\n`,
    appends: /^\{.*"ordinal":6,.*\}\n$/,
  },
  {
    rule: "compaction-refused",
    name: "another provider's",
    content: rollout(
      ...TURN,
      compacted({ type: "compaction", id: "cmp_1", encrypted_content: FOREIGN }),
      ask("next"),
      unverified("cmp_1"),
    ),
    lacks: FOREIGN,
  },
];

/** Every case's conversation holds `@question` and then `@answer`. The file may grow only if the case has `appends`. */
export const codexCases: any[] = [
  ...FILE_CASES,
  ...Object.entries(ITEM_CASES).flatMap(([rule, cases]) => cases.flatMap((one) => placed(rule, one))),
];
