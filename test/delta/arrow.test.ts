import { Table, tableFromIPC, tableToIPC } from "apache-arrow";
import { expect, test } from "vitest";
import { DeltaTable } from "../../src/delta/table.js";
import { collect } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";

/** Through Arrow's own file format, which checks the buffers. */
const read = async (table, options) => tableFromIPC(tableToIPC(new Table(await collect(table.recordBatches(options)))));

test("record batches hold exact values, and follow the options of rows", async () => {
  const empty = await DeltaTable.create(tempFolder(), {
    columns: {
      id: "long",
      at: "timestamp",
      day: "date",
      price: "decimal(38,2)",
      tags: { type: "array", elementType: "string", containsNull: true },
    },
  });
  expect((await read(empty, {})).schema.fields.map(({ type }) => String(type))).toEqual([
    "Int64",
    "Timestamp<MICROSECOND, UTC>",
    "Date32<DAY>",
    "Decimal[38e+2]",
    "List<Utf8>",
  ]);
  const first = { id: 2n ** 62n + 1n, at: "9999-12-31T23:59:59.999999Z", day: "1969-12-31", tags: ["é", null] };
  const table = await empty.append([
    { ...first, price: "-123456789012345678901234.56" },
    { id: 2 },
    { id: 3, tags: [] },
  ]);
  const all = await read(table, {});
  expect([...all.getChild("id")]).toEqual([2n ** 62n + 1n, 2n, 3n]);
  expect(all.getChild("at").data[0].values[0]).toBe(253402300799999999n);
  expect(all.getChild("day").data[0].values[0]).toBe(-1);
  expect(String(all.getChild("price").get(0))).toBe("-12345678901234567890123456");
  expect([...all.getChild("tags")].map((tags) => tags && [...tags])).toEqual([["é", null], null, []]);
  expect(all.getChild("at").nullCount).toBe(2);

  expect((await read(table, { columns: ["id"], where: { id: 3 } })).toArray().map((row) => row.toJSON())).toEqual([
    { id: 3n },
  ]);
  expect((await read(table, { limit: 2 })).numRows).toBe(2);
});
