import fc from "fast-check";
import { expect, test } from "vitest";
import { readState, StateFiles } from "../../src/state/files.js";
import { emptyState } from "../../src/state/state.js";
import { LocalStorage } from "../../src/storage/local.js";
import { intercepted } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";

function stateOf(count) {
  const state = emptyState("source");
  for (let n = 0; n < count; n++)
    state.tables[`t${n}`] = { lsn: "0/1", rows: 0, awaited: [], analysis: { text: "x".repeat(2000) } };
  return state;
}

function moved(state, lsn, changes = {}) {
  const names = [...new Set([...Object.keys(state.tables), ...Object.keys(changes)])];
  const tables = names.map((name) => [name, { ...state.tables[name], lsn, ...changes[name] }]);
  return { ...state, tables: Object.assign(Object.create(null), Object.fromEntries(tables)) };
}

test("a large state is written only where it changed, and parsed once by a watch", async () => {
  const traffic = { read: 0, put: 0 };
  const lake = intercepted(new LocalStorage(tempFolder()), async (method, [, bytes], proceed) => {
    const result = await proceed();
    if (method in traffic) traffic[method] += (bytes ?? result)?.length ?? 0;
    return result;
  });
  const files = new StateFiles(lake, "slot");
  await files.write(stateOf(500));
  await files.write(moved(await files.read(), "0/2"));
  Object.assign(traffic, { read: 0, put: 0 });
  for (let run = 0; run < 20; run++) await files.write(moved(await files.read(), `1/${run}`, { t7: { rows: run } }));
  expect(traffic.put).toBeLessThan(20 * 400);
  expect(traffic.read).toBeLessThan(20 * 400);
  expect((await readState(lake, "slot")).tables).toEqual(moved(stateOf(500), "1/19", { t7: { rows: 19 } }).tables);
});

test("whichever of two processes writes it, and whatever changes, the state reads back as it was written", async () => {
  const change = fc.record(
    {
      rows: fc.nat(3),
      owed: fc.constantFrom(undefined, "why"),
      analysis: fc.nat(40_000).map((n) => ({ text: "y".repeat(n) })),
    },
    { requiredKeys: [] },
  );
  const step = fc.tuple(fc.nat(1), fc.dictionary(fc.constantFrom("t0", "t1", "new", "constructor"), change));
  const property = fc.asyncProperty(fc.array(step, { maxLength: 12 }), async (steps) => {
    const lake = new LocalStorage(tempFolder());
    const writers = [new StateFiles(lake, "slot"), new StateFiles(lake, "slot")];
    let state = stateOf(40);
    await writers[0].write(state);
    for (const [at, [writer, changes]] of steps.entries()) {
      expect(await writers[writer].read()).toEqual(state);
      state = {
        ...moved(state, `1/${at}`, Object.assign(Object.create(null), changes)),
        undelivered: Object.keys(changes),
      };
      await writers[writer].write(state);
    }
    expect(await readState(lake, "slot")).toEqual(state);
  });
  await fc.assert(property, { numRuns: 15, seed: 1 });
});

test("progress that is damaged leaves the older state, whole", async () => {
  const lake = new LocalStorage(tempFolder());
  const files = new StateFiles(lake, "slot");
  await files.write(stateOf(40));
  await files.write(moved(stateOf(40), "0/2"));
  const path = "_pg2delta/slot/progress.json";
  await lake.put(path, Buffer.from(String(await lake.read(path)).replace("0/2", "0/9")));
  expect(await readState(lake, "slot")).toEqual(stateOf(40));
});
