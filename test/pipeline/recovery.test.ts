import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { verify } from "../../src/commands/verify/verify.js";
import { commitPath, encodeCommit } from "../../src/delta/log/files.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { createPipeline, loadedTable, onStorage, PLUGIN } from "../support/pipeline.js";

const statePath = (p) => join(p.lake, "_pg2delta", p.slot, "state.json");
const edit = (file, change) => writeFileSync(file, change(readFileSync(file, "utf8")));

/** Copies a folder now, and returns how to put that copy back. */
function backUp(p, folder) {
  const copy = join(p.folder, "backup");
  cpSync(folder, copy, { recursive: true });
  return () => {
    rmSync(folder, { recursive: true });
    cpSync(copy, folder, { recursive: true });
  };
}

async function expectOneReconcile(p, reason) {
  expect(await p.step("t", "select")).toMatchObject({ strategy: "reconcile", reason: expect.stringMatching(reason) });
  expect((await p.step("t", "update t set v = 'next' where id = 1")).strategy).toBe("incremental");
}

test.each([
  ["dropped", "select pg_drop_replication_slot($slot)", /is new/],
  ["moved", "select pg_replication_slot_advance($slot, pg_current_wal_lsn())", /ahead/],
  [
    "made again",
    `select pg_drop_replication_slot($slot), pg_create_logical_replication_slot($slot, '${PLUGIN}')`,
    /ahead/,
  ],
])("a slot that was %s costs one reconcile", async (_, statement, reason) => {
  const p = await loadedTable();
  await p.sql("delete from t where id = 2");
  await p.sql(statement.replaceAll("$slot", `'${p.slot}'`));
  await expectOneReconcile(p, reason);
});

test.each([
  ["the whole lake", "", /ahead/],
  ["the table", "t", /older than the state/],
  ["the state", "_pg2delta", /does not record/],
])("restoring %s from a backup costs one reconcile", async (_, folder, reason) => {
  const p = await loadedTable();
  const restore = backUp(p, join(p.lake, folder));
  await p.step("t", "delete from t where id = 2");
  restore();
  await expectOneReconcile(p, reason);
});

test.each([
  ["lost", (file) => rmSync(file)],
  ["cut short", (file) => edit(file, (text) => text.slice(0, 100))],
  ["null", (file) => edit(file, () => "null")],
  ["given a bad position", (file) => edit(file, (text) => text.replace(/"lsn":"\w/, '"lsn":"?'))],
  ["robbed of its rules", (file) => edit(file, (text) => text.replace('"rules"', '"rulez"'))],
  [
    "given another table's name",
    (file) => edit(file, (text) => text.replace(/("oid":\d+,"schema":"public","name":")t/, "$1u")),
  ],
])("a state that was %s costs one reconcile", async (_, damage) => {
  const p = await loadedTable();
  await p.sql("delete from t where id = 2");
  damage(statePath(p));
  await expectOneReconcile(p, /state does not know/);
});

test("a deleted table is loaded again", async () => {
  const p = await loadedTable();
  rmSync(join(p.lake, "t"), { recursive: true });
  expect(await p.step("t", "select")).toMatchObject({ strategy: "initial", inserted: 3 });
});

test.each([
  ["deleted", (file) => rmSync(file)],
  ["cut short", (file) => writeFileSync(file, readFileSync(file).subarray(0, 50))],
  ["overwritten inside", (file) => writeFileSync(file, readFileSync(file).fill(0x55, 8, 60))],
])("a data file that was %s is mended by --full, or by a sync that needs it", async (_, damage) => {
  const p = await loadedTable();
  const harm = async () => damage(join(p.lake, "t", (await p.table("t")).files[0].path));
  await harm();
  await p.sync({ full: true });
  await p.expectEqual("t");
  await harm();
  expect((await p.step("t", "update t set v = 'x' where id = 1")).strategy).toBe("reconcile");
});

test("a table that leaves the configuration and returns is reconciled", async () => {
  const p = await loadedTable();
  await p.sql("create table u (id int primary key)");
  p.mirror("u");
  await p.step("u", "delete from t where id = 2");
  p.mirror("t");
  await expectOneReconcile(p, /ahead/);
});

/** `ratio` fails while any `n` is 0. */
async function withFragileTable(rest = {}) {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2), (3, 3)");
  p.configure({ ratio: { table: "t", computed: { r: "6 / n" } }, t: { table: "t" } }, rest);
  await p.sync();
  await p.sql("update t set n = 0 where id = 1; delete from t where id = 2");
  return p;
}

test("a failing table holds the slot, lets the others on, and then catches up by its keys", async () => {
  const p = await withFragileTable();
  const held = await p.confirmed();
  const error = await p.failure();
  expect(error.message).toMatch(/^table ratio: division by zero/);
  expect(error.report.tables[1]).toMatchObject({ name: "t", updated: 1, deleted: 1 });
  expect((await p.failure()).report.tables[1]).toMatchObject({ strategy: "incremental", fetched: 0 });
  expect(await p.confirmed()).toBe(held);
  const report = await p.step("ratio", "update t set n = 6 where id = 1", "select *, 6 / n from t");
  expect(report).toMatchObject({ strategy: "incremental", deleted: 1 });
  await p.expectEqual("t");
  expect(await p.confirmed()).toBeGreaterThan(held);
});

test("past the alert limit the slot moves on, and the failing table is reconciled later", async () => {
  const p = await withFragileTable({ alerts: { retained_wal: "1kB" } });
  const held = await p.confirmed();
  await p.sql("create table noise as select generate_series(1, 1000)");
  await p.failure();
  expect(p.warnings.join()).toContain("no longer waits for table ratio");
  expect(await p.confirmed()).toBeGreaterThan(held);
  const report = await p.step("ratio", "update t set n = 6 where id = 1", "select *, 6 / n from t");
  expect(report).toMatchObject({ reason: expect.stringContaining("kept failing"), deleted: 1 });
});

test("a source that is dropped fails its own table only, and is taken up again when it returns", async () => {
  const p = await loadedTable();
  await p.sql("create table u (id int primary key); insert into u values (1)");
  p.configure({ u: { table: "u" }, t: { table: "t" } });
  await p.sync();
  await p.sql("drop table u; delete from t where id = 1");
  expect(await p.failure()).toMatchObject({
    exitCode: 2,
    message: expect.stringMatching(/^table u: .*dropped or renamed/),
  });
  await p.expectEqual("t");
  expect((await p.step("u", "create table u (id int primary key)")).deleted).toBe(1);
});

test("two runs at once take turns", async () => {
  const p = await loadedTable();
  await p.sql("delete from t where id = 1");
  const reports = await Promise.all([p.sync(), p.sync()]);
  expect(reports.map(({ t }) => [t.strategy, t.deleted]).sort()).toEqual([
    ["incremental", 0],
    ["incremental", 1],
  ]);
});

test("a transaction that was open when following began costs one reconcile, when it ends", async () => {
  const p = await loadedTable();
  const other = await p.session();
  await other.sql("begin; update t set v = 'late' where id = 1");
  p.mirror("t", { where: "true" });
  await p.sync();
  expect((await p.step("t", "delete from t where id = 2")).strategy).toBe("incremental");
  await other.sql("commit");
  await expectOneReconcile(p, /was open when following began/);
});

test.skipIf(PLUGIN !== "test_decoding")(
  "changes that Postgres cannot decode cost a reconcile, not the pipeline",
  async () => {
    const p = await loadedTable();
    // The plugin fails to print this timestamp, as it would a row of over 1 GB.
    await p.sql(`
    create cast (bigint as timestamp) without function;
    create table other as select (-9223372036854775807)::timestamp; delete from t where id = 2`);
    expect((await p.step("t", "select")).reason).toContain("cannot be decoded");
    await p.step("t", "select");
    expect((await p.step("t", "delete from t where id = 1")).strategy).toBe("incremental");
  },
);

test("another engine's vacuum costs a reconcile only if it took a live file", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, v text); insert into t select generate_series(1, 1000)");
  p.mirror("t", { deletion_vectors: true });
  await p.sync();
  const folder = join(p.lake, "t");
  const vacuum = async ({ takesVectors }) => {
    const vectors = readdirSync(folder).filter((name) => name.endsWith(".bin"));
    expect(vectors).not.toEqual([]);
    for (const name of takesVectors ? vectors : []) rmSync(join(folder, name));
    const { version } = await p.table("t");
    writeFileSync(join(folder, commitPath(version + 1)), encodeCommit([{ commitInfo: { operation: "VACUUM END" } }]));
  };
  await p.step("t", "delete from t where id = 2");
  await vacuum({ takesVectors: false });
  expect((await p.step("t", "delete from t where id = 3")).strategy).toBe("incremental");
  await vacuum({ takesVectors: true });
  expect((await verify(p.config)).tables[0].damaged).toEqual([expect.stringMatching(/^deletion_vector_/)]);
  await expectOneReconcile(p, /deletion_vector_.*\.bin is missing after another engine's vacuum/);
});

test("a lake that cannot take a commit is refused before a slot is made", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key)");
  p.mirror("t");
  const refusal = new Pg2DeltaError("SERVER_UNSUITABLE", "no conditional writes");
  const storage = await onStorage(p, (method, _, go) => (method === "putIfAbsent" ? Promise.reject(refusal) : go()));
  expect(await p.failure({ storage })).toMatchObject({ code: "SERVER_UNSUITABLE" });
  expect(await p.confirmed()).toBeUndefined();
});
