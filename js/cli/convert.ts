// Runs `convert`, and prints what the copy lacks and how to resume it.
import { convertSession, describeOmitted } from "../index.js";
import { AGENT_NAMES } from "./agents.js";
import { unreadable } from "./markdown.js";
import { type Options, usageError } from "./options.js";
import { resumeCommand } from "./shell.js";
import { anyAgentsSession, titleOf, whereToLook } from "./target.js";
import { ago, oneLine, paint, print, printJson, titleLine, say } from "./terminal.js";

export async function convert(options: Options): Promise<number> {
  const { to, cwd, maxTokens, history, images, provider } = options;
  if (!to) throw usageError("convert needs --to claude or --to codex");
  if (provider !== undefined && to !== "codex") throw usageError("--provider goes with --to codex");
  const source = await anyAgentsSession(options, "newest-original");
  const converted = await convertSession(source, {
    ...whereToLook(options),
    to,
    cwd,
    maxTokens,
    history,
    images,
    provider,
    handover: !options.noHandover,
  });
  if (options.json) {
    printJson(converted);
    return 0;
  }
  const { sessionId, filePath, dropped, omitted } = converted;
  print(
    `${paint("green", "Converted")} ${AGENT_NAMES[source.format]} session ${oneLine(source.id)} to a new ${AGENT_NAMES[to]} session`,
  );
  if ("modifiedAt" in source) {
    print(titleLine(titleOf(source)));
    print(`  Last used: ${ago(source.modifiedAt)}`);
  }
  print(paint("dim", oneLine(filePath)));
  say(`Left out: ${describeOmitted(omitted)}`);
  if (unreadable(dropped)) say(`Could not be read: ${unreadable(dropped)}`);
  if (converted.provider) say(`Provider: ${oneLine(converted.provider)} (use --provider to choose another)`);
  print(`To resume: ${resumeCommand(to, { id: sessionId, filePath, cwd: converted.cwd })}`);
  return 0;
}
