// Runs the real Claude Code client, which scripts/offline.mts has installed and cut off from the network.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { basename, dirname, join } from "node:path";
import { scratch } from "../support/files";
import { startMock } from "./mock";

if (!process.env.THREADMEND_CLIENTS || Object.keys(networkInterfaces()).some((name) => name !== "lo")) {
  throw new Error("these tests run only without a network: npm run test:client");
}

export const CLIENTS = process.env.THREADMEND_CLIENTS.split(":").map((folder) => {
  const [script, binary] = ["claude-code/cli.js", `claude-code-linux-${process.arch}/claude`].map((path) =>
    join(folder, "node_modules/@anthropic-ai", path),
  );
  return { version: basename(folder), command: existsSync(script) ? [process.execPath, script] : [binary] };
});

export const MODEL = "claude-sonnet-4-5";

export function environment(configDir, url) {
  const home = scratch();
  return {
    PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
    SHELL: "/bin/bash",
    HOME: home,
    TMPDIR: home,
    CLAUDE_CODE_TMPDIR: home,
    CLAUDE_CONFIG_DIR: configDir,
    ANTHROPIC_API_KEY: "dummy-key",
    ANTHROPIC_BASE_URL: url,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_MAX_RETRIES: "2",
  };
}

/** Runs one turn, and returns the requests that the client made. */
export async function converse({ command: [program, ...script] }, { configDir, cwd, allowed = ["Read"] }, args, api?) {
  const { url, requests } = await startMock(api);
  const permissions = allowed.flatMap((tool) => ["--allowedTools", tool]);
  const child = spawn(program, [...script, ...permissions, "--model", MODEL, "-p", ...args], {
    cwd,
    env: environment(configDir, url),
    stdio: "ignore",
    timeout: 60_000,
    killSignal: "SIGKILL",
  });
  await once(child, "close");
  return requests;
}
