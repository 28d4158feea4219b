import { expect, test } from "vitest";
import { createPipeline, loadedTable, onStorage, PLUGIN } from "../support/pipeline.js";

const SCHEMA = `
  create type mood as enum ('sad', 'ok'); create type pair as (a int); create domain feeling as mood;
  create type tone as enum ('low', 'high');
  create table t (id int primary key, n int, m feeling, p pair, e mood);
  insert into t values (1, 1, 'sad', row(1), 'sad'), (2, 2, 'ok', row(2), 'ok');
  create table rate (r int primary key); insert into rate values (2);
  create function inner_f(int) returns int immutable language sql as 'select $1 + 1';
  create function outer_f(int) returns int immutable language plpgsql as 'begin return inner_f($1); end';
  create function rated(int) returns int stable language sql as 'select $1 * r from rate';
  create view shifted as select inner_f(r) as s from rate;
  create function via_view() returns int stable language sql as 'select s from shifted';
  create view clock as select current_date as d;
  create function via_clock() returns date stable language sql as 'select d from clock';
  create function years(date) returns interval immutable language sql as 'select age($1)';
  create schema blue; create function blue.f() returns int immutable language sql as 'select 1';
  create schema green; create function green.f() returns int immutable language sql as 'select 2';
  create operator ### (function = inner_f, rightarg = int);
  create function via_operator(int) returns int immutable language sql as 'select ### $1';
  create function label(int) returns text immutable language sql as 'select (enum_range(null::tone))[$1]::text';
  create function add(int, int) returns int immutable strict language sql as 'select $1 + $2';
  create aggregate total(int) (sfunc = add, stype = int, initcond = 0)`;
const REPLACE_INNER = "create or replace function inner_f(int) returns int immutable language sql as 'select $1 + 100'";

/** One lake table for each expression, all over `t`. */
async function withExpressions(expressions, settings = {}) {
  const p = await createPipeline();
  await p.sql(SCHEMA);
  const queries = expressions.map((expression) => `select id, ${expression} as x from t`);
  const tables = queries.map((query, at) => [`q${at}`, { query, key: "id", follow: { t: "id" }, ...settings }]);
  p.configure(Object.fromEntries(tables));
  await p.sync();
  return { ...p, queries, reports: async () => Object.values(await p.sync()) };
}

async function syncRacing(p, ddl) {
  let raced: Promise<unknown> | undefined;
  // The log is first listed inside the snapshot, just before the fetch.
  const storage = await onStorage(p, async (method, _path, proceed) => {
    if (method === "list") raced ??= p.sql(ddl);
    await raced;
    return proceed();
  });
  return p.sync({ storage });
}

test.each([
  [["inner_f(n)", "outer_f(n)", "### n", "via_view()", "via_operator(n)"], REPLACE_INNER],
  [["label(n)"], "alter type tone rename value 'low' to 'deep'"],
  [
    ["to_tsvector('english', 'cats')"],
    "alter text search configuration english alter mapping for asciiword with simple",
  ],
  [["m", "m::text", "array[e]::text", "to_jsonb(t)"], "alter type mood rename value 'sad' to 'blue'"],
  [["p", "to_jsonb(p)"], "alter type pair add attribute b int"],
  [["blue.f()"], "alter schema blue rename to old; alter schema green rename to blue"],
  [["to_jsonb(t)"], "alter table t rename n to k"],
  [["n"], "alter table t alter n type int using n * 10"],
  [["n"], "alter table t drop n; alter table t add n int default 7"],
  [["n"], "alter table t rename to away; update away set n = 9; alter table away rename to t"],
  [["n"], "alter schema public rename to away; update away.t set n = 9; alter schema away rename to public"],
  [["n"], "alter table t rename to old; create table t (like old including all); insert into t values (1, 5)"],
  [["n"], "create schema postgres; create table postgres.t (id int primary key, n int)"],
  [
    ["(select total(n) from generate_series(1, 2) as n)"],
    "create or replace function add(int, int) returns int immutable strict language sql as 'select $1 - $2'",
  ],
  [["inner_f(n::int2)"], "create function inner_f(int2) returns int immutable language sql as 'select 0'"],
  [
    ["e::text"],
    "create function say(mood) returns text immutable language sql as $$select 'hm'$$; create cast (mood as text) with function say",
  ],
])("%j changes without a change in the slot after: %s", async (expressions, statement) => {
  const p = await withExpressions(expressions, { depends_on: [] });
  await p.sql(statement);
  for (const [at, report] of (await p.reports()).entries()) {
    await p.expectEqual(report.name, p.queries[at]);
    // pgoutput names a table by its oid, so the name that its schema had hides nothing.
    const followed = PLUGIN === "pgoutput" && statement.startsWith("alter schema public rename");
    expect(report).toMatchObject({ strategy: followed ? "incremental" : "reconcile", version: 1 });
  }
  for (const report of await p.reports()) expect(report).toMatchObject({ strategy: "incremental", fetched: 0 });
});

test("keys that are renumbered while the replica identity is away leave no old rows", async () => {
  const p = await loadedTable();
  const renumber = "update t set id = id + 10";
  await p.step("t", "alter table t alter v set not null; create unique index t_v on t (v)");
  // Postgres refuses to update a published table that has no identity.
  if (PLUGIN !== "pgoutput")
    await p.step("t", `alter table t drop constraint t_pkey; ${renumber}; alter table t add primary key (id)`);
  const identity = "alter table t replica identity using index";
  await p.step("t", `${identity} t_pkey`);
  await p.step("t", `${identity} t_v; ${renumber}; ${identity} t_pkey`);
});

test("VACUUM, ANALYZE, indexes, comments and others' DDL cause no reconcile", async () => {
  const p = await withExpressions(["outer_f(n)", "m"]);
  const chores = [
    "vacuum (freeze, analyze) t",
    "vacuum full pg_class",
    "create index on t (n)",
    "reindex table t",
    "reindex table concurrently t",
    "comment on table t is 'x'",
    "create table other (id int); create temp table scratch (id int); truncate other",
  ];
  for (const chore of chores) {
    await p.sql(chore);
    for (const report of await p.reports()) expect(report.reason, chore).toBeNull();
  }
});

test("what depends on the clock, chance or the catalog is compared on every run, and says why", async () => {
  const unstable = [
    "now() > '2000-01-01'",
    "current_date",
    "'ação' || (date '2000-01-01' < 'today')",
    "cast('yesterday' as date)",
    "timestamp 'now' is null",
    "date '2000-01-01' <@ '[today,)'::daterange",
    "random() < 2",
    "current_setting('work_mem')",
    "via_clock()",
    "years('2000-01-01')",
    "(select count(*) from rate tablesample system (100))",
    "(select count(*) > 0 from pg_class)",
    "n::regclass",
    "n::regclass::text",
    "format('%s', n::regrole)",
  ];
  const steady = [
    "'today' || date '2000-01-01'",
    "to_char(timestamptz '2000-01-01', 'YYYY')",
    "to_tsvector('english', 'a')",
    "tableoid::regclass::text",
  ];
  const p = await withExpressions([...unstable, ...steady], { depends_on: [] });
  const reports = await p.reports();
  for (const [at, expression] of [...unstable, ...steady].entries()) {
    const reason = at < unstable.length ? expect.stringMatching(/without a change in the slot|cannot see/) : null;
    expect(reports[at].reason, expression).toEqual(reason);
  }
});

test("materialized views, unlogged tables and sequences are compared on every run", async () => {
  const p = await createPipeline();
  await p.sql(`
    create unlogged table u (id int primary key); create materialized view m as select * from u; create sequence s`);
  p.configure({ u: { table: "u" }, m: { table: "m", key: "id" }, s: { query: "select last_value from s" } });
  await p.sync();
  await p.sql("insert into u values (1); refresh materialized view m; select setval('s', 5)");
  for (const report of Object.values(await p.sync())) expect(report.inserted).toBe(1);
  for (const report of Object.values(await p.sync())) expect(report.reason).toContain("logical decoding cannot see");
});

test("a function that may read anything means comparing always, until depends_on says what it reads", async () => {
  const p = await withExpressions(["rated(n)"]);
  expect((await p.reports())[0]).toMatchObject({
    strategy: "reconcile",
    remedy: expect.stringContaining("depends_on"),
  });
  await p.sql(`create or replace function rated(int) returns int stable language plpgsql
    as $$declare x int; begin execute 'select r from ra' || 'te' into x; return $1 * x; end$$`);
  const [query] = p.queries;
  p.configure({ q: { query, key: "id", follow: { t: "id" }, depends_on: ["rate"] } });
  await p.sync();
  expect((await p.step("q", "update t set n = 5 where id = 1", query)).strategy).toBe("incremental");
  expect((await p.step("q", "update rate set r = 3", query)).reason).toContain("public.rate changed");
});

test("each change of columns is one commit, and every older version stays as it was", async () => {
  const p = await loadedTable();
  const versions = [await p.rows("t")];
  const changes = [
    "alter table t add n int default 5; insert into t values (4, 'd', 6)",
    "alter table t rename v to w",
    "alter table t alter n type numeric(6, 2)",
    "alter table t drop w",
    "alter table t add w text",
    "alter table t alter id type text",
  ];
  for (const change of changes) {
    const strategy = change.endsWith("add w text") ? "incremental" : "reconcile";
    expect(await p.step("t", change)).toMatchObject({ strategy, version: versions.length });
    versions.push(await p.rows("t"));
  }
  for (const [version, rows] of versions.entries()) expect(await p.rows("t", version)).toEqual(rows);
});

test("a new query, key or partitioning is reconciled", async () => {
  const p = await loadedTable();
  for (const settings of [{ where: "id > 1" }, { key: "v" }, { partition_by: "v" }]) {
    p.mirror("t", settings);
    const report = await p.step("t", "select", `select * from t where ${settings.where ?? true}`);
    expect(report.reason).toBe("its query or its configuration changed");
  }
});

test.each([
  ["changes a function", REPLACE_INNER],
  [
    "makes the query fail on rows that are gone",
    `
    create or replace function outer_f(int) returns int immutable language sql as 'select 1 / ($1 - 5)';
    update t set n = 6 where n = 5`,
  ],
])("DDL that %s under the snapshot starts the run over", async (_, ddl) => {
  const p = await withExpressions(["outer_f(n)"]);
  await p.sql("update t set n = 5 where id = 1");
  const { q0 } = await syncRacing(p, ddl);
  expect(q0).toMatchObject({ strategy: "reconcile", reason: expect.stringContaining("function"), version: 1 });
  await p.expectEqual("q0", p.queries[0]);
});

test("a partition that is attached under the snapshot arrives whole", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key) partition by range (id); create table a partition of t for values from (0) to (10);
    create table b (id int primary key); insert into b values (11)`);
  p.mirror("t");
  await p.sync();
  await p.sql("insert into t values (1)");
  await syncRacing(p, "insert into b values (12); alter table t attach partition b for values from (10) to (20)");
  await p.expectEqual("t");
});

test("a TRUNCATE that the run had to wait for is seen whole", async () => {
  const p = await loadedTable();
  await p.sql("update t set v = 'new' where id = 1");
  const other = await p.session();
  await other.sql("begin; truncate t; insert into t values (9, 'z')");
  const running = p.sync();
  const waiting = "select from pg_locks where not granted and relation = 't'::regclass";
  await expect.poll(() => p.sql(waiting), { timeout: 30_000 }).toHaveLength(1);
  await other.sql("commit");
  expect((await running).t).toMatchObject({ inserted: 1, deleted: 3 });
  await p.expectEqual("t");
});
