// Builds transcripts with stranded turns: turns that a wrong parent link hides from the client.
import { call, chain, reply, result, user } from "./transcript";

/** Makes the record on `line` the parent of the first of `records`. */
export const on = (line, ...records) =>
  records.flat().map((record, index) => (index > 0 ? record : { ...record, parentUuid: line && `u${line}` }));

export const progress = (hookEvent = "PostToolUse") => ({
  type: "progress",
  data: { type: "hook_progress", hookEvent },
});
export const notice = (subtype = "turn_duration") => ({ type: "system", subtype });
export const answer = (id) => user([result(id)]);
export const compaction = (line, compactMetadata = {}, summary = "summary") => [
  { ...notice("compact_boundary"), parentUuid: null, logicalParentUuid: `u${line}`, compactMetadata },
  user(summary, { isCompactSummary: true }),
];

const START = [user("go"), ...reply(call("a")), answer("a"), ...reply("@lost")];
const NEXT = [user("next"), ...reply("done")];

/** A client that resumes one of these transcripts does not send the `@lost` turn. */
export const STRANDED = {
  "a prompt hangs on a late retry notice": chain(START, on(1, notice("api_error")), notice(), NEXT),
  "a prompt hangs on a progress record": chain(START, on(2, progress()), NEXT),
  "a prompt hangs on a repeated result": chain(START, on(2, answer("a")), NEXT),
  "a repeated result is the last record": chain(START, NEXT, on(2, answer("a"))),
  "a late notice is the last record": chain(START, NEXT, on(3, notice())),
  "a progress record is written after its child": chain(START, on(6, notice()), on(4, progress()), on(5, NEXT)),
  "a result is written after a compaction": chain(
    START.slice(0, 2),
    compaction(2, {}, "@lost"),
    on(2, answer("a")),
    NEXT,
  ),
};
