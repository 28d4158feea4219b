import { expect, onTestFinished, test, vi } from "vitest";
import { QueryReader } from "../../src/query/reader.js";
import { createPipeline, loadedTable } from "../support/pipeline.js";

const reasons = (reports) => Object.fromEntries(Object.values(reports).map(({ name, reason }) => [name, reason]));

test("the clock is found in a default argument that a call omits, and in text that is cast at run time", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key, v text);
    create function until(id int, at timestamptz default now()) returns timestamptz immutable language sql return at;
    create function day(id int, at date default current_date) returns date immutable language sql return at;
    create function nested(id int) returns date immutable language sql as 'select day(id)';
    create function parsed(v text) returns date immutable language sql as 'select v::date';
    create view late as select id, coalesce(v, 'Today 10:00')::timestamp from t`);
  const select = (expression) => ({ query: `select id, ${expression} as v from t`, key: "id" });
  p.configure({
    omitted: select("until(id)"),
    nested: select("nested(id)"),
    text: select("'now'::text::timestamptz"),
    passed: select("parsed('yesterday')"),
    viewed: { table: "public.late", key: "id" },
    given: select("until(id, '2024-01-01Z')"),
    word: select("v = 'now'"),
    stored: select("v::date"),
  });
  await p.sync();
  const clock = expect.stringContaining("the clock");
  expect(reasons(await p.sync())).toEqual({
    ...{ omitted: expect.stringContaining("now()"), nested: clock, text: clock, passed: clock, viewed: clock },
    ...{ given: null, word: null, stored: null },
  });
});

test("a change to an extension's table reaches the queries that call its functions", async () => {
  const p = await createPipeline();
  // Like st_transform, it hides what it reads.
  await p.sql(`
    create table t (id int primary key); insert into t values (1);
    create table shift (n int); insert into shift values (10);
    create function shifted(id int, out sum int) immutable language plpgsql
      as $$begin execute 'select $1 + n from shi' || 'ft' into sum using id; end$$;
    alter extension plpgsql add table shift; alter extension plpgsql add function shifted`);
  const query = "select id, shifted(id) from t";
  p.configure({ q: { query, key: "id" } });
  await p.sync();
  expect((await p.step("q", "insert into t values (2)", query)).strategy).toBe("incremental");
  expect((await p.step("q", "update shift set n = 20", query)).reason).toContain("the rows of public.shift changed");
});

test("a table whose rows are kept elsewhere is reconciled at every run", async () => {
  const p = await createPipeline();
  const names = ["columnar", "sharded", "squeezed", "chunked"];
  for (const name of names) await p.sql(`create table ${name} (id int primary key)`);
  await p.sql(`
    create access method other type table handler heap_tableam_handler;
    drop table columnar; create table columnar (id int primary key) using other`);
  p.configure(Object.fromEntries(names.map((name) => [name, { table: name }])));
  await p.sync();
  // Stand-ins for the catalogs of Citus and TimescaleDB.
  await p.sql(`
    set allow_system_table_mods = on;
    create table pg_catalog.pg_dist_partition as select 'sharded'::regclass as logicalrelid;
    create schema _timescaledb_catalog;
    create table _timescaledb_catalog.hypertable (schema_name name, table_name name, compression_state int2);
    insert into _timescaledb_catalog.hypertable values ('public', 'squeezed', 1), ('public', 'chunked', 0)`);
  await p.sync();
  expect(reasons(await p.sync())).toEqual({
    columnar: expect.stringContaining("the access method other"),
    sharded: expect.stringContaining("distributed by Citus"),
    squeezed: expect.stringContaining("compressed chunks"),
    chunked: null,
  });
  expect((await p.run("plan")).stdout).toContain("Citus");
  await p.sql("delete from pg_dist_partition");
  expect((await p.sync()).sharded.strategy).toBe("reconcile");
  expect((await p.sync()).sharded.strategy).toBe("incremental");
});

test("a table that the query reads already brings its rows again when it becomes a child", async () => {
  const p = await loadedTable();
  await p.sql(
    "create table a (like t including all); create table b (like t including all); insert into a values (4); insert into b values (5)",
  );
  const query = "select 't' as side, id from t union all select 'a', id from a union all select 'b', id from b";
  p.configure({ q: { query, key: ["side", "id"] } });
  await p.sync();
  expect((await p.step("q", "alter table a inherit t", query)).inserted).toBe(1);
  const throughAnother = "create table middle (primary key (id)) inherits (t); alter table b inherit middle";
  expect((await p.step("q", throughAnother, query)).inserted).toBe(1);
});

test("past rows follow a renamed column, but not another join of its table", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table city (id int primary key, name text); insert into city values (1, 'Recife'), (2, 'Natal');
    create table parcel (id int primary key, sender int, receiver int); insert into parcel values (1, 1, 2)`);
  const both = "from parcel p join city s on s.id = p.sender join city r on r.id = p.receiver";
  const one = (name, column) => `select p.id, c.name as ${name} from city c, parcel p where c.id = p.${column}`;
  const edits = {
    twice: [`select p.id, s.name as a ${both}`, `select p.id, r.name as b ${both}`],
    once: [one("a", "sender"), one("b", "receiver")],
    nested: [one("a", "sender"), one("b", "receiver")].map((query) => `with w as (${query}) select * from w`),
    renamed: [one("a", "sender"), `select p.id, s.name as b ${both} where p.id > 0`],
  };
  for (const step of [0, 1]) {
    const entries = Object.entries(edits).map(([name, it]) => [name, { query: it[step], key: "id", keep: "history" }]);
    p.configure(Object.fromEntries(entries));
    await p.sync();
  }
  const shown = async (name) => (await p.rows(name)).map((row) => row.slice(1, -2));
  for (const name of ["twice", "once", "nested"]) expect(await shown(name), name).toEqual([["Natal", "Recife"]]);
  expect(await shown("renamed")).toEqual([["Recife"]]);
});

test("dynamic SQL may read any table, and the clock unless its words are in the function", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key, v text); insert into t values (1, 'clock_timestamp()');
    create function run(v text, out x text) immutable language plpgsql as $$begin execute 'select ' || v into x; end$$;
    create function quote(v text, out x text) immutable language plpgsql
      as $$begin execute format('select %L', v) into x; end$$`);
  const select = (call, more = {}) => ({ query: `select id, ${call} as v from t`, key: "id", ...more });
  const declared = { depends_on: [] };
  p.configure({ run: select("run(v)", declared), quote: select("quote(v)"), declared: select("quote(v)", declared) });
  await p.sync();
  expect(reasons(await p.sync())).toEqual({
    run: expect.stringContaining("depends on run()"),
    quote: expect.stringContaining("may read anything"),
    declared: null,
  });
});

test("a new version of a collation reconciles the queries that compare text", async () => {
  const p = await loadedTable();
  const tables = { t: { table: "t" }, q: { query: "select id from t where v < 'b'", key: "id" } };
  p.configure(tables);
  await p.sync();
  // A stand-in for an upgrade of the system's library.
  await p.sql(`
    do $$declare name text; begin
      for name in select proname from pg_proc where proname like 'pg%collation_actual_version' loop
        execute format('alter function %1$s rename to old_%1$s;
          create function pg_catalog.%1$s(oid) returns text language sql return 99::text', name);
      end loop;
    end$$`);
  expect(reasons(await p.sync())).toEqual({ t: null, q: expect.stringContaining("version of a collation") });
});

test("schemas that swap names and swap back during a read give no rows of the other table", async () => {
  const p = await createPipeline();
  await p.sql(`
    create schema blue; create table blue.t (id int primary key); insert into blue.t values (1);
    create schema green; create table green.t (id int primary key); insert into green.t values (2)`);
  p.configure({ t: { table: "blue.t" } });
  await p.sync();
  const swap = "alter schema blue rename to x; alter schema green rename to blue; alter schema x rename to green";
  const { rows } = QueryReader.prototype;
  const spy = vi.spyOn(QueryReader.prototype, "rows").mockImplementationOnce(async function* (condition) {
    await p.sql(swap);
    // A transaction learns of DDL when it next takes a lock.
    await this.connection.query("select from pg_am, pg_language");
    yield* rows.call(this, condition);
    await p.sql(swap);
  });
  onTestFinished(() => spy.mockRestore());
  await p.sync({ full: true });
  expect(spy).toHaveBeenCalledTimes(2);
  await p.expectEqual("t", "select 1");
});

test("a date that is read from a row's text is read again each day", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, v text, w text); insert into t values (1, 'today', '2024-01-01')");
  const select = (expression) => ({ query: `select id, (${expression})::text as day from t`, key: "id" });
  const tables = {
    cast: select("v::date"),
    field: select("select d from jsonb_to_record(jsonb_build_object('d', v)) as r (d date)"),
    formatted: select("to_date(w, 'YYYY-MM-DD')"),
  };
  p.configure(tables, { source: { time_zone: "Etc/GMT+12" } });
  await p.sync();
  // These zones are never on the same date.
  p.configure(tables, { source: { time_zone: "Etc/GMT-14" } });
  const newDay = expect.stringContaining("a new day");
  expect(await p.sync()).toMatchObject({
    cast: { reason: newDay, updated: 1 },
    field: { reason: newDay, updated: 1 },
    formatted: { reason: null },
  });
  expect(reasons(await p.sync())).toEqual({ cast: null, field: null, formatted: null });
});
