// Gives each agent's name as it is printed, such as "Claude Code".
import type { AgentFormat } from "../../index.js";
import { AGENTS } from "../formats.js";

const TITLES = AGENTS.map(({ format, title }) => [format, title]);

export const AGENT_NAMES = Object.fromEntries(TITLES) as Record<AgentFormat, string>;
