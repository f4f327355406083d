// Runs `check --all` and `repair --all`.
import { codedError } from "../errors.js";
import { resolve } from "node:path";
import type { RepairSessionOptions, ThreadmendError } from "../../index.js";
import { callAddon } from "../call.js";
import { native, type Native } from "../native.js";
import { toSearchScope } from "../sessions/find.js";
import { repairOptions, repairSessionAt } from "../sessions/repair.js";
import type { Options } from "./options.js";
import { hasFailed, isBeyondRepair, isListed, isRepairedByAll, type Outcome, outcomeOf, toJson } from "./outcome.js";
import { printInterrupted, printOverview } from "./overview.js";
import { drawProgress, printError, printJson } from "./terminal.js";

/** A rewrite mostly waits for the disk, so several run at once. The addon limits its own threads. */
const REPAIRS_AT_ONCE = 8;

function survey({ cwd, json, dryRun }: Options, settings: RepairSessionOptions): Promise<Native.Survey> {
  const wanted = {
    cwd: cwd && resolve(cwd),
    includesHealthy: json === true,
    tidies: !dryRun,
  };
  return callAddon(native.surveySessions, [toSearchScope(settings), wanted, repairOptions(settings).rules], settings);
}

function failed(checked: Outcome, { code, message }: ThreadmendError): Outcome {
  const files = [{ filePath: checked.filePath, changed: false, findings: [], error: { code, message } }];
  return { ...checked, findings: [], unresolved: undefined, remaining: undefined, files };
}

/** Each repair is a call of its own, so that one which hangs or is interrupted does not hold up the others. */
async function repairEach(outcomes: Outcome[], settings: RepairSessionOptions): Promise<Outcome[]> {
  const toRepair = outcomes.filter(isRepairedByAll);
  const operation = native.startOperation();
  const [queue, repaired] = [toRepair.values(), new Map<Outcome, Outcome>()];
  const work = async (): Promise<void> => {
    for (const checked of queue) {
      drawProgress(repaired.size, toRepair.length);
      try {
        repaired.set(
          checked,
          outcomeOf(await repairSessionAt(checked.filePath, settings, { subagents: checked.subagents, operation })),
        );
      } catch (error) {
        if (settings.signal?.aborted) return;
        repaired.set(checked, failed(checked, error as ThreadmendError));
      }
    }
  };
  await Promise.all(Array.from({ length: REPAIRS_AT_ONCE }, work));
  drawProgress(1, 1);
  return outcomes.flatMap((checked) => (isRepairedByAll(checked) ? (repaired.get(checked) ?? []) : checked));
}

export async function repairAll(options: Options, settings: RepairSessionOptions): Promise<number> {
  const { count, reports, failures, places } = await survey(options, settings);
  const isConfined = options.claudeDir ?? options.codexDir ?? options.cwd;
  if (count === 0 && failures.length === 0 && isConfined === undefined) {
    const message = `no sessions found in ${places.join(" or ")}; name the agent's folder with --config-dir or --codex-dir`;
    throw codedError(message, "ENOENT");
  }
  const checked = reports.map(outcomeOf);
  const outcomes = options.dryRun ? checked : await repairEach(checked, settings);

  for (const failure of failures) printError(failure);
  for (const { files } of outcomes) for (const { error } of files) if (error) printError(error);
  if (options.json) printJson({ sessions: outcomes.map(toJson) });
  else if (options.signal.aborted) printInterrupted(outcomes, options);
  else await printOverview(outcomes, count, failures.length > 0, options);

  if (failures.length > 0 || outcomes.some(hasFailed)) return 2;
  return Number(outcomes.some(options.command === "check" ? isListed : isBeyondRepair));
}
