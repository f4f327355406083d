import type { AgentFormat } from "../../index.js";

export const AGENT_NAMES: Record<AgentFormat, string> = {
  claude: "Claude Code",
  codex: "Codex",
  cursor: "Cursor",
  pi: "pi",
  gemini: "Gemini CLI",
  copilot: "Copilot CLI",
  opencode: "opencode",
};
