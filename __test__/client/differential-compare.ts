// Sets the conversation that we see against a client's request. Both become messages of records, found by their markers.
const markersIn = (value): string[] => [...new Set(JSON.stringify(value).match(/@\d+@/g))];
const blockOf = (record) => record.message?.content[0] ?? {};
const isResult = (record) => blockOf(record).type === "tool_result";

/** The API joins neighbouring messages of one role. */
function joined(messages) {
  const turns = [];
  for (const records of messages.filter(({ length }) => length > 0)) {
    const isSameRole = turns.length > 0 && (turns.at(-1)[0].type === "assistant") === (records[0].type === "assistant");
    if (isSameRole) turns.at(-1).push(...records);
    else turns.push([...records]);
  }
  return turns;
}

/** Clients fold attachments into the text of a result, so order is compared among results, attachments and the rest. */
const rank = (record) => (isResult(record) ? 0 : record.attachment ? 1 : 2);
const spelled = (messages) =>
  joined(messages).map((records) =>
    records
      .toSorted((a, b) => rank(a) - rank(b))
      .flatMap(markersIn)
      .join(" "),
  );

/** We keep a call or a result that has no partner, for the rules to judge. Clients drop it, with what was folded in. */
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

/** No rule looks into an attachment that is only text, so we need be right about one only where it parts a reply. */
function idleReminders(messages) {
  const partsReply = (index) =>
    messages[index - 1]?.at(-1).message.id === (messages[index + 1]?.[0].message.id ?? null);
  const isReminder = ({ attachment }) => attachment && !attachment.prompt && attachment.content?.type !== "image";
  return messages.flatMap((records, index) =>
    records.some(isReminder) && !partsReply(index) ? records.filter(isReminder) : [],
  );
}

/**
 * `lines` are the messages that we see, as line numbers. `sent` and `seen` must be equal, and `unsent`, which is what
 * we see although none of `requests` has it, must be empty.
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
