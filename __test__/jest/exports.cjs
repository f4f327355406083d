// Calls every export under Jest, in the project that ../platform/jest.test.ts sets up. Each export needs an entry in
// USES.
const fs = require("node:fs");
const { dirname, join } = require("node:path");

const SESSION_ID = "c95e9790-8d05-4271-ba0d-0829302aa1e4";
const PREVIEW = "Look at these.";
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const CODEX = JSON.stringify({
  type: "response_item",
  payload: { type: "message", role: "user", content: [{ type: "input_text", text: "hi" }] },
});

const image = (type = "image/png", data = PNG) => ({
  type: "image",
  source: { type: "base64", media_type: type, data },
});
const large = () => ({ block: image("image/png", PNG.slice(0, 60).padEnd(1200, "A")), touchable: true });
const mislabelled = () => ({ role: "user", content: [image("image/jpeg")] });
const mislabelledEntry = () => ({ type: "user", uuid: "u", parentUuid: null, message: mislabelled() });

function put(path, content) {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, content);
}

/** Copies the bundled session. `folders` holds the options that let a function find the copy. */
function bricked() {
  const home = fs.mkdtempSync(join(__dirname, "home-"));
  fs.cpSync(join(__dirname, "bricked"), home, { recursive: true });
  const file = join(home, "projects/-srv-demo-widgets", `${SESSION_ID}.jsonl`);
  const text = fs.readFileSync(file, "utf8");
  const folders = { claudeDir: home, codexDir: join(home, "codex"), cursorDir: join(home, "cursor") };
  const isRestored = () => fs.readFileSync(file, "utf8") === text;
  return { folders, configDir: home, sessionId: SESSION_ID, file, text, isRestored };
}

const gives = (result, expected) => expect(Promise.resolve(result)).resolves.toEqual(expected);
const has = (result, expected) => expect(Promise.resolve(result)).resolves.toMatchObject(expected);

const USES = {
  MIN_DEDUP_IMAGE_CHARS: (value) => gives(value, 1000),
  sniffImageMediaType: (sniff) => gives(sniff(PNG), "image/png"),
  isImageBlock: (is) => gives(is(image()), true),
  imageSize: (size) => gives(size(PNG), { width: 1, height: 1 }),
  describeImage: (describe) => has(describe(image()), { mediaType: "image/png", width: 1 }),
  estimateImageTokens: (estimate) => gives(estimate({ width: 28, height: 28 }, "standard"), 1),
  imageBackReference: async (refer, _, api) =>
    gives(refer(await api.describeImage(image()), 3), expect.stringContaining("#3")),
  dedupImages: (dedup) => has(dedup([large(), large()]), { collapsed: 1 }),

  locateTranscriptPath: (locate, it) => gives(locate(it.configDir, SESSION_ID), it.file),
  async scrubPoisonedTranscript(scrub, it) {
    put(it.file, `${JSON.stringify(mislabelledEntry())}\n`);
    await has(scrub({ ...it, signal: new AbortController().signal }), { corrected: 1 });
  },
  async repairTranscript(repair, it) {
    await has(repair(it.file), { changed: true });
    await expect(repair(`${it.file}.absent`)).rejects.toBeInstanceOf(Error);
    await expect(repair(it.file, { skip: ["no-such-rule"] })).rejects.toBeInstanceOf(TypeError);
  },
  async undoRepair(undo, it, api) {
    await api.repairTranscript(it.file);
    await undo(it.file);
    expect(it.isRestored()).toBe(true);
  },
  async healingSessionStore(wrap) {
    // structuredClone returns objects from Node's own realm, as a database driver may.
    const store = await wrap({ load: async () => structuredClone([mislabelledEntry()]) });
    await has(store.load({ projectKey: "k", sessionId: "s" }), [{ message: { content: [image()] } }]);
  },
  async repairMessages(repair) {
    const error = await fs.promises.readFile("absent").catch((fromNodesRealm) => fromNodesRealm);
    await has(repair(structuredClone([mislabelled()]), { error }), { messages: [{ content: [image()] }] });
  },

  findSession: (find, it) => has(find("c95e", it.folders), { filePath: it.file }),
  async repairSession(repair, it) {
    await repair(it.file);
    expect(it.isRestored()).toBe(false);
  },
  async undoSession(undo, it, api) {
    await api.repairSession(it.file);
    await undo(it.file);
    expect(it.isRestored()).toBe(true);
  },
  async discardUndo(discard, it, api) {
    await api.repairSession(it.file);
    await discard(it.file);
    await expect(api.undoRepair(it.file)).rejects.toMatchObject({ code: "ERR_NOTHING_TO_UNDO" });
  },

  listSessions: (list, it) => has(list({ format: "claude", claudeDir: it.configDir }), [{ preview: PREVIEW }]),
  detectForeignFormat: (detect, it) => gives(detect(it.text), "claude"),
  parseForeignTranscript: (parse, it) => has(parse(it.text), { preview: PREVIEW }),
  parseClaudeTranscript: (parse, it) => has(parse(it.text), { preview: PREVIEW }),
  parseCodexTranscript: (parse) => has(parse(CODEX), { preview: "hi" }),
  parseCursorTranscript: (parse) => has(parse('{"role":"user","text":"hi"}'), { preview: "hi" }),
  readForeignTranscript: (read, it) => has(read(it.file), { preview: PREVIEW }),
  describeDropped: (describe) => gives(describe({ toolResults: 0, messages: 0, records: 0 }), "nothing"),
  describeOmitted: (describe) => gives(describe({ abandoned: 2 }), expect.stringContaining("2")),
  async importForeignSession(importSession, it) {
    const sessionManager = { create: async () => ({ id: "s", path: "p" }), appendEntry: jest.fn(), updateLeaf() {} };
    await importSession({ filePath: it.file, sessionManager, provider: "anthropic", model: "m" });
    expect(sessionManager.appendEntry).toHaveBeenCalledWith("p", expect.objectContaining({ id: expect.any(String) }));
  },
  async createSession(create, it, api) {
    const options = { to: "codex", codexDir: it.folders.codexDir, cwd: __dirname };
    await has(api.readForeignTranscript(await create([{ role: "user", content: "hi" }], options)), { preview: "hi" });
  },
  async recoverSession(recover, it) {
    await has(recover(it.file, { retry: async () => "400 still rejected" }), { recovered: false });
    expect(it.isRestored()).toBe(true);
  },
  async convertSession(convert, it, api) {
    const { filePath } = await convert(it.file, { to: "codex", codexDir: it.folders.codexDir, cwd: __dirname });
    await has(api.readForeignTranscript(filePath), { format: "codex" });
  },

  carryBackSessionArtifacts(carry, it) {
    put(join(dirname(it.file), "notes.md"), "");
    return has(carry(it.configDir, join(it.configDir, "store")), { copied: [{ path: "-srv-demo-widgets/notes.md" }] });
  },
  async revealSession(reveal, it) {
    return has(await reveal(it.file, { claudeDir: it.configDir, cwd: it.configDir }), { changed: true, notices: [] });
  },
  mirroredMetadataFields: (mirror) => gives(mirror({ name: "n", extra: 1 }), { type: "agent_metadata", name: "n" }),
  async repairTranscriptMetadata(repair, it) {
    const agent = join(dirname(it.file), SESSION_ID, "subagents/agent-a");
    put(`${agent}.jsonl`, "");
    put(`${agent}.meta.json`, '{"model":{"name":"m"}}');
    const entries = [];
    const store = { load: async () => structuredClone(entries), append: async (_, added) => entries.push(...added) };
    await has(repair(it.configDir, { store, async settle() {} }), { repaired: [{ sessionId: SESSION_ID }] });
    store.load = () => fs.promises.readFile("absent");
    const reason = expect.stringMatching(/^not appended: ENOENT/);
    await has(repair(it.configDir, { store, async settle() {} }), { skipped: [{ reason }] });
  },
};

describe.each(["threadmend", "threadmend/promises"])("%s", (entry) => {
  const api = require(entry);
  test.each(Object.keys(api))("%s", (name) => USES[name](api[name], bricked(), api));
});
