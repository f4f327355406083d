// Times threadmend and a baseline alternately, so that machine load affects both alike, and prints Markdown table rows.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";

const ROUNDS = 7;

export const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN;
export const figure = (value: number): string =>
  Number(value.toPrecision(value < 10 ? 2 : 3)).toLocaleString("en", { maximumFractionDigits: 4 });
export const row = (...cells: string[]): void => console.log(`| ${cells.join(" | ")} |`);

export async function time(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Prints a row that compares `ours` with `theirs`. `prepare` runs before each of them, and is not timed. */
export async function compare<Input>(
  name: string,
  ours: (input: Input) => unknown,
  theirs: (input: Input) => unknown,
  prepare?: () => Input | Promise<Input>,
): Promise<void> {
  const timed = async (work: (input: Input) => unknown): Promise<number> => {
    const input = (await prepare?.()) as Input;
    return time(() => work(input));
  };
  const pairs: [number, number][] = [];
  for (let round = 0; round < ROUNDS; round++) pairs.push([await timed(ours), await timed(theirs)]);
  const times = ([0, 1] as const).map((side) => `${figure(median(pairs.map((pair) => pair[side])))} ms`);
  row(name, ...times, `${figure(median(pairs.map(([a, b]) => b / a)))}×`);
}

export async function longestStall(name: string, work: () => unknown): Promise<void> {
  const stalls = [];
  for (let round = 0; round < ROUNDS; round++) {
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    await sleep(5);
    await work();
    await sleep(5);
    delay.disable();
    stalls.push(delay.max / 1e6);
  }
  row(`${name}: longest event-loop stall`, `${figure(median(stalls))} ms`, "", "");
}
