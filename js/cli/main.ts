#!/usr/bin/env node
// Starts the `threadmend` command. It exits with 0 if the session works or was repaired, 1 if the session needs
// attention, and 2 on an error.
import { helpFor } from "./help.js";
import { parseCommandLine } from "./options.js";
import { printError, printJson } from "./terminal.js";

const INTERRUPTED = 130;
const argv = process.argv.slice(2);
const interruption = new AbortController();

async function main(): Promise<number> {
  const { command, options } = parseCommandLine(argv, interruption.signal);
  if (options.version) {
    const { version } = require("threadmend/package.json") as { version: string };
    if (options.json) printJson({ version });
    else console.log(version);
    return 0;
  }
  if (options.help || !command) {
    console.log(helpFor(command));
    return 0;
  }
  // The commands are loaded only now, so that --help works, and a missing addon is reported like any other error.
  const { RUNNERS } = await import("./commands.js");
  return RUNNERS[command](options);
}

process.on("SIGINT", () => {
  if (interruption.signal.aborted) process.exit(INTERRUPTED);
  interruption.abort();
});

for (const stream of [process.stdout, process.stderr]) {
  // A closed pipe, as after `| head`, must neither cut a repair short nor change the exit status.
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code === "EPIPE") return;
    if (stream === process.stdout) printError(error);
    process.exit(2);
  });
}

main().then(
  (status) => {
    process.exitCode = interruption.signal.aborted ? INTERRUPTED : status;
  },
  (error: NodeJS.ErrnoException) => {
    process.exitCode = interruption.signal.aborted ? INTERRUPTED : 2;
    if (interruption.signal.aborted) return;
    if (argv.includes("--json")) printJson({ error: { code: error.code, message: error.message } });
    printError(
      error.code === "ERR_NO_SESSION"
        ? { message: `${error.message}; run \`threadmend list\` to see all sessions` }
        : error,
    );
  },
);
