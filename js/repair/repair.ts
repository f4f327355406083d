import type { CallOptions, RepairOptions, RepairResult, UndoResult } from "../../index.js";
import * as check from "../arguments.js";
import { Call } from "../call.js";
import { limitsOf, refuseRestraints, skipOf } from "./options.js";

export async function repairTranscript(filePath: string, options: RepairOptions = {}): Promise<RepairResult> {
  return repairInRun(Date.now(), filePath, options);
}

export async function repairInRun(run: number, filePath: string, options: RepairOptions): Promise<RepairResult> {
  const force = check.flag(check.object(options, "options").force, "force");
  const call = new Call("repair", {
    path: check.path(filePath, "filePath"),
    options: {
      mode: "full",
      limits: limitsOf(options.limits),
      skip: skipOf(options.skip),
      dryRun: check.flag(options.dryRun, "dryRun"),
      withoutJournal: check.flag(options.undo, "undo") === false,
      allowLive: force,
      stubHugeImages: force,
      run,
    },
  });
  const { changed, findings } = await call.run(check.callOptions(options));
  return { filePath, changed, findings };
}

export async function undoRepair(filePath: string, options: CallOptions = {}): Promise<UndoResult> {
  refuseRestraints(check.object(options, "options"), "dryRun");
  const call = new Call("undo", { path: check.path(filePath, "filePath") });
  return { filePath, ...(await call.run(check.callOptions(options))) };
}
