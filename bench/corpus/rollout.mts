// Generates seeded Codex rollouts, with the mix of records and the sizes that public sessions have.
import { Author, type Corpus, CorpusFile, seeded } from "./author.mjs";

const CWD = "/srv/demo/widgets";

class Rollout {
  #turnId = "";

  constructor(
    readonly file: CorpusFile,
    readonly author: Author,
  ) {}

  add = (type: string, payload: object): void => this.file.write({ timestamp: this.author.now(), type, payload });
  item = (type: string, fields: object): void => this.add("response_item", { type, ...fields });
  event = (type: string, fields: object): void => this.add("event_msg", { type, ...fields });

  header(id: string): void {
    const { now, prose } = this.author;
    const client = { originator: "codex_cli_rs", cli_version: "0.139.0", source: "cli", model_provider: "openai" };
    this.add("session_meta", {
      id,
      timestamp: now(),
      cwd: CWD,
      ...client,
      base_instructions: { text: prose(1900, 1) },
    });
    this.item("message", { role: "developer", content: [{ type: "input_text", text: prose(1000) }] });
  }

  prompt(imageUrls: string[] = []): void {
    const { prose, size, uuid } = this.author;
    const text = prose(size(20, 55), 0.1);
    this.#turnId = uuid();
    this.event("task_started", { turn_id: this.#turnId, model_context_window: 258_400 });
    this.add("turn_context", {
      turn_id: this.#turnId,
      cwd: CWD,
      approval_policy: "on-request",
      sandbox_policy: { type: "workspace-write", network_access: false },
      model: "gpt-5.5",
      summary: "auto",
      user_instructions: prose(280),
    });
    const images = imageUrls.map((url) => ({ type: "input_image", image_url: url }));
    this.item("message", { role: "user", content: [{ type: "input_text", text }, ...images] });
    this.event("user_message", { message: text, images: [], local_images: [], text_elements: [] });
  }

  say(text: string, phase: string): void {
    this.event("agent_message", { message: text, phase, memory_citation: null });
    this.item("message", { role: "assistant", content: [{ type: "output_text", text }], phase });
  }

  command(call_id: string): void {
    const { chance, file, hex, size } = this.author;
    const [cmd, output] = [`sed -n '1,260p' ${file()}`, this.author.code(size(24, 105)).join("\n")];
    const input = JSON.stringify({ cmd, workdir: CWD, yield_time_ms: 1000, max_output_tokens: 6000 });
    this.item("function_call", { name: "exec_command", arguments: input, call_id });
    if (chance(0.38)) {
      const run = { call_id, turn_id: this.#turnId, command: ["/bin/zsh", "-lc", cmd], cwd: CWD };
      const end = { exit_code: 0, duration: { secs: 0, nanos: 153_625_583 }, status: "completed" };
      this.event("exec_command_end", { ...run, aggregated_output: output.slice(0, 12_000), ...end });
    }
    const head = `Chunk ID: ${hex(6)}\nWall time: 0.0512 seconds\nProcess exited with code 0\nOutput:\n`;
    this.item("function_call_output", { call_id, output: head + output });
  }

  patch(call_id: string): void {
    const path = this.author.file();
    const diff = `@@\n+${this.author.code(this.author.size(28, 60)).join("\n+")}`;
    const input = `*** Begin Patch\n*** Update File: ${path}\n${diff}\n*** End Patch`;
    const output = `Success. Updated the following files:\nM ${path}\n`;
    this.item("custom_tool_call", { status: "completed", call_id, name: "apply_patch", input });
    const changes = { [path]: { type: "update", unified_diff: diff, move_path: null } };
    this.event("patch_apply_end", { call_id, stdout: output, stderr: "", success: true, changes });
    this.item("custom_tool_call_output", { call_id, output: JSON.stringify({ output, metadata: { exit_code: 0 } }) });
  }

  toolTurn(): void {
    const { base64, below, chance, hex, prose, size } = this.author;
    if (chance(0.5))
      this.item("reasoning", { summary: [], content: null, encrypted_content: `gAAAAA${base64(size(700, 900))}` });
    if (chance(0.28)) this.say(prose(size(30, 40), 0.9), "commentary");
    if (chance(0.88)) this.command(`call_${hex(24)}`);
    else this.patch(`call_${hex(24)}`);
    if (!chance(0.78)) return;
    const counts = ["input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens", "total_tokens"];
    const usage = (): object => Object.fromEntries(counts.map((name) => [name, below(99_999)]));
    const limit = { used_percent: below(100), window_minutes: 300, resets_at: 1_781_813_735 };
    this.event("token_count", {
      info: { total_token_usage: usage(), last_token_usage: usage(), model_context_window: 258_400 },
      rate_limits: { limit_id: "codex", primary: limit, secondary: limit },
    });
  }

  answer(): void {
    const text = this.author.prose(this.author.size(180, 250), 0.65);
    this.say(text, "final_answer");
    this.event("task_complete", { turn_id: this.#turnId, last_agent_message: text });
  }
}

/** Writes a rollout. The thread id comes from the file name, if it has one. The bad image is a truncated PNG. */
export function writeRollout(path: string, corpus: Corpus): void {
  const [file, author] = [new CorpusFile(path, corpus), new Author(seeded(corpus.seed ?? 1))];
  const rollout = new Rollout(file, author);
  rollout.header(/([\da-f-]{36})\.jsonl$/.exec(path)?.[1] ?? author.uuid());
  rollout.prompt();
  for (let turn = 1; turn === 1 || !file.isFull; turn++) {
    const isPoisoned = file.takePoison();
    if (isPoisoned || turn % 13 === 0) {
      rollout.answer();
      rollout.prompt(isPoisoned ? [`data:image/png;base64,${author.screenshot().slice(0, 100_000)}`] : []);
    }
    rollout.toolTurn();
  }
  rollout.answer();
  file.close();
}
