// Runs an exported function in a child process, so that it can be measured, limited or killed.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";

const RUNNER = `const [url, name, json] = process.argv.slice(1);
import(url).then((module) => module[name](...JSON.parse(json))).then((result) => console.log(JSON.stringify(result ?? null)));`;

/** `url` is the module that exports `work`. `wrapper` is a command that runs the rest of its arguments. */
export function start<Args extends unknown[]>(
  url: string,
  work: (...args: Args) => unknown,
  args: Args,
  wrapper: string[] = [],
): ChildProcess {
  const [command = "", ...rest] = [
    ...wrapper,
    process.execPath,
    "--expose-gc",
    "-e",
    RUNNER,
    url,
    work.name,
    JSON.stringify(args),
  ];
  return spawn(command, rest, { stdio: ["pipe", "pipe", "inherit"] });
}

export async function resultOf<Result>(child: ChildProcess): Promise<Result> {
  const [output, [status, signal]] = await Promise.all([child.stdout ? text(child.stdout) : "", once(child, "exit")]);
  if (status !== 0) throw new Error(`a child process ended with ${signal ?? status}`);
  return JSON.parse(output);
}

export function inChild<Args extends unknown[], Result>(
  url: string,
  work: (...args: Args) => Result,
  args: Args,
  wrapper?: string[],
): Promise<Awaited<Result>> {
  return resultOf(start(url, work, args, wrapper));
}

/** Returns this process's peak memory in MB. Linux needs /proc, because there `maxRSS` starts at the parent's value. */
export function peakMemory(): number {
  if (process.platform !== "linux") return process.resourceUsage().maxRSS / 1024;
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]) / 1024;
}
