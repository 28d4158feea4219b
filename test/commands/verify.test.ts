import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { orphans, unique } from "../../src/commands/verify/checks.js";
import { LakeColumns } from "../../src/commands/verify/lake-columns.js";
import { verify } from "../../src/commands/verify/verify.js";
import { commit } from "../../src/delta/log/commit.js";
import { removeAction } from "../../src/delta/log/paths.js";
import { DeltaTable } from "../../src/delta/table.js";
import { collect, encodeRecords } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";
import { createPipeline, loadedJoin, loadedTable, ORDERS, onStorage } from "../support/pipeline.js";

const verified = async (p) => (await verify(p.config)).tables[0];

test("missing, extra and differing keys are named, exit 3, and a full sync mends them", async () => {
  const p = await loadedTable();
  expect(await verified(p)).toMatchObject({ status: "equal", rows: 3 });
  await (await p.table("t")).merge({
    upsert: [
      { id: 2, v: "wrong" },
      { id: 9, v: "stray" },
    ],
    delete: [{ id: 3 }],
  });
  const { code, stdout, stderr } = await p.run("verify");
  expect(code).toBe(3);
  expect(stdout).toMatch(/missing: id = 3\n.*extra: id = 9\n.*differing: id = 2\n.*columns that differ: v\n/);
  expect(stderr).toMatch(/sync --full --table t/);
  await p.sync({ full: true });
  expect((await verified(p)).status).toBe("equal");
});

test("a value changed under its stored checksum is wrong, even if its row has a pending change", async () => {
  const p = await loadedTable();
  const { storage, snapshot } = await p.table("t");
  const rows = (await collect((await p.table("t")).rows())).map(({ id, v, _checksum }) => ({
    id,
    v: id === 1n ? "x" : v,
    _checksum,
  }));
  const bytes = encodeRecords({ id: "long", v: "string", _checksum: "long" }, rows);
  await storage.put("other.parquet", bytes);
  const add = {
    path: "other.parquet",
    partitionValues: {},
    size: bytes.length,
    modificationTime: 1,
    dataChange: false,
  };
  await commit(storage, snapshot, [{ remove: removeAction(snapshot.files[0], false) }, { add }], {
    operation: "OPTIMIZE",
  });
  await p.sql("update t set v = v where id = 1");
  expect((await verified(p)).differing).toEqual({ count: 1, keys: ["id = 1"] });
  expect((await p.sync({ full: true })).t.updated).toBe(1);
});

test("changes still in the slot are pending, and stay in it", async () => {
  const p = await loadedJoin();
  const confirmed = await p.confirmed();
  await p.sql(
    "update customer set name = 'x' where id = 1; delete from orders where id = 2; insert into orders values (99, 0, null, '')",
  );
  expect(await verify(p.config)).toMatchObject({ ok: true, tables: [{ status: "pending", pending: { count: 12 } }] });
  expect(await p.confirmed()).toBe(confirmed);
  for (const statement of ["truncate status", "alter table orders alter note type int using 1"]) {
    await p.sql(statement);
    expect(await verified(p)).toMatchObject({ status: "pending", note: expect.any(String) });
  }
});

test("a follow rule that misses rows is found out", async () => {
  const p = await loadedJoin({
    follow: { customer: "id" },
    query: ORDERS.replace("c.id = o.customer_id", "c.id - o.customer_id = 0"),
  });
  await p.sql("update customer set name = 'x' where id = 1");
  await p.sync();
  const note = expect.stringContaining("the follow rule for public.customer is the likely cause");
  expect(await verified(p)).toMatchObject({ differing: { count: 9 }, note });
});

test.each([
  ["deleted", (path) => rmSync(path)],
  ["overwritten", (path) => writeFileSync(path, "not Parquet")],
  // Only other readers go by the footer's schema.
  [
    "mislabelled",
    (path) => writeFileSync(path, readFileSync(path, "latin1").replace("order_id", "order_ie"), "latin1"),
  ],
])("a %s data file is named, and mended by a full sync", async (_, damage) => {
  const p = await loadedJoin();
  const [{ path }] = (await p.table("sales")).files;
  damage(join(p.lake, "sales", path));
  expect(await verified(p)).toMatchObject({ status: "different", damaged: [path], missing: { count: 20 } });
  await p.sync({ full: true });
  await p.expectEqual("sales", ORDERS);
});

test("a table with no key is compared as a multiset", async () => {
  const p = await createPipeline();
  await p.sql("create table k (a int); insert into k values (1), (1), (2)");
  p.mirror("k", { mode: "full" });
  await p.sync();
  await p.sql("delete from k; insert into k values (1), (2), (2)");
  expect(await verified(p)).toMatchObject({ missing: { keys: ["a = 2"] }, extra: { keys: ["a = 1"] } });
});

test("each declared check passes, and fails with examples", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table kind (id bigint primary key); insert into kind values (1), (2);
    create table s (id int primary key, code text, kind int, price numeric(6, 2), exact numeric, f float4, year int);
    insert into s values (1, 'a', 1, 1.50, 1e-20, 0.1, 2020), (2, 'b', null, 'NaN', 5, 'NaN', 2020), (3, 'c', 2, 100, -7, 3, null)`);
  const checks = [
    { unique: "code", not_null: "code", accepted_values: { price: [1.5, 100] } },
    { relationships: { column: "kind", to: "kind", field: "id" }, row_count: true, sums: ["price", "exact", "f"] },
  ];
  p.configure({ s: { table: "s", partition_by: "year", checks, invalid_values: "replace" }, kind: { table: "kind" } });
  await p.sync();
  expect((await verified(p)).checks.map(({ status }) => status)).toEqual(Array(8).fill("passed"));

  await p.sql("insert into s values (4, 'a', 7, 2, 0, 0, 2021), (5, null, 1, null, 0, 0, 2021)");
  expect((await verified(p)).checks.find(({ check }) => check === "row_count").status).toBe("pending");
  await p.sync();
  await (await p.table("s")).merge({ delete: [{ id: 3 }] });
  const failed = (await verified(p)).checks.filter(({ status }) => status === "failed");
  expect(Object.fromEntries(failed.map(({ check, examples }) => [check, examples]))).toEqual({
    "unique(code)": ["code = a"],
    "not_null(code)": ["(code, id) = (null, 5)"],
    "accepted_values(price)": ["(price, id) = (2.00, 4)"],
    "relationships(kind to kind.id)": ["kind = 7"],
    row_count: ["year = null: 1 in the source, 0 in the lake"],
    "sums(price)": ["year = null: 100 in the source, 0 in the lake"],
    "sums(exact)": ["year = null: -7 in the source, 0 in the lake"],
    "sums(f)": ["year = null: 3 in the source, 0 in the lake"],
  });
});

test("a check on a column that is not there is a configuration error", async () => {
  const p = await loadedTable({ checks: [{ not_null: "nope" }] });
  await expect(verify(p.config)).rejects.toMatchObject({ exitCode: 2, message: expect.stringContaining("nope") });
});

test("checks that need several passes give the same answer", async () => {
  const rows = Array.from({ length: 2000 }, (_, n) => ({ a: n % 1990, b: n }));
  const { storage, snapshot } = await (
    await DeltaTable.create(tempFolder(), { columns: { a: "integer", b: "long" } })
  ).append(rows);
  const column = (name) => new LakeColumns(storage, snapshot, [name]);
  expect((await unique(column("a"), 2000)).count).toBe(10);
  expect((await orphans(column("b"), column("a"), 2000)).count).toBe(10);
});

test("checks compare values, not their spelling", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table s (id int primary key, f float4, n numeric, c char(3), at timestamptz, parent numeric(6, 2));
    insert into s values (10, 0.1, 1.50, 'A', '2020-01-01 10:00Z', 10)`);
  const accepted_values = { f: [0.1], n: [1.5], c: ["A"], at: ["2020-01-01 07:00-03"] };
  p.mirror("s", { checks: [{ accepted_values, relationships: { column: "parent", to: "s", field: "id" } }] });
  await p.sync();
  expect((await verified(p)).checks.map(({ status }) => status)).toEqual(Array(5).fill("passed"));
});

test("a signal stops it as ABORTED, whatever its reason", async () => {
  const p = await loadedTable();
  const stop = new AbortController();
  const storage = await onStorage(p, (_, path, proceed) => {
    if (path.startsWith("t/")) stop.abort(new Error("too slow"));
    return proceed();
  });
  await expect(verify(p.config, { storage, signal: stop.signal })).rejects.toMatchObject({ code: "ABORTED" });
});

test("a repeated key is reported, and the other tables are still compared", async () => {
  const p = await loadedTable();
  p.configure({ by_v: { query: "select * from t", key: "v", follow: { t: "v" } }, t: { table: "public.t" } });
  await p.sync();
  await p.sql("insert into t values (4, 'a')");
  expect(await verify(p.config)).toMatchObject({
    ok: false,
    tables: [{ status: "different", error: { code: "DUPLICATE_KEY" } }, { status: "pending" }],
  });
});

test("it says when pending changes keep it from judging a table", async () => {
  const p = await createPipeline();
  await p.sql("create table keyless as select 1 as n; create table keyed (id int primary key)");
  p.configure({ keyless: { table: "keyless" }, keyed: { table: "keyed" } }, { source: { plugin: "test_decoding" } });
  await p.sync();
  await p.sql("update keyless set n = 2; insert into keyed values (2)");
  expect(await verify(p.config)).toMatchObject({
    ok: false,
    judged: false,
    tables: [{ judged: false }, { judged: true }],
  });
  expect(await p.run("verify")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/keyless +not judged/),
    stderr: expect.stringContaining("keyless could not be judged"),
  });
  await p.sync();
  await p.sql("alter table keyed add note text");
  expect((await verify(p.config)).tables).toMatchObject([
    { status: "equal", judged: true },
    { status: "pending", judged: false },
  ]);
});
