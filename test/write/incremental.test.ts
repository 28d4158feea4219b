import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../support/fixtures.js";
import { createPipeline, loadedJoin, loadedTable, ORDERS, ORDERS_TABLE } from "../support/pipeline.js";

const paths = async (p, name) => (await p.table(name)).files.map((file) => file.path);

test("inserts, updates and deletes arrive in one commit that carries the position", async () => {
  const p = await loadedTable();
  const report = await p.step(
    "t",
    "insert into t values (4, 'd'); update t set v = 'B' where id = 2; delete from t where id = 3",
  );
  expect(report).toMatchObject({
    strategy: "incremental",
    fetched: 2,
    inserted: 1,
    updated: 1,
    deleted: 1,
    version: 1,
  });
  expect((await p.table("t")).snapshot.transactions.get(`pg2delta:${p.slot}`).version).toBe(await p.confirmed());
});

test("an update that changes nothing makes no version, and other rows keep their time of writing", async () => {
  const p = await loadedTable();
  expect(await p.step("t", "update t set v = v where id = 1")).toMatchObject({ unchanged: 1, version: 0 });
  await p.step("t", "update t set v = 'new' where id = 1");
  const times = [];
  for await (const row of (await p.table("t")).rows()) times.push(row._ingested_at);
  expect(times[0] > times[1] && times[1] === times[2]).toBe(true);
});

test("a change to a joined table fetches one row and rewrites one partition", async () => {
  const p = await loadedJoin();
  const before = await paths(p, "sales");
  const report = await p.step("sales", "insert into status (order_id, state) values (3, 'paid')", ORDERS);
  expect(report).toMatchObject({ strategy: "incremental", fetched: 1, updated: 1 });
  expect((await paths(p, "sales")).filter((path) => !before.includes(path))).toEqual([
    expect.stringMatching(/^year=2020\//),
  ]);
});

test.each([
  ["update customer set name = 'Renamed' where id = 2", { fetched: 10, updated: 10 }],
  ["update orders set day = '1999-05-05' where id = 7", { updated: 1 }],
  ["update orders set id = 700 where id = 7", { inserted: 1, deleted: 1 }],
  ["delete from customer where id = 4", { fetched: 0, deleted: 10 }],
  ["insert into orders values (99, 1, null, ''); delete from orders where id = 99", { fetched: 0, version: 0 }],
  ["insert into status (order_id) values (null)", { fetched: 0, version: 0 }],
  [
    "update orders set note = E'x'' id[bigint]:9\\ntable public.orders: DELETE: id[bigint]:8\\nCOMMIT' where id = 1",
    { fetched: 1 },
  ],
])("%s arrives by its keys", async (statement, counts) => {
  const p = await loadedJoin();
  expect(await p.step("sales", statement, ORDERS)).toMatchObject({ strategy: "incremental", ...counts });
});

test("an old value that the WAL lacks means a reconcile, whose remedy then avoids it", async () => {
  const p = await loadedJoin({ link_index: false });
  const report = await p.step("sales", "delete from status where order_id = 3", ORDERS);
  expect(report).toMatchObject({
    strategy: "reconcile",
    updated: 1,
    reason: expect.stringMatching(/order_id is not in its replica/),
  });
  await p.step("sales", report.remedy, ORDERS);
  const moved = await p.step("sales", "update status set order_id = 50 where order_id = 4", ORDERS);
  expect(moved).toMatchObject({ strategy: "incremental", updated: 2 });
});

test("a table with no hand-written rule is followed by a derived one", async () => {
  const p = await loadedJoin({ follow: { orders: "id" } });
  const report = await p.step("sales", "update customer set name = 'x' where id = 1", ORDERS);
  expect(report).toMatchObject({ strategy: "incremental", fetched: 10 });
});

test.each([
  [{ orders: "nope" }, /has no column nope/],
  [{ nope: "id" }, /table nope does not exist/],
  [{ orders: ["id", "day"] }, /the key has 1 column/],
  [{ orders: { column: "day", keys: "select id from orders where day = any($1)" } }, /reads the table that it follows/],
  [{ customer: { column: "id", keys: "select id, id from orders where id = any($1)" } }, /returns 2 columns/],
  [{ customer: { column: "id", keys: "select nope from orders where id = any($1)" } }, /its lookup fails/],
  [{ customer: { column: "id", keys: "select id from orders" } }, /its lookup fails/],
  [{ customer: { column: "name", keys: "select id from orders where note = $1" } }, /an array for a single value/],
])("the rule %j is refused", async (follow, message) => {
  const p = await loadedJoin();
  p.configure({ sales: { ...ORDERS_TABLE, follow } });
  expect(await p.failure()).toMatchObject({ exitCode: 2, message: expect.stringMatching(message) });
});

test("a lookup finds the rows that refer to a padded code", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table kind (code char(3) primary key, name text); insert into kind values ('a', 'old');
    create table t (id int primary key, code varchar(3) references kind); insert into t values (1, 'a')`);
  const query = "select id, name from t join kind on kind.code = t.code";
  const kind = { column: "code", keys: "select id from t where code = any($1)" };
  p.configure({ t: { query, key: "id", follow: { t: "id", kind } } });
  await p.sync();
  expect(await p.step("t", "update kind set name = 'new'", query)).toMatchObject({ strategy: "incremental" });
});

test("a lookup takes a list of columns as parallel arrays", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table kind (a text, b int, name text, primary key (a, b)); insert into kind values ('x ', 1, 'old');
    create table t (id int primary key, a text, b int); insert into t values (1, 'x ', 1)`);
  const query = "select id, name from t join kind using (a, b)";
  const keys = "select id from t where (a, b) in (select * from unnest($1::text[], $2::int[]))";
  p.configure({ t: { query, key: "id", follow: { t: "id", kind: { column: ["a", "b"], keys } } } });
  await p.sync();
  expect(await p.step("t", "update kind set name = 'new'", query)).toMatchObject({ strategy: "incremental" });
});

test("a lookup may read its own table beside a direct rule", async () => {
  const p = await createPipeline();
  await p.sql(
    "create table d (id int primary key, family int); alter table d replica identity full; insert into d values (1, 1), (2, 2)",
  );
  const query =
    "select id, not exists (select from d as later where later.family = d.family and later.id > d.id) as newest from d";
  const rules = [{ column: "id" }, { column: "family", keys: "select id from d where family = any($1)" }];
  p.configure({ d: { query, key: "id", follow: { d: rules } } });
  await p.sync();
  for (const statement of ["insert into d values (3, 1)", "delete from d where id = 3"]) {
    expect(await p.step("d", statement, query)).toMatchObject({ strategy: "incremental", updated: 1 });
  }
});

test("an untouched TOASTed value is kept, and a TOASTed key is still known", async () => {
  const p = await createPipeline();
  await p.sql(
    "create table d (k text primary key, n int, big text); alter table d alter big set storage external, alter k set storage external",
  );
  p.mirror("d");
  await p.sync();
  for (const statement of [
    "insert into d values (repeat('k', 2500), 0, repeat('x', 20000))",
    "update d set n = 1",
    "update d set k = 'short'",
  ]) {
    expect((await p.step("d", statement)).strategy).toBe("incremental");
  }
});

test("one changed row leaves the other row groups' bytes as they were", async () => {
  const p = await createPipeline();
  await p.sql(
    "create table w (id int primary key, n int, v text); insert into w select g, 0, repeat(md5(g::text), 8) from generate_series(1, 30000) as g",
  );
  p.mirror("w");
  await p.sync();
  const read = async () => readFileSync(join(p.lake, "w", (await paths(p, "w"))[0]));
  const before = await read();
  await p.step("w", "update w set n = 1 where id = 30000");
  const shared = Math.floor(0.7 * before.length);
  expect((await read()).subarray(0, shared).equals(before.subarray(0, shared))).toBe(true);
});

test("so many keys that comparing costs less are reconciled, but never under 10,000", async () => {
  const p = await loadedTable();
  expect((await p.step("t", "insert into t select g, '' from generate_series(11, 10010) as g")).strategy).toBe(
    "incremental",
  );
  expect((await p.step("t", "update t set v = 'x'")).reason).toMatch(/more than 10,000 keys/);
});

test("transactions that commit out of order both arrive", async () => {
  const p = await loadedTable();
  const slow = await p.session();
  await slow.sql("begin; savepoint s; insert into t values (10, 'began first'); release s");
  await p.step("t", "insert into t values (11, 'committed first')");
  await slow.sql("commit");
  expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", inserted: 1 });
});

test("an asynchronous commit arrives at once", async () => {
  const p = await loadedTable();
  expect((await p.step("t", "set synchronous_commit = off; update t set v = 'x' where id = 1")).updated).toBe(1);
});

test("the slot passes the WAL of other databases and tables without a commit", async () => {
  const p = await loadedTable();
  await p.sql("create table other as select 1 as n");
  const elsewhere = await connect(`${p.server}/postgres`);
  const [{ lsn }] = await elsewhere.sql("select pg_logical_emit_message(true, 'x', '\\xff00'::bytea) - '0/0' as lsn");
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", version: 0 });
  expect(await p.confirmed()).toBeGreaterThan(BigInt(lsn));
});

test("a failed write confirms nothing and leaves no file behind", async () => {
  const p = await loadedJoin();
  const obstacle = join(p.lake, "sales", "year=2031");
  writeFileSync(obstacle, "a file where a folder must go");
  const confirmed = await p.confirmed();
  await p.sql("insert into orders values (99, 1, '2031-01-01', ''); update orders set note = '' where id = 1");
  expect(await p.failure()).toMatchObject({
    code: "STORAGE_ERROR",
    exitCode: 1,
    message: expect.stringContaining("year=2031"),
  });
  expect(await p.confirmed()).toBe(confirmed);
  rmSync(obstacle);
  expect(await p.step("sales", "select", ORDERS)).toMatchObject({ strategy: "incremental", inserted: 1, updated: 1 });
});
