// Holds the result of checking or repairing one session, and the questions that the output and the exit status ask of
// it.
import type { NoticeKind, SessionRepair } from "../../index.js";
import type { Native } from "../native.js";
import { sessionRepair } from "../sessions/repair.js";

export interface Outcome extends SessionRepair, Pick<Native.Description, "configuredModel" | "configuredProvider"> {
  isErrorHandled?: boolean;
  subagents: string[];
  /** The error that no rule has fixed, and why. */
  remaining?: Native.Remaining;
}

export function outcomeOf(report: Native.SessionReport): Outcome {
  const { files, description, lastError } = report;
  const subagents = files.filter(({ isSubagent }) => isSubagent).map(({ filePath }) => filePath);
  return {
    ...description,
    ...sessionRepair(report),
    isErrorHandled: lastError?.isHandled,
    subagents,
    remaining: files[0]?.remaining,
  };
}

export const hasFailed = ({ files }: Outcome): boolean => files.some(({ error }) => error);

/** Whether the session's own transcript could not be read, so that its state is unknown. */
export const isUnread = ({ files, findings }: Outcome): boolean => findings.length === 0 && Boolean(files[0]?.error);

export const hasNotice = ({ notices }: Pick<Outcome, "notices">, ...kinds: NoticeKind[]): boolean =>
  notices.some(({ kind }) => kinds.includes(kind));

/** Whether the session's agent may not list it, or not open it. */
export const isHidden = ({ notices }: Outcome): boolean => notices.some(({ kind }) => kind !== "other-model");

/** Whether the session may still fail to resume after a repair. */
export const isBeyondRepair = (outcome: Outcome): boolean =>
  outcome.remaining !== undefined || hasNotice(outcome, "missing-parent");

/** Whether `check` exits with 1. An untidy session works as it is. */
export const needsAttention = ({ state }: Outcome): boolean => state !== "healthy" && state !== "untidy";

/** Whether `--all` lists the session. Clients leave many empty sessions, which matter only to someone who names one. */
export const isListed = (outcome: Outcome): boolean => needsAttention(outcome) && outcome.state !== "empty";

export const isRepairedByAll = (outcome: Outcome): boolean => isListed(outcome) && outcome.findings.length > 0;

export function toJson(outcome: Outcome): object {
  const { id, format, state, title, cwd, notices, lastError, unresolved, files } = outcome;
  if (isUnread(outcome)) return { sessionId: id, files };
  return { sessionId: id, format, state, title, cwd, notices, lastError, unresolved, files };
}
