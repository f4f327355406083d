// Repairs a copy of a session in which Claude Code 2.1.42 read an error page that was named like an image.
import { spawnSync } from "node:child_process";
import { cpSync, rmSync } from "node:fs";

const configDir = "target/demo";
rmSync(configDir, { recursive: true, force: true });
cpSync("examples/bricked", configDir, { recursive: true });

const args = ["repair", "--all", "--config-dir", configDir];
console.log(`\n$ npx threadmend ${args.join(" ")}\n`);
// The advice that it prints then starts with npx too.
const env = { ...process.env, npm_command: "exec", CODEX_HOME: undefined };
process.exitCode = spawnSync(process.execPath, ["dist/cli.js", ...args], { stdio: "inherit", env }).status ?? 1;
