// Keeps tests, trials and benchmarks out of the home folder of the person who runs them. Even a repair of a file that
// is elsewhere looks there, for a client that has the file open.
const AGENT_VARIABLE = /^(CLAUDE_CONFIG_DIR|(CODEX|COPILOT|GEMINI_CLI|XDG_DATA)_HOME|PI_CODING_AGENT_\w+|OPENCODE_DB)$/;

/** Holds for this process and those that it starts. */
export function useAsHome(folder: string): void {
  process.env.HOME = process.env.USERPROFILE = folder;
  for (const name of Object.keys(process.env)) if (AGENT_VARIABLE.test(name)) delete process.env[name];
}
