// Tests healingSessionStore, which repairs sessions as they are loaded from an Agent SDK store.
import { InMemorySessionStore } from "@anthropic-ai/claude-agent-sdk";
import { runSessionStoreConformance } from "@anthropic-ai/claude-agent-sdk/testing";
import { healingSessionStore } from "threadmend";
import { describe, expect, test, vi } from "vitest";
import { SESSION_ID } from "../support/files";
import {
  blocksOf,
  call,
  chain,
  image,
  JPEG,
  MISLABELLED,
  pdf,
  reply,
  result,
  savedError,
  thinking,
  toLines,
  user,
} from "../support/transcript";

const key = { projectKey: "-srv-demo", sessionId: SESSION_ID };

async function storeWith(entries, options?) {
  const inner = new InMemorySessionStore();
  await inner.append(key, structuredClone(entries));
  return { inner, store: healingSessionStore(inner, options) };
}

describe("the Agent SDK's conformance suite", () => {
  runSessionStoreConformance(() => healingSessionStore(new InMemorySessionStore()), { test });
});

test("repairs the loaded entries in the same way each time, and does not change the stored ones", async () => {
  const entries = chain(user([MISLABELLED]), reply(call("a.b")), user([result("a.b")]));
  const { inner, store } = await storeWith(entries);
  const [prompt, asked, answered] = (await store.load(key)) as any[];
  expect(prompt.message.content).toEqual([image("image/jpeg", JPEG)]);
  expect(asked.message.content[0].id).toMatch(/^\w+$/);
  expect(answered.message.content[0].tool_use_id).toBe(asked.message.content[0].id);
  expect(await store.load(key)).toEqual([prompt, asked, answered]);
  expect(await inner.load(key)).toEqual(entries);
});

test("content that caused an error stays removed after the session has continued", async () => {
  const entries = chain(
    user("go"),
    reply(thinking("refused"), "a"),
    user("b"),
    savedError("Invalid `signature` in `thinking` block"),
    user("c"),
    reply("d"),
  );
  expect(JSON.stringify(await (await storeWith(entries)).store.load(key))).not.toContain("refused");
});

test("obeys skip, and rejects an unknown rule immediately", async () => {
  const entries = chain(user([MISLABELLED]));
  expect(await (await storeWith(entries, { skip: ["image-type"] })).store.load(key)).toEqual(entries);
  await expect(storeWith(entries, { skip: ["typo"] })).rejects.toThrow(TypeError);
});

test("can be spied on without changing the store that it wraps", async () => {
  const { inner, store } = await storeWith(chain(user([MISLABELLED])), { timeoutMs: 5000 });
  const [own, spy] = [inner.load, vi.spyOn(store, "load")];
  expect(JSON.stringify(await store.load(key))).toContain("image/jpeg");
  expect([spy.mock.calls, inner.load, store.append]).toEqual([[[key]], own, store.append]);
  await expect(storeWith([], { timeoutMs: -1 })).rejects.toThrow(TypeError);
});

test("forwards all other methods, and adds no optional method", async () => {
  class Store {
    #count = 3;
    load = async () => null;
    count() {
      return this.#count;
    }
  }
  const store = healingSessionStore(Object.freeze(new Store()));
  expect([await store.load(), store.count(), "delete" in store, store instanceof Store]).toEqual([
    null,
    3,
    false,
    true,
  ]);
});

describe("an error is applied to the entries before it", () => {
  const load = async (...records) => JSON.stringify(await (await storeWith(chain(...records))).store.load(key));
  const answered = (tokens, ...blocks) =>
    reply(...blocks).map((record) => ({ ...record, message: { ...record.message, usage: { input_tokens: tokens } } }));
  /** Returns rounds of 10,000 tokens each. The first reply reports a usage of `from` tokens. */
  const rounds = (count, from) =>
    Array.from({ length: count }, (_, n) => [
      ...answered(from + n * 10_000, call(`t${from}_${n}`)),
      user([result(`t${from}_${n}`, `${"word ".repeat(6000)}@end`)]),
    ]).flat();
  const overflow = (tokens) => [savedError(`prompt is too long: ${tokens} tokens > 200000 maximum`), user("go on")];
  const whole = (loaded) => loaded.match(/(word ){6000}/g).length;
  const first = [user("go"), ...rounds(19, 20_000), ...overflow(210_000)];

  test("in the same way on every load, so that later thinking stays valid", async () => {
    const [then, now] = [
      await load(first),
      await load(first, answered(150_000, thinking("later"), "a"), rounds(3, 150_000)),
    ];
    expect(now.startsWith(then.slice(0, -1)) && now.includes('"later"')).toBe(true);
  });

  test("but not a second time to a copy of the repaired entries", async () => {
    const once = await load(first);
    expect(JSON.stringify(await (await storeWith(JSON.parse(once))).store.load(key))).toBe(once);
  });

  test("for each of several errors", async () => {
    const rejected = (name) => [
      user([pdf(`%PDF-1 ${name} %%EOF`)]),
      savedError("PDF too large"),
      user("no"),
      ...reply("ok"),
    ];
    const loaded = await load(rejected("a"), rejected("b"), user([pdf("%PDF-1 c %%EOF")]));
    expect(loaded.match(/application\/pdf/g)).toHaveLength(1);
  });

  test("only once if an open client repeats it, but again if the repaired history also overflows", async () => {
    const once = whole(await load(first));
    expect(whole(await load(first, overflow(210_010)))).toBe(once);
    expect(whole(await load(first, user("word ".repeat(36_000).replaceAll("o", "a")), overflow(205_000)))).toBeLessThan(
      once,
    );
  });

  test("once, if a client repeats it after another error", async () => {
    const read = (name) => [user([pdf(`%PDF-1 ${name} %%EOF`)]), ...reply("read")];
    const errors = ["PDF too large", "Could not process image", "PDF too large", "Could not process image"];
    const failures = errors.flatMap((error) => [user("again"), savedError(error)]);
    expect((await load(read("a"), read("b"), failures)).match(/application\/pdf/g)).toHaveLength(1);
  });

  test("until the API accepts an image, if the error was about images", async () => {
    const imageBlock = image("image/jpeg", JPEG);
    const rejected = [user([imageBlock]), savedError("400 This model does not support image input")];
    const images = async (...later) => (await load(rejected, later)).match(/image\/jpeg/g)?.length ?? 0;
    expect([await images(user("no"), ...reply("ok")), await images(user([imageBlock]), ...reply("ok"))]).toEqual([
      0, 2,
    ]);
  });

  test("until a larger request has been accepted", async () => {
    expect(whole(await load(first, rounds(10, 150_000)))).toBe(29);
  });
});

test("reports fixes and unresolved errors to onRepair, even if that callback rejects", async () => {
  const onRepair = vi.fn(() => Promise.reject(new Error("the host's")));
  const { store } = await storeWith(chain(user([MISLABELLED]), savedError("something new")), { onRepair });
  expect(JSON.stringify(await store.load(key))).toContain("image/jpeg");
  expect(onRepair.mock.calls).toMatchObject([[{ key, findings: [{ rule: "image-type" }], unresolved: { line: 2 } }]]);
  await (await storeWith(chain(user("fine")), { onRepair })).store.load(key);
  expect(onRepair).toHaveBeenCalledOnce();
});

describe("onRepair", () => {
  const rejected = [
    user("go"),
    ...reply(thinking(), "a"),
    user("b"),
    savedError("Invalid `signature` in `thinking` block"),
  ];
  const again = [user("go on"), savedError("Invalid `signature` in `thinking` block")];

  async function reportOn(...records) {
    const onRepair = vi.fn();
    await (await storeWith(chain(...records), { onRepair })).store.load(key);
    const { isNew, isErrorRepeated, unresolved } = onRepair.mock.calls[0][0];
    return { isNew, isErrorRepeated, line: unresolved?.line };
  }

  test("tells a new repair from one that every load repeats", async () => {
    const worked = [...rejected, user("c"), ...reply("d")];
    expect(await reportOn(rejected)).toEqual({ isNew: true, isErrorRepeated: false });
    expect(await reportOn(worked)).toEqual({ isNew: false, isErrorRepeated: false });
    expect(await reportOn(worked, user([MISLABELLED]))).toEqual({ isNew: true, isErrorRepeated: false });
  });

  test("reports that the same error has come back, until a reply follows", async () => {
    expect(await reportOn(rejected, again)).toEqual({ isNew: true, isErrorRepeated: true, line: 7 });
    expect(await reportOn(rejected, again, user("c"), reply("d"))).toEqual({ isNew: false, isErrorRepeated: false });
  });
});

test("every one of many errors is applied", async () => {
  const round = (n) => [
    user([pdf(`%PDF-1 @good ${n} %%EOF`)]),
    ...reply("read"),
    user([pdf(`%PDF-1 @bad ${n} %%EOF`)]),
    savedError("PDF too large"),
    user("never mind"),
    ...reply("ok"),
  ];
  const { store } = await storeWith(chain(Array.from({ length: 40 }, (_, n) => round(n)).flat()));
  const documents = blocksOf(toLines(await store.load(key))).filter(({ type }) => type === "document");
  expect(documents.map(({ source }) => atob(source.data).split(" ")[1])).toEqual(Array(40).fill("@good"));
});
