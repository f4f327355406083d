// Checks that threadmend sees the same messages, in the same order and grouping, as each real client sends.
// For a full run:
//   THREADMEND_TRANSCRIPTS=500 npm run test:client -- differential
import { expect, test } from "vitest";
import { CLIENTS } from "../lab/client";
import { inspect, relinked } from "../support/inspect";
import { STRANDED } from "../support/thread";
import { toLines } from "../support/transcript";
import { compare } from "./differential-compare";
import { requestOf } from "./differential-requests";
import { generate, SESSION } from "./differential-transcripts";

const SEEDS = Array.from({ length: Number(process.env.THREADMEND_TRANSCRIPTS || 16) }, (_, index) => index + 1);
const [OLD, NEW] = CLIENTS;

test.each(SEEDS)("the clients send transcript %i as threadmend predicts", async (seed) => {
  const records = relinked(generate(seed));
  const [fromOld, fromNew] = [await requestOf(OLD, toLines(records)), await requestOf(NEW, toLines(records))];
  const old = compare(records, inspect(records, "old").messages, fromOld, [fromOld, fromNew]);
  const current = compare(records, inspect(records, "new").messages, fromNew, [fromOld, fromNew]);
  expect(old.seen, OLD.version).toEqual(old.sent);
  expect(current.seen, NEW.version).toEqual(current.sent);
  expect(current.unsent, "seen, but sent by neither").toEqual([]);
});

/** Formats records as a client writes them. They are a minute apart, so that it cannot bridge a broken link by time. */
function written(records) {
  const uuidOf = (name) => name && `00000000-0000-4000-8000-${name.padStart(12, "0")}`;
  return toLines(
    records.map(({ parentUuid, uuid, ...record }, index) => ({
      parentUuid: uuidOf(parentUuid),
      isSidechain: false,
      ...record,
      ...(record.logicalParentUuid && { logicalParentUuid: uuidOf(record.logicalParentUuid) }),
      uuid: uuidOf(uuid),
      sessionId: SESSION,
      timestamp: new Date(Date.UTC(2026, 0, 1, 0, index)).toISOString(),
    })),
  );
}

test.each(Object.entries(STRANDED))("%s: the lost turn is sent once it is relinked", async (_, records) => {
  for (const client of CLIENTS) {
    expect(JSON.stringify(await requestOf(client, written(records))), client.version).not.toContain("@lost");
    expect(JSON.stringify(await requestOf(client, written(relinked(records)))), client.version).toContain("@lost");
  }
});
