// Runs `check` and `repair` on one session.
import { codedError } from "../errors.js";
import { basename } from "node:path";
import type { RepairSessionOptions, ThreadmendError } from "../../index.js";
import { repairSessionAt } from "../sessions/repair.js";
import { printNextStep, printOthersInNeed, printForOpenSession } from "./advice.js";
import { repairAll } from "./all.js";
import { waitingForDaemon } from "./daemon.js";
import { suggestOldFolders } from "./moved.js";
import type { Options } from "./options.js";
import { hasFailed, isBeyondRepair, needsAttention, type Outcome, outcomeOf, toJson } from "./outcome.js";
import { printSession } from "./report.js";
import { type Target, targetOf, whereToLook } from "./target.js";
import { printError, printJson } from "./terminal.js";

/**
 * A passed error can cause content to be removed, so this fails if the error could belong to either of two sessions.
 */
async function chooseSession(options: Options): Promise<Target> {
  const target = await targetOf(options, "stuck", options.cwd);
  if (options.error === undefined || options.session !== undefined) return target;
  const newest = await targetOf(options, "newest-repairable", options.cwd);
  if (newest.path === target.path) return target;
  const message =
    "--error could be about this folder's newest session, or about an older one that is damaged; " +
    "name the session, as `threadmend list` shows it";
  throw codedError(message, "ERR_AMBIGUOUS_SESSION");
}

async function repairOne(options: Options, settings: RepairSessionOptions): Promise<number> {
  const { path, candidates } = await chooseSession(options).catch((error) => suggestOldFolders(error, options));
  const [chosen, ...others] = candidates;
  let outcome: Outcome;
  try {
    outcome = outcomeOf(await waitingForDaemon(() => repairSessionAt(path, settings), options.signal));
  } catch (failure) {
    const { code, message, path: filePath } = failure as ThreadmendError;
    if (filePath === undefined || options.signal.aborted) throw failure;
    const files = [{ filePath, changed: false, findings: [], error: { code, message } }];
    if (options.json) printJson({ sessions: [{ sessionId: basename(filePath, ".jsonl"), files }] });
    printError({ message });
    if (!options.json) await printForOpenSession(code, path, options);
    return 2;
  }
  if (options.json) printJson({ sessions: [toJson(outcome)] });
  else printSession(outcome, chosen?.modifiedAt);
  for (const { error } of outcome.files) if (error) printError(error);
  if (!options.json) {
    await printNextStep(outcome, options);
    await printOthersInNeed(others, options);
  }

  if (hasFailed(outcome)) return 2;
  return Number(options.command === "check" ? needsAttention(outcome) : isBeyondRepair(outcome));
}

export function repair(options: Options): Promise<number> {
  const { dryRun, force, skip, limits, error, lastResort } = options;
  const settings = { ...whereToLook(options), dryRun, force, skip, limits, error, lastResort };
  return options.all ? repairAll(options, settings) : repairOne(options, settings);
}

export const check = (options: Options): Promise<number> => repair({ ...options, dryRun: true });
