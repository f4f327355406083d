// Generates seeded requests that use every feature of the Messages API, and damages them at random.
import { call, GARBAGE, image, PNG, result, text, thinking } from "./transcript";

export function seededRandom(seed) {
  let state = seed * 2_654_435_761 + 1;
  const below = (count) => (((state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32) * count) | 0;
  return { below, oneIn: (count) => below(count) === 0, pick: (items) => items[below(items.length)] };
}

/** Returns a valid request. Each prompt and reply text has a unique marker: `@` and a number. */
export function validRequest({ below, oneIn, pick }) {
  const [messages, running] = [[], []];
  let count = 0;
  const said = () => text(`${"word ".repeat(oneIn(4) ? 900 : 2)}@${++count};`);
  const output = () => pick(["ok", "line\n".repeat(2000), [text("ok"), image("image/png", PNG)]]);
  const answer = ({ id, toolset_name }, more) =>
    result(id, more?.status === "failed" ? "no" : output(), { ...(toolset_name && { toolset_name }), ...more });
  const add = (role, ...content) => messages.push({ role, content });
  const maybeSystem = () => oneIn(4) && messages.push({ role: "system", content: "be brief" });

  add("user", said());
  for (let rounds = 1 + below(7); rounds > 0; rounds--) {
    maybeSystem();
    const blocks: any[] = [
      ...(oneIn(8) ? [{ type: "compaction", content: "so far" }] : []),
      ...(oneIn(2) ? [thinking()] : []),
    ];
    if (oneIn(4)) {
      const [id, url] = [`srvtoolu_${++count}`, `https://${count}.example`];
      blocks.push({ type: "server_tool_use", id, name: "web_search", input: {} });
      blocks.push({ type: "web_search_tool_result", tool_use_id: id, content: [{ type: "web_search_result", url }] });
      if (oneIn(2)) {
        add("assistant", ...blocks.splice(0));
        maybeSystem();
      }
      blocks.push({ ...said(), citations: [{ type: "web_search_result_location", url }] });
    }
    const calls = Array.from({ length: below(3) }, () => call(`t${++count}`, oneIn(4) && { toolset_name: "computer" }));
    add("assistant", ...blocks, said(), ...calls);
    const late =
      running.length > 0 && oneIn(2)
        ? [answer(running.shift(), pick([{}, { status: "completed" }, { status: "failed" }]))]
        : [];
    const results = calls.map((one) =>
      oneIn(3) ? (running.push(one), answer(one, { status: "running" })) : answer(one, {}),
    );
    const typed = results.length + late.length === 0 || oneIn(3) ? [said()] : [];
    add("user", ...results, ...late, ...typed);
  }
  maybeSystem();
  return messages;
}

const DAMAGE_STEPS = [
  (blocks, at) => blocks.splice(at, 1),
  (blocks, at) => blocks.splice(at, 0, text("")),
  (blocks, at) => blocks.splice(at, 0, structuredClone(blocks[at])),
  (blocks) => blocks.push(GARBAGE),
  (blocks) => blocks.reverse(),
  (blocks) => blocks.splice(0),
  (blocks, at) => blocks[at].id && (blocks[at].id += ":0"),
  (blocks, at) => blocks[at].type === "tool_result" && Object.assign(blocks[at], { is_error: true, content: "" }),
];

export function damage(messages, { below, pick }) {
  for (let times = 1 + below(3); times > 0; times--) {
    const { content } = pick(messages.filter(({ role }) => role !== "system"));
    // Never remove a search, because a repair can detect the orphaned citation only from an API error.
    const hasSearch = content.some(({ type }) => type === "server_tool_use");
    if (hasSearch) content.find(({ type }) => type === "server_tool_use").id = "foreign";
    else if (content.length > 0) pick(DAMAGE_STEPS)(content, below(content.length));
  }
  return messages;
}
