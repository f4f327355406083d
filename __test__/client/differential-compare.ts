// Compares threadmend's view of a conversation with a real client's request. Both are turned into lists of messages,
// whose records are identified by markers such as `@12@`.
const markersIn = (value): string[] => [...new Set(JSON.stringify(value).match(/@\d+@/g))];
const blockOf = (record) => record.message?.content[0] ?? {};
const isResult = (record) => blockOf(record).type === "tool_result";

/** Joins adjacent messages that have the same role, as the API does. */
function joined(messages) {
  const turns = [];
  for (const records of messages.filter(({ length }) => length > 0)) {
    const isSameRole = turns.length > 0 && (turns.at(-1)[0].type === "assistant") === (records[0].type === "assistant");
    if (isSameRole) turns.at(-1).push(...records);
    else turns.push([...records]);
  }
  return turns;
}

/**
 * Groups records into results, attachments and the rest. Order is compared only within a group, because clients fold
 * attachments into the text of a result.
 */
const rank = (record) => (isResult(record) ? 0 : record.attachment ? 1 : 2);
const spelled = (messages) =>
  joined(messages).map((records) =>
    records
      .toSorted((a, b) => rank(a) - rank(b))
      .flatMap(markersIn)
      .join(" "),
  );

/**
 * Returns the calls and results that have no partner. We keep them for the rules to check, but clients drop them, along
 * with any attachments that were folded into them.
 */
function unpaired(messages) {
  return messages.flatMap((records, index) => {
    const [before, after] = [messages[index - 1] ?? [], messages[index + 1] ?? []];
    const answers = (among, id) => among.filter((record) => blockOf(record).tool_use_id === id).length;
    const isAlone = (record) => {
      const { type, id, tool_use_id: callId } = blockOf(record);
      if (type === "tool_result")
        return answers(records, callId) > 1 || !before.some((call) => blockOf(call).id === callId);
      return id !== undefined && answers(type === "tool_use" ? after : records, id) === 0;
    };
    const alone = records.filter(isAlone);
    return alone.some(isResult) ? [...alone, ...records.filter(({ attachment }) => attachment)] : alone;
  });
}

/** Returns the text-only attachments that do not split a reply. No rule reads them, so they need not match. */
function idleReminders(messages) {
  const partsReply = (index) =>
    messages[index - 1]?.at(-1).message.id === (messages[index + 1]?.[0].message.id ?? null);
  const isReminder = ({ attachment }) => attachment && !attachment.prompt && attachment.content?.type !== "image";
  return messages.flatMap((records, index) =>
    records.some(isReminder) && !partsReply(index) ? records.filter(isReminder) : [],
  );
}

/**
 * `lines` holds the messages that we see, as line numbers. In the result, `sent` and `seen` must be equal. `unsent`
 * lists the records that we see but that none of `requests` contains, and must be empty.
 */
export function compare(records, lines, request, requests) {
  const byMarker = new Map(records.flatMap((record) => markersIn(record).map((marker) => [marker, record])));
  const isIn = (value) => {
    const markers = new Set(markersIn(value));
    return (record) => markers.has(markersIn(record)[0]);
  };
  const ours = lines.map((message) => message.map((line) => records[line - 1]));
  const [isSent, isSentByAny, isExcused] = [request, requests, [unpaired(ours), idleReminders(ours)]].map(isIn);
  return {
    sent: spelled(request.map((message) => markersIn(message).map((marker) => byMarker.get(marker)))),
    seen: spelled(ours.map((message) => message.filter(isSent))),
    unsent: markersIn(ours.flat().filter((record) => !isSentByAny(record) && !isExcused(record))),
  };
}
