import { expect, test } from "vitest";
import { vacuumLake } from "../../src/commands/vacuum.js";
import { defineConfig } from "../../src/config/load.js";
import { createLake } from "../support/stored-lake.js";

test("vacuum needs force under an hour, and both flags for a table that is kept forever", async () => {
  const { config, lake } = await createLake();
  const outcome = async (options, from = config) => {
    const { tables } = await vacuumLake(from, options);
    return tables.map((table) => (table.skipped ? "skipped" : table.files.length));
  };
  await expect(outcome({ retain: "59m" })).rejects.toMatchObject({ remedy: "Retain at least 1h, or add --force." });
  await expect(outcome({ retain: "soon" })).rejects.toMatchObject({ code: "USAGE" });
  expect(await outcome({ force: true })).toEqual(["skipped", 0]);
  expect(await outcome({ retain: "0s", dryRun: true })).toEqual(["skipped", 1]);
  const tables = { t: { table: "t", retain: "forever" }, new: { table: "new" } };
  expect(await outcome({ retain: "1h" }, defineConfig({ lake: lake.location, tables }))).toEqual([
    "skipped",
    "skipped",
  ]);
  expect(await outcome({ retain: "0s", force: true })).toEqual([1, 1]);
});
