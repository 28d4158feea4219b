import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openParquetFile } from "../../src/delta/log/parquet-file.js";
import { DeltaTable } from "../../src/delta/table.js";
import { LocalStorage } from "../../src/storage/local.js";
import { collect } from "../support/delta.js";

const samples = process.env.PG2DELTA_SAMPLES;
const root = samples && join(samples, "delta-golden");
const tables = root ? JSON.parse(readFileSync(join(root, "expected.json"), "utf8")) : {};

if (!root) test.skip("golden tables: set PG2DELTA_SAMPLES to a folder that holds delta-golden", () => {});

/** Rows as sorted text. */
function comparable(rows) {
  const exact = (_, value) => (typeof value === "bigint" ? `${value}n` : value);
  return rows
    .map((row) =>
      JSON.stringify(
        Object.entries(row).sort(([a], [b]) => (a < b ? -1 : 1)),
        exact,
      ),
    )
    .sort();
}

async function expectedRows(storage) {
  const rows = [];
  for (const { path } of await collect(storage.list(""))) {
    const file = await openParquetFile(storage, path);
    for (const [group, count] of file.rowGroups.entries()) {
      const columns = await Promise.all(file.fields.map((_, column) => file.read(group, column)));
      for (let row = 0; row < count; row++) {
        rows.push(Object.fromEntries(file.fields.map(({ name }, column) => [name, columns[column][row]])));
      }
    }
  }
  return rows;
}

test.each(Object.entries(tables))("%s reads as its writer meant", async (name, expected) => {
  const table = await DeltaTable.open(join(root, name, "delta"));
  const rows = await collect(table.rows());
  expect([table.version, table.files.length, rows.length]).toEqual([expected.version, expected.files, expected.rows]);
  for (const [appId, version] of Object.entries(expected.txn ?? {})) {
    expect(table.snapshot.transactions.get(appId).version).toBe(BigInt(version));
  }
  if (expected.hasExpectedRows) {
    expect(comparable(rows)).toEqual(comparable(await expectedRows(new LocalStorage(join(root, name, "expected")))));
  }

  // Another writer's statistics must hide no row from a look-up.
  for (const { name: column } of table.schema.fields.filter(({ type }) => typeof type === "string")) {
    for (const row of [rows[0], rows.at(-1)].filter(Boolean)) {
      const found = await collect(table.rows({ columns: [column], where: { [column]: row[column] } }));
      expect(found.length).toBe(rows.filter((other) => String(other[column]) === String(row[column])).length);
    }
  }
});
