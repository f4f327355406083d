/**
 * threadmend repairs Claude Code and Codex sessions that the API rejects, and reads the sessions of seven agents.
 *
 * A transcript is the file that holds a session. The client is the agent's own program, and a host is a program that
 * runs that client. docs/glossary.md explains the other terms.
 *
 * Unless a function says otherwise, a wrong argument or an unknown option is a `TypeError`. Any other failure is a
 * {@link ThreadmendError}.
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

/** The error that the functions throw or reject with. An aborted call rejects with its signal's reason instead. */
export interface ThreadmendError extends Error {
  code: ErrorCode;
  /** The file that the error is about. */
  path?: string;
  /**
   * This is set with `ERR_SESSION_LIVE` if Codex's background daemon has the thread open. The daemon releases the
   * thread this many seconds after the user has left it.
   */
  retryAfterSeconds?: number;
}

// Repair

/**
 * Receives a call's log messages, which never contain text from the conversation. If a method throws, that is ignored.
 */
export interface ScrubLogger {
  info(message: string, data?: Record<string, unknown>): void;
  warn(message: string, data?: Record<string, unknown>): void;
}

/**
 * The limits that a request must stay within. The defaults for images are Anthropic's, and do not apply to Codex.
 *
 * A limit that you set here beats one that is named by an error in the transcript, and that beats the default. If you
 * also pass an `error` that names a lower limit, the lower one is used.
 */
export interface Limits {
  /** The most base64 characters in one image. The default is 5,242,880. */
  maxImageBase64?: number | undefined;
  /** The most pixels on an image's longer side. The default is 8,000. */
  maxImageSide?: number | undefined;
  /** Like `maxImageSide`, for a request with more than 20 images. The default is 3,000. */
  maxSideOver20Images?: number | undefined;
  /** The most images and documents in one request. There is no default. */
  maxImages?: number | undefined;
  /**
   * The most bytes of messages in one request. The default for Codex is 16,515,072, until a reply shows that the
   * provider accepts the thread. Claude Code has no default.
   */
  maxRequestBytes?: number | undefined;
  /**
   * The model's context window, in tokens. A longer conversation is shortened, so that there is room for more turns.
   * There is no default.
   */
  maxTokens?: number | undefined;
}

/** Each rule finds and fixes one kind of fault, as docs/rules.md describes. Later releases may add rules. */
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

/** One fault that a rule found. Unless the call was a dry run, the fault has been fixed. */
export interface Finding {
  rule: RuleName;
  /** The line in the file before the repair, counted from 1. */
  line: number;
  /** The uuid of the record on that line, if it has one. */
  uuid?: string;
  /** A description for people. Its wording may change. */
  detail: string;
  /** The number of the turn that has the fault, counted from the last compaction. */
  turn?: number;
  /** The name of the tool, if the fault is in a tool call or its result. */
  tool?: string;
  /** The file that this tool call was about. */
  file?: string;
  /**
   * The transcript that has the fault, if that is not the session's own. It is a subagent's, or that of a Codex fork's
   * parent.
   */
  filePath?: string;
}

/** An API error that may be caused by the history, and that no rule can fix. The `lastResort` option may help. */
export interface Unresolved {
  /** The line on which the error is saved, counted from 1. This is absent for an error that you passed. */
  line?: number;
  message: string;
}

export interface CallOptions {
  /** The call fails if it makes no progress for this many milliseconds. The default is 10,000. */
  timeoutMs?: number | undefined;
  /** Aborts the call. If a file has been replaced or is being replaced, the call resolves and reports that. */
  signal?: AbortSignal | undefined;
  log?: ScrubLogger | undefined;
}

export interface ScrubTranscriptOptions extends CallOptions {
  /** Claude Code's config folder, which holds `projects/`. It is usually `CLAUDE_CONFIG_DIR` or `~/.claude`. */
  configDir: string;
  sessionId: string;
  /**
   * If you set `maxTokens`, `maxImages` or `maxRequestBytes`, the scrub does a full repair, and removes content to
   * meet that limit.
   */
  limits?: Limits | undefined;
  /** Pass `false` to save nothing for an undo. */
  undo?: boolean | undefined;
  /** Runs all the rules, as {@link repairSession} does, including those that shorten the conversation. */
  thorough?: boolean | undefined;
  /**
   * The error of the request that has just failed. If the error is about size, the scrub may shorten the conversation.
   */
  error?: string | Error | undefined;
}

export interface ScrubTranscriptResult {
  /** The path of the transcript, or `null` if the session has none. */
  filePath: string | null;
  /** The number of images whose media type was corrected. */
  corrected: number;
  /** The number of images that were replaced with a placeholder. */
  stubbed: number;
  /** The number of blank text blocks whose `cache_control` was removed. */
  cacheStripped: number;
  /** Whether a file was changed. If so, a resume is worth trying again. */
  changed: boolean;
  /** The faults that were fixed. This is set only with `thorough`. */
  findings?: Finding[];
  /** An error that no rule could fix. This is set only with `thorough`. */
  unresolved?: Unresolved;
}

/**
 * Runs a quick repair on a Claude Code session. Call it before each resume.
 *
 * It corrects the media types of images, replaces unreadable and oversized images, and removes `cache_control` from
 * blank text. If the session's last request was rejected, it also fixes every other malformed block. It shortens the
 * conversation only if you pass `thorough`, a limit on its size, or an `error` about its size.
 *
 * A problem with the file does not reject the promise. The problem is logged, and the file stays unchanged.
 *
 * @example
 * await scrubPoisonedTranscript({ configDir, sessionId });
 */
export declare function scrubPoisonedTranscript(opts: ScrubTranscriptOptions): Promise<ScrubTranscriptResult>;

/**
 * Finds a Claude Code session's transcript in any project. Resolves to the newest if there are several, and to `null`
 * if none can be found.
 */
export declare function locateTranscriptPath(
  configDir: string,
  sessionId: string,
  timeoutMs?: number,
): Promise<string | null>;

/**
 * Returns `image/png`, `image/jpeg`, `image/gif` or `image/webp`, going by the first bytes of the data. Returns `null`
 * for any other data.
 */
export declare function sniffImageMediaType(base64: string): string | null;

export interface RepairOptions extends CallOptions {
  /** Reports the findings, and changes nothing. */
  dryRun?: boolean | undefined;
  /**
   * Repairs even if Claude Code has the session open, and removes any image that is too large to downscale. A running
   * Codex still stops the repair.
   */
  force?: boolean | undefined;
  /** The rules that must not run. */
  skip?: readonly RuleName[] | undefined;
  limits?: Limits | undefined;
  /** Pass `false` to save nothing for an undo. */
  undo?: boolean | undefined;
  /**
   * The API error that you caught, or an error that has it as its `cause`. Some faults can only be found with the
   * error.
   */
  error?: string | Error | undefined;
  /**
   * If no rule can fix the error, removes one more kind of content, such as the last tool results. Prompts and replies
   * stay.
   */
  lastResort?: boolean | undefined;
}

export interface RepairResult {
  filePath: string;
  changed: boolean;
  /** The faults that were found, in the order of their lines. */
  findings: Finding[];
  unresolved?: Unresolved;
}

/** Repairs one transcript of Claude Code or Codex, without its subagents. A healthy file is not changed. */
export declare function repairTranscript(file: SessionFile, options?: RepairOptions): Promise<RepairResult>;

export interface UndoResult {
  filePath: string;
  /** The number of earlier repairs that can still be undone. */
  remaining: number;
}

/** Undoes the last repair or scrub of one transcript, and keeps the lines that were appended since. */
export declare function undoRepair(file: SessionFile, options?: CallOptions): Promise<UndoResult>;

export interface HealingOptions {
  /** The rules that must not run. */
  skip?: readonly RuleName[] | undefined;
  limits?: Limits | undefined;
  log?: ScrubLogger | undefined;
  /** A repair is abandoned if it makes no progress for this many milliseconds. The default is 10,000. */
  timeoutMs?: number | undefined;
  /** This is called for each load that needed a repair, or that has an `unresolved` error. */
  onRepair?: ((report: HealingReport) => void) | undefined;
}

export interface HealingReport {
  key: SessionKey;
  /** The faults that were fixed. Each `line` is the position of an entry in the store, counted from 1. */
  findings: Finding[];
  /**
   * Whether any of the fixes is still untested. If this is `false`, the load only repeated fixes that the API has
   * already accepted.
   */
  isNew: boolean;
  /** Whether the same error occurred twice in a row. Either the fix was not enough, or the client had not loaded it. */
  isErrorRepeated: boolean;
  /** An error that no rule can fix, or the error that was repeated. */
  unresolved?: Unresolved;
}

/**
 * Wraps an Agent SDK `SessionStore`, so that `load()` returns repaired entries. The stored entries are never changed.
 *
 * @example
 * query({ prompt, options: { resume: sessionId, sessionStore: healingSessionStore(store) } });
 */
export declare function healingSessionStore<Store extends { load(key: SessionKey): Promise<readonly object[] | null> }>(
  store: Store,
  options?: HealingOptions,
): Store;

/** A message in a request to Anthropic's Messages API. The `MessageParam` type of `@anthropic-ai/sdk` fits this. */
export interface RequestMessage {
  role: "user" | "assistant" | "system";
  content: string | readonly object[];
}

export interface RepairMessagesOptions extends CallOptions {
  /** The API error that this request got. Some faults can only be found with the error. */
  error?: string | Error | undefined;
  /** If no rule can fix `error`, removes one more kind of content. Prompts and replies stay. */
  lastResort?: boolean | undefined;
  /** The rules that must not run. */
  skip?: readonly RuleName[] | undefined;
  limits?: Limits | undefined;
}

export interface MessageFinding {
  rule: RuleName;
  /** The index of the message, in the array that you passed. */
  index: number;
  /** A description for people. Its wording may change. */
  detail: string;
}

export interface MessagesRepair<Message> {
  /** The repaired messages. A message that needed no change is the same object that you passed. */
  messages: Message[];
  changed: boolean;
  findings: MessageFinding[];
  unresolved?: Unresolved;
}

/**
 * Repairs the messages of a request, off the main thread. Your array and its messages are not changed.
 *
 * @example
 * const repair = await repairMessages(messages, { error });
 * if (repair.changed) await client.messages.create({ ...request, messages: repair.messages });
 */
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

/** If you set any option such as `claudeDir`, only the agents whose folders you have set are searched. */
export interface FindSessionOptions extends AgentChoice, AgentFolders, CallOptions {}

export interface FoundSession {
  format: AgentFormat;
  id: string;
  /** The path of the transcript. If links give it several paths, this is the one that its agent uses. */
  filePath: string;
  cwd?: string;
}

/**
 * Finds a session of any agent. If several projects have its id, this takes the newest file that holds a message.
 * Rejects with `ERR_NO_SESSION` or `ERR_AMBIGUOUS_SESSION`.
 */
export declare function findSession(session: SessionQuery, options?: FindSessionOptions): Promise<FoundSession>;

export interface RepairSessionOptions extends RepairOptions, FindSessionOptions {}

export interface FileRepair extends RepairResult {
  /** This is set if the file could not be repaired, and so is unchanged. */
  error?: { code: ErrorCode; message: string };
}

/**
 * The state of a session before the repair. If several apply, the first in this list is given.
 *
 * - `"stuck"`: a rule found a fault in the history, which the API has rejected or would reject.
 * - `"failing"`: the last request failed, and no rule found a fault. The cause may be the history or a setting.
 * - `"history-missing"`: a resume would leave out a part of the history.
 * - `"empty"`: the session holds no message.
 * - `"untidy"`: the file has harmless damage, and a repair would not change the conversation.
 * - `"healthy"`: nothing is wrong with the session. An outage or a rate limit appears only in `lastError`.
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

/**
 * A reason why the client would not list or open a session. A repair does not change that, but {@link revealSession}
 * may.
 */
export interface Notice {
  kind: NoticeKind;
  /** A description for people. Its wording may change. */
  detail: string;
}

/** `changed` and `findings` cover all the session's files. `unresolved` is only about its own transcript. */
export interface SessionRepair extends RepairResult {
  format: "claude" | "codex";
  id: string;
  state: SessionState;
  notices: Notice[];
  /** The error of the last request, if that failed for any reason and the model has not been changed since. */
  lastError?: { line?: number; message: string };
  /** The session's title, or else the start of its first prompt. */
  title?: string;
  cwd?: string;
  /**
   * The result for each file. The session's own transcript comes first, followed by those of its subagents or parents.
   */
  files: FileRepair[];
}

/**
 * Repairs a Claude Code or Codex session, with its subagents. The promise rejects only if the session's own transcript
 * cannot be repaired. A failure in another file is reported in `files`.
 *
 * @example
 * const { state, findings } = await repairSession(sessionId, { dryRun: true });
 */
export declare function repairSession(session: SessionQuery, options?: RepairSessionOptions): Promise<SessionRepair>;

export interface RecoverSessionOptions extends Omit<RepairSessionOptions, "dryRun" | "undo" | "lastResort"> {
  /**
   * Resumes the session once, and waits until the client has exited. It resolves to the API's error, or to nothing if
   * the API accepted the request. It must continue the same session, and must not fork it.
   */
  retry(): Promise<string | Error | undefined | void>;
  /**
   * Pass `false` to make only the fixes that a rule knows, and never to remove content by trial. The default is `true`.
   */
  lastResort?: boolean | undefined;
}

export interface SessionRecovery {
  /** Whether the last call of `retry` succeeded. */
  recovered: boolean;
  /** The number of times that `retry` was called. */
  attempts: number;
  /** The changes that were kept, because the API accepted a request after them. */
  findings: Finding[];
  /** The last error, if the session was not recovered. */
  error?: string;
}

/**
 * Repairs a session whose request has failed, and calls `retry` until the API accepts a request.
 *
 * It first fixes the known faults. If there are none, it retries once without a change. After that, it removes one more
 * kind of content before each retry. It stops at an outage, when nothing is left to remove, or after eight retries.
 *
 * Changes are kept only if the API then accepts a request. Otherwise they are undone, also if `retry` throws.
 *
 * @example
 * const { recovered } = await recoverSession(sessionId, { error, retry: () => resume(sessionId) });
 */
export declare function recoverSession(session: SessionQuery, options: RecoverSessionOptions): Promise<SessionRecovery>;

export interface RevealSessionOptions extends FindSessionOptions {
  /** The folder in which `/resume` should list the session. The default is the current folder. */
  cwd?: string | undefined;
  /** Goes ahead even if Claude Code has the session open. */
  force?: boolean | undefined;
  /** Reports what would be done, and changes nothing. */
  dryRun?: boolean | undefined;
}

export interface SessionReveal {
  id: string;
  /** The new path of the transcript. After a dry run, this is the path that it would get. */
  filePath: string;
  cwd: string;
  changed: boolean;
  /** The reasons why the session is still hidden, if any. */
  notices: Notice[];
}

/**
 * Makes a hidden Claude Code session appear in the `/resume` list of a folder. It moves the session's files, and
 * removes the fields that hide it. The conversation does not change, and {@link undoSession} reverses this.
 *
 * @example
 * await revealSession(sessionId, { cwd: projectFolder });
 */
export declare function revealSession(session: SessionQuery, options?: RevealSessionOptions): Promise<SessionReveal>;

export interface UndoSessionOptions extends FindSessionOptions {
  /** Goes ahead even if Claude Code has the session open. */
  force?: boolean | undefined;
}

export interface SessionUndo {
  format: "claude" | "codex";
  id: string;
  filePath: string;
  undone: UndoResult[];
  /** One error for each file that could not be restored. Call `undoSession` again to restore those files. */
  errors: { code: ErrorCode; message: string }[];
  /** The number of earlier changes to this session that can still be undone. */
  remaining: number;
}

/**
 * Undoes a session's last repair, scrub or reveal, and keeps the turns that were added since.
 *
 * @example
 * const { remaining } = await undoSession(sessionId);
 */
export declare function undoSession(session: SessionQuery, options?: UndoSessionOptions): Promise<SessionUndo>;

/**
 * Deletes the data that was saved to undo a session's repairs. Call this when you delete a session, because that data
 * contains parts of the conversation. It also works after the session's own files are gone.
 *
 * @example
 * await discardUndo(sessionId);
 */
export declare function discardUndo(
  session: SessionQuery,
  options?: FindSessionOptions,
): Promise<{ discarded: number }>;

// Import

/**
 * The formats that {@link detectForeignFormat}, {@link parseForeignTranscript} and {@link importForeignSession}
 * recognise by default.
 */
export type ForeignFormat = "claude" | "codex" | "cursor";

export type AgentFormat = ForeignFormat | "pi" | "gemini" | "copilot" | "opencode";

export interface AgentChoice {
  /** Considers only this agent, and overrides `formats`. A file is read in this format, without detection. */
  format?: AgentFormat | undefined;
  /** Considers only these agents. */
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

/** Says where a user message came from: a person typed it, the agent added it, or it summarises compacted turns. */
export type Provenance =
  | { source: "human"; kind: "prompt"; visibility: "transcript" }
  | { source: "runtime"; kind: "automation"; visibility: "hidden" }
  | { source: "runtime"; kind: "compaction_summary"; visibility: "summary" };

/** A message of an imported session. The `Message` type of the coding agent GG Coder accepts it. */
export type ImportedMessage =
  | { role: "user"; content: string | (TextPart | ImagePart)[]; provenance: Provenance }
  | { role: "assistant"; content: (TextPart | ThinkingPart | ImagePart | ToolCallPart)[]; provenance?: undefined }
  | { role: "tool"; content: ToolResultPart[]; provenance?: undefined };

/** Counts what an import had to drop, mostly because the transcript was damaged or incomplete. */
export interface ForeignImportDropped {
  /** The number of tool results without a call, plus that of calls without a result. */
  toolResults: number;
  /** The number of empty messages. */
  messages: number;
  /** The number of lines that could not be read. */
  records: number;
  /**
   * The sum of `abandoned`, `compacted` and `inherited` in {@link ForeignImportOmitted}. This is absent if it is zero.
   */
  history?: number;
}

/** Counts the content that an import could read, but left out. A count is absent if it is zero. */
export interface ForeignImportOmitted {
  images?: number;
  documents?: number;
  /** The number of records in turns that were rewound or that failed. */
  abandoned?: number;
  /** The number of records that the agent has replaced with a summary, or pruned. */
  compacted?: number;
  /** This is 1 if the start of a Codex fork's history is in a file that is missing. */
  inherited?: number;
  /** The number of blocks that a message cannot hold, such as encrypted reasoning. */
  unmapped?: number;
  /**
   * The number of parts that were cut to fit `maxTokens`, or the limits of the agent that a session is converted to.
   */
  shortened?: number;
}

export interface ForeignImportResult<Format extends AgentFormat = ForeignFormat> {
  format: Format;
  /**
   * The messages are valid for any provider. The first is from the user, none is empty, each tool call is followed by
   * its result, and no two calls share an id.
   */
  messages: ImportedMessage[];
  cwd?: string;
  /** The session's first prompt. */
  preview?: string;
  /** The time in milliseconds since 1970. */
  startedAt?: number;
  dropped: ForeignImportDropped;
  omitted?: ForeignImportOmitted;
}

/** Describes the counts in English, or returns `"nothing"`. */
export declare function describeDropped(dropped: ForeignImportDropped): string;

/** Describes the counts in English, or returns `"nothing"`. */
export declare function describeOmitted(omitted: ForeignImportOmitted | undefined): string;

/** Returns the format of a transcript, judging by its first 60 records. */
export declare function detectForeignFormat(text: string): ForeignFormat | undefined;

/**
 * Parses a transcript into the messages that its agent would send on a resume. If you have a file, {@link
 * readForeignTranscript} is faster and does not block.
 */
export declare function parseForeignTranscript(text: string, format?: ForeignFormat): ForeignImportResult;
export declare function parseForeignTranscript(text: string, format?: AgentFormat): ForeignImportResult<AgentFormat>;
export declare function parseForeignTranscript(text: string, format?: ForeignFormat): ForeignImportResult;
export declare function parseClaudeTranscript(text: string): ForeignImportResult;
export declare function parseCodexTranscript(text: string): ForeignImportResult;
export declare function parseCursorTranscript(text: string): ForeignImportResult;

export interface ReadForeignTranscriptOptions extends AgentChoice {
  /** The session to read, if the file is opencode's database. This is ignored for other files. */
  sessionId?: string | undefined;
  /**
   * `"live"`, the default, gives what the agent would send. `"full"` adds compacted turns, and `"all"` adds rewound
   * turns too.
   */
  history?: "live" | "full" | "all" | undefined;
  /**
   * The model's context window, in tokens. A longer conversation is shortened, so that there is room for more turns.
   * There is no default.
   */
  maxTokens?: number | undefined;
  /** Gets a warning if a file that the transcript refers to cannot be read. */
  log?: ScrubLogger | undefined;
  /** `"keep"` includes images. The default, `"omit"`, replaces them with placeholders. */
  images?: "omit" | "keep" | undefined;
  signal?: AbortSignal | undefined;
}

/**
 * Reads any agent's session as messages, off the main thread. The file can have any size, and can be a compressed Codex
 * thread.
 *
 * @example
 * const { messages, dropped } = await readForeignTranscript(filePath);
 */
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
  /** `provider` and `model` are passed to `sessionManager.create`. */
  provider: string;
  model: string;
  /** The working folder of the new session. The default is the one in the transcript, or else the current folder. */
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
 * Reads a transcript, and saves it as a new session through `sessionManager`. Bad input is rejected before the session
 * is created. After that, `signal` is ignored, so that no session is left half written.
 *
 * The first overload is repeated at the end, because `ReturnType` uses the last one.
 */
export declare function importForeignSession(opts: ImportForeignSessionOptions): Promise<ImportedSession>;
export declare function importForeignSession(opts: ImportAnySessionOptions): Promise<ImportedSession<AgentFormat>>;
export declare function importForeignSession(opts: ImportForeignSessionOptions): Promise<ImportedSession>;

/** A result type for hosts that return an import's failure instead of throwing it. */
export type ImportForeignTranscriptResult =
  | {
      ok: true;
      sessionId: string;
      sessionPath: string;
      cwd: string;
      format: ForeignFormat;
      messageCount: number;
      /** The text that {@link describeDropped} returns. */
      dropped: string;
      preview?: string;
    }
  | { ok: false; error: string };

export interface ListSessionsOptions extends AgentChoice, AgentFolders, CallOptions {
  /** Lists only the sessions that ran in this folder. */
  cwd?: string | undefined;
  limit?: number | undefined;
  /** Adds `messageCount` to each row. This reads each session in full, so it is slower. */
  countMessages?: boolean | undefined;
  /**
   * Lists all Claude Code and Codex transcripts without opening them. This includes files that are too damaged for a
   * normal listing, and Codex's subagents. The rows have no `cwd` or `preview`.
   */
  unopened?: boolean | undefined;
}

export interface AgentFolders {
  /** The default is `CLAUDE_CONFIG_DIR`, or else `~/.claude`. */
  claudeDir?: string | undefined;
  /** The default is `CODEX_HOME`, or else `~/.codex`. */
  codexDir?: string | undefined;
  /** The default is `~/.cursor`. */
  cursorDir?: string | undefined;
  /** The default is `PI_CODING_AGENT_DIR`, or else `~/.pi/agent`. */
  piDir?: string | undefined;
  /** The default is `.gemini` in `GEMINI_CLI_HOME`, or else `~/.gemini`. */
  geminiDir?: string | undefined;
  /** The default is `COPILOT_HOME`, or else `~/.copilot`. */
  copilotDir?: string | undefined;
  /**
   * opencode's folder, or one database file. The default is `OPENCODE_DB`, or else `opencode` in `XDG_DATA_HOME` or
   * `~/.local/share`.
   */
  opencodeDir?: string | undefined;
}

export interface SessionSummary<Format extends AgentFormat = AgentFormat> {
  format: Format;
  id: string;
  filePath: string;
  cwd?: string;
  preview?: string;
  /** The title that the user or the agent gave the session. */
  title?: string;
  /** The number of messages that an import would give. This is set only with `countMessages`. */
  messageCount?: number;
  /** The time in milliseconds since 1970. */
  modifiedAt: number;
  /** The size of the file. For opencode, that is the database of all sessions. */
  bytes: number;
}

/**
 * Lists the sessions of all agents, newest first. Subagents, outdated copies and files without a conversation are left
 * out. A file that cannot be read is skipped, with a warning to `log` or else to `process.emitWarning`.
 *
 * @example
 * const sessions = await listSessions({ cwd: process.cwd(), limit: 10 });
 */
export declare function listSessions(options?: ListSessionsOptions): Promise<SessionSummary[]>;

export interface ConvertSessionOptions extends Pick<AgentFolders, "claudeDir" | "codexDir">, CallOptions {
  to: "claude" | "codex";
  /** The session to convert, if the file is opencode's database. */
  sessionId?: string | undefined;
  /** The folder in which to continue, which must exist. The default is the folder that the session ran in. */
  cwd?: string | undefined;
  /**
   * The context window that the conversation must fit. The default is 200,000 for Claude Code, and 272,000 for Codex.
   */
  maxTokens?: number | undefined;
  /** Chooses which turns to copy, as in {@link readForeignTranscript}. */
  history?: "live" | "full" | "all" | undefined;
  /** `"omit"` replaces images with placeholders, for a model that accepts none. The default is `"keep"`. */
  images?: "keep" | "omit" | undefined;
  /**
   * The model provider for a new Codex thread. By default, a copy of a Codex thread keeps its provider, and any other
   * session gets the one in config.toml.
   */
  provider?: string | undefined;
  /** Adds a last message that tells the model which agent and folder the conversation came from. */
  handover?: boolean | undefined;
}

export interface ConvertedSession {
  /** The id of the new session. */
  sessionId: string;
  filePath: string;
  /** The folder in which to resume the new session. */
  cwd: string;
  /** The model provider of the new session, if it is a Codex thread. */
  provider?: string;
  dropped: ForeignImportDropped;
  omitted?: ForeignImportOmitted;
}

/**
 * Copies any agent's session into a new Claude Code or Codex session. The original is not changed.
 *
 * @example
 * const { sessionId } = await convertSession(filePath, { to: "codex" });
 */
export declare function convertSession(file: SessionFile, options: ConvertSessionOptions): Promise<ConvertedSession>;

/**
 * A message for {@link createSession}. Any {@link ImportedMessage} fits. A user message without `provenance` counts as
 * a typed prompt.
 */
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
  /**
   * The id of the new session, which must be a UUID. If a session already has it, the call rejects with `EEXIST`. By
   * default a new id is generated.
   */
  id?: string | undefined;
  /** The title in the client's list of sessions. The default is the start of the first prompt. */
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

// Images. These functions accept any value as a block or as base64 data, and do not throw for a malformed one.

export interface ImageBlock {
  /** The image as base64. */
  readonly data: string;
  /** The media type that the block declares, or `"unknown"`. */
  readonly mediaType: string;
  /** The estimated cost in tokens. This, `width` and `height` are `null` if the image's header cannot be read. */
  readonly tokens: number | null;
  readonly width: number | null;
  readonly height: number | null;
}

/** The resolution at which a model reads images. Claude 4.7 and later use `"high"`. */
export type ImageTier = "standard" | "high";

export interface ImageCostOptions {
  /**
   * Estimates tokens with {@link estimateImageTokens}. Without this, an image costs `width * height / 750` tokens, and
   * at most 4,784.
   */
  tier?: ImageTier | undefined;
}

export interface ImageDedupResult {
  /** One entry for each block: the text to send in its place, or `null` to send the block unchanged. */
  readonly replacements: readonly (string | null)[];
  readonly tokensSaved: number;
  /** The number of images that got a replacement. */
  readonly collapsed: number;
}

/** An image with fewer base64 characters than this is never replaced. */
export declare const MIN_DEDUP_IMAGE_CHARS = 1000;

/** Returns whether `block` is an `image` block with base64 data, or an `image_url` block with a base64 `data:` URL. */
export declare function isImageBlock(block: unknown): boolean;

/** Reads the size from the header of a base64 PNG, JPEG, GIF or WebP image. Returns `null` for any other data. */
export declare function imageSize(data: string): { width: number; height: number } | null;

/** Returns the data, size and token cost of an image block, or `null` for any other value. */
export declare function describeImage(block: unknown, options?: ImageCostOptions): ImageBlock | null;

/**
 * Returns the text that replaces a repeated image. `ordinal` is the position of the first copy among the request's
 * distinct images, including those sent by URL or file.
 */
export declare function imageBackReference(image: ImageBlock, ordinal: number): string;

/**
 * Finds the images in a request that repeat an earlier one, and returns a short text to send instead of each. Images
 * with different OpenAI `detail` settings count as different. Only blocks that you mark as `touchable` get a text.
 * Adding blocks at the end never changes the result for earlier ones, so the prompt cache stays valid.
 *
 * @example
 * const { replacements } = dedupImages(blocks.map((block) => ({ block, touchable: true })));
 */
export declare function dedupImages(
  blocks: readonly { readonly block: unknown; readonly touchable: boolean }[],
  options?: ImageCostOptions,
): ImageDedupResult;

/**
 * Returns the tokens that the Messages API charges for an image, after its own downscaling. A wrong size or tier is a
 * `TypeError`.
 */
export declare function estimateImageTokens(size: { width: number; height: number }, tier: ImageTier): number;

// Artifacts

export type SessionKey = { projectKey: string; sessionId: string; subpath?: string };

export interface CarriedArtifact {
  /** The path relative to `projects/`, with `/` as the separator on every platform. */
  path: string;
  /** The absolute path of the original file. */
  source: string;
  projectKey: string;
  /** This is absent for a file that is directly in a project's folder. */
  sessionId?: string;
}

export interface ArtifactCarryReport {
  copied: CarriedArtifact[];
  identical: CarriedArtifact[];
  /**
   * The files that were not copied, because `storeHome` has a different file there, the path contains a link, or the copy
   * failed.
   */
  conflicts: Array<CarriedArtifact & { reason: string }>;
  /**
   * The files that were skipped: links, special files, and transcripts or metadata that this function does not copy.
   */
  skipped: Array<CarriedArtifact & { reason: string }>;
}

/**
 * Copies a session's side files, such as saved tool outputs, from a temporary Claude Code folder back to the shared
 * one. It copies each file below `<root>/projects` that `<storeHome>/projects` lacks. It never overwrites a file or
 * follows a link.
 *
 * @example
 * const { conflicts } = carryBackSessionArtifacts(temporaryConfigDir, sharedConfigDir);
 */
export declare function carryBackSessionArtifacts(root: string, storeHome: string): ArtifactCarryReport;

/** Returns those fields of a subagent's metadata that Claude Code itself sends to a session store. */
export declare function mirroredMetadataFields(metadata: Record<string, unknown>): Record<string, unknown>;

/** Your session store. `settle` is your function that waits until all appends to a key have been saved. */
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

/**
 * Reads each subagent's `.meta.json` file below `<root>/projects`, and appends it to the store if the store has no
 * metadata for that subagent.
 */
export declare function repairTranscriptMetadata(
  root: string,
  shared: MetadataStore,
  eligible?: (key: SessionKey) => boolean,
): Promise<MetadataRepairReport>;
