// Generates seeded transcripts with every shape that affects what a client sends. Each block has a marker such as
// `@12@`.
import { createHash } from "node:crypto";

export const SESSION = "0d1ffe2e-0000-4000-8000-000000000000";

/** Each transcript uses about a third of these shapes, so that the others do not hide a rare combination. */
const SHAPES = [
  "parallel calls",
  "progress",
  "notes",
  "attachments",
  "queued prompts",
  "local commands",
  "records inside a reply",
  "server tools",
  "virtual records",
  "blank replies",
  "failed turns",
  "rewinds",
  "rewinds to the start",
  "compactions",
  "late writes",
  "repeats",
  "sidechains",
] as const;

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAABAAAAAQCAIAAACQkWg2AAAAGUlEQVR4nGM8ISfHQApgIkn1qIZRDUNKAwBPHwEkcYw1mAAAAABJRU5ErkJggg==";
const text = (words) => ({ type: "text", text: words });
const hook = (type, hookEvent, more) => ({ type, hookName: hookEvent, hookEvent, toolUseID: "hook", ...more });
const file = (name, content) => ({ type: "file", filename: `/srv/${name}`, displayPath: name, content });

const ATTACHMENTS = [
  (mark) =>
    file("a.txt", {
      type: "text",
      file: { filePath: "/srv/a.txt", content: mark, numLines: 1, startLine: 1, totalLines: 1 },
    }),
  (mark) => file(`${mark}.png`, { type: "image", file: { base64: PIXEL, type: "image/png", originalSize: 82 } }),
  (mark) => ({ type: "directory", path: "/srv", displayPath: "srv", content: mark }),
  (mark) => ({ type: "edited_text_file", filename: "/srv/a.txt", snippet: mark }),
  (mark) => ({ type: "compact_file_reference", filename: `/srv/${mark}`, displayPath: mark }),
  (mark) => ({
    type: "selected_lines_in_ide",
    ideName: "IDE",
    filename: "/srv/a",
    lineStart: 1,
    lineEnd: 1,
    content: mark,
  }),
  (mark) => ({ type: "opened_file_in_ide", filename: `/srv/${mark}` }),
  (mark) => ({
    type: "nested_memory",
    path: "/srv/CLAUDE.md",
    content: { path: "/srv/CLAUDE.md", type: "Project", content: mark },
  }),
  (mark) => ({ type: "todo_reminder", itemCount: 1, content: [{ content: mark, status: "pending", activeForm: "x" }] }),
  (mark) => ({ type: "skill_listing", content: mark, skillCount: 1, isInitial: false }),
  (mark) => ({ type: "plan_file_reference", planFilePath: "/srv/plan.md", planContent: mark }),
  (mark) => ({ type: "date_change", newDate: mark }),
  (mark) => hook("hook_additional_context", "PostToolUse", { content: [mark] }),
  (mark) => hook("hook_blocking_error", "PostToolUse", { blockingError: { blockingError: mark, command: "x" } }),
  (mark) => hook("hook_success", "UserPromptSubmit", { content: mark }),
  (mark) => hook("hook_success", "PostToolUse", { content: mark }),
  (mark) => hook("hook_non_blocking_error", "PostToolUse", { stderr: mark, stdout: "", exitCode: 1 }),
  (mark) => hook("hook_system_message", "Stop", { content: mark }),
  (mark) => ({ type: "command_permissions", allowedTools: [mark] }),
  (mark) => ({ type: "a_kind_to_come", content: mark }),
];

const NOTES = [
  { subtype: "turn_duration", durationMs: 9 },
  { subtype: "stop_hook_summary", hookCount: 1, hookInfos: [], hookErrors: [], level: "suggestion" },
  { subtype: "api_error", level: "error", error: { status: 429 }, retryAttempt: 1 },
  { subtype: "informational", level: "info", content: "A note." },
];

class Writer {
  records = [];
  shapes: Set<string>;
  private draws = 0;
  private serial = 0;
  /** The parent of the next record. */
  private leaf = null;
  /** The leaf before each prompt that a rewind can go back to. */
  private turnStarts = [];
  private isNew: boolean;
  private seed: number;

  constructor(seed: number) {
    this.seed = seed;
    this.isNew = this.chance(0.5);
    this.shapes = new Set(SHAPES.filter(() => this.chance(0.35)));
    for (let turns = 2 + this.below(4); turns > 0; turns--) {
      this.turn();
      if (turns > 1) this.betweenTurns();
    }
    this.ending();
  }

  private below = (limit) => createHash("sha1").update(`${this.seed} ${this.draws++}`).digest().readUInt32BE() % limit;
  private chance = (odds) => this.below(1000) < odds * 1000;
  private pick = (choices) => choices[this.below(choices.length)];
  private maybe = (shape: (typeof SHAPES)[number], odds) => this.shapes.has(shape) && this.chance(odds);
  private mark = () => `@${++this.serial}@`;

  private add(record, parent = this.leaf) {
    const serial = ++this.serial;
    this.leaf = {
      parentUuid: parent?.uuid ?? null,
      isSidechain: false,
      ...record,
      uuid: `00000000-0000-4000-8000-${String(serial).padStart(12, "0")}`,
      timestamp: new Date(Date.UTC(2026, 0, 1) + serial * 1000).toISOString(),
      userType: "external",
      cwd: "/srv",
      sessionId: SESSION,
      version: this.isNew ? "2.1.358" : "2.1.112",
    };
    this.records.push(this.leaf);
    return this.leaf;
  }

  /** Writes records on a side branch, which the conversation does not continue from. */
  private aside(write) {
    const { leaf } = this;
    const written = write();
    this.leaf = leaf;
    return written;
  }

  private user = (content, more?, parent?) =>
    this.add({ type: "user", message: { role: "user", content }, ...more }, parent);
  private attach = (attachment) => this.add({ type: "attachment", attachment });
  private attachment = () => this.attach(this.pick(ATTACHMENTS)(this.mark()));
  private note = (parent?) => this.add({ type: "system", ...this.pick(NOTES) }, parent);
  private reminder = () => this.user(`<system-reminder>${this.mark()}</system-reminder>`, { isMeta: true });

  private progress(parent?) {
    const data = { type: "hook_progress", hookEvent: "PostToolUse", hookName: "PostToolUse:Read", command: "true" };
    return this.add({ type: "progress", data, toolUseID: "hook", parentToolUseID: "hook" }, parent);
  }

  private queued() {
    const prompt = this.chance(0.5) ? this.mark() : [text(this.mark())];
    this.attach({ type: "queued_command", prompt, commandMode: this.pick(["prompt", "prompt", "task-notification"]) });
  }

  private localCommand() {
    const content = `<local-command-stdout>${this.mark()}</local-command-stdout>`;
    this.add({ type: "system", subtype: "local_command", level: "info", content });
  }

  private bookmark(more?) {
    const leafUuid = this.isNew ? (this.leaf?.uuid ?? null) : undefined;
    this.records.push({ type: "last-prompt", lastPrompt: "x", leafUuid, ...more, sessionId: SESSION });
  }

  /** Returns a function that writes the reply's next block. */
  private reply(more?, model = "claude-sonnet-4-5") {
    const usage = { input_tokens: 100, output_tokens: 1 };
    const message = { id: `msg_${++this.serial}`, type: "message", role: "assistant", model, usage };
    let blocks = 0;
    return (block) => {
      if (blocks++ > 0 && !more) this.insideReply();
      return this.add({ type: "assistant", message: { ...message, content: [block] }, ...more });
    };
  }

  private insideReply() {
    if (this.maybe("progress", 0.3)) this.progress();
    if (this.maybe("records inside a reply", 0.3))
      this.pick([this.reminder, this.localCommand, this.queued, this.attachment, this.note]).call(this);
  }

  private call = () => ({
    type: "tool_use",
    id: `toolu_${++this.serial}`,
    name: "Read",
    input: { file_path: this.mark() },
  });

  private result(call, parent = call, more?) {
    const block = { type: "tool_result", tool_use_id: call.message.content[0].id, content: this.mark() };
    return this.user([block], { sourceToolAssistantUUID: call.uuid, ...more }, parent);
  }

  private answer(call, parent = call) {
    if (this.maybe("progress", 0.3)) parent = this.pick([parent, this.progress(parent)]);
    this.result(call, parent);
    if (this.maybe("attachments", 0.25)) this.attachment();
    if (this.maybe("attachments", 0.1)) this.reminder();
  }

  private opening(say) {
    if (this.chance(0.3)) say({ type: "thinking", thinking: this.mark(), signature: btoa("signed") });
    if (this.maybe("blank replies", 0.2)) say(text("\n\n"));
    if (!this.maybe("server tools", 0.4)) return;
    const id = `srvtoolu_${++this.serial}`;
    say({ type: "server_tool_use", id, name: "web_search", input: { query: this.mark() } });
    const found = { type: "web_search_result", title: this.mark(), url: "https://example.com", encrypted_content: "x" };
    say({ type: "web_search_tool_result", tool_use_id: id, content: [found] });
  }

  private toolRound() {
    const say = this.reply();
    this.opening(say);
    if (this.chance(0.4)) say(text(this.mark()));
    const [isSlowStream, isOneLine] = [this.chance(0.3), this.chance(0.2)];
    const waiting = [];
    const answerOne = () => {
      const [call] = waiting.splice(this.below(waiting.length), 1);
      this.answer(call, isOneLine ? this.leaf : call);
    };
    for (let calls = this.maybe("parallel calls", 0.8) ? 2 + this.below(2) : 1; calls > 0; calls--) {
      waiting.push(say(this.call()));
      if (isSlowStream && this.chance(0.7)) answerOne();
    }
    while (waiting.length > 0) answerOne();
    if (this.maybe("queued prompts", 0.5)) this.queued();
    if (this.maybe("virtual records", 0.5)) {
      const call = this.reply({ isVirtual: true })(this.call());
      this.result(call, call, { isVirtual: true });
    }
    if (this.maybe("compactions", 0.1)) this.compact();
  }

  private turn() {
    this.turnStarts.push(this.leaf);
    if (this.maybe("local commands", 0.4)) this.localCommand();
    this.user(this.chance(0.5) ? this.mark() : [text(this.mark())]);
    if (this.maybe("local commands", 0.3)) this.reminder();
    while (this.maybe("attachments", 0.5)) this.attachment();
    if (this.chance(0.3)) this.bookmark();
    if (this.maybe("notes", 0.2)) this.note();
    for (let rounds = this.below(3); rounds > 0; rounds--) this.toolRound();
    if (this.maybe("sidechains", 0.4)) {
      const side = { isSidechain: true };
      this.aside(() => [this.user(this.mark(), side, null), this.reply(side)(text(this.mark()))]);
    }
    this.lastReply();
    while (this.maybe("notes", 0.4)) this.note();
    if (this.maybe("attachments", 0.15)) this.attachment();
    if (this.chance(0.8)) this.bookmark();
  }

  private lastReply() {
    const say = this.reply();
    if (this.maybe("blank replies", 0.35)) {
      if (this.chance(0.3)) this.opening(say);
      say(text(this.pick(["\n\n", " "])));
      this.user([text(`[Request interrupted by user] ${this.mark()}`)]);
    } else if (this.maybe("failed turns", 0.5)) {
      const rejected = () =>
        this.reply({ isApiErrorMessage: true }, "<synthetic>")(text(`API Error: 529 ${this.mark()}`));
      this.pick([rejected, () => say(this.call()), () => this.opening(say)])();
    } else {
      this.opening(say);
      say(text(this.mark()));
    }
  }

  private compact() {
    const byUuid = new Map(this.records.map((record) => [record.uuid, record]));
    const line = [];
    for (let record = this.leaf; record && !record.isCompactSummary; record = byUuid.get(record.parentUuid))
      if (record.type !== "progress") line.unshift(record);
    const opensReply = (record, index) =>
      record.type === "assistant" && line.findIndex(({ message }) => message?.id === record.message.id) === index;
    const head = this.chance(0.5) && line.filter(opensReply).slice(-1 - this.below(2))[0];
    const compactMetadata: any = { trigger: "auto", preTokens: 120 };
    const logicalParentUuid = this.leaf?.uuid;
    this.add(
      { type: "system", subtype: "compact_boundary", content: "Compacted", logicalParentUuid, compactMetadata },
      null,
    );
    const { uuid: anchorUuid } = this.user(this.mark(), { isCompactSummary: true, isVisibleInTranscriptOnly: true });
    this.turnStarts = [];
    if (!head) return;
    const tail = line.at(-1);
    compactMetadata.preservedSegment = { headUuid: head.uuid, anchorUuid, tailUuid: tail.uuid };
    const span = this.records.slice(this.records.indexOf(head), this.records.indexOf(tail) + 1);
    const uuids = span.filter((one) => one.uuid && one.type !== "progress" && !one.isSidechain).map(({ uuid }) => uuid);
    if (this.isNew) compactMetadata.preservedMessages = { anchorUuid, uuids, allUuids: uuids };
    if (this.chance(0.3)) this.leaf = tail;
  }

  private rewind() {
    [this.leaf] = this.turnStarts.splice(this.below(this.turnStarts.length));
  }

  /** Picks a recent record that matches `wanted`, or the current leaf. */
  private recent = (wanted) =>
    this.pick(
      this.records
        .slice(-12)
        .filter((one) => !one.isSidechain && wanted(one))
        .concat(this.leaf),
    );

  private lateWrite() {
    const old = this.recent(({ type }) => type === "user" || type === "assistant");
    const write = () => {
      const block = old.message?.content[0];
      if (block.type === "tool_use" && this.chance(0.5)) return this.result(old);
      return this.chance(0.5) ? this.note(old) : this.progress(old);
    };
    if (!old.message) return;
    if (this.chance(0.5)) write();
    else this.aside(write);
  }

  private resultAfterCompaction() {
    this.user(this.mark());
    const call = this.reply()(this.call());
    this.aside(() => this.result(call));
    const late = this.records.pop();
    this.compact();
    this.records.push(late);
    if (this.chance(0.5)) this.leaf = late;
  }

  private repeat() {
    const chained = this.records.filter(({ uuid }) => uuid);
    this.records.push(...chained.slice(-1 - this.below(4)));
  }

  private betweenTurns() {
    if (this.maybe("repeats", 0.5)) this.repeat();
    if (this.maybe("compactions", 0.35)) {
      if (this.maybe("late writes", 0.5)) this.resultAfterCompaction();
      else this.compact();
    } else if (this.turnStarts.length > 0 && this.maybe("rewinds", 0.5)) {
      this.rewind();
      if (this.chance(0.5)) this.bookmark({ explicit: true, rewound: true });
    } else if (this.maybe("rewinds to the start", 0.2)) {
      [this.leaf, this.turnStarts] = [null, []];
      this.bookmark({ explicit: true, rewound: true });
    } else if (this.maybe("late writes", 0.5)) this.lateWrite();
  }

  private ending() {
    if (this.maybe("repeats", 0.3)) this.repeat();
    if (this.maybe("late writes", 0.3)) this.lateWrite();
    else if (this.maybe("compactions", 0.15)) this.compact();
    else if (this.turnStarts.length > 0 && this.maybe("rewinds", 0.2)) {
      this.rewind();
      this.bookmark({ explicit: true, rewound: true });
    } else if (this.maybe("rewinds to the start", 0.15)) {
      this.leaf = null;
      this.bookmark({ explicit: true, rewound: true });
    }
  }
}

export const generate = (seed: number) => new Writer(seed).records;
