import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { status } from "../../src/commands/status.js";
import { sync } from "../../src/commands/sync.js";
import { freshnessAt } from "../../src/health/freshness.js";
import { findNewest } from "../../src/health/newest.js";
import { DAY, HOUR, MINUTE, parseDuration } from "../../src/units.js";
import { setUp } from "../load/support.js";
import { createPipeline, loadedTable } from "../support/pipeline.js";
import { kinds, recordingLogger, travelTo } from "./support.js";

test.each([
  ["30s", undefined, 30_000, MINUTE],
  ["10 minutes", undefined, 10 * MINUTE, 5 * MINUTE],
  ["6 hours", undefined, 6 * HOUR, HOUR],
  ["day", undefined, DAY, DAY],
  ["2 weeks", undefined, 14 * DAY, 2 * DAY],
  ["1 month", undefined, 30 * DAY, 7 * DAY],
  ["1 quarter", undefined, 90 * DAY, 30 * DAY],
  ["2 years", undefined, 730 * DAY, 90 * DAY],
  ["1 month", "20 days", 30 * DAY, 20 * DAY],
])("every %s with tolerance %s turns at both boundaries", (every, tolerance, fresh, further) => {
  const rule = { every: parseDuration(every), tolerance: tolerance && parseDuration(tolerance) };
  const ages = [0, fresh, fresh + 1, fresh + further, fresh + further + 1, null];
  expect(ages.map((age) => freshnessAt(rule, age))).toEqual(["fresh", "fresh", "watch", "watch", "stale", "stale"]);
});

test("a tolerance of nothing leaves no watch state", () => {
  expect(freshnessAt({ every: parseDuration("1d"), tolerance: parseDuration("0s") }, DAY + 1)).toBe("stale");
});

test("age counts from the last success, and only stale alerts", async () => {
  const p = await loadedTable({ freshness: { every: "1 month" } });
  const began = Date.now();
  const after = async (days) => {
    travelTo(began + days * DAY);
    const report = await status(p.config);
    return [report.tables[0].freshness, ...kinds(report)];
  };
  expect([await after(29), await after(36), await after(38)]).toEqual([["fresh"], ["watch"], ["stale", "stale_table"]]);
  await p.sync();
  expect(await after(38)).toEqual(["fresh"]);
});

async function events(type, rows, settings = {}) {
  const p = await createPipeline();
  await p.sql(`create table e (id int primary key, "made at" ${type}); insert into e values ${rows}`);
  p.mirror("e", { freshness: { every: "1 day", column: "made at" }, ...settings });
  await p.sync();
  return { p, look: async () => (await status(p.config)).tables[0] };
}

test.each([
  ["date", {}, "2020-03-02T00:00:00.000Z"],
  ["date", { partition_by: "made at" }, "2020-03-02T00:00:00.000Z"],
  ["timestamptz", {}, "2020-03-02T10:00:00.123Z"],
  ["timestamp", { timestamp_ntz: true }, "2020-03-02T10:00:00.123Z"],
])("the newest %s %j passes over nulls, the future and infinity", async (type, settings, newest) => {
  const rows = "(1, '2020-03-01'), (2, '2020-03-02 10:00:00.123456'), (3, null), (4, '2999-01-01'), (5, 'infinity')";
  const { p, look } = await events(type, rows, settings);
  expect(await look()).toMatchObject({ newest, freshness: "stale" });
  await p.sql("delete from e where id > 3");
  await p.sync();
  expect(await look()).toMatchObject({ newest, freshness: "stale" });

  const { storage, snapshot } = await p.table("e");
  for (const add of snapshot.files) add.stats = undefined;
  expect(await findNewest(storage, snapshot, "made at", Date.now())).toEqual({
    newest: Date.parse(newest),
    next: null,
  });
});

test("a row that a deletion vector removed no longer counts", async () => {
  const old = Array.from({ length: 30 }, (_, id) => `(${id}, '2020-01-01')`);
  const { p, look } = await events("date", `${old}, (99, current_date)`, { deletion_vectors: true });
  expect((await look()).freshness).toBe("fresh");
  await p.sql("delete from e where id = 99");
  await p.sync();
  expect((await p.table("e")).files[0].deletionVector).toBeDefined();
  expect(await look()).toMatchObject({ freshness: "stale", newest: "2020-01-01T00:00:00.000Z" });
});

test("a future value counts when its day comes, though the table stands still", async () => {
  const { look } = await events("date", "(1, '2020-01-01'), (2, '2999-01-01')");
  expect((await look()).freshness).toBe("stale");
  travelTo("2998-12-31T12:00Z");
  expect(await look()).toMatchObject({ freshness: "fresh", age_seconds: 0 });
  travelTo("2999-01-04");
  expect((await look()).freshness).toBe("stale");
});

test("an empty sync does not hide a stopped feed, and reads no data to know it", async () => {
  const { p, look } = await events("timestamptz", "(1, now() - interval '10 days')");
  await look();
  for (const file of readdirSync(join(p.lake, "e"))) if (file.endsWith(".parquet")) rmSync(join(p.lake, "e", file));
  const logger = recordingLogger();
  await sync(p.config, { logger });
  expect(logger.warnings).toEqual([
    expect.stringContaining("table e is stale: its newest made at is 10 days old, and 2 days is the limit"),
  ]);
});

test("a column that is empty, absent or no date is named", async () => {
  const { p } = await events("date", "(1, null)");
  const alertFor = async (column) => {
    p.mirror("e", { freshness: { every: "1 day", column } });
    return (await status(p.config)).alerts.map(({ kind, message }) => `${kind}: ${message}`).join();
  };
  expect(await alertFor("made at")).toBe("stale_table: table e is stale: made at has no value up to the present");
  expect(await alertFor("id")).toMatch(/^unreadable_table: .*freshness.column id has the type integer/);
  expect(await alertFor("gone")).toMatch(/^unreadable_table: .*has no column gone/);
});

test("file series are judged too, with no lake", async () => {
  const { config, put, source } = await setUp({ freshness: { every: "1 month", column: "at" } });
  expect((await status(config())).alerts).toMatchObject([
    { kind: "stale_files", message: "the file series data is stale: no load has succeeded yet" },
  ]);
  await put("at,n\n2024-01-02,1\n2999-01-01,2\n");
  expect(await status(config())).toMatchObject({
    lake: null,
    slot: { state: "none" },
    files: [{ name: "data", freshness: "stale", newest: "2024-01-02T00:00:00.000Z" }],
  });
  source.freshness.column = "n";
  expect(kinds(await status(config()))).toEqual(["unreadable_files"]);
  source.freshness.column = undefined;
  expect(await status(config())).toMatchObject({ files: [{ freshness: "fresh" }], alerts: [] });
});
