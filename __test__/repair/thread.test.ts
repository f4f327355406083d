// Tests which records a client sends, and how it groups them into messages. The expected messages are written as line
// numbers: "1 | 2 3" means two messages.
import { describe, expect, test } from "vitest";
import { generate } from "../client/differential-transcripts";
import { inspect, inspectAll, relinked } from "../support/inspect";
import { answer, compaction, notice, on, progress, STRANDED } from "../support/thread";
import { call, chain, reply, savedError, thinking, user } from "../support/transcript";

const seen = (records, client?) =>
  inspect(records, client)
    .messages.map((lines) => lines.join(" "))
    .join(" | ");
const turn = () => [user("ask"), ...reply("say")];
const attachment = (type, more?) => ({ type: "attachment", attachment: { type, ...more } });
const queued = attachment("queued_command", { prompt: "also" });
const reminder = attachment("date_change");
const meta = user("note", { isMeta: true });
const command = { ...notice("local_command"), content: "ran" };
const bookmark = (line, more?) => ({ type: "last-prompt", leafUuid: line && `u${line}`, uuid: undefined, ...more });
const rewind = (line) => bookmark(line, { explicit: true, rewound: true });
const preserving = (head, tail) => ({ preservedSegment: { headUuid: `u${head}`, tailUuid: `u${tail}` } });
const [first, second] = reply(call("a"), call("b"));

describe("both clients send", () => {
  const virtual = { isVirtual: true };
  test.each([
    ["a rewound session without the abandoned turn", chain(turn(), turn(), on(2, turn())), "1 | 2 | 5 | 6"],
    ["a fresh start without what came before", chain(turn(), on(null, turn())), "3 | 4"],
    ["no sidechain", chain(turn(), on(null, user("aside", { isSidechain: true }))), "1 | 2"],
    ["no saved error", chain(user("go"), savedError("no"), turn()), "1 3 | 4"],
    ["the last copy of a repeated record", [...chain(turn()), chain(turn())[1]], "1 | 3"],
    ["parallel calls together", chain(user("go"), first, second, answer("b"), on(2, answer("a"))), "1 | 2 3 | 4 5"],
    ["a slow stream's calls together", chain(user("go"), first, answer("a"), second, answer("b")), "1 | 2 4 | 3 5"],
    [
      "a parallel call behind a progress record",
      chain(user("go"), first, progress(), second, answer("b"), on(2, answer("a")), reply("done")),
      "1 | 2 4 | 5 6 | 7",
    ],
    [
      "no note that leads only to a rewound prompt",
      chain(user("go"), first, second, answer("b"), meta, turn(), on(2, answer("a")), turn()),
      "1 | 2 3 | 4 8 9 | 10",
    ],
    [
      "no virtual record",
      chain(user("go"), { ...first, ...virtual }, { ...answer("a"), ...virtual }, reply("done")),
      "1 | 4",
    ],
    ["no reply that is only whitespace", chain(user("go"), reply("\n\n"), turn()), "1 3 | 4"],
    ["no reply that is only thinking", chain(user("go"), reply(thinking(), " "), turn()), "1 4 | 5"],
    ["whitespace that opens a longer reply", chain(user("go"), reply("\n\n", "said")), "1 | 2 3"],
    ["attachments before the prompt that they follow", chain(user("go"), reminder, reply("say")), "2 1 | 3"],
    ["only what follows a compaction", chain(turn(), compaction(2), turn()), "4 5 | 6"],
    ["what a compaction preserves", chain(turn(), turn(), compaction(4, preserving(3, 4)), turn()), "6 3 | 4 | 7 | 8"],
    [
      "the summary after a rewind into what was preserved",
      chain(turn(), turn(), compaction(4, preserving(2, 4)), on(2, turn())),
      "6 | 2 | 7 | 8",
    ],
    [
      "a preserved call's late result",
      chain(user("go"), first, compaction(2, preserving(2, 2)), on(2, answer("a")), on(4, turn())),
      "4 | 2 | 5 6 | 7",
    ],
    ["the old turns after a rewind past a compaction", chain(turn(), compaction(2), on(2, turn())), "1 | 2 | 5 | 6"],
    ["the turns below a bookmark that no rewind set", chain(turn(), turn(), bookmark(2)), "1 | 2 | 3 | 4"],
    ["a turn after a rewind to the start", chain(turn(), rewind(null), on(null, turn())), "4 | 5"],
  ])("%s", (_, records, expected) => {
    expect([seen(records, "old"), seen(records, "new")]).toEqual([expected, expected]);
    expect(inspect(records).relinks).toEqual([]);
  });
});

test("a client before 2.1 sends a reply that is only whitespace", () => {
  expect(seen(chain(user("go"), { ...reply("\n\n")[0], version: "2.0.77" }, user("more")))).toBe("1 | 2 | 3");
});

test.each([
  ["an isMeta record", meta, "1 | 2 | 3 | 4", "1 | 2 | 3 | 4"],
  ["a local command", command, "1 | 2 | 3 | 4", "1 | 2 | 3 | 4"],
  ["a queued prompt", queued, "1 | 2 | 3 | 4", "1 | 2 4 | 3"],
  ["a reminder", reminder, "1 | 2 | 3 | 4", "1 | 2 4 | 3"],
  ["an attachment that is not sent", attachment("hook_success", { hookEvent: "Stop" }), "1 | 2 4", "1 | 2 4"],
  ["a notice", notice(), "1 | 2 4", "1 | 2 4"],
])("%s inside a reply is grouped as each client groups it", (_, intruder, old, current) => {
  const [opening, closing] = reply("one", "two");
  const records = chain(user("go"), opening, intruder, closing);
  expect([seen(records, "old"), seen(records, "new")]).toEqual([old, current]);
});

describe("only a new client follows a bookmark", () => {
  test.each([
    ["back to an earlier turn", chain(turn(), turn(), rewind(2)), "1 | 2 | 3 | 4", "1 | 2"],
    ["to the start", chain(turn(), rewind(null)), "1 | 2", ""],
    ["to another branch", chain(turn(), bookmark(2), on(null, turn())), "4 | 5", "1 | 2"],
    ["past one that names no leaf", chain(turn(), turn(), rewind(2), bookmark(undefined)), "1 | 2 | 3 | 4", "1 | 2"],
  ])("%s", (_, records, old, current) => expect([seen(records, "old"), seen(records, "new")]).toEqual([old, current]));

  test("unless an old client has continued the session since", () => {
    expect(seen(chain(turn(), bookmark(2), on(null, user("again", { version: "2.1.112" }))))).toBe("4");
  });
});

describe("stranded turns", () => {
  test.each([
    ["a prompt hangs on a late retry notice", [7, 4, 3]],
    ["a prompt hangs on a progress record", [6, 4, 1]],
    ["a prompt hangs on a repeated result", [6, 4, 1]],
    ["a repeated result is the last record", [7, 6, 3]],
    ["a late notice is the last record", [7, 6, 3]],
    ["a progress record is written after its child", [5, 4, 4]],
    ["a result is written after a compaction", [6, 4, 1]],
  ])("are relinked when %s", (shape, relink) => {
    const [records, repaired] = [STRANDED[shape], relinked(STRANDED[shape])];
    expect(inspect(records).relinks).toEqual([relink]);
    expect(repaired.filter((record, index) => record.parentUuid !== records[index].parentUuid)).toHaveLength(1);
    expect(seen(records)).toBe(seen(repaired));
  });

  test("a prompt's own attachments move with it", () => {
    expect(inspect(chain(turn(), on(1, notice()), reminder, turn())).relinks).toEqual([[4, 2, 1]]);
  });

  const start = [user("go"), first, answer("a"), ...reply("done")];
  test.each([
    ["a rewind to a notice", chain(turn(), notice(), turn(), on(3, turn()))],
    ["a rewind past a local command", chain(turn(), notice(), command, reply("ok"), on(3, turn()))],
    ["a rewind past a compaction", chain(turn(), notice(), compaction(3), reply("ok"), on(3, turn()))],
    ["a rewind that left its bookmark", chain(start, rewind(3), on(3, notice()), turn())],
    ["a resume from the middle of a turn", chain(start, on(3, turn()))],
    ["such a resume with a hook at its start", chain(start, on(3, progress("SessionStart")), turn())],
    ["a reply that was retried", chain(turn(), on(1, notice("api_error")), reply("again"), turn())],
    [
      "two clients that write in turns",
      chain(user("go"), notice(), user("other"), on(1, reply("a")), on(3, reply("b"))),
    ],
    ["a late notice that nothing hangs on", chain(start, on(2, notice()), on(4, turn()))],
    ["a late result behind a bookmark", chain(start, turn(), bookmark(6), on(2, answer("a")))],
  ])("are not found in %s", (_, records) => expect(inspect(records).relinks).toEqual([]));

  test("in generated transcripts, relinking terminates and loses no reply", () => {
    const replies = (records) =>
      inspect(records)
        .messages.flat()
        .filter((line) => records[line - 1].type === "assistant");
    const generated = Array.from({ length: 1000 }, (_, seed) => generate(seed));
    const threads = inspectAll(generated);
    const damaged = generated.filter((_, seed) => threads[seed].relinks.length > 0);
    expect(damaged.length).toBeGreaterThan(20);
    for (const records of damaged) expect(replies(relinked(records))).toEqual(expect.arrayContaining(replies(records)));
  });
});
