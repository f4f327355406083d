import { InMemorySessionStore } from "@anthropic-ai/claude-agent-sdk";
import { runSessionStoreConformance } from "@anthropic-ai/claude-agent-sdk/testing";
import { healingSessionStore } from "threadmend";
import { describe, expect, test, vi } from "vitest";
import { SESSION_ID } from "./support/files";
import { call, chain, image, JPEG, MISLABELLED, reply, result, savedError, thinking, user } from "./support/transcript";

const key = { projectKey: "-srv-demo", sessionId: SESSION_ID };

async function storeWith(entries, options?) {
  const inner = new InMemorySessionStore();
  await inner.append(key, structuredClone(entries));
  return { inner, store: healingSessionStore(inner, options) };
}

describe("the Agent SDK's conformance suite", () => {
  runSessionStoreConformance(() => healingSessionStore(new InMemorySessionStore()), { test });
});

test("heals what is loaded, alike each time, and leaves what is stored", async () => {
  const entries = chain(user([MISLABELLED]), reply(call("a.b")), user([result("a.b")]));
  const { inner, store } = await storeWith(entries);
  const [prompt, asked, answered] = (await store.load(key)) as any[];
  expect(prompt.message.content).toEqual([image("image/jpeg", JPEG)]);
  expect(asked.message.content[0].id).toMatch(/^\w+$/);
  expect(answered.message.content[0].tool_use_id).toBe(asked.message.content[0].id);
  expect(await store.load(key)).toEqual([prompt, asked, answered]);
  expect(await inner.load(key)).toEqual(entries);
});

test("what an error blamed stays healed after the session has gone on", async () => {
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

test("skips rules, and refuses an unknown one at once", async () => {
  const entries = chain(user([MISLABELLED]));
  expect(await (await storeWith(entries, { skip: ["image-type"] })).store.load(key)).toEqual(entries);
  await expect(storeWith(entries, { skip: ["typo"] })).rejects.toThrow(TypeError);
});

test("can be wrapped and spied on, and the store that it wraps stays as it was", async () => {
  const { inner, store } = await storeWith(chain(user([MISLABELLED])), { timeoutMs: 5000 });
  const [own, spy] = [inner.load, vi.spyOn(store, "load")];
  expect(JSON.stringify(await store.load(key))).toContain("image/jpeg");
  expect([spy.mock.calls, inner.load, store.append]).toEqual([[[key]], own, store.append]);
  await expect(storeWith([], { timeoutMs: -1 })).rejects.toThrow(TypeError);
});

test("passes all else through, and adds no optional method", async () => {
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
