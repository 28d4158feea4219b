import { expect, test } from "vitest";
import { DeltaTable } from "../../src/delta/table.js";
import { tempFolder } from "../support/fixtures.js";

async function statisticsOf(type, ...values) {
  const table = await DeltaTable.create(tempFolder(), { columns: { v: type } });
  return (await table.append(values.map((v) => ({ v })))).snapshot.files[0].stats;
}

test("a whole float is written as a float", async () => {
  expect(await statisticsOf("double", -2, 1e21)).toMatch(/"minValues":\{"v":-2\.0\W.*"maxValues":\{"v":1e\+21\W/);
  expect(await statisticsOf("float", 0.5, 3)).toMatch(/"minValues":\{"v":0\.5\W.*"maxValues":\{"v":3\.0\W/);
});

test.each([
  ["string", "short", undefined],
  ["string", "é".repeat(40), false],
  ["timestamp", "2024-01-01T00:00:00.001Z", undefined],
  ["timestamp", "1960-01-01T00:00:00.000001Z", false],
])("bounds of the %s %s have tightBounds %s", async (type, value, tightBounds) => {
  expect(JSON.parse(await statisticsOf(type, value)).tightBounds).toBe(tightBounds);
});

test.each([
  ["100.5", "100.500000000", "100.500000000"],
  ["-12345678.123456789", "-12345678.123456800", "-12345678.123456700"],
  ["99999999.999999999", "99999999.999999900", "100000000.000000000"],
])("the wide decimal %s lies between bounds that a double holds", async (value, min, max) => {
  expect(await statisticsOf("decimal(38,9)", value)).toContain(`"minValues":{"v":${min}},"maxValues":{"v":${max}}`);
});

const LIST = "delta.dataSkippingStatsColumns";

test("a column is listed for readers only while every file has its bounds", async () => {
  let table = await DeltaTable.create(tempFolder(), { columns: { id: "integer", "a`b": "double" }, key: ["id"] });
  const listAfter = async (row) => {
    ({ table } = await table.merge({ upsert: [row] }));
    return table.properties[LIST];
  };
  expect(await listAfter({ id: 1, "a`b": 1 })).toBeUndefined();
  expect(await listAfter({ id: 2, "a`b": Number.NaN })).toBe("id,_checksum,_ingested_at");
  expect(await listAfter({ id: 3, "a`b": 3 })).toBe("id,_checksum,_ingested_at");
  expect(await listAfter({ id: 2, "a`b": null })).toBe("id,`a``b`,_checksum,_ingested_at");
});

test("with no column to list, readers are told to index none", async () => {
  const table = await DeltaTable.create(tempFolder(), { columns: { v: "double" } });
  const { properties } = await table.append([{ v: Number.POSITIVE_INFINITY }]);
  expect([properties[LIST], properties["delta.dataSkippingNumIndexedCols"]]).toEqual([undefined, "0"]);
});
