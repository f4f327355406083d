// What `check` and `repair` have learnt of a session.
import type { SessionRepair } from "../../index.js";
import type { Native } from "../native.js";
import { sessionRepair } from "../sessions/repair.js";

export interface Outcome extends SessionRepair, Pick<Native.SessionReport, "isErrorAnswered" | "mayBeCured"> {
  subagents: string[];
}

export function outcomeOf(report: Native.SessionReport): Outcome {
  const subagents = report.files.filter(({ isSubagent }) => isSubagent).map(({ filePath }) => filePath);
  const { isErrorAnswered, mayBeCured } = report;
  return { ...sessionRepair(report), isErrorAnswered, mayBeCured, subagents };
}

export const hasFailed = ({ files }: Outcome): boolean => files.some(({ error }) => error);

/** Nothing is known of a session whose own transcript could not be read. */
export const isUnread = ({ files, findings }: Outcome): boolean => findings.length === 0 && Boolean(files[0]?.error);

export const hasNotice = ({ notices }: Pick<Outcome, "notices">, ...kinds: string[]): boolean =>
  notices.some(({ kind }) => kinds.includes(kind));

/** Whether the person is left with a session that cannot go on as it was. */
export const isBeyondRepair = (outcome: Outcome): boolean =>
  outcome.unresolved !== undefined || hasNotice(outcome, "missing-parent");

export function toJson(outcome: Outcome): object {
  const { id, format, state, title, cwd, notices, lastError, unresolved, files } = outcome;
  if (isUnread(outcome)) return { sessionId: id, files };
  return { sessionId: id, format, state, title, cwd, notices, lastError, unresolved, files };
}
