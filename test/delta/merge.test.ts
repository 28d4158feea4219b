import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { tableFromIPC } from "apache-arrow";
import fc from "fast-check";
import { readParquet } from "parquet-wasm";
import { expect, test } from "vitest";
import { columnOf } from "../../src/columnar/values.js";
import { commit } from "../../src/delta/log/commit.js";
import { readCommit } from "../../src/delta/log/files.js";
import { checksums } from "../../src/delta/merge/checksum.js";
import { DeltaTable } from "../../src/delta/table.js";
import { collect, intercepted } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";

const COLUMNS = { id: "integer", part: "string", v: "string" };
const create = (settings = {}) =>
  DeltaTable.create(tempFolder(), { columns: COLUMNS, key: ["id"], partitionBy: ["part"], ...settings });
const read = async (table, columns = Object.keys(COLUMNS)) =>
  (await collect(table.rows({ columns }))).sort((a, b) => a.id - b.id);
const range = (count, row) => Array.from({ length: count }, (_, id) => ({ id, ...row(id) }));
const arrow = (table, path) =>
  tableFromIPC(readParquet(readFileSync(join(table.storage.location, path))).intoIPCStream());

test.each([false, true])(
  "any history of merges and compactions equals a map (vectors: %s)",
  async (deletionVectors) => {
    const id = fc.integer({ min: -12, max: 12 });
    const row = fc.record(
      { id, part: fc.constantFrom("a", "b/c", null), v: fc.option(fc.constantFrom("", "x", "é")) },
      { noNullPrototype: true },
    );
    const step = fc.record({
      upsert: fc.uniqueArray(row, { selector: (it) => it.id }),
      ids: fc.array(id),
      tidy: fc.boolean(),
    });
    const property = fc.asyncProperty(fc.array(step, { maxLength: 6 }), async (steps) => {
      let table = await create({ deletionVectors });
      const model = new Map();
      for (const { upsert, ids, tidy } of steps) {
        ({ table } = await table.merge({ upsert, delete: ids.map((id) => ({ id })) }));
        if (tidy) ({ table } = await table.optimize());
        for (const id of ids) model.delete(id);
        for (const row of upsert) model.set(row.id, row);
        expect(await read(table)).toEqual([...model.values()].sort((a, b) => a.id - b.id));
      }
    });
    await fc.assert(property, { seed: 7, numRuns: 12 });
  },
);

test.each([false, true])(
  "merges of nearly all rows, which are matched in order, equal a map (vectors: %s)",
  async (deletionVectors) => {
    const ids = fc.uniqueArray(fc.nat(2999), { maxLength: 3 });
    const step = fc.record({ changed: ids, moved: ids, omitted: ids, deleted: ids });
    const property = fc.asyncProperty(fc.array(step, { minLength: 4, maxLength: 4 }), async (steps) => {
      let table = await create({ deletionVectors });
      const model = new Map();
      for (const [turn, { changed, moved, omitted, deleted }] of steps.entries()) {
        const row = (id) => ({
          part: moved.includes(id) ? "c" : "ab"[id % 2],
          v: changed.includes(id) ? `v${turn}` : "",
        });
        const upsert = range(3000, row).filter(({ id }) => !omitted.includes(id) && !deleted.includes(id));
        const same = upsert.filter((it) => JSON.stringify(model.get(it.id)) === JSON.stringify(it));
        const merged = await table.merge({ upsert, delete: deleted.map((id) => ({ id })) });
        table = merged.table;
        expect(merged.unchanged).toBe(same.length);
        for (const id of deleted) model.delete(id);
        for (const it of upsert) model.set(it.id, it);
        expect(JSON.stringify(await read(table))).toBe(JSON.stringify([...model.values()].sort((a, b) => a.id - b.id)));
      }
    });
    await fc.assert(property, { seed: 7, numRuns: 4 });
  },
);

test("every type survives a rewrite, and two other Parquet readers agree", async () => {
  const list = (elementType) => ({ type: "array", elementType, containsNull: true });
  const values = {
    flag: ["boolean", true, false],
    small: ["short", -32768, 7],
    big: ["long", -(2n ** 63n), 2n ** 63n - 1n],
    real: ["float", Number.NaN, -0],
    precise: ["double", Number.NEGATIVE_INFINITY, 5e-324],
    d9: ["decimal(9,2)", "-9999999.99", "0.01"],
    d18: ["decimal(18,0)", "999999999999999999", "-1"],
    d38: ["decimal(38,6)", "-99999999999999999999999999999999.999999", "0.000001"],
    text: ["string", "\uFEFFação 😀", ""],
    day: ["date", "0001-01-01", "9999-12-31"],
    at: ["timestamp", "1969-12-31T23:59:59.000001Z", "9999-12-31T23:59:59.999999Z"],
    wall: ["timestamp_ntz", "2024-02-29T01:02:03.000004", "0001-01-01T00:00:00.000000"],
    flags: [list("boolean"), [true, null, false], []],
    words: [list("string"), [null], ["a", ""]],
  };
  const pick = (place) => Object.fromEntries(Object.entries(values).map(([name, all]) => [name, all[place] ?? null]));
  const rows = [1, 2, 3].map((id) => ({ id, ...pick(id) }));
  const empty = await create({ columns: { id: "integer", ...pick(0) }, partitionBy: [] });
  const first = await empty.merge({ upsert: [{ ...rows[0], id: 0 }, rows[0], { id: 2 }, rows[2]] });
  const { table } = await first.table.merge({ upsert: [rows[1]], delete: [{ id: 0 }] });
  expect(await read(table, Object.keys(rows[0]))).toEqual(rows);
  const theirs = arrow(table, table.files[0].path);
  expect([...theirs.getChild("big")]).toEqual([values.big[1], values.big[2], null]);
  expect([...theirs.getChild("flags")].map((flags) => flags && [...flags])).toEqual([[true, null, false], [], null]);
  expect(String(theirs.getChild("d38").get(0))).toBe(`-${"9".repeat(38)}`);
});

test("statistics enclose every value, and leave out what readers would misread", async () => {
  const columns = {
    id: "long",
    at: "timestamp",
    text: "string",
    f: "double",
    wide: "decimal(20,12)",
    cash: "decimal(9,2)",
  };
  const { table } = await (await create({ columns, partitionBy: [] })).merge({
    upsert: [
      {
        id: 2n ** 63n - 1n,
        at: "2024-01-01T00:00:00.000900Z",
        text: "z".repeat(200),
        f: Number.NaN,
        wide: "1",
        cash: "-0.50",
      },
      { id: 1, at: "1969-12-31T23:59:59.999999Z", text: "aé".repeat(40), f: 1 },
    ],
  });
  const [{ stats }] = table.files;
  const { minValues, maxValues, nullCount } = JSON.parse(stats);
  expect(stats).toContain('"id":9223372036854775807');
  expect([minValues.at, maxValues.at]).toEqual(["1969-12-31T23:59:59.999Z", "2024-01-01T00:00:00.001Z"]);
  expect([minValues.text, maxValues.text]).toEqual([`${"aé".repeat(21)}a`, `${"z".repeat(64)}\x7f`]);
  expect([minValues.f, maxValues.wide, minValues.cash, nullCount.cash]).toEqual([undefined, 1, -0.5, 1]);
});

test("a checksum is XXH64 of the row's cells, and never changes", async () => {
  const sums = await checksums([columnOf({ kind: "integer" }, [1, null]), columnOf({ kind: "string" }, ["a", ""])]);
  const { h64Raw } = await (await import("xxhash-wasm")).default();
  const expected = [Uint8Array.of(1, 1, 0, 0, 0, 1, 1, 0, 0, 0, 97), Uint8Array.of(0, 1, 0, 0, 0, 0)].map((row) =>
    h64Raw(row),
  );
  expect([0, 1].map((row) => sums.cell(row).readBigUInt64LE())).toEqual(expected);
});

test("a merge opens only the files that may hold its keys, the row's own partition first", async () => {
  let table = await create();
  for (const base of [0, 100, 200]) {
    ({ table } = await table.merge({ upsert: range(20, (id) => ({ id: base + id, part: `p${id % 4}` })) }));
  }
  const opened = new Set();
  const spy = intercepted(table.storage, (method, [path], proceed) => {
    if (method === "read" && path.endsWith(".zstd.parquet")) opened.add(path);
    return proceed();
  });
  ({ table } = await new DeltaTable(spy, table.snapshot).merge({ upsert: [{ id: 109, part: "p1", v: "new" }] }));
  await table.merge({ upsert: [{ id: 999, part: "p1" }] });
  expect([...opened]).toEqual([expect.stringMatching(/^part=p1/)]);
});

test("compaction keeps key order and changes no data", async () => {
  let table = await create({ partitionBy: [] });
  for (const id of [5, 1, 9, 3]) ({ table } = await table.merge({ upsert: [{ id }, { id: -id }] }));
  expect(await table.optimize({ dryRun: true })).toMatchObject({ removed: 4, table: { version: 4 } });
  ({ table } = await table.optimize());
  expect([...arrow(table, table.files[0].path).getChild("id")]).toEqual([-9, -5, -3, -1, 1, 3, 5, 9]);
  expect((await readCommit(table.storage, 5)).some(({ add, remove }) => (add ?? remove)?.dataChange)).toBe(false);
});

test("with vectors, files stay in place and are small enough for every reader", async () => {
  const loaded = await (await create({ deletionVectors: true, partitionBy: [] })).merge({
    upsert: range(9000, () => ({})),
  });
  expect(loaded.table.files.map(({ stats }) => JSON.parse(stats).numRecords).sort()).toEqual([808, 8192]);
  const { table } = await loaded.table.merge({ upsert: [{ id: 1, v: "new" }], delete: [{ id: 2 }] });
  expect(table.files.map(({ path }) => path)).toEqual(
    expect.arrayContaining(loaded.table.files.map(({ path }) => path)),
  );
  expect(table.files.flatMap(({ deletionVector }) => deletionVector?.cardinality ?? [])).toEqual([2]);
});

test("the change feed has both images of a row that moves partition", async () => {
  const loaded = await (await create({ changeFeed: true })).merge({
    upsert: range(2, () => ({ part: "a", v: "old" })),
  });
  const { table } = await loaded.table.merge({
    upsert: [
      { id: 0, part: "b", v: "new" },
      { id: 2, part: "a", v: "n" },
    ],
    delete: [{ id: 1 }],
  });
  const feed = (await readCommit(table.storage, 2)).flatMap(({ cdc }) =>
    cdc
      ? [...arrow(table, cdc.path)].map((row) => `${row.id} ${cdc.partitionValues.part} ${row.v} ${row._change_type}`)
      : [],
  );
  expect(feed.sort()).toEqual([
    "0 a old update_preimage",
    "0 b new update_postimage",
    "1 a old delete",
    "2 a n insert",
  ]);
});

test.each([
  [[{ id: 1 }, { id: 2 }, { id: 1 }], "DUPLICATE_KEY"],
  [[{ v: "no key" }], "NULL_KEY"],
  [[{ id: 1.5 }], "INVALID_VALUE"],
  [[{ id: 1, typo: 1 }], "INVALID_VALUE"],
  [[{ id: 1, part: "" }], "INVALID_VALUE"],
  [[{ id: 1, v: "\ud800" }], "INVALID_VALUE"],
])("merging %j is refused, and leaves nothing behind", async (upsert, code) => {
  const table = await create();
  await expect(table.merge({ upsert })).rejects.toMatchObject({ code });
  expect(readdirSync(table.storage.location)).toEqual(["_delta_log"]);
});

test("a write from an old version is a conflict, and a table is never created twice", async () => {
  const table = await create({ key: [] });
  expect(await read(await table.append([{ id: 1 }, { id: 1 }]))).toHaveLength(2);
  await expect(table.append([{ id: 2 }])).rejects.toMatchObject({ code: "COMMIT_CONFLICT" });
  await expect(DeltaTable.create(table.storage, { columns: COLUMNS })).rejects.toMatchObject({ code: "NOT_OURS" });
});

test.each([[["string"]], [["long", "timestamp"]]])(
  "a merge never takes another engine's columns for its own: %j",
  async (types) => {
    const { storage, snapshot, schema } = await create();
    const added = types.map((type) => ({ name: `a_${type}`, type, nullable: true, metadata: {} }));
    const schemaString = JSON.stringify({ ...schema, fields: [...schema.fields, ...added] });
    await commit(storage, snapshot, [{ metaData: { ...snapshot.metadata, schemaString } }], {
      operation: "ADD COLUMNS",
    });
    const merging = (await DeltaTable.open(storage)).merge({ upsert: [{ id: 1 }] });
    await expect(merging).rejects.toMatchObject({ code: "UNSUPPORTED_FEATURE" });
  },
);

test("a new table needs a column to store, and takes its features from its properties too", async () => {
  await expect(create({ key: [], columns: { part: "string" } })).rejects.toMatchObject({ code: "CONFIG_INVALID" });
  const properties = { "delta.enableChangeDataFeed": "true" };
  expect((await create({ properties })).snapshot).toMatchObject({
    protocol: { minWriterVersion: 4 },
    metadata: { configuration: properties },
  });
});

test("a signal stops a write as ABORTED, whatever its reason, and leaves nothing behind", async () => {
  const table = await create({ key: [] });
  const stop = new AbortController();
  function* rows() {
    yield* range(5000, () => ({}));
    stop.abort(new Error("too slow"));
    yield { id: 0 };
  }
  const { signal } = stop;
  await expect(table.append(rows(), { signal })).rejects.toMatchObject({ code: "ABORTED" });
  await expect(table.vacuum({ signal })).rejects.toMatchObject({ code: "ABORTED" });
  expect(readdirSync(table.storage.location)).toEqual(["_delta_log"]);
});

test("rows are found by bytes as they are shown, and by a Date", async () => {
  const empty = await DeltaTable.create(tempFolder(), { columns: { b: "binary", at: "timestamp" } });
  const table = await empty.append([{ b: Uint8Array.of(0, 255), at: new Date(5) }, { b: Uint8Array.of(1) }]);
  expect(await collect(table.rows({ where: { b: "\\x00ff", at: new Date(5) } }))).toHaveLength(1);
});
