import { convertSession, describeDropped, describeOmitted } from "../index.js";
import { AGENT_NAMES } from "./agents.js";
import { type Options, usageError } from "./options.js";
import { resumeCommand } from "./shell.js";
import { anyAgentsSession, whereToLook } from "./target.js";
import { oneLine, paint, print, printJson, wrap } from "./terminal.js";

export async function convert(options: Options): Promise<number> {
  const { to, cwd, maxTokens } = options;
  if (!to) throw usageError("convert needs --to claude or --to codex");
  const source = await anyAgentsSession(options);
  const converted = await convertSession(source.filePath, {
    ...whereToLook(options),
    to,
    sessionId: source.id,
    cwd,
    maxTokens,
  });
  if (options.json) {
    printJson(converted);
    return 0;
  }
  const { sessionId, filePath, dropped, omitted } = converted;
  print(
    `${paint("green", "Converted")} ${AGENT_NAMES[source.format]} session ${oneLine(source.id)} for ${AGENT_NAMES[to]}`,
  );
  print(paint("dim", oneLine(filePath)));
  print(wrap(`Left out: ${describeOmitted(omitted)}`));
  if (Object.values(dropped).some(Boolean)) print(wrap(`Dropped: ${describeDropped(dropped)}`));
  print(`To resume: ${resumeCommand(to, { id: sessionId, filePath, cwd: converted.cwd })}`);
  return 0;
}
