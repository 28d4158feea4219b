import fc from "fast-check";
import { expect, test } from "vitest";
import { KeySet } from "../../src/capture/key-set.js";
import { TemporaryFile } from "../../src/storage/temporary-file.js";

async function batchesOf(runs, most) {
  const file = new TemporaryFile();
  const set = new KeySet(file);
  for (const [index, keys] of runs.entries()) {
    if (index > 0) await set.spill();
    await set.addAll(keys);
  }
  const batches = [];
  for await (const batch of set.batches(most)) batches.push(batch);
  await file.close();
  return batches;
}

test("it gives each key once, whatever was spilled", async () => {
  const value = fc.constantFrom(
    null,
    "",
    "null",
    '["a"]',
    "a",
    "a\n",
    "é",
    "😀",
    "1",
    "10",
    "2",
    "01",
    "-0",
    "0",
    "1e3",
    "9007199254740993",
  );
  const runs = fc
    .integer({ min: 1, max: 2 })
    .chain((width) => fc.array(fc.array(fc.array(value, { minLength: width, maxLength: width }))));
  const property = fc.asyncProperty(runs, fc.integer({ min: 1, max: 20 }), async (keys, most) => {
    const batches = await batchesOf(keys, most);
    const texts = (all) => all.flat().map((key) => JSON.stringify(key));
    expect(texts(batches).sort()).toEqual([...new Set(texts(keys))].sort());
    expect(batches.filter(({ length }) => length === 0 || length > most)).toEqual([]);
  });
  await fc.assert(property, { seed: 1 });
});

test("a key in two runs does not count twice against a limit", async () => {
  const file = new TemporaryFile();
  const set = new KeySet(file);
  for (const keys of [
    ["a", "b"],
    ["b", "c"],
  ]) {
    await set.addAll(keys.map((key) => [key]));
    await set.spill();
  }
  expect([set.size, await KeySet.exceed([set], 3), await KeySet.exceed([set], 2)]).toEqual([4, false, true]);
  await file.close();
});

test.each([
  ["integers", (n) => String(n - 15_000)],
  ["text", (n) => `k${String(n).padStart(5, "0")}`],
])("runs of many pages of %s merge in order", async (_, keyOf) => {
  const multiples = (step) => Array.from({ length: 30_000 / step }, (_, n) => [keyOf(n * step)]);
  const batches = await batchesOf([multiples(2), multiples(3), multiples(1).reverse()], 12_000);
  expect(batches.map(({ length }) => length)).toEqual([12_000, 12_000, 6000]);
  expect(batches.flat().join()).toBe(multiples(1).join());
});
