// Turns the counts of what an import left out into their public form, and into English text.
import type { Native } from "../native.js";
import type { ConvertedSession, ForeignImportDropped, ForeignImportOmitted } from "../../index.js";
import * as check from "../arguments.js";

const DROPPED: Record<keyof ForeignImportDropped, string> = {
  toolResults: "unmappable tool result(s)",
  messages: "empty message record(s)",
  records: "unreadable line(s)",
  history: "compacted or rewound record(s)",
};

const OMITTED: Record<keyof ForeignImportOmitted, string> = {
  abandoned: "record(s) of abandoned turns",
  compacted: "record(s) of compacted turns",
  inherited: "missing file(s) of earlier history",
  shortened: "part(s) shortened to fit",
  images: "image(s)",
  documents: "document(s)",
  unmapped: "block(s) of reasoning or other content that cannot be carried",
};

function describe<Kind extends string>(counts: Partial<Record<Kind, number>>, labels: Record<Kind, string>): string {
  const kinds = (Object.keys(labels) as Kind[]).filter((kind) => (counts[kind] ?? 0) > 0);
  return kinds.map((kind) => `${counts[kind]} ${labels[kind]}`).join(", ") || "nothing";
}

export const describeDropped = (dropped: ForeignImportDropped): string =>
  describe(check.object(dropped, "dropped"), DROPPED);

export const describeOmitted = (omitted: ForeignImportOmitted | undefined): string =>
  describe(omitted === undefined ? {} : check.object(omitted, "omitted"), OMITTED);

/** Returns the `dropped` and `omitted` fields of a result. `omitted` has no zeros, and is absent if it would be empty. */
export function lossesOf(
  counts: Pick<Native.Converted, "dropped" | "omitted">,
): Pick<ConvertedSession, "dropped" | "omitted"> {
  const omitted = Object.entries(counts.omitted).filter(([, count]) => count > 0);
  // Records of earlier turns get no placeholder each, so `dropped` reports their number too.
  const history = counts.omitted.abandoned + counts.omitted.compacted + counts.omitted.inherited;
  return {
    dropped: { ...counts.dropped, ...(history > 0 && { history }) },
    ...(omitted.length > 0 && { omitted: Object.fromEntries(omitted) }),
  };
}
