/** What a table costs to keep, in files, requests and bytes. */
import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { columnOf } from "../../src/columnar/values.js";
import { compact } from "../../src/delta/maintenance/compact.js";
import { Merge } from "../../src/delta/merge/merge.js";
import { rowGroupsOf } from "../../src/delta/read/data-file.js";
import { layoutOf } from "../../src/delta/schema/layout.js";
import { DeltaTable } from "../../src/delta/table.js";
import { Transaction } from "../../src/delta/transaction.js";
import { memoryBudget } from "../../src/delta/write/memory.js";
import { RowWriter } from "../../src/delta/write/row-writer.js";
import { collect } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";
import { metered } from "../support/meter.js";

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const random = (n) => createHash("md5").update(String(n)).digest("hex");
const create = (columns, settings = {}) => DeltaTable.create(tempFolder(), { columns, key: ["id"], ...settings });
const idsOf = async (table) => (await collect(table.rows({ columns: ["id"] }))).map(({ id }) => id).sort();

/** Compacts as a sync does. */
async function maintained({ storage, snapshot }, fileSize?) {
  return new DeltaTable(storage, (await compact(storage, snapshot, layoutOf(snapshot, fileSize), {})).snapshot);
}

/** The most files that a lookup of one key must open. */
function filesPerKey({ files }) {
  const ranges = files.map(({ stats }) => JSON.parse(stats)).map((it) => [it.minValues.id, it.maxValues.id]);
  return Math.max(...ranges.map(([key]) => ranges.filter(([min, max]) => min <= key && key <= max).length));
}

test("with deletion vectors, scattered updates make at most four files a commit, compaction and log included", async () => {
  const empty = await create({ id: "integer", n: "integer" }, { deletionVectors: true });
  let { table } = await empty.merge({ upsert: times(50_000, (id) => ({ id, n: 0 })) });
  const count = () => readdirSync(table.storage.location, { recursive: true }).length;
  const before = count();
  for (let n = 1; n <= 20; n++) {
    // One row changes every time, as a branch's balance does.
    const upsert = [0, ...times(7, (file) => 7000 * file + n)].map((id) => ({ id, n }));
    table = await maintained((await table.merge({ upsert })).table);
  }
  expect((count() - before) / 20).toBeLessThanOrEqual(4);
  const rows = await collect(table.rows({ columns: ["n"] }));
  expect([rows.length, rows.reduce((sum, { n }) => sum + n, 0)]).toEqual([50_000, 20 + 7 * 210]);
});

test("compaction keeps the overlap of random keys low, and optimize ends it", async () => {
  const fileSize = 8192;
  let table = await create({ id: "string" });
  const ids = [];
  let most = 0;
  for (let commit = 0; commit < 24; commit++) {
    const upsert = times(200, (row) => ({ id: random(200 * commit + row) }));
    ids.push(...upsert.map(({ id }) => id));
    table = await maintained((await table.merge({ upsert })).table, fileSize);
    most = Math.max(most, filesPerKey(table));
  }
  expect(most).toBeLessThanOrEqual(7);
  expect(filesPerKey(table)).toBeGreaterThan(1);
  ({ table } = await table.optimize({ fileSize }));
  expect(filesPerKey(table)).toBe(1);
  expect(await table.optimize({ fileSize })).toMatchObject({ removed: 0 });
  expect(await idsOf(table)).toEqual(ids.sort());
});

test("optimize restores the key order of more than it can sort in memory", async () => {
  let table = await create({ id: "string", text: "string" });
  const text = "x".repeat(20_000);
  for (let run = 0; run < 4; run++) {
    ({ table } = await table.merge({ upsert: times(600, (row) => ({ id: random(600 * run + row), text })) }));
  }
  const ids = await idsOf(table);
  ({ table } = await table.optimize({ fileSize: 2 ** 19 }));
  expect([table.files.length > 4, filesPerKey(table)]).toEqual([true, 1]);
  expect(await idsOf(table)).toEqual(ids);
});

test.each([
  ["string", (n) => `${"p".repeat(70)}${String(n).padStart(6, "0")}`],
  ["timestamp", (n) => `2024-01-01T00:00:00.${String(n).padStart(6, "0")}Z`],
  ["decimal(9,2)", (n) => (n / 100).toFixed(2)],
])("neighbours whose %s bounds were rounded are not taken to overlap", async (type, key) => {
  let table = await create({ id: type });
  for (let run = 0; run < 5; run++) {
    ({ table } = await table.merge({ upsert: times(100, (row) => ({ id: key(100 * run + row) })) }));
  }
  expect(await table.optimize({ fileSize: 1024 })).toMatchObject({ removed: 0 });
});

test("rows interleaved over many partitions all arrive, in one file for each", async () => {
  const empty = await create({ id: "integer", day: "integer", text: "string" }, { key: [], partitionBy: ["day"] });
  const rows = times(6000, (id) => ({ id, day: id % 100, text: id % 7 ? random(id).repeat(30) : null }));
  const layout = layoutOf(empty.snapshot);
  const transaction = new Transaction(empty.storage, empty.snapshot);
  const writer = new RowWriter(transaction, layout, { ...memoryBudget(), partitions: 4 * 2 ** 20 });
  await writer.write(
    layout.fields.map(({ name, type }) =>
      columnOf(
        type,
        rows.map((row) => row[name]),
      ),
    ),
  );
  await writer.close();
  const table = new DeltaTable(empty.storage, await transaction.commit({ operation: "WRITE" }));
  expect(table.files).toHaveLength(100);
  expect((await collect(table.rows())).sort((a, b) => a.id - b.id)).toEqual(rows);
});

test("a reconcile keeps only the latest footers, and opens no file twice", async () => {
  let table = await create({ id: "integer" });
  for (let file = 0; file < 12; file++) ({ table } = await table.merge({ upsert: [{ id: file }] }));
  const { storage, cost } = metered(table.storage);
  const layout = layoutOf(table.snapshot);
  const system = { checksumColumn: "_checksum", ingestedAtColumn: "_ingested_at", properties: {} };
  const definition = { ...layout, fields: layout.fields.slice(0, 1), ...system };
  // Room for the footers of three files, of three columns each.
  const merge = new Merge(new Transaction(storage, table.snapshot), definition, { memoryShare: 5e-4 });
  const requests = () => cost.requests.length;
  async function* rows() {
    yield [
      columnOf(
        { kind: "integer" },
        times(12, (id) => id),
      ),
    ];
  }
  await merge.upsert(rows());
  const afterMatching = requests();
  await merge.deleteUnmatched();
  expect([merge.counts.unchanged, requests()]).toEqual([12, afterMatching]);
  // Nor is a file opened again only to learn that none of its row groups is wanted.
  for (const file of merge.target.files) await collect(file.scan([0], (group) => file.range(0, group).min > 99));
  expect(requests()).toBe(afterMatching);
  const readers = merge.target.files.map((file) => file.open());
  expect(requests() - afterMatching).toBe(9);
  expect((await Promise.all(readers)).flatMap(rowGroupsOf)).toHaveLength(12);
});
