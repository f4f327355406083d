/**
 * Keeps coding agents' conversations resumable.
 *
 * Unless a function says otherwise, a wrong argument or an unknown option is a `TypeError` that names it. Any other
 * failure is an `Error` with a stable `code` and the `path` concerned. docs/api.md lists the codes.
 */

// Errors

/** docs/api.md says what causes each code. Later releases may add codes. */
export type ErrorCode =
  | "ERR_INVALID_ARG_VALUE"
  | "ERR_NO_SESSION"
  | "ERR_AMBIGUOUS_SESSION"
  | "ERR_NOT_A_FILE"
  | "ERR_UNKNOWN_FORMAT"
  | "ERR_NO_CONVERSATION"
  | "ERR_SESSION_ID_REQUIRED"
  | "ERR_DATABASE_LOCKED"
  | "ERR_DATABASE_DAMAGED"
  | "ERR_NO_CWD"
  | "ERR_BAD_CONFIG"
  | "ERR_LINE_TOO_LONG"
  | "ERR_IMAGE_TOO_LARGE"
  | "ERR_COMPRESSION_BOMB"
  | "ERR_COMPRESSED"
  | "ERR_NO_ROOM"
  | "ERR_SESSION_LIVE"
  | "ERR_FILE_CHANGED"
  | "ERR_NOTHING_TO_UNDO"
  | "ERR_UNDO_CONFLICT"
  | "ERR_BAD_JOURNAL"
  | "ERR_TIMEOUT"
  | "ERR_NO_BINARY"
  | "ERR_INTERNAL"
  | "ABORT_ERR"
  | "EACCES"
  | "EAGAIN"
  | "EBUSY"
  | "EDQUOT"
  | "EEXIST"
  | "EFBIG"
  | "EINVAL"
  | "EIO"
  | "EISDIR"
  | "ELOOP"
  | "EMFILE"
  | "ENAMETOOLONG"
  | "ENFILE"
  | "ENOENT"
  | "ENOMEM"
  | "ENOSPC"
  | "ENOTDIR"
  | "ENOTSUP"
  | "EPERM"
  | "EROFS";

/** What the functions throw or reject with. An aborted call rejects with its signal's reason instead. */
export interface ThreadmendError extends Error {
  code: ErrorCode;
  /** The file that the error is about. */
  path?: string;
  /** With `ERR_SESSION_LIVE`: Codex's daemon holds the thread, and releases it this long after the user has left it. */
  retryAfterSeconds?: number;
}

// Repair

/** Takes a call's diagnostics before it settles. They never hold conversation text. A method that throws is ignored. */
export interface ScrubLogger {
  info(message: string, data?: Record<string, unknown>): void;
  warn(message: string, data?: Record<string, unknown>): void;
}

/**
 * What the API accepts. The defaults for images are Anthropic's; a Codex rollout has none. A limit that an active error
 * names lowers the default. A limit that you give overrides that of a saved error.
 */
export interface Limits {
  /** Base64 characters in one image. Default 5,242,880. */
  maxImageBase64?: number | undefined;
  /** Pixels on an image's longer side. Default 8,000. */
  maxImageSide?: number | undefined;
  /** The same, once a request holds more than 20 images. Default 3,000. */
  maxSideOver20Images?: number | undefined;
  /** Images and documents in a request. No default. */
  maxImages?: number | undefined;
  /** Bytes of messages in a request. No default, except for a Codex rollout that has had no reply: 16,515,072. */
  maxRequestBytes?: number | undefined;
  /** The model's context window. A longer conversation is shortened, with room left to go on. No default. */
  maxTokens?: number | undefined;
}

/** docs/rules.md says what each one finds and does. Later releases may add names. */
export type RuleName =
  | "torn-line"
  | "joined-lines"
  | "nul-bytes"
  | "final-newline"
  | "missing-parent"
  | "parent-cycle"
  | "orphan-result"
  | "duplicate-result"
  | "duplicate-tool-id"
  | "illegal-tool-id"
  | "unanswered-call"
  | "result-order"
  | "shared-message-id"
  | "server-tool-pair"
  | "tool-name"
  | "tool-input"
  | "error-result"
  | "tool-reference"
  | "image-data"
  | "invalid-pdf"
  | "image-count"
  | "image-size"
  | "request-size"
  | "base64"
  | "image-type"
  | "error-marker"
  | "synthetic-reply"
  | "thinking-signature"
  | "thinking-refused"
  | "cache-control"
  | "missing-content"
  | "empty-text"
  | "blank-message"
  | "prefill"
  | "lone-surrogate"
  | "thinking-stale"
  | "citation-stale"
  | "caller-stale"
  | "system-place"
  | "last-resort"
  | "stranded-turns"
  | "unknown-block"
  | "too-long"
  | "session-header"
  | "invalid-utf8"
  | "ordinal-order"
  | "last-ordinal"
  | "multi-agent-version"
  | "compaction-refused"
  | "thinking-parted"
  | "unencrypted-part"
  | "search-action"
  | "item-id"
  | "tool-output";

/** One repair. */
export interface Finding {
  rule: RuleName;
  /** Counted from 1, in the file as it was. */
  line: number;
  /** Of the record, where it has one. */
  uuid?: string;
  /** For people; the wording may change. */
  detail: string;
  /** The number of the prompt that it belongs to, counted from the last compaction. */
  turn?: number;
  /** The tool in whose call or result it is. */
  tool?: string;
  /** The file that this tool's call names. */
  file?: string;
  /** Set when it is in another file than the session's own: a subagent's, or one that a Codex fork inherits from. */
  filePath?: string;
}

/** An active error that may be about the history, and that no rule fixes. `lastResort` may help. */
export interface Unresolved {
  /** Where it is saved, counted from 1. Absent for an error that was passed in. */
  line?: number;
  message: string;
}

export interface CallOptions {
  /** How long I/O may go without any progress. Default 10,000. */
  timeoutMs?: number | undefined;
  /** Rejects the call with its reason, unless the file is already being replaced. */
  signal?: AbortSignal | undefined;
  log?: ScrubLogger | undefined;
}

export interface ScrubTranscriptOptions extends CallOptions {
  /** The folder that holds `projects/`: `CLAUDE_CONFIG_DIR`, or `~/.claude`. */
  configDir: string;
  sessionId: string;
  /** With `maxTokens`, `maxImages` or `maxRequestBytes`, the scrub runs the full repair and shortens to that limit. */
  limits?: Limits | undefined;
  /** `false` writes no undo journal. */
  undo?: boolean | undefined;
  /** Always runs every rule of {@link repairSession}, including those that shorten the conversation. */
  thorough?: boolean | undefined;
  /** The error of the request that just failed. If it is about size, the scrub may shorten the conversation. */
  error?: string | Error | undefined;
}

export interface ScrubTranscriptResult {
  /** `null` if the session has no transcript. */
  filePath: string | null;
  /** Images that were given their true media type. */
  corrected: number;
  /** Images that were replaced with a note. */
  stubbed: number;
  /** Blank text blocks that lost their `cache_control`. */
  cacheStripped: number;
  /** Something was rewritten, so a resume is worth trying again. */
  changed: boolean;
  /** Only with `thorough`. A finding in a subagent's transcript names that file. */
  findings?: Finding[];
  /** Only with `thorough`. */
  unresolved?: Unresolved;
}

/**
 * Corrects mislabelled images, replaces unreadable and oversized ones, and takes `cache_control` off blank text.
 * If the session has an active error, it also fixes every other malformation. It shortens the conversation only if
 * you pass `thorough`, a limit on the conversation's size, or an `error` about its size.
 *
 * `log.info` gets the `rules` that were applied. `log.warn` gets the code `ERR_STILL_REJECTED` if an error remains.
 * A problem with the file does not reject the promise: it is logged, and the file stays as it was.
 */
export declare function scrubPoisonedTranscript(opts: ScrubTranscriptOptions): Promise<ScrubTranscriptResult>;

/** The newest transcript of a session in any project; `null` if there is none or it cannot be looked for. */
export declare function locateTranscriptPath(
  configDir: string,
  sessionId: string,
  timeoutMs?: number,
): Promise<string | null>;

/** `image/png`, `image/jpeg`, `image/gif` or `image/webp`, going by the first bytes; otherwise `null`. */
export declare function sniffImageMediaType(base64: string): string | null;

export interface RepairOptions extends CallOptions {
  /** Finds the same, and writes nothing. */
  dryRun?: boolean | undefined;
  /** Goes ahead although Claude Code has the session open, or an image is too large to downscale. Not for a running Codex. */
  force?: boolean | undefined;
  skip?: readonly RuleName[] | undefined;
  limits?: Limits | undefined;
  /** `false` writes no undo journal. */
  undo?: boolean | undefined;
  /** The API error that you caught, or an error that has it as its `cause`. It counts like a saved error. */
  error?: string | Error | undefined;
  /** If an error is `unresolved`, removes one more kind of content. */
  lastResort?: boolean | undefined;
}

export interface RepairResult {
  filePath: string;
  changed: boolean;
  /** In the order of their lines. */
  findings: Finding[];
  unresolved?: Unresolved;
}

/** Cures every known fault in what a Claude Code transcript or a Codex rollout would send. A healthy one is not written. */
export declare function repairTranscript(file: SessionFile, options?: RepairOptions): Promise<RepairResult>;

export interface UndoResult {
  filePath: string;
  /** Earlier repairs that can still be undone. */
  remaining: number;
}

/** Takes back a file's last repair or scrub, byte for byte, and keeps what has been appended since. */
export declare function undoRepair(file: SessionFile, options?: CallOptions): Promise<UndoResult>;

export interface HealingOptions {
  skip?: readonly RuleName[] | undefined;
  limits?: Limits | undefined;
  log?: ScrubLogger | undefined;
  /** How long healing may go without any progress. Default 10,000. */
  timeoutMs?: number | undefined;
  /** Called for each load that was repaired, or that has an `unresolved` error. */
  onRepair?: ((report: HealingReport) => void) | undefined;
}

export interface HealingReport {
  key: SessionKey;
  /** Their `line` counts the store's entries from 1. */
  findings: Finding[];
  /** No reply has followed some of the fixes yet. If `false`, this load only repeats fixes that have already worked. */
  isNew: boolean;
  /** The same error was saved again. Either its fix was not enough, or the client had not loaded that fix. */
  isErrorRepeated: boolean;
  /** An error that no rule fixes, or the one that came back. */
  unresolved?: Unresolved;
}

/** An Agent SDK `SessionStore` whose `load()` returns repaired entries. What is stored is never changed. */
export declare function healingSessionStore<Store extends { load(key: SessionKey): Promise<readonly object[] | null> }>(
  store: Store,
  options?: HealingOptions,
): Store;

/** A message of a request to the Messages API. `@anthropic-ai/sdk`'s `MessageParam` is one. */
export interface RequestMessage {
  role: "user" | "assistant" | "system";
  content: string | readonly object[];
}

export interface RepairMessagesOptions extends CallOptions {
  /** The API error that this request got. Some faults show only in the error. */
  error?: string | Error | undefined;
  /** If no rule fixes `error`, removes one more kind of content. */
  lastResort?: boolean | undefined;
  skip?: readonly RuleName[] | undefined;
  limits?: Limits | undefined;
}

export interface MessageFinding {
  rule: RuleName;
  /** In the messages that were passed in. */
  index: number;
  /** For people; the wording may change. */
  detail: string;
}

export interface MessagesRepair<Message> {
  /** Those that needed no repair are the caller's own objects. */
  messages: Message[];
  changed: boolean;
  findings: MessageFinding[];
  unresolved?: Unresolved;
}

/** Runs the rules on a request's messages, off the main thread. What is passed in is never changed. */
export declare function repairMessages<Message extends RequestMessage>(
  messages: readonly Message[],
  options?: RepairMessagesOptions,
): Promise<MessagesRepair<Message>>;

// Sessions

/** A transcript's path, or a row of {@link listSessions}. A session in opencode's database needs `id`. */
export type SessionFile = string | { filePath: string; id?: string | undefined };

/**
 * Names a session by its path, its id, the start of its id, or a row of {@link listSessions}. `{ cwd }` names the
 * newest session of a folder, or for an undo the one that was changed last.
 */
export type SessionQuery = SessionFile | { cwd: string };

/** Where any agent's folder is named, an id or a folder is looked for only in the named ones. */
export interface FindSessionOptions extends AgentChoice, AgentFolders, CallOptions {}

export interface FoundSession {
  format: AgentFormat;
  id: string;
  /** As its agent knows it, where links give it several paths. */
  filePath: string;
  cwd?: string;
}

/** Where an id is in several projects, the newest that holds a message. Rejects with `ERR_NO_SESSION` or `ERR_AMBIGUOUS_SESSION`. */
export declare function findSession(session: SessionQuery, options?: FindSessionOptions): Promise<FoundSession>;

export interface RepairSessionOptions extends RepairOptions, FindSessionOptions {}

export interface FileRepair extends RepairResult {
  /** This file is as it was. */
  error?: { code: ErrorCode; message: string };
}

/**
 * How a session was before its repair. The first state that applies is given.
 *
 * - `"stuck"`: a rule found a fault in the history, which the API has rejected or would reject.
 * - `"failing"`: the last request failed, and no rule found a fault. The cause may be the history, a setting or
 *   the endpoint.
 * - `"history-missing"`: a resume would leave out a part of the history.
 * - `"empty"`: the session holds no message.
 * - `"untidy"`: a repair would change nothing that the session sends.
 * - `"healthy"`: there is no fault and no active error. An outage or a rate limit shows only in `lastError`.
 */
export type SessionState = "stuck" | "failing" | "history-missing" | "empty" | "untidy" | "healthy";

/** docs/cli.md says what each kind means. Later releases may add kinds. */
export type NoticeKind =
  | "started-by-sdk"
  | "team"
  | "nested"
  | "sidechain"
  | "background"
  | "folder-gone"
  | "other-folder"
  | "same-name"
  | "title"
  | "too-deep"
  | "link"
  | "file-name"
  | "provider-gone"
  | "no-provider"
  | "other-provider"
  | "other-model"
  | "archived"
  | "missing-parent"
  | "no-prompt";

/** Why a client would not list or open a session, or not all of it. No repair changes that. */
export interface Notice {
  kind: NoticeKind;
  /** For people; the wording may change. */
  detail: string;
}

/** `changed` and `findings` cover all the files; `unresolved` is that of the session's own. */
export interface SessionRepair extends RepairResult {
  format: "claude" | "codex";
  id: string;
  state: SessionState;
  notices: Notice[];
  /** The newest error that no reply, compaction or change of model follows, whatever it is about. */
  lastError?: { line?: number; message: string };
  /** The name that it was given, or else the start of its first prompt. */
  title?: string;
  cwd?: string;
  /** The session's own transcript, then its subagents' and those that it inherits from. */
  files: FileRepair[];
}

/** Repairs all the files of a session as one repair. It rejects only if its own transcript cannot be repaired. */
export declare function repairSession(session: SessionQuery, options?: RepairSessionOptions): Promise<SessionRepair>;

export interface RecoverSessionOptions extends Omit<RepairSessionOptions, "dryRun" | "undo" | "lastResort"> {
  /**
   * Resumes the session once, and waits until the client has exited. It resolves to the API's error, or to nothing if
   * the API accepted the request. It must continue the same session, and must not fork it.
   */
  retry(): Promise<string | Error | undefined | void>;
  /** Pass `false` to remove only what a rule has found to be the cause. Default `true`. */
  lastResort?: boolean | undefined;
}

export interface SessionRecovery {
  /** The last call of `retry` succeeded. */
  recovered: boolean;
  /** How many times `retry` was called. */
  attempts: number;
  /** The changes that were kept, because the API accepted a request after them. */
  findings: Finding[];
  /** The last error, if the session was not recovered. */
  error?: string;
}

/**
 * Repairs a session whose request has failed, and calls `retry` until the API accepts a request.
 *
 * It runs the rules first. If they change nothing, it retries once unchanged. After that it removes one more kind of
 * content before each retry. It stops at an outage, when nothing is left to remove, or after eight retries. Every change
 * that no accepted request followed is then undone, also if `retry` throws or the call is aborted.
 *
 * @example
 * const { recovered } = await recoverSession(sessionId, { error, retry: () => resume(sessionId) });
 */
export declare function recoverSession(session: SessionQuery, options: RecoverSessionOptions): Promise<SessionRecovery>;

export interface RevealSessionOptions extends FindSessionOptions {
  /** The folder whose picker is to show it. Default: the process's. */
  cwd?: string | undefined;
  /** Goes ahead although Claude Code has the session open. */
  force?: boolean | undefined;
  /** Writes nothing. */
  dryRun?: boolean | undefined;
}

export interface SessionReveal {
  id: string;
  /** Where the transcript is now, or after a dry run would be. */
  filePath: string;
  cwd: string;
  changed: boolean;
  /** What still hides it. */
  notices: Notice[];
}

/**
 * Puts a Claude Code session into the picker of a folder: moves all its files there, and takes off the marks that hide
 * it. Nothing that is sent changes, nothing is overwritten, and {@link undoSession} takes it back.
 */
export declare function revealSession(session: SessionQuery, options?: RevealSessionOptions): Promise<SessionReveal>;

export interface UndoSessionOptions extends FindSessionOptions {
  /** Goes ahead although Claude Code has the session open. */
  force?: boolean | undefined;
}

export interface SessionUndo {
  format: "claude" | "codex";
  id: string;
  filePath: string;
  undone: UndoResult[];
  /** For each file that could not be written after another had been. Undoing again takes those back. */
  errors: { code: ErrorCode; message: string }[];
  /** Earlier changes to any of its files that can still be undone. */
  remaining: number;
}

/** Takes back a session's last repair, scrub or reveal in every file that it changed, once all its journals have been checked. */
export declare function undoSession(session: SessionQuery, options?: UndoSessionOptions): Promise<SessionUndo>;

/** Deletes a session's undo journals, which hold parts of its conversation. The session itself may be gone already. Side files in the session's own folder stay. */
export declare function discardUndo(
  session: SessionQuery,
  options?: FindSessionOptions,
): Promise<{ discarded: number }>;

// Import

/** The agents that {@link detectForeignFormat}, {@link parseForeignTranscript} and {@link importForeignSession} see unless asked. */
export type ForeignFormat = "claude" | "codex" | "cursor";

export type AgentFormat = ForeignFormat | "pi" | "gemini" | "copilot" | "opencode";

export interface AgentChoice {
  /** Only this agent, whatever `formats` says. A file is then read as that agent's without being detected. */
  format?: AgentFormat | undefined;
  /** Only these agents. */
  formats?: "all" | readonly AgentFormat[] | undefined;
}

export interface TextPart {
  type: "text";
  text: string;
}

export interface ImagePart {
  type: "image";
  mediaType: string;
  data: string;
}

export interface ThinkingPart {
  type: "thinking";
  text: string;
}

export interface ToolCallPart {
  type: "tool_call";
  id: string;
  name: string;
  args: Record<string, unknown>;
}

export interface ToolResultPart {
  type: "tool_result";
  toolCallId: string;
  content: string | (TextPart | ImagePart)[];
  isError?: boolean;
}

/** Whether a person typed a message, the harness injected it, or it sums up compacted turns. */
export type Provenance =
  | { source: "human"; kind: "prompt"; visibility: "transcript" }
  | { source: "runtime"; kind: "automation"; visibility: "hidden" }
  | { source: "runtime"; kind: "compaction_summary"; visibility: "summary" };

/** The part of GG Coder's `Message` that an import produces. */
export type ImportedMessage =
  | { role: "user"; content: string | (TextPart | ImagePart)[]; provenance: Provenance }
  | { role: "assistant"; content: (TextPart | ThinkingPart | ImagePart | ToolCallPart)[]; provenance?: undefined }
  | { role: "tool"; content: ToolResultPart[]; provenance?: undefined };

/** What could not be read or paired, and the turns that no placeholder stands for. */
export interface ForeignImportDropped {
  /** Results without a call, and calls without a result. */
  toolResults: number;
  /** Messages with nothing in them. */
  messages: number;
  /** Lines that are damaged, or no record. */
  records: number;
  /** The sum of `abandoned`, `compacted` and `inherited` in {@link ForeignImportOmitted}. Absent if that is zero. */
  history?: number;
}

/** Conversation that was understood and left out. A count of zero is absent. */
export interface ForeignImportOmitted {
  images?: number;
  documents?: number;
  /** Records of rewound, rolled-back or failed turns. */
  abandoned?: number;
  /** Records that a summary has replaced, or that the agent has pruned. */
  compacted?: number;
  /** 1 if the history starts in a Codex file that is out of reach. */
  inherited?: number;
  /** Blocks that a message cannot hold, such as encrypted reasoning. */
  unmapped?: number;
  /** Parts that were cut to fit `maxTokens`, or the limits of a conversion's target. */
  shortened?: number;
}

export interface ForeignImportResult<Format extends AgentFormat = ForeignFormat> {
  format: Format;
  /** The user comes first, nothing is empty, the next message answers every call, no call id repeats, and ids and names suit every provider. */
  messages: ImportedMessage[];
  cwd?: string;
  /** The first text that a person typed in the whole session. */
  preview?: string;
  /** Milliseconds since the epoch. */
  startedAt?: number;
  dropped: ForeignImportDropped;
  omitted?: ForeignImportOmitted;
}

/** The counts in words, or `nothing`. */
export declare function describeDropped(dropped: ForeignImportDropped): string;

/** The counts in words, or `nothing`. */
export declare function describeOmitted(omitted: ForeignImportOmitted | undefined): string;

/** Goes by the shape of the first 60 records, and reads no further. */
export declare function detectForeignFormat(text: string): ForeignFormat | undefined;

/** The conversation that the agent would resume. For a file, {@link readForeignTranscript} is faster and does not block. */
export declare function parseForeignTranscript(text: string, format?: ForeignFormat): ForeignImportResult;
export declare function parseForeignTranscript(text: string, format?: AgentFormat): ForeignImportResult<AgentFormat>;
export declare function parseForeignTranscript(text: string, format?: ForeignFormat): ForeignImportResult;
export declare function parseClaudeTranscript(text: string): ForeignImportResult;
export declare function parseCodexTranscript(text: string): ForeignImportResult;
export declare function parseCursorTranscript(text: string): ForeignImportResult;

export interface ReadForeignTranscriptOptions extends AgentChoice {
  /** Which session, where the file is opencode's database. Other files ignore it. */
  sessionId?: string | undefined;
  /** `"full"` keeps the turns that were compacted, and `"all"` the abandoned ones too. Default `"live"`. */
  history?: "live" | "full" | "all" | undefined;
  /** The model's context window. A longer conversation is shortened, with room left to go on. No default. */
  maxTokens?: number | undefined;
  /** Told of a side file that could not be read. */
  log?: ScrubLogger | undefined;
  /** `"keep"` carries pictures instead of placeholders. Default `"omit"`. */
  images?: "omit" | "keep" | undefined;
  signal?: AbortSignal | undefined;
}

/** Reads a transcript of any size off the main thread, with `.jsonl.zst` and history inherited from other files. */
export declare function readForeignTranscript(
  file: SessionFile,
  options?: ReadForeignTranscriptOptions,
): Promise<ForeignImportResult<AgentFormat>>;

export type ImportedEntry = { id: string; parentId: string | null; timestamp: string } & (
  { type: "message"; message: ImportedMessage } | { type: "custom"; kind: "app_transcript_marker"; data: unknown }
);

/** The methods of GG Coder's `SessionManager` that an import calls. */
export interface SessionWriter {
  create(
    cwd: string,
    provider: string,
    model: string,
    options: { preview?: string },
  ): Promise<{ id: string; path: string }>;
  appendEntry(sessionPath: string, entry: ImportedEntry): Promise<unknown>;
  updateLeaf(sessionPath: string, leafId: string): Promise<unknown>;
}

export interface ImportAnySessionOptions extends ReadForeignTranscriptOptions {
  filePath: string;
  sessionManager: SessionWriter;
  /** Passed through. */
  provider: string;
  model: string;
  /** Instead of the transcript's own, which comes before the process's. */
  cwd?: string | undefined;
}

export interface ImportForeignSessionOptions extends ImportAnySessionOptions {
  format?: ForeignFormat | undefined;
  formats?: undefined;
}

export interface ImportedSession<Format extends AgentFormat = ForeignFormat> {
  sessionId: string;
  sessionPath: string;
  cwd: string;
  messageCount: number;
  format: Format;
  dropped: ForeignImportDropped;
  omitted?: ForeignImportOmitted;
  preview?: string;
}

/**
 * Reads a transcript and writes it as a new session through `sessionManager`. Bad input is refused before the
 * session is created. Once it is, `signal` has no more effect, so that no session is left half written.
 *
 * The narrow signature stands both first, where a call finds it, and last, where `ReturnType` does.
 */
export declare function importForeignSession(opts: ImportForeignSessionOptions): Promise<ImportedSession>;
export declare function importForeignSession(opts: ImportAnySessionOptions): Promise<ImportedSession<AgentFormat>>;
export declare function importForeignSession(opts: ImportForeignSessionOptions): Promise<ImportedSession>;

/** For hosts that report an import as a value instead of throwing. */
export type ImportForeignTranscriptResult =
  | {
      ok: true;
      sessionId: string;
      sessionPath: string;
      cwd: string;
      format: ForeignFormat;
      messageCount: number;
      /** From {@link describeDropped}. */
      dropped: string;
      preview?: string;
    }
  | { ok: false; error: string };

export interface ListSessionsOptions extends AgentChoice, AgentFolders, CallOptions {
  /** Only sessions that ran in this folder. */
  cwd?: string | undefined;
  limit?: number | undefined;
  /** Gives each row its `messageCount`, at the cost of reading the session whole. */
  countMessages?: boolean | undefined;
  /**
   * Every file that can be repaired, Claude Code's and Codex's, without opening any. That includes those too broken
   * to be listed, and Codex's subagents. Rows have no `cwd` or `preview`.
   */
  unopened?: boolean | undefined;
}

export interface AgentFolders {
  /** Default `CLAUDE_CONFIG_DIR`, or `~/.claude`. */
  claudeDir?: string | undefined;
  /** Default `CODEX_HOME`, or `~/.codex`. */
  codexDir?: string | undefined;
  /** Default `~/.cursor`. */
  cursorDir?: string | undefined;
  /** Default `PI_CODING_AGENT_DIR`, or `~/.pi/agent`. */
  piDir?: string | undefined;
  /** Default `.gemini` in `GEMINI_CLI_HOME`, or in `~`. */
  geminiDir?: string | undefined;
  /** Default `COPILOT_HOME`, or `~/.copilot`. */
  copilotDir?: string | undefined;
  /** The folder, or one database. Default `OPENCODE_DB`, or `opencode` in `XDG_DATA_HOME` or `~/.local/share`. */
  opencodeDir?: string | undefined;
}

export interface SessionSummary<Format extends AgentFormat = AgentFormat> {
  format: Format;
  id: string;
  filePath: string;
  cwd?: string;
  preview?: string;
  /** The name that a person or the agent gave it. */
  title?: string;
  /** Only with `countMessages`: how many messages an import gives. */
  messageCount?: number;
  /** Milliseconds since the epoch. */
  modifiedAt: number;
  /** Of the file, which for opencode holds every session. */
  bytes: number;
}

/**
 * Newest first, without subagents' threads, superseded copies, and files that hold no conversation. What cannot be
 * read is passed over with a warning: to `log`, or else to the process.
 */
export declare function listSessions(options?: ListSessionsOptions): Promise<SessionSummary[]>;

export interface ConvertSessionOptions extends Pick<AgentFolders, "claudeDir" | "codexDir">, CallOptions {
  to: "claude" | "codex";
  /** Which session, where the source is opencode's database. */
  sessionId?: string | undefined;
  /** The folder to go on in, instead of the session's own. It must exist. */
  cwd?: string | undefined;
  /** The context window to fit the conversation to. Default 200,000 for Claude Code and 272,000 for Codex. */
  maxTokens?: number | undefined;
  /** As for {@link readForeignTranscript}. */
  history?: "live" | "full" | "all" | undefined;
  /** `"omit"` leaves placeholders, for a model that takes no pictures. Default `"keep"`. */
  images?: "keep" | "omit" | undefined;
  /** Codex's model provider. By default a Codex thread keeps its own, and any other session gets the one in use. */
  provider?: string | undefined;
  /** Ends the copy with a note that tells the next model which agent and folder the work came from. */
  handover?: boolean | undefined;
}

export interface ConvertedSession {
  /** Of the new session. */
  sessionId: string;
  filePath: string;
  /** Where to resume it. */
  cwd: string;
  /** For Codex: the model provider that it is saved under. */
  provider?: string;
  dropped: ForeignImportDropped;
  omitted?: ForeignImportOmitted;
}

/** Writes any agent's session as a new one of Claude Code or Codex. The source is only read, and nothing is overwritten. */
export declare function convertSession(file: SessionFile, options: ConvertSessionOptions): Promise<ConvertedSession>;

/** A message for {@link createSession}. Every {@link ImportedMessage} is one. Without `provenance`, a person typed it. */
export type SessionMessage =
  | { role: "user"; content: string | readonly (TextPart | ImagePart)[]; provenance?: Provenance | undefined }
  | { role: "assistant"; content: string | readonly (TextPart | ThinkingPart | ImagePart | ToolCallPart)[] }
  | { role: "tool"; content: readonly SessionToolResult[] };

export interface SessionToolResult extends Pick<ToolResultPart, "type" | "toolCallId"> {
  content: string | readonly (TextPart | ImagePart)[];
  isError?: boolean | undefined;
}

export interface CreateSessionOptions extends Omit<ConvertSessionOptions, "sessionId" | "history"> {
  /** The folder in which the session is resumed. It must exist. */
  cwd: string;
  /** A UUID. If a session has it already, the call rejects with `EEXIST`. By default a new id is made. */
  id?: string | undefined;
  /** The name in the client's picker. By default it is the start of the first prompt. */
  title?: string | undefined;
}

/**
 * Writes messages that you hold as a session that Claude Code or Codex can resume. Thinking, and tool calls that have no
 * result, are left out and counted. A conversation that does not fit `maxTokens` is shortened.
 *
 * @example
 * const { sessionId } = await createSession([{ role: "user", content: "Hello" }], { to: "claude", cwd });
 */
export declare function createSession(
  messages: readonly SessionMessage[],
  options: CreateSessionOptions,
): Promise<ConvertedSession>;

// Images. Whatever they are given as a block or a payload, these answer and do not throw.

export interface ImageBlock {
  /** Base64. */
  readonly data: string;
  /** As declared, or `"unknown"`. */
  readonly mediaType: string;
  /** `null`, like the size, where the header cannot be read. */
  readonly tokens: number | null;
  readonly width: number | null;
  readonly height: number | null;
}

/** `"high"` is for Claude 4.7 and later. */
export type ImageTier = "standard" | "high";

export interface ImageCostOptions {
  /** Costs images as {@link estimateImageTokens} does, instead of as `width * height / 750`, up to 4,784. */
  tier?: ImageTier | undefined;
}

export interface ImageDedupResult {
  /** For each block, the text to send instead, or `null` to send it as it is. */
  readonly replacements: readonly (string | null)[];
  readonly tokensSaved: number;
  readonly collapsed: number;
}

/** A shorter payload is never replaced. */
export declare const MIN_DEDUP_IMAGE_CHARS = 1000;

/** Whether it is an `image` block with base64 data, or an `image_url` block with a base64 `data:` URL. */
export declare function isImageBlock(block: unknown): boolean;

/** From the header of a base64 PNG, JPEG, GIF or WebP. */
export declare function imageSize(data: string): { width: number; height: number } | null;

export declare function describeImage(block: unknown, options?: ImageCostOptions): ImageBlock | null;

/** The text that stands for a repeat of a request's `ordinal`th distinct image, be it given by data, URL or file. */
export declare function imageBackReference(image: ImageBlock, ordinal: number): string;

/** Replaces each touchable repeat of an earlier image in the same `detail`. A prefix of a request gets what it would get in the whole. */
export declare function dedupImages(
  blocks: readonly { readonly block: unknown; readonly touchable: boolean }[],
  options?: ImageCostOptions,
): ImageDedupResult;

/** What the Messages API charges, after its own downscaling. A wrong size or tier is a `TypeError`. */
export declare function estimateImageTokens(size: { width: number; height: number }, tier: ImageTier): number;

// Artifacts

export type SessionKey = { projectKey: string; sessionId: string; subpath?: string };

export interface CarriedArtifact {
  /** Below `projects/`, with `/` on every platform. */
  path: string;
  /** Absolute, in the working copy. */
  source: string;
  projectKey: string;
  /** Absent for a file that lies directly in a project's folder. */
  sessionId?: string;
}

export interface ArtifactCarryReport {
  copied: CarriedArtifact[];
  identical: CarriedArtifact[];
  /** The store has something else there, the way there holds a link, or the copy failed. */
  conflicts: Array<CarriedArtifact & { reason: string }>;
  /** Links, special files, and transcripts or metadata that nothing reconciles. */
  skipped: Array<CarriedArtifact & { reason: string }>;
}

/** Copies the side files below `<root>/projects` that `<storeHome>/projects` lacks. It never overwrites or follows a link. */
export declare function carryBackSessionArtifacts(root: string, storeHome: string): ArtifactCarryReport;

/** The fields of a subagent's metadata that Claude Code's live mirror sends to a store. */
export declare function mirroredMetadataFields(metadata: Record<string, unknown>): Record<string, unknown>;

/** A session store, and a way to wait for the appends made to it. */
export interface MetadataStore {
  readonly store: {
    append(key: SessionKey, entries: { type: string; [field: string]: unknown }[]): Promise<unknown>;
    load(key: SessionKey): Promise<{ type: string; [field: string]: unknown }[] | null>;
  };
  settle(key: SessionKey): Promise<unknown>;
}

export interface MetadataRepairReport {
  repaired: CarriedArtifact[];
  identical: CarriedArtifact[];
  skipped: Array<CarriedArtifact & { reason: string }>;
}

/** Gives the store each `.meta.json` below `<root>/projects` whose transcript has no metadata there. */
export declare function repairTranscriptMetadata(
  root: string,
  shared: MetadataStore,
  eligible?: (key: SessionKey) => boolean,
): Promise<MetadataRepairReport>;
