/** Past rows against damage, other writers, other databases, and the clock. */
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { columnOf } from "../../src/columnar/values.js";
import { status } from "../../src/commands/status.js";
import { checkPastRows } from "../../src/commands/verify/past-rows.js";
import { verify } from "../../src/commands/verify/verify.js";
import { removeAction } from "../../src/delta/log/paths.js";
import { layoutOf } from "../../src/delta/schema/layout.js";
import { DeltaTable } from "../../src/delta/table.js";
import { Transaction } from "../../src/delta/transaction.js";
import { RowWriter } from "../../src/delta/write/row-writer.js";
import { allRows, filesOf, steps, versions, withHistory } from "../support/kept.js";
import { createPipeline, loadedTable } from "../support/pipeline.js";

const HISTORY = ["1 a closed", "1 a2", "2 b closed", "3 c"];

/** Replaces the table with one file of `edit(rows)`, as a writer would that knows nothing of past rows. */
async function overwrite(p, edit) {
  const { storage, snapshot } = await p.table("t");
  const layout = { ...layoutOf(snapshot), closedAt: undefined };
  const rows = edit(await allRows(p));
  const transaction = new Transaction(storage, snapshot);
  const writer = new RowWriter(transaction, layout);
  await writer.write(
    layout.fields.map(({ name, type }) =>
      columnOf(
        type,
        rows.map((row) => row[name]),
      ),
    ),
  );
  await writer.close();
  transaction.add(...snapshot.files.map((add) => ({ remove: removeAction(add, true) })));
  await transaction.commit({ operation: "WRITE" });
}

test("the sync's compaction joins past rows' files, and keeps them apart from the current ones", async () => {
  const p = await loadedTable({ keep: "history" });
  await steps(p, "alter table t add n int", "alter table t drop v");
  await steps(p, ...Array.from({ length: 9 }, (_, n) => `update t set n = ${n} where id = 1`));
  expect((await filesOf(p, "past")).length).toBeLessThan(8);
  expect(await filesOf(p, "mixed")).toEqual([]);
  const all = await versions(p);
  expect([all.length, all[0], all.at(-1)]).toEqual([12, "1 a closed", "3 c"]);
});

test.each(["past", "current"])("a damaged file of %s rows is given up only by --full", async (rows) => {
  const p = await withHistory();
  const path = join(p.lake, "t", (await filesOf(p, rows))[0].path);
  const bytes = readFileSync(path);
  rmSync(path);
  expect((await verify(p.config)).tables[0]).toMatchObject({ status: "different", damaged: [expect.any(String)] });
  await p.sql("alter table t rename v to w");
  expect(await p.failure()).toMatchObject({ code: "DAMAGED_FILE", remedy: expect.stringContaining("Restore") });
  await p.sql("alter table t rename w to v");
  writeFileSync(path, bytes);
  await steps(p, "select");
  expect(await versions(p)).toEqual(HISTORY);

  rmSync(path);
  await p.sync({ full: true });
  expect(p.warnings).toEqual([expect.stringContaining("is lost")]);
  await steps(p, "select");
  expect(await versions(p)).toEqual(HISTORY.filter((row) => rows === "current" || !row.includes("closed")));
});

test("what another writer joins, edits, doubles or adds does not become history", async () => {
  const p = await withHistory();
  const before = (await allRows(p)).map((row) => row._valid_from).sort();
  await overwrite(p, (rows) => rows);
  expect(await verify(p.config)).toMatchObject({ ok: true });
  await overwrite(p, (rows) => [
    ...rows.map((row) => (row.v === "c" ? { ...row, v: "edited" } : row)),
    ...rows.filter(({ v }) => v === "a2").flatMap((row) => [row, row]),
    { id: 9n, v: "made up" },
  ]);
  expect((await verify(p.config)).tables[0].checks).toEqual([
    { check: "no_overlapping_versions", status: "failed", failures: 1, examples: ["id = 1"] },
  ]);
  const { storage, snapshot } = await p.table("t");
  expect((await checkPastRows(storage, snapshot, 2).next()).value).toMatchObject({ failures: 1 });
  await steps(p, "select");
  expect(await versions(p)).toEqual(HISTORY);
  expect((await allRows(p)).map((row) => row._valid_from).sort()).toEqual(before);
  await expect((await p.table("t")).merge({ delete: [{ id: 1 }] })).rejects.toThrow("only a sync writes");
});

test("--adopt carries the history to another database, and takes over another engine's", async () => {
  const p = await withHistory();
  const other = await createPipeline({ folder: p.folder });
  await other.sql("create table t (v text, id bigint primary key); insert into t values ('a2', 1), ('c2', 3)");
  other.mirror("t", { keep: "history" });
  await other.sync({ adopt: true });
  expect(await versions(other)).toEqual(["1 a closed", "1 a2", "2 b closed", "3 c closed", "3 c2"]);

  const columns = { id: "long", v: "string", _valid_from: "timestamp", _valid_to: "timestamp" };
  const foreign = await DeltaTable.create(join(p.lake, "u"), { columns });
  const { metadata } = foreign.snapshot;
  const [first, second] = [new Date("2020-01-01"), new Date("2021-01-01")];
  const table = await foreign.append([
    { id: 1, v: "a", _valid_from: first, _valid_to: second },
    { id: 1, v: "a2", _valid_from: second },
  ]);
  const { storage, snapshot } = await table.append([{ id: 3, _valid_to: new Date("9999-12-31") }]);
  const transaction = new Transaction(storage, snapshot);
  transaction.add({ metaData: { ...metadata, configuration: {} } });
  await transaction.commit({ operation: "UNSET TBLPROPERTIES" });
  other.configure({ u: { table: "t", keep: "history" } });
  expect((await other.failure({ adopt: true })).message).toContain("times in the future");
  const correction = new Transaction(storage, (await other.table("u")).snapshot);
  correction.add({ remove: removeAction(snapshot.files.at(-1), true) });
  await correction.commit({ operation: "DELETE" });
  await other.sync({ adopt: true });
  expect(await versions(other, ["id", "v"], "u")).toEqual(["1 a closed", "1 a2", "3 c2"]);
});

test("a clock that is set back makes no versions overlap", async () => {
  const p = await withHistory();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 3_600_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  await steps(p, "update t set v = 'a3' where id = 1", "insert into t values (2, 'b2')");
  expect(await versions(p)).toEqual(["1 a closed", "1 a2 closed", "1 a3", "2 b closed", "2 b2", "3 c"]);
});

test("a source's own _valid_to says nothing of when a row was deleted", async () => {
  const p = await loadedTable({ keep: "deleted", computed: { _valid_to: "timestamptz '9000-01-01'" } });
  await steps(p, "delete from t");
  for (const row of await allRows(p)) expect(Date.parse(row._deleted_at)).toBeLessThanOrEqual(Date.now());
});

test("a window closes only its own rows, and keeps the older ones across a new type", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, v text, day date)");
  await p.sql("insert into t values (1, 'a', '2020-01-01'), (2, 'b', '2020-06-01'), (3, 'c', '2020-06-01')");
  p.mirror("t", { keep: "history", mode: "window", watermark: "day", lookback: "7 days" });
  await steps(p, "select", "delete from t where id < 3; update t set v = 'c2'", "alter table t alter id type bigint");
  expect(await versions(p)).toEqual(["1 a", "2 b closed", "3 c closed", "3 c2"]);
  await p.sync({ full: true });
  expect(await versions(p)).toEqual(["1 a closed", "2 b closed", "3 c closed", "3 c2"]);
});

test.each(["deleted", "history"])("without a key, keep: %s closes a changed row", async (keep) => {
  const p = await createPipeline();
  await p.sql("create table t (id int, v text); insert into t values (1, 'a'), (2, 'b'), (2, 'b')");
  p.mirror("t", { keep, mode: "full" });
  await steps(p, "select", "alter table t add n int default 1", "update t set id = 3 where id = 1");
  expect(await versions(p, ["id", "v", "n"])).toEqual(["1 a 1 closed", "2 b 1", "2 b 1", "3 a 1"]);
});

test("status, checks and show tell current rows from past ones", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, v text, day date)");
  await p.sql("insert into t values (1, 'a', '2020-01-01'), (2, null, '2020-06-01')");
  const checks = [{ unique: "id", not_null: "v", row_count: true, sums: "id" }];
  p.mirror("t", { keep: "history", checks, freshness: { every: "1 day", column: "day" } });
  await p.sync();
  await steps(p, "delete from t where id = 2; update t set v = 'b'", "update t set v = 'c'");
  const shown = async (...flags) => (await p.run("show", "--format", "csv", "--columns", "v", ...flags)).stdout;
  expect(await shown("--key", "1")).toMatch(/^v\s+a\s+b\s+c\s+$/);
  expect(await shown("--current")).toMatch(/^v\s+c\s+$/);
  const expected = { rows: 1, newest: "2020-01-01T00:00:00.000Z" };
  expect((await status(p.config)).tables[0]).toMatchObject(expected);
  await overwrite(p, (rows) => rows);
  expect((await status(p.config)).tables[0]).toMatchObject(expected);
});
