// Runs the real Codex client, as scripts/offline.mts has installed and confined it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { machine, networkInterfaces } from "node:os";
import { join } from "node:path";
import { scratch } from "../support/files";
import { startResponses } from "./responses";

if (!process.env.THREADMEND_CODEX || Object.keys(networkInterfaces()).some((name) => name !== "lo")) {
  throw new Error("Codex runs only without a network: npm run test:client");
}

const PROGRAM = join(
  process.env.THREADMEND_CODEX,
  `node_modules/@openai/codex-linux-${process.arch}/vendor/${machine()}-unknown-linux-musl/bin/codex`,
);

/** A provider named OpenAI makes it behave as it does with OpenAI's servers. What is turned off only costs time. */
const settings = (url, window) => [
  'model="gpt-5.5"',
  'model_provider="mock"',
  `model_providers.mock={name="OpenAI",base_url="${url}",env_key="MOCK_KEY",wire_api="responses",request_max_retries=0,stream_max_retries=0}`,
  'sandbox_mode="read-only"',
  ...(window ? [`model_context_window=${window}`] : []),
  ...[
    "analytics.enabled",
    "features.plugins",
    "features.shell_snapshot",
    "features.remote_models",
    "skills.bundled.enabled",
  ].map((name) => `${name}=false`),
];

/** One turn of `codex exec`. Returns the requests that the client made. */
export async function exec({ codexHome, cwd }, args, api?) {
  const [{ url, requests }, home] = [await startResponses(api), scratch()];
  const flags = settings(url, api?.window).flatMap((setting) => ["-c", setting]);
  const child = spawn(PROGRAM, [...flags, "exec", "--skip-git-repo-check", ...args], {
    cwd,
    env: {
      PATH: "/usr/bin:/bin",
      SHELL: "/bin/bash",
      HOME: home,
      TMPDIR: home,
      CODEX_HOME: codexHome,
      MOCK_KEY: "dummy-key",
    },
    stdio: "ignore",
    timeout: 60_000,
    killSignal: "SIGKILL",
  });
  await once(child, "close");
  return requests;
}
