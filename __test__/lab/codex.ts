// Runs the real Codex clients, which scripts/offline.mts has installed and cut off from the network.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { machine, networkInterfaces } from "node:os";
import { basename, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { onTestFinished, vi } from "vitest";
import { put, scratch } from "../support/files";
import { startResponses } from "./responses";

if (!process.env.THREADMEND_CODEX || Object.keys(networkInterfaces()).some((name) => name !== "lo")) {
  throw new Error("Codex runs only without a network: npm run test:client");
}

const TRIPLE = `${machine()}-unknown-linux-musl`;

export const [OLD, NEW] = process.env.THREADMEND_CODEX.split(":").map((folder) => {
  const [old, current] = [`codex/vendor/${TRIPLE}/codex`, `codex-linux-${process.arch}/vendor/${TRIPLE}/bin`].map(
    (path) => join(folder, "node_modules/@openai", path, "codex"),
  );
  const isOld = existsSync(old);
  return { version: basename(folder), program: isOld ? old : current, model: isOld ? "gpt-5.2-codex" : "gpt-5.5" };
});

/**
 * Returns Codex's settings. Naming the provider OpenAI makes Codex behave as it does with OpenAI's servers. The
 * disabled features would only slow the tests down.
 */
const settings = (client, url, window?) => [
  `model="${client.model}"`,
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

function processOptions({ codexHome, cwd }) {
  const home = scratch();
  const env = { PATH: "/usr/bin:/bin", SHELL: "/bin/bash", TERM: "xterm-256color", MOCK_KEY: "dummy-key" };
  const folders = { HOME: home, TMPDIR: home, CODEX_HOME: codexHome };
  return { cwd, env: { ...env, ...folders }, timeout: 60_000, killSignal: "SIGKILL" as const };
}

/** Runs one turn of `codex exec`, and returns the requests that the client made. */
export async function exec({ codexHome, cwd, client = NEW }, args, api?) {
  const { url, requests } = await startResponses(api);
  const flags = settings(client, url, api?.window).flatMap((setting) => ["-c", setting]);
  const child = spawn(client.program, [...flags, "exec", "--skip-git-repo-check", ...args], {
    ...processOptions({ codexHome, cwd }),
    stdio: "ignore",
  });
  await once(child, "close");
  return requests;
}

/**
 * Writes a config.toml for the terminal UI, which uses its background daemon only if no setting is given as a flag. The
 * returned `converse` runs the UI with `args`, waits until the screen shows `awaited`, and types /exit.
 */
export async function terminalUi({ codexHome, cwd }, api, unloadSeconds) {
  const { url, requests } = await startResponses(api);
  const more = [
    `thread_unload_delay_secs=${unloadSeconds}`,
    "check_for_update_on_startup=false",
    `notice.model_migrations."${NEW.model}"="gpt-6-sol"`,
    `projects.${JSON.stringify(cwd)}.trust_level="trusted"`,
  ];
  put(join(codexHome, "config.toml"), [...settings(NEW, url), ...more].join("\n"));
  const folder = join(codexHome, "app-server-daemon");
  const pidIn = (name) => JSON.parse(readFileSync(join(folder, name), "utf8")).pid;
  const daemonPid = () => pidIn("daemon.pid");
  // The daemon and its updater outlive the UI that starts them.
  onTestFinished(() => {
    for (const name of readdirSync(folder)) if (name.endsWith(".pid")) process.kill(pidIn(name), "SIGKILL");
  });

  async function converse(args, awaited) {
    const command = `stty cols 120 rows 40; exec ${[NEW.program, ...args].map((word) => `'${word}'`).join(" ")}`;
    const child = spawn("script", ["-qfec", command, "/dev/null"], processOptions({ codexHome, cwd }));
    const closed = once(child, "close");
    let screen = "";
    child.stdout.setEncoding("utf8").on("data", (text) => {
      screen += stripVTControlCharacters(text);
      // The UI asks the terminal where the cursor is.
      if (text.includes("\u001b[6n")) child.stdin.write("\u001b[1;1R");
    });
    /** Waits until the screen shows `text`. Spaces are ignored, because the UI often moves the cursor instead. */
    async function see(text) {
      await vi
        .waitUntil(() => screen.replaceAll(" ", "").includes(text.replaceAll(" ", "")), 40_000)
        .catch(() => Promise.reject(new Error(screen)));
      screen = "";
    }
    await see(awaited);
    child.stdin.write("/exit");
    await see("exit Codex");
    child.stdin.write("\r");
    await closed;
  }
  return { requests, daemonPid, converse };
}
