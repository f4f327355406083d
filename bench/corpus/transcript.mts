// Generates seeded Claude Code transcripts, with the mix of records and the sizes that public sessions have.
import { Author, type Corpus, CorpusFile, seeded } from "./author.mjs";

export interface TranscriptCorpus extends Corpus {
  /** A coding session, or one with a screenshot on every third turn. */
  kind: "text" | "images";
}

interface ToolUse {
  name: string;
  input: object;
  content: unknown;
  /** The client keeps a second copy of each result, for display. */
  toolUseResult: object;
}

function screenshot(author: Author, turn: number, type: string): ToolUse {
  const data = author.screenshot();
  const content = [{ type: "image", source: { type: "base64", data, media_type: type } }];
  const toolUseResult = { type: "image", file: { base64: data, type } };
  return { name: "Read", input: { file_path: `/srv/demo/shot-${turn}.png` }, content, toolUseResult };
}

function read(author: Author): ToolUse {
  const [filePath, lines] = [author.file(), author.code(author.size(60, 125))];
  // Older clients put an arrow after each line's number, and newer ones a tab.
  const gutter = author.chance(0.6) ? "→" : "\t";
  const content = lines.map((line, index) => String(index + 1).padStart(6) + gutter + line).join("\n");
  const toolUseResult = { type: "text", file: { filePath, content: lines.join("\n"), numLines: lines.length } };
  return { name: "Read", input: { file_path: filePath }, content, toolUseResult };
}

function edit(author: Author): ToolUse {
  const { file, size } = author;
  const [filePath, lengths] = [file(), [size(6, 12), size(12, 28), size(140, 250)]];
  const [oldString, newString, originalFile] = lengths.map((lines) => author.code(lines).join("\n"));
  const structuredPatch = [{ oldStart: 3, oldLines: 7, newStart: 3, newLines: 11, lines: author.code(size(14, 25)) }];
  return {
    name: "Edit",
    input: { replace_all: false, file_path: filePath, old_string: oldString, new_string: newString },
    content: `The file ${filePath} has been updated successfully.`,
    toolUseResult: { filePath, oldString, newString, originalFile, structuredPatch, userModified: false },
  };
}

function bash({ prose, size, word }: Author): ToolUse {
  const stdout = Array.from({ length: size(6, 20) }, () => prose(8, 0.015)).join("\n");
  return {
    name: "Bash",
    input: { command: `npm test -- ${word()} 2>&1 | grep "${word()}"`, description: prose(5) },
    content: stdout,
    toolUseResult: { stdout, stderr: "", interrupted: false, isImage: false },
  };
}

class Transcript {
  readonly #session: object;
  #parentUuid: string | null = null;

  constructor(
    readonly file: CorpusFile,
    readonly author: Author,
  ) {
    const where = { userType: "external", cwd: "/srv/demo/widgets", sessionId: author.uuid() };
    this.#session = { ...where, version: "2.1.250", gitBranch: "main", slug: "quiet-weaving-garden" };
  }

  add(type: string, fields: object): void {
    const [uuid, timestamp] = [this.author.uuid(), this.author.now()];
    const links = { parentUuid: this.#parentUuid, isSidechain: false };
    this.file.write({ ...links, type, ...fields, uuid, timestamp, ...this.#session });
    this.#parentUuid = uuid;
  }

  reply(id: string, block: object, stop: string | null = null): void {
    const { below, hex } = this.author;
    const usage = {
      input_tokens: below(99),
      cache_creation_input_tokens: below(9999),
      cache_read_input_tokens: below(99999),
      cache_creation: { ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: below(9999) },
      output_tokens: below(999),
      server_tool_use: { web_search_requests: 0, web_fetch_requests: 0 },
      service_tier: "standard",
      inference_geo: "not_available",
    };
    const head = { model: "claude-sonnet-4-5", id, type: "message", role: "assistant" };
    const message = { ...head, content: [block], stop_reason: stop, stop_sequence: null, usage };
    this.add("assistant", { message, requestId: `req_${hex(24)}` });
  }

  prompt(): void {
    const { file, hex, now, prose, size, uuid } = this.author;
    const backup = (): [string, object] => [file(), { backupFileName: `${hex(16)}@v1`, version: 1, backupTime: now() }];
    const trackedFileBackups = Object.fromEntries(Array.from({ length: size(3, 5) }, backup));
    this.file.write({ type: "file-history-snapshot", messageId: uuid(), snapshot: { trackedFileBackups } });
    this.add("user", { message: { role: "user", content: prose(size(20, 180), 0.2) }, permissionMode: "default" });
  }

  toolTurn({ name, input, content, toolUseResult }: ToolUse): void {
    const { base64, chance, hex, prose, size } = this.author;
    const [id, call] = [`msg_${hex(24)}`, `toolu_${hex(24)}`];
    if (chance(0.27))
      this.reply(id, { type: "thinking", thinking: prose(size(25, 90), 0.01), signature: base64(size(1100, 2700)) });
    if (chance(0.32)) this.reply(id, { type: "text", text: prose(size(15, 25), 0.2) });
    this.reply(id, { type: "tool_use", id: call, name, input, caller: { type: "direct" } }, "tool_use");
    this.progress(call);
    const message = { role: "user", content: [{ tool_use_id: call, type: "tool_result", content }] };
    this.add("user", { message, toolUseResult, sourceToolAssistantUUID: this.#parentUuid });
    if (chance(0.15)) this.add("attachment", { attachment: { type: "task_reminder", content: [], itemCount: 0 } });
    if (chance(0.35)) this.file.write({ type: "permission-mode", permissionMode: "default" });
  }

  progress(call: string): void {
    const { chance, size } = this.author;
    const add = (data: object): void => this.add("progress", { data, toolUseID: call, parentToolUseID: call });
    if (chance(0.31)) add({ type: "hook_progress", hookEvent: "PreToolUse", command: "npm run lint" });
    if (chance(0.04)) add({ type: "bash_progress", fullOutput: this.author.code(size(50, 75)).join("\n") });
    if (chance(0.07)) {
      const content = [{ tool_use_id: call, type: "tool_result", content: read(this.author).content }];
      add({ type: "agent_progress", message: { type: "user", message: { role: "user", content } } });
    }
  }

  answer(): void {
    const { hex, prose, size } = this.author;
    this.reply(`msg_${hex(24)}`, { type: "text", text: prose(size(60, 120), 0.4) }, "end_turn");
    this.add("system", { subtype: "stop_hook_summary", hookCount: 1, hookErrors: [], level: "suggestion" });
  }
}

/** Writes a transcript. The bad image is a PNG that is labelled as a JPEG. */
export function writeTranscript(path: string, corpus: TranscriptCorpus): void {
  const [file, author] = [new CorpusFile(path, corpus), new Author(seeded(corpus.seed ?? 1))];
  const transcript = new Transcript(file, author);
  for (let turn = 0; !file.isFull; turn++) {
    if (turn % 10 === 0) {
      if (turn > 0) transcript.answer();
      transcript.prompt();
    }
    if (file.takePoison()) transcript.toolTurn(screenshot(author, turn, "image/jpeg"));
    else if (corpus.kind === "images" && turn % 3 === 0) transcript.toolTurn(screenshot(author, turn, "image/png"));
    else transcript.toolTurn((author.chance(0.52) ? bash : author.chance(0.58) ? read : edit)(author));
  }
  transcript.answer();
  file.close();
}
