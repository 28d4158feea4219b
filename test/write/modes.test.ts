import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createPipeline, loadedJoin, loadedTable, ORDERS } from "../support/pipeline.js";

/** The mark is 1 May, so the window starts on 1 March. */
async function loadedWindow(settings = {}, type = "date") {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int, at ${type}, v text);
    insert into t values (1, '2020-01-01', 'a'), (2, '2020-02-29', 'b'), (3, '2020-03-01', 'c'), (4, '2020-05-01', 'd')`);
  p.mirror("t", { mode: "window", watermark: "at", lookback: "2 months", key: "id", ...settings });
  await p.sync();
  const after = async (statement, options?) => {
    await p.sql(statement);
    const { t: report } = await p.sync(options);
    return {
      ...report,
      rows: (await p.rows("t"))
        .map(([id, , v]) => id + v)
        .sort()
        .join(" "),
    };
  };
  return { ...p, after };
}

test("mode: full makes no slot, and writes only the difference", async () => {
  const p = await loadedTable({ mode: "full" });
  const report = await p.step("t", "delete from t where id = 1");
  expect(report).toMatchObject({ reason: "its mode is full", deleted: 1, unchanged: 2, version: 1 });
  expect((await p.step("t", "select")).version).toBe(1);
  expect(await p.confirmed()).toBeUndefined();
});

test.each([
  ["date", {}],
  ["timestamptz", { key: undefined }],
  ["timestamp", { partition_by: "at" }],
])("a window on %s %j is replaced from its start on, and history is left alone", async (type, settings) => {
  const p = await loadedWindow(settings, type);
  const revised = await p.after("update t set v = upper(v); delete from t where id in (1, 4)");
  expect(revised).toMatchObject({ strategy: "window", fetched: 1, rows: "1a 2b 3C", version: 1 });
  expect(await p.after("select")).toMatchObject({ fetched: 1, version: 1 });
  expect(await p.confirmed()).toBeUndefined();
});

test("a row that moves into the window is not doubled, and one that moves out is not deleted", async () => {
  const p = await loadedWindow();
  const moved = await p.after(
    "update t set v = 'x', at = case id when 1 then date '2020-04-01' else '2019-01-01' end where id in (1, 3)",
  );
  expect(moved).toMatchObject({ rows: "1x 2b 3x 4d", updated: 2, inserted: 0, deleted: 0 });
});

test("null watermarks are always in the window, and future ones never move the mark", async () => {
  const p = await loadedWindow({ invalid_values: "replace" });
  await p.after(
    "insert into t values (5, null, 'e'), (6, '2200-01-01', 'f'), (7, 'infinity', 'g'), (8, '0005-01-01 BC', 'h')",
  );
  expect((await p.after("update t set v = 'x'")).rows).toBe("1a 2b 3x 4x 5x 6x 7x 8x");
  expect((await p.after("delete from t where id > 4")).rows).toBe("1a 2b 3x 4x");
});

test("the mark moves with the rows, and survives the loss of the state", async () => {
  const p = await loadedWindow();
  await p.after("insert into t values (5, '2020-07-01', 'e')");
  rmSync(join(p.lake, "_pg2delta"), { recursive: true });
  expect((await p.after("delete from t where id < 5")).rows).toBe("1a 2b 3c 5e");
});

test.each([false, true])("--full takes back a mark that a wrong date had moved (synced since: %s)", async (synced) => {
  const p = await loadedWindow();
  await p.after("insert into t values (5, '2024-01-01', 'e')");
  await p.sql("update t set at = '2020-01-01' where id = 5");
  if (synced) await p.sync();
  await p.sync({ full: true });
  expect((await p.after("update t set v = upper(v)")).rows).toBe("1a 2b 3C 4D 5e");
});

test("a source that is reloaded by TRUNCATE changes only the window", async () => {
  const p = await loadedWindow();
  const reloaded = await p.after(`
    create temp table copy as table t; update copy set v = upper(v); truncate t; insert into t table copy`);
  expect(reloaded).toMatchObject({ strategy: "window", fetched: 2, rows: "1a 2b 3C 4D" });
});

test("a window's history outlives a new column, and a retyped one asks for --full", async () => {
  const p = await loadedWindow();
  expect((await p.after("delete from t where id = 1; alter table t add n int default 1")).rows).toBe("1a 2b 3c 4d");
  await p.sql("alter table t alter n type text");
  expect(await p.failure()).toMatchObject({ exitCode: 2, remedy: expect.stringContaining("--full --table t") });
  expect((await p.after("select", { full: true })).rows).toBe("2b 3c 4d");
});

test.each([
  ["alter table t rename id to k", { key: "k" }],
  ["alter table t rename at to day", { watermark: "day" }],
  ["select", { watermark: "other" }],
])("a window's history is neither doubled nor dropped unasked: %s, %j", async (statement, settings) => {
  const p = await loadedWindow();
  await p.after("delete from t where id = 1; alter table t add other date default '2020-01-01'");
  await p.sql(statement);
  p.mirror("t", { mode: "window", watermark: "at", key: "id", ...settings });
  expect(await p.failure()).toMatchObject({ exitCode: 2, remedy: expect.stringContaining("--full --table t") });
  await p.sync({ full: true });
  expect(await p.after("select")).toMatchObject({ strategy: "window", rows: "2b 3c 4d" });
});

test("with no key, a backfill keeps a row that meets its condition only as the lake holds it", async () => {
  const p = await createPipeline();
  await p.sql("create table t (n numeric(3, 1)); insert into t values ('NaN'), (null), (1)");
  p.mirror("t", { invalid_values: "replace" });
  await p.sync();
  expect((await p.sync({ full: true, where: "n is null" })).t).toMatchObject({ deleted: 0, version: 0 });
});

test("a watermark that is no date is refused", async () => {
  const p = await loadedWindow();
  p.mirror("t", { mode: "window", watermark: "id" });
  expect(await p.failure()).toMatchObject({ exitCode: 2, message: expect.stringContaining("not a date or timestamp") });
});

test.each([["id"], [undefined]])("a backfill that overlaps the window counts each row once (key: %s)", async (key) => {
  const p = await loadedWindow({ key });
  const report = await p.after("delete from t where id < 4", { full: true, where: "at >= '2020-02-01'" });
  expect(report).toMatchObject({ rows: "1a 4d", deleted: 2 });
});

test("a backfill re-reads only its rows, while pending changes elsewhere still apply", async () => {
  const p = await loadedJoin();
  await p.sql("update orders set note = 'x' where id = 1; update orders set day = '2022-01-01' where id = 3");
  const { sales } = await p.sync({ full: true, tables: ["sales"], where: "year = 2020" });
  expect(sales).toMatchObject({ strategy: "reconcile", fetched: 21, updated: 2, deleted: 0 });
  await p.expectEqual("sales", ORDERS);
});

test("a backfill mends what a wrong follow rule missed, inside its condition only", async () => {
  const p = await loadedTable();
  p.configure({
    t: {
      query: "select * from t order by id limit 10",
      key: "id",
      follow: { t: { column: "id", keys: "select 0 where 0 = any($1::int[])" } },
    },
  });
  await p.failure({ full: true, where: "nope = 1" }).then((error) => expect(error.exitCode).toBe(2));
  await p.sync();
  await p.sql("delete from t where id < 3");
  expect((await p.sync({ full: true, where: "v = 'a'" })).t).toMatchObject({ deleted: 1 });
  expect((await p.rows("t")).map(([, v]) => v)).toEqual(["b", "c"]);
});

test("a lookback longer than the calendar makes the whole table the window", async () => {
  const { after } = await loadedWindow({ lookback: "9999 years" });
  expect((await after("update t set v = 'z' where id = 1")).rows).toBe("1z 2b 3c 4d");
});
