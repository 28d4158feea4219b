/** Past rows across changes of columns and settings. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { allRows, steps, versions, withHistory } from "../support/kept.js";
import { loadedTable } from "../support/pipeline.js";

const times = async (p) => (await allRows(p)).map((row) => `${row._valid_from} ${row._valid_to}`).sort();

test.each([{}, { deletion_vectors: true }])("a schema change alone opens no version, with %j", async (settings) => {
  const p = await withHistory(settings);
  const before = await times(p);
  expect(await steps(p, "alter table t add empty int")).toMatchObject({ bytes_written: 0 });
  await steps(p, "alter table t add n int default 7", "alter table t alter n type numeric(12, 2), alter id type int");
  rmSync(join(p.lake, "_pg2delta"), { recursive: true });
  await p.sql("alter table t rename v to w; alter table t rename id to k; alter table t add v int default 1");
  const changes = ["id is renamed k", "v is renamed w", "v is added"];
  expect((await plan(p.config)).tables[0].effect).toMatchObject({ column_changes: changes });
  await steps(p, "select");
  p.mirror("t", { ...settings, keep: "history", partition_by: "n", checksum_column: "sum" });
  await steps(p, "select");
  expect(await versions(p, ["k", "w", "n", "v"])).toEqual([
    "1 a null null closed",
    "1 a2 7.00 1",
    "2 b null null closed",
    "3 c 7.00 1",
  ]);
  expect(await times(p)).toEqual(before);
});

test("a change of rows that comes with one of columns is kept", async () => {
  const p = await withHistory();
  await steps(p, "alter table t add w text default 'x'; update t set v = 'c2' where id = 3");
  const swap = "alter table t rename v to u; alter table t rename w to v; alter table t rename u to w";
  await steps(p, `${swap}; delete from t where id = 1`);
  const expected = ["1 a null closed", "1 a2 x closed", "2 b null closed", "3 c null closed", "3 c2 x"];
  expect(await versions(p, ["id", "w", "v"])).toEqual(expected);
});

test("a dropped column that is added again does not bring its old values into the current rows", async () => {
  const p = await withHistory();
  await steps(p, "alter table t drop v");
  await p.sql("alter table t add v text");
  expect((await p.sync()).t.reason).toContain("v continues a dropped one");
  const expected = ["1 a closed", "1 a2 closed", "1 null", "2 b closed", "3 c closed", "3 null"];
  expect(await versions(p, ["id", "v"])).toEqual(expected);
});

test("a dropped column stays until it is discarded, and gives up its name", async () => {
  const p = await withHistory();
  await steps(p, "alter table t add n int default 0", "alter table t drop v");
  expect(p.warnings).toEqual([expect.stringContaining("stays in the table as v ")]);
  await steps(p, "update t set n = 1 where id = 3");
  await (await p.table("t")).optimize();
  await steps(p, "alter table t rename n to v");
  expect(await versions(p, ["id", "v_dropped", "v"])).toEqual([
    "1 a null closed",
    "1 a2 0",
    "2 b null closed",
    "3 c 0 closed",
    "3 null 1",
  ]);
  p.mirror("t", { keep: "history", discard_columns: "v" });
  expect((await p.failure()).message).toContain("the query still selects");
  p.mirror("t", { keep: "history", discard_columns: "v_dropped" });
  await steps(p, "select");
  const columns = ["id", "v", "_valid_from", "_valid_to", "_checksum", "_ingested_at"];
  expect((await allRows(p)).map(Object.keys)).toEqual(Array(5).fill(columns));
});

test("under keep: deleted only the deleted rows hold a dropped column", async () => {
  const p = await loadedTable({ keep: "deleted" });
  await steps(p, "delete from t where id = 1", "alter table t drop v", "alter table t add v text");
  expect(await versions(p)).toEqual(["1 a closed", "2 null", "3 null"]);
});

test("a type that cannot hold a past value is refused, and the remedy works", async () => {
  const p = await withHistory();
  await p.sql("alter table t alter v type int using length(v)");
  for (const options of [{}, { full: true }]) {
    const { code, message, remedy } = await p.failure(options);
    expect([code, message]).toEqual(["CONFIG_INVALID", expect.stringContaining("v went from string to integer")]);
    expect(remedy).toContain("exclude: [v] and computed: { v_2: v }");
  }
  p.mirror("t", { keep: "history", exclude: "v", computed: { v_2: "v" } });
  await steps(p, "select");
  expect(await versions(p, ["id", "v", "v_2"])).toEqual(["1 a null closed", "1 a2 2", "2 b null closed", "3 c 1"]);
});

test("a key may gain a column, but not lose one", async () => {
  const p = await withHistory();
  p.mirror("t", { keep: "history", key: ["id", "v"] });
  expect(await steps(p, "select")).toMatchObject({ unchanged: 2 });
  p.mirror("t", { keep: "history" });
  expect(await p.failure()).toMatchObject({ remedy: expect.stringContaining("Set key: [id, v]") });
});

test("a table can keep more, and keep less only while it has no past rows", async () => {
  const p = await loadedTable();
  const [{ _ingested_at }] = await allRows(p);
  for (const keep of ["history", "deleted", "current"]) {
    p.mirror("t", { keep });
    await steps(p, "select");
  }
  await p.expectEqual("t");

  p.mirror("t", { keep: "deleted" });
  await steps(p, "delete from t where id = 2");
  const { _deleted_at } = (await allRows(p)).find(({ id }) => id === 2n);
  p.mirror("t");
  expect((await p.failure()).message).toContain("keep: current would discard its deleted rows");

  p.mirror("t", { keep: "history" });
  await steps(p, "update t set v = 'a2' where id = 1");
  expect((await allRows(p)).find(({ id }) => id === 2n)).toMatchObject({ _valid_to: _deleted_at });
  expect((await allRows(p)).find(({ v }) => v === "a")._valid_from >= _ingested_at).toBe(true);
  for (const keep of ["current", "deleted"]) {
    p.mirror("t", { keep });
    rmSync(join(p.lake, "_pg2delta"), { recursive: true, force: true });
    expect((await p.failure({ full: true, adopt: true })).message).toContain("would discard its history");
    expect(JSON.stringify(await plan(p.config))).toContain("would discard its history");
  }
  expect(await versions(p)).toEqual(["1 a closed", "1 a2", "2 b closed", "3 c"]);

  rmSync(join(p.lake, "t"), { recursive: true });
  p.mirror("t", { keep: "history" });
  await p.sync();
  rmSync(join(p.lake, "t"), { recursive: true });
  await p.sync();
  expect(p.warnings).toEqual([expect.stringContaining("starts again with no past rows")]);
});

test("a column that was kept out of the log stays out once it has left the query", async () => {
  const p = await withHistory({ statistics: { exclude: ["v"] } });
  p.mirror("t", { keep: "history", exclude: "v" });
  await steps(p, "select", "delete from t where id = 1");
  for (const { stats } of (await p.table("t")).files) expect(JSON.parse(stats).maxValues).not.toHaveProperty("v");
});

test("numbers that were text become decimals in the past rows too, unless digits would be lost", async () => {
  const p = await loadedTable({ keep: "history" });
  await steps(p, "alter table t add n numeric default 1.25", "update t set n = 2 where id = 1");
  p.mirror("t", { keep: "history", numeric: "decimal(9,1)" });
  expect((await p.failure()).message).toContain("cannot hold the stored value 1.25");
  p.mirror("t", { keep: "history", numeric: "decimal(9,3)" });
  await steps(p, "select");
  expect(await versions(p, ["id", "n"])).toEqual(["1 1.250 closed", "1 2.000", "2 1.250", "3 1.250"]);
});
