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
