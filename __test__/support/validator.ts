// Checks a request's shape against the Messages API's documentation. It shares no code with the repair rules.
const blocksOf = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));
const inside = (block) => (Array.isArray(block.content) ? block.content : []);
const isServerResult = (block) => block?.type.endsWith("_tool_result");

/** Joins adjacent messages that have the same role, as the API does. */
function turnsOf(messages) {
  const turns = [];
  for (const message of messages.filter(({ role }) => role !== "system")) {
    if (turns.at(-1)?.role === message.role) turns.at(-1).blocks.push(...blocksOf(message));
    else turns.push({ role: message.role, blocks: [...blocksOf(message)] });
  }
  return turns;
}

function* faultsOfMessages(messages) {
  for (const [index, message] of messages.entries()) {
    const [before, after, blocks] = [messages[index - 1], messages[index + 1], blocksOf(message)];
    if (message.role === "system") {
      if (before?.role !== "user" && !(before && isServerResult(blocksOf(before).at(-1))))
        yield "a system message follows no user";
      if (after && after.role !== "assistant") yield "a system message precedes no reply";
    } else if (blocks.length === 0 && (after || message.role === "user")) yield "a message is empty";
    for (const block of blocks.flatMap((outer) => [outer, ...inside(outer)])) {
      if (block.type === "text" && block.text === "") yield "a text is empty";
      if (block.type === "image" && !block.source.data.startsWith("iVBOR")) yield "an image is no PNG";
      if (block.type === "thinking" && !block.signature) yield "thinking is unsigned";
    }
  }
}

function* faultsOfResult(result, call, isLate) {
  const hasFailed = result.is_error || result.status === "failed";
  if (call.toolset_name !== result.toolset_name) yield "a result lacks its toolset";
  if ("status" in result && "is_error" in result) yield "a result has two outcomes";
  if (hasFailed && !result.content?.length) yield "a failure is empty";
  if (hasFailed && inside(result).some(({ type }) => type !== "text")) yield "a failure holds more than text";
  if ((isLate || result.status === "running") && inside(result).some(({ type }) => type === "tool_reference"))
    yield "an async result holds a reference";
}

function* faultsOfCalls(turns) {
  const [ids, running] = [new Set(), new Map()];
  let due = new Map();
  for (const { role, blocks } of turns) {
    if (role === "assistant") {
      due = new Map();
      for (const call of blocks.filter(({ type }) => type === "tool_use")) {
        if (ids.has(call.id) || !/^[\w-]+$/.test(call.id)) yield "a call's id repeats or is illegal";
        ids.add(call.id);
        due.set(call.id, call);
      }
      continue;
    }
    const [results, seen] = [blocks.filter(({ type }) => type === "tool_result"), new Set()];
    if (results.some((result, index) => blocks[index] !== result)) yield "a result follows text";
    for (const result of results) {
      const id = result.tool_use_id;
      const call = due.get(id) ?? running.get(id);
      if (!call || seen.has(id)) yield "a result has no open call";
      else yield* faultsOfResult(result, call, !due.has(id));
      seen.add(id);
      due.delete(id);
      if (result.status === "running") running.set(id, call);
      else running.delete(id);
    }
    if (due.size > 0) yield "a call has no result";
  }
}

function* faultsOfSearches(turns) {
  const [found, called] = [new Set(), new Set()];
  for (const block of turns.flatMap(({ blocks }) => blocks)) {
    if (block.type === "server_tool_use") {
      if (!block.id.startsWith("srvtoolu_")) yield "a server's call has a foreign id";
      called.add(block.id);
    }
    if (isServerResult(block)) {
      if (!called.has(block.tool_use_id)) yield "a server's result has no call";
      for (const { url } of block.content) found.add(url);
    }
    if (block.citations?.some(({ url }) => !found.has(url))) yield "a citation has no source";
  }
}

export function violationsOf(messages) {
  const turns = turnsOf(messages);
  const opening = turns[0]?.role === "user" ? [] : ["it does not open with the user"];
  return [...opening, ...faultsOfMessages(messages), ...faultsOfCalls(turns), ...faultsOfSearches(turns)];
}
