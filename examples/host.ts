// A complete host of the Claude Agent SDK. It scrubs a session before each resume, recovers the session if a request
// fails, and removes all copies of the conversation when the session is deleted.
import { rm } from "node:fs/promises";
import { type Options, query, type SDKMessage, type SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import { discardUndo, locateTranscriptPath, recoverSession, scrubPoisonedTranscript } from "threadmend";

export interface Chat {
  /** A UUID that the host has chosen. */
  sessionId: string;
  /** The folder that the client gets as `CLAUDE_CONFIG_DIR`, or else `~/.claude`. */
  claudeDir: string;
  /**
   * Each retry is a new query, which gets these options and nothing else. So keep them up to date with whatever the user
   * has changed in a running query, such as the model, the permission mode and the permission rules.
   */
  options: Options;
  onMessage(message: SDKMessage): void;
}

/** Runs one query until the client exits. Resolves to the API's error, or to nothing if there was none. */
export async function runQuery(chat: Chat, message: SDKUserMessage, isNew = false): Promise<string | undefined> {
  const session = isNew ? { sessionId: chat.sessionId } : { resume: chat.sessionId };
  const prompt = (async function* () {
    yield message;
  })();
  let error: string | undefined;
  try {
    for await (const received of query({ prompt, options: { ...chat.options, ...session } })) {
      chat.onMessage(received);
      if (received.type !== "result") continue;
      if (received.subtype === "error_during_execution") throw new Error(received.errors.join("\n"));
      // An API error arrives as a result whose subtype is "success". A query can have several results, and the last counts.
      error = received.subtype === "success" && received.is_error ? received.result : undefined;
    }
  } catch (thrown) {
    // The SDK throws the API's error once more when the client exits. Any other error is not for threadmend to fix.
    if (error === undefined) throw thrown;
  }
  return error;
}

function userMessage(content: string): SDKUserMessage {
  return { type: "user", message: { role: "user", content }, parent_tool_use_id: null };
}

/** The failed prompt is in the transcript already, so a retry must not send it again. */
export const GO_ON: SDKUserMessage = { ...userMessage("Go on."), isSynthetic: true };

/** Takes one turn. If it rejects with the API's error, nothing has been removed from the session in vain. */
export async function send(chat: Chat, prompt: string): Promise<void> {
  const { sessionId, claudeDir } = chat;
  const { filePath } = await scrubPoisonedTranscript({ configDir: claudeDir, sessionId });
  const error = await runQuery(chat, userMessage(prompt), filePath === null);
  if (error === undefined) return;

  const recovery = await recoverSession(sessionId, { claudeDir, error, retry: () => runQuery(chat, GO_ON) });
  if (!recovery.recovered) throw new Error(recovery.error);
}

export async function deleteChat({ sessionId, claudeDir }: Chat): Promise<void> {
  // The undo journals hold parts of the conversation, and so does the folder beside the transcript.
  await discardUndo(sessionId, { claudeDir });
  const transcript = await locateTranscriptPath(claudeDir, sessionId);
  if (transcript === null) return;
  await rm(transcript.slice(0, -".jsonl".length), { recursive: true, force: true });
  await rm(transcript);
}
