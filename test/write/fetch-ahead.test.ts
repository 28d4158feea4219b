import { expect, test } from "vitest";
import { fetchAhead } from "../../src/write/fetch-ahead.js";
import { gate } from "../support/turns.js";

/** Each batch has one key, and two batches of rows. */
function fetching(names, failing?, slow?) {
  const [events, cancelled] = [[], gate()];
  async function* rowsOf([[name]]) {
    events.push(`fetch ${name}`);
    try {
      if (name === slow) await cancelled.opened;
      if (name === failing) throw new Error(`${name} failed`);
      yield* [`${name}1`, `${name}2`];
    } finally {
      events.push(`end ${name}`);
    }
  }
  const batches = names.map((name) => ({ keys: name, texts: [[name]] }));
  const merge = async (stopAt?) => {
    for await (const { keys, rows } of fetchAhead(batches, rowsOf, async () => cancelled.open())) {
      for await (const batch of rows) events.push(batch);
      if (keys === stopAt) throw new Error("the merge failed");
      events.push(`merge ${keys}`);
    }
  };
  return { events, merge };
}

test("a batch is asked for once the one before has come, and before that is merged", async () => {
  const { events, merge } = fetching(["a", "b"]);
  await merge();
  expect(events.join()).toBe("fetch a,a1,a2,end a,fetch b,merge a,b1,b2,end b,merge b");
});

test("a merge that fails cancels the fetch that is ahead of it", async () => {
  const { events, merge } = fetching(["a", "b", "c"], "b", "b");
  await expect(merge("a")).rejects.toThrow("the merge failed");
  expect(events.slice(-2)).toEqual(["fetch b", "end b"]);
});

test("a fetch that fails does so when its rows are read", async () => {
  const { events, merge } = fetching(["a", "b", "c"], "b");
  await expect(merge()).rejects.toThrow("b failed");
  expect(events.at(-1)).toBe("merge a");
});
