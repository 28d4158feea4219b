/** Versions, counts and look-ups. test/interop/golden.test.ts compares every value with pyarrow's. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DeltaTable } from "../../src/delta/table.js";
import { collect } from "../support/delta.js";

const samples = process.env.PG2DELTA_SAMPLES;
const root = samples && join(samples, "delta-golden");
const tables = root ? JSON.parse(readFileSync(join(root, "expected.json"), "utf8")) : {};

if (!root) test.skip("golden tables: set PG2DELTA_SAMPLES to a folder that holds delta-golden", () => {});

test.each(Object.entries(tables))("%s reads as its writer meant", async (name, expected) => {
  const table = await DeltaTable.open(join(root, name, "delta"));
  const rows = await collect(table.rows());
  expect([table.version, table.files.length, rows.length]).toEqual([expected.version, expected.files, expected.rows]);
  for (const [appId, version] of Object.entries(expected.txn ?? {})) {
    expect(table.snapshot.transactions.get(appId).version).toBe(BigInt(version));
  }

  // Another writer's statistics must hide no row from a look-up.
  for (const { name: column } of table.schema.fields.filter(({ type }) => typeof type === "string")) {
    for (const row of [rows[0], rows.at(-1)].filter(Boolean)) {
      const found = await collect(table.rows({ columns: [column], where: { [column]: row[column] } }));
      expect(found.length).toBe(rows.filter((other) => String(other[column]) === String(row[column])).length);
    }
  }
});
