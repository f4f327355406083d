// Keeps tests, trials and benchmarks out of the user's real home folder. Even a repair of a file elsewhere looks there,
// to find a client that has the file open.
const AGENT_VARIABLE = /^(CLAUDE_CONFIG_DIR|(CODEX|COPILOT|GEMINI_CLI|XDG_DATA)_HOME|PI_CODING_AGENT_\w+|OPENCODE_DB)$/;

/** Makes `folder` the home folder of this process and its children, and clears the agents' variables. */
export function useAsHome(folder: string): void {
  process.env.HOME = process.env.USERPROFILE = folder;
  for (const name of Object.keys(process.env)) if (AGENT_VARIABLE.test(name)) delete process.env[name];
}
