// What to type next, after `check` and `repair`.
import { findSession, listSessions } from "../index.js";
import { type Options, ruleFlags } from "./options.js";
import { findingsOf, type SessionReport } from "./report.js";
import { homeAround, ownCommand, resumeCommand } from "./shell.js";
import { print, wrap } from "./terminal.js";

/** How to name the session in a command: by its id if that means this file and no other, or else by its path. */
async function nameOf({ sessionId, files }: SessionReport, { claudeDir, codexDir }: Options): Promise<string> {
  const filePath = files[0]?.filePath ?? sessionId;
  const namesakes = (await listSessions({ claudeDir, codexDir, unopened: true })).filter(({ id }) => id === sessionId);
  return namesakes.length === 1 && namesakes[0]?.filePath === filePath ? sessionId : filePath;
}

async function printResume({ format = "claude", sessionId, files }: SessionReport): Promise<void> {
  const filePath = files[0]?.filePath ?? "";
  // If the working directory is unknown, the command still works when it is run from there.
  const { cwd } = await findSession(filePath).catch(() => ({ cwd: undefined }));
  print(`To resume: ${resumeCommand(format, { id: sessionId, filePath, cwd })}`);
}

function printWaysOut(session: SessionReport, name: string, options: Options): void {
  const { format = "claude", files } = session;
  const home = homeAround(format, files[0]?.filePath ?? "");
  const folders = {
    ...options,
    ...(name === files[0]?.filePath && home && { [`${format}Dir`]: options[`${format}Dir`] ?? home }),
  };
  if (findingsOf(session).length > 0)
    print(wrap("The other findings may have caused that error. If it outlasts their repair, there are other ways on."));
  print(`To go on in a clean copy: ${ownCommand(["convert", name, "--to", format], folders)}`);
  print(wrap("Or rewind to before the turn that failed, or update the client."));
}

export async function printNextSteps(sessions: SessionReport[], options: Options): Promise<void> {
  const [session, ...others] = sessions.filter((candidate) => findingsOf(candidate).length > 0);
  if (session && options.dryRun) {
    const target = options.all ? "--all" : await nameOf(session, options);
    print(`To repair: ${ownCommand(["repair", target, ...ruleFlags(options)], options)}`);
  } else if (session && others.length > 0) {
    const formats = new Set([session, ...others].map(({ format }) => format));
    if (formats.has("claude")) print("To resume: claude --resume <id>   (in the session's folder)");
    if (formats.has("codex")) print("To resume: codex resume <id>");
    print(`To undo:   ${ownCommand(["undo"], options)} <id>`);
  } else if (session) {
    await printResume(session);
    print(`To undo:   ${ownCommand(["undo", await nameOf(session, options)], options)}`);
  }
  const [stuck, ...alsoStuck] = sessions.filter(({ unresolved }) => unresolved);
  if (stuck && alsoStuck.length === 0) printWaysOut(stuck, await nameOf(stuck, options), options);
  else if (stuck) print(`To go on in a clean copy: ${ownCommand(["convert"], options)} <id> --to <claude|codex>`);
}
