import { join } from "node:path";
import { expect, test } from "vitest";
import { storedTable, storedTables } from "../../src/commands/stored-tables.js";
import { defineConfig } from "../../src/config/load.js";
import { createLake } from "../support/stored-lake.js";

test("tables are the configured ones, or else found by listing the lake", async () => {
  const { lake, config } = await createLake();
  const names = async (...args) => (await storedTables(...args)).map((table) => table.name);
  expect(await names(config)).toEqual(["kept", "t"]);
  expect(await names(defineConfig({ lake: join(lake.location, "t") }))).toEqual(["t"]);
  expect(await names(defineConfig({ lake: lake.location, tables: { new: { table: "x" } } }))).toEqual(["new"]);
  await expect(storedTable(config, undefined)).rejects.toMatchObject({
    code: "USAGE",
    remedy: "Choose from: kept, t.",
  });
  await expect(storedTable(config, "../t")).rejects.toMatchObject({ code: "NOT_FOUND" });
});
