// The scrub's contract: it runs before every resume, so trouble with a file is logged and never rejects.
import type { CallOptions, ScrubTranscriptOptions, ScrubTranscriptResult } from "../../index.js";
import * as check from "../arguments.js";
import { Call, type CodedError, tell } from "../call.js";
import type { NativeRepairOptions, Operations } from "../native.js";
import { limitsOf, refuseRestraints } from "./options.js";

async function orWarn<Op extends keyof Operations>(
  call: Call<Op>,
  options: CallOptions,
): Promise<Operations[Op][1] | null> {
  try {
    return await call.run(options);
  } catch (error) {
    options.signal?.throwIfAborted();
    const { code, message, path } = error as CodedError;
    tell(options.log, "warn", `transcript left as it was (${code}): ${message}`, { code, filePath: path });
    return null;
  }
}

function locate(configDir: string, sessionId: string, options: CallOptions): Promise<string | null> {
  const args = { configDir: check.string(configDir, "configDir"), sessionId: check.string(sessionId, "sessionId") };
  return orWarn(new Call("locate", args), options);
}

export async function locateTranscriptPath(
  configDir: string,
  sessionId: string,
  timeoutMs?: number,
): Promise<string | null> {
  return locate(configDir, sessionId, check.callOptions({ timeoutMs }));
}

export async function scrubPoisonedTranscript(opts: ScrubTranscriptOptions): Promise<ScrubTranscriptResult> {
  const { configDir, sessionId } = check.object(opts, "options");
  refuseRestraints(opts, "dryRun", "skip");
  const callOptions = check.callOptions(opts);
  const thorough = check.flag(opts.thorough, "thorough");
  const options: NativeRepairOptions = {
    mode: thorough ? "full" : "scrub",
    limits: limitsOf(opts.limits),
    withoutJournal: check.flag(opts.undo, "undo") === false,
    allowLive: true,
    // The plain scrub does as much to a picture that is too large.
    stubHugeImages: true,
    run: Date.now(),
    configDir,
  };

  const filePath = await locate(configDir, sessionId, callOptions);
  const result: ScrubTranscriptResult = { filePath, corrected: 0, stubbed: 0, cacheStripped: 0, changed: false };
  if (thorough) result.findings = [];
  if (filePath === null) return result;

  const subagents = thorough ? await orWarn(new Call("subagents", { sessions: [filePath] }), callOptions) : null;
  for (const path of [filePath, ...(subagents?.[0] ?? [])]) {
    const report = await orWarn(new Call("repair", { path, options }), callOptions);
    if (!report?.changed) continue;
    result.changed = true;
    result.corrected += report.counts.corrected;
    result.stubbed += report.counts.stubbed;
    result.cacheStripped += report.counts.cacheStripped;
    for (const finding of report.findings)
      result.findings?.push(path === filePath ? finding : { ...finding, filePath: path });
  }
  return result;
}
