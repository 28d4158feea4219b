import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { verify } from "../../src/commands/verify/verify.js";
import { parseBound } from "../../src/postgres/catalog/partitions.js";
import { createPipeline } from "../support/pipeline.js";

test("a bound is read as its values", () => {
  expect(parseBound("FOR VALUES IN ('it''s, (a)', NULL, 'NULL', 7)")).toEqual([["it's, (a)", null, "NULL", "7"]]);
  expect(parseBound("FOR VALUES FROM ('-1', MINVALUE) TO (2.5, MAXVALUE)")).toEqual([
    ["-1", -Infinity],
    ["2.5", Infinity],
  ]);
  expect(parseBound("FOR VALUES WITH (modulus 4, remainder 3)")).toEqual([["4", "3"]]);
});

/** Runs a statement, and expects `plan` to foresee the sync, and each table to equal its query afterwards. */
function stepper(p, queries: Record<string, string>) {
  return async (statement: string) => {
    await p.sql(statement);
    const planned = await plan(p.config);
    const reports = await p.sync();
    for (const { name, strategy } of planned.tables) expect(strategy, name).toBe(reports[name].strategy);
    for (const [name, query] of Object.entries(queries)) await p.expectEqual(name, query);
    return reports;
  };
}

const cost = (fetched: number, deleted: number) => ({ strategy: "incremental", fetched, deleted });

test("partitions that go, return or are replaced cost their own rows, at any depth", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int, kind text collate "C", day date, v int, primary key (id, kind, day)) partition by list (kind);
    create table ta partition of t for values in ('a', 'it''s') partition by range (day);
    create table ta1 partition of ta for values from (minvalue) to ('2024-01-11');
    create table ta2 partition of ta for values from ('2024-01-11') to ('2024-01-21');
    create table ta3 partition of ta for values from ('2024-01-21') to ('2024-01-31');
    create table ta_rest partition of ta default;
    create table tb partition of t for values in ('b') partition by hash (id);
    create table tb0 partition of tb for values with (modulus 2, remainder 0);
    create table tb1 partition of tb for values with (modulus 4, remainder 1);
    create table tb3 partition of tb for values with (modulus 4, remainder 3);
    create table tc partition of t for values in ('c');
    create table t_rest partition of t default;
    insert into t select g, kind, date '2024-01-01' + g, g from generate_series(0, 39) as g, unnest('{a,b,c,other}'::text[]) as kind`);
  p.configure({
    t: { table: "t" },
    even: { table: "t", where: "v % 2 = 0", computed: { twice: "2 * t.v" }, partition_by: "kind" },
  });
  await p.sync();
  const step = stepper(p, { t: "select * from t", even: "select *, 2 * v from t where v % 2 = 0" });
  const rowsOf = async (table: string) => (await p.sql(`select count(*)::int as n from ${table}`))[0].n;

  await p.sql("update t set day = '2024-01-12' where kind = 'a' and id = 0; drop table ta1");
  expect((await verify(p.config)).tables[0]).toMatchObject({ status: "pending" });
  expect(await step("insert into t values (99, 'a', '2024-01-02', 2)")).toMatchObject({
    t: cost(2, 10),
    even: cost(2, 5),
  });

  const hashed = await rowsOf("tb1");
  expect((await step("truncate tb1, ta3; insert into t values (1, 'a', '2024-01-22', 1)")).t).toMatchObject(
    cost(1, hashed + 10),
  );

  const returned = await step(`
    alter table ta detach partition ta2; delete from ta2 where id > 14; update ta2 set v = -2 where id = 12;
    alter table ta attach partition ta2 for values from ('2024-01-11') to ('2024-01-17')`);
  expect(returned.t).toMatchObject({ ...cost(6, 5), updated: 1 });

  // The state has no bounds for a filtered table, so the default partition is read too.
  const replaced = await step(`
    drop table tc; create table tc partition of t for values in ('c', 'hidden');
    insert into t values (1, 'hidden', '2024-01-01', 1), (2, 'c', '2024-01-03', 2)`);
  expect(replaced).toMatchObject({ t: cost(2, 39), even: cost(21, 19) });

  const below = await rowsOf("tb");
  expect((await step("drop table t_rest; alter table t detach partition tb")).t).toMatchObject(cost(0, 40 + below));
  expect((await step("truncate t")).t.reason).toContain("TRUNCATE");
});

test("where the lake cannot tell a partition's rows it reconciles, and the state never holds what is left out", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int, tenant text, v int) partition by list (tenant);
    create table t1 partition of t (primary key (id)) for values in ('secret-1');
    create table t2 partition of t (primary key (id)) for values in ('secret-2');
    create table t3 partition of t (primary key (id)) default;
    insert into t values (1, 'secret-1', 1), (2, 'secret-2', 2), (3, null, 3);
    create table e (id int) partition by range ((id % 10));
    create table e1 partition of e (primary key (id)) for values from (0) to (5);
    create table e2 partition of e (primary key (id)) for values from (5) to (10);
    insert into e values (1), (16)`);
  p.configure({
    excluded: { table: "t", key: "id", exclude: ["tenant"] },
    filtered: { table: "t", key: "id", where: "v > 2" },
    e: { table: "e", key: "id" },
  });
  await p.sync();
  expect(readFileSync(join(p.lake, `_pg2delta/${p.slot}/state.json`), "utf8")).not.toContain("secret");
  const step = stepper(p, {
    excluded: "select id, v from t",
    filtered: "select * from t where v > 2",
    e: "select * from e",
  });
  expect(await step("drop table t1, e1")).toMatchObject({
    excluded: { strategy: "reconcile", reason: expect.stringContaining("lacks the column tenant") },
    filtered: { strategy: "incremental" },
    e: { strategy: "reconcile", reason: expect.stringContaining("an expression") },
  });
});

test("with no key, equal rows stay as many as they are while partitions go and inserts come", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (day int, v text) partition by range (day);
    create table t1 partition of t for values from (0) to (10);
    create table t2 partition of t for values from (10) to (20);
    create table t3 partition of t for values from (20) to (30);
    create table rest partition of t default;
    insert into t select g / 2, 'a' from generate_series(0, 79) as g`);
  p.mirror("t");
  await p.sync();
  const { t } = await stepper(p, { t: "select * from t" })(`
    insert into t values (1, 'gone'), (11, 'gone'), (21, 'a'); drop table t1; truncate t2;
    insert into t values (1, 'a'), (11, 'a'), (11, 'a'), (11, 'a')`);
  expect(t).toMatchObject({ ...cost(5, 38), inserted: 3 });
});

test("a partition that cannot be read by its name is read through its parent", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key) partition by range (id);
    create table t1 partition of t for values from (0) to (100);
    create table t2 partition of t for values from (100) to (200);
    insert into t select generate_series(0, 199);
    alter table t2 enable row level security`);
  p.mirror("t");
  await p.sync();
  const { t } = await stepper(p, { t: "select * from t" })("truncate t2; insert into t values (100)");
  expect(t).toMatchObject(cost(1, 99));
  expect(t.source_rows).toBeLessThan(10);
});

test("ranges of several columns, with collated text, are told by Postgres; with keep their rows stay", async () => {
  const p = await createPipeline();
  // In ICU's order B comes after b, and in that of bytes before it. Not every server has ICU.
  const hasIcu = (await p.sql("select from pg_collation where collname = 'und-x-icu'")).length > 0;
  const lost = hasIcu ? 5 : 4;
  await p.sql(`
    create table t (n int, word text collate "${hasIcu ? "und-x-icu" : "C"}", primary key (n, word)) partition by range (n, word);
    create table t1 partition of t for values from (minvalue, minvalue) to (1, 'b');
    create table t2 partition of t for values from (1, 'b') to (2, maxvalue);
    create table t3 partition of t for values from (2, maxvalue) to (maxvalue, maxvalue);
    insert into t select n, word from generate_series(0, 3) as n, unnest('{a,B,c}'::text[]) as word`);
  p.configure({ t: { table: "t" }, archive: { table: "t", keep: "deleted" } });
  await p.sync();
  expect(await stepper(p, { t: "select * from t" })("drop table t2")).toMatchObject({
    t: cost(0, lost),
    archive: cost(0, lost),
  });
  const closed = (await p.rows("archive")).map((row) => row[2] !== null);
  expect([closed.length, closed.filter(Boolean).length]).toEqual([12, lost]);
});

test("a key that only the partitions declare is used, also by a table that had none, unless that keeps past rows", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (v text, day int not null, id int not null) partition by range (day);
    create table t1 partition of t (primary key (id)) for values from (0) to (10);
    create table t2 partition of t for values from (10) to (20);
    insert into t select 'a', day, id from generate_series(1, 20) as id, unnest('{1,11}'::int[]) as day`);
  p.configure({ t: { table: "t" }, archive: { table: "t", keep: "deleted" }, part: { table: "t", exclude: ["day"] } });
  await p.sync();
  const step = stepper(p, { t: "select * from t", part: "select v, id from t" });
  await step("update t set v = 'b' where id = 1 and day = 1");
  expect((await step("alter table t2 add primary key (id)")).t).toMatchObject({ strategy: "reconcile", unchanged: 40 });
  const keys = (await plan(p.config)).tables.map(({ effect }) => effect.key);
  expect(keys).toEqual([["id", "day"], [], []]);

  // The slot does not say which day the row had.
  const changed = await step("update t1 set day = 2 where id = 2; delete from t2 where id = 3");
  expect(changed.t).toMatchObject({ ...cost(3, 2), inserted: 1, unchanged: 2 });
  const rolled = await step(`
    drop table t1; create table t3 partition of t (primary key (id)) for values from (20) to (30);
    update t set day = 21 where id = 4`);
  expect(rolled.t).toMatchObject(cost(1, 21));
});
