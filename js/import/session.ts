// Implements `importForeignSession`, which reads a transcript and saves its messages with the host's SessionManager.
import { basename } from "node:path";
import type {
  AgentFormat,
  ImportAnySessionOptions as Options,
  ImportedSession,
  ImportForeignSessionOptions,
} from "../../index.js";
import * as check from "../arguments.js";
import { codedError } from "../errors.js";
import { CONTRACT_FORMATS } from "../formats.js";
import { checkLargerObject } from "../option-keys.js";
import { describeDropped } from "./describe.js";
import { readForeignTranscript } from "./read.js";

const stamp = (): { id: string; timestamp: string } => ({
  id: crypto.randomUUID(),
  timestamp: new Date().toISOString(),
});

export function importForeignSession(opts: ImportForeignSessionOptions): Promise<ImportedSession>;
export function importForeignSession(opts: Options): Promise<ImportedSession<AgentFormat>>;
export async function importForeignSession(opts: Options): Promise<ImportedSession<AgentFormat>> {
  const { filePath, provider, model, formats, history, maxTokens, images } = check.object(opts, "options");
  checkLargerObject("importForeignSession", opts, ["history", "maxTokens", "images"]);
  const manager = check.withMethods(opts.sessionManager, "sessionManager", ["create", "appendEntry", "updateLeaf"]);
  check.string(provider, "provider");
  check.string(model, "model");
  if (opts.cwd !== undefined) check.string(opts.cwd, "cwd");

  const transcript = await readForeignTranscript(check.path(filePath, "filePath"), {
    format: opts.format,
    formats: formats ?? CONTRACT_FORMATS,
    sessionId: opts.sessionId,
    history,
    maxTokens,
    images,
    log: opts.log,
    signal: opts.signal,
  });
  const { format, messages, dropped } = transcript;
  if (messages.length === 0) {
    const message = `No conversation found in ${basename(filePath)} (dropped: ${describeDropped(dropped)})`;
    throw codedError(message, "ERR_NO_CONVERSATION", filePath);
  }
  const cwd = opts.cwd ?? transcript.cwd ?? process.cwd();
  const preview = transcript.preview === undefined ? {} : { preview: transcript.preview };
  const omitted = transcript.omitted ? { omitted: transcript.omitted } : {};
  const messageCount = messages.length;

  const session = await manager.create(cwd, provider, model, { ...preview });
  let leafId = "";
  for (const message of messages) {
    const entry = { type: "message", ...stamp(), parentId: leafId || null, message } as const;
    await manager.appendEntry(session.path, entry);
    leafId = entry.id;
  }
  const summary = {
    source: format,
    sourcePath: filePath,
    messageCount,
    dropped: describeDropped(dropped),
    droppedCounts: dropped,
    ...omitted,
  };
  const data = { version: 1, kind: "import", afterMessageCount: messageCount, data: summary };
  await manager.appendEntry(session.path, {
    type: "custom",
    kind: "app_transcript_marker",
    ...stamp(),
    parentId: null,
    data,
  });
  await manager.updateLeaf(session.path, leafId);
  return {
    sessionId: session.id,
    sessionPath: session.path,
    cwd,
    messageCount,
    format,
    dropped,
    ...omitted,
    ...preview,
  };
}
