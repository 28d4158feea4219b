import { expect, test } from "vitest";
import { createPipeline, loadedTable } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";
import { sample } from "../support/sweeps.js";

/** Three values of each type. */
const KEYS = {
  int2: ["-1", "0", "32767"],
  int8: ["9007199254740993", "9007199254740992", "-9223372036854775808"],
  float4: ["0.1", "NaN", "-Infinity"],
  float8: ["0.30000000000000004", "0.3", "NaN"],
  numeric: ["1.0", "NaN", "1e30"],
  "numeric(20,4)": ["1", "-0.0001", "9999999999999999.9999"],
  text: ["it's\n\"\\ {a,b}", "null", "\ufeff=/%😀"],
  "varchar(5)": ["a", "a ", ".."],
  "char(3)": ["a", " a", "b"],
  citext: ["Ab", "cD", "É"],
  bytea: ["\\x", "\\x00", "\\x27ff"],
  uuid: ["0", "8", "f"].map((digit) => digit.repeat(32)),
  date: ["0001-01-01", "1969-12-31", "9999-12-31"],
  timestamp: ["0001-01-01", "2020-01-01 00:00:00.000001", "2020-01-01"],
  timestamptz: ["1900-01-01 00:00-03", "1969-12-31 23:59:59.999999Z", "9999-12-31 23:59:59.999999Z"],
  time: ["00:00", "24:00", "01:02:03.4"],
  timetz: ["01:00+01", "00:00+00", "02:00-03"],
  interval: ["1 day", "-1 mon", "0.000001 s"],
  inet: ["10.0.0.1", "10.0.0.1/8", "::1"],
  money: ["1", "-1000.5", "0"],
  "bit(3)": ["000", "101", "111"],
  varbit: ["0", "00", "1"],
  jsonb: ['{"a": 1.0}', "null", '"x"'],
  int4range: ["empty", "[1,2]", "(,)"],
  mood: ["sad", "it's ok", "Happy"],
  pair: ["(1,)", '(1,"a b")', "(,)"],
  code: ["a", "b", "c"],
  "int[]": ["{}", "{1,NULL}", "{1}"],
  "text[]": ['{"a,b"}', "{a,b}", '{"NULL"}'],
  "mood[]": ["{sad}", "{Happy,sad}", "{}"],
};

test.each([
  ["alone", "k", {}, 0],
  ["in a composite key", "flag, k", {}, 1],
  ["as a partition column too", "k", { partition_by: ["flag", "k"] }, 2],
])("a key of any type is followed, %s", async (_, key, settings, offset) => {
  const p = await createPipeline();
  const types = sample(Object.keys(KEYS), offset).filter((type) => !settings.partition_by || !/bytea|\[\]/.test(type));
  const forEach = (statement) =>
    p.sql(types.map((type, at) => statement(`t${at}`, KEYS[type].map(p.client.escapeLiteral), type)).join(";"));
  await p.sql(`
    create extension citext; create type mood as enum ('sad', 'it''s ok', 'Happy');
    create type pair as (a int, b text); create domain code as varchar(2) not null`);
  await forEach(
    (name, [a, b], type) => `
      create table ${name} (v int, k ${type}, flag bool default true, primary key (${key}));
      insert into ${name} values (1, ${a}), (2, ${b})`,
  );
  p.configure(Object.fromEntries(types.map((_, at) => [`t${at}`, { table: `t${at}`, ...settings }])));
  await p.sync();
  const expectAll = async (report, options?) => {
    const reports = Object.values(await p.sync(options));
    for (const [at, type] of types.entries()) expect(reports[at], type).toMatchObject(report);
  };
  await forEach((name, [, , c]) => `update ${name} set k = ${c} where v = 1; update ${name} set v = 3 where v = 2`);
  await expectAll({ strategy: "incremental", fetched: 2, inserted: 1, updated: 1, deleted: 1 });
  await forEach((name) => `delete from ${name} where v = 1`);
  await expectAll({ strategy: "incremental", fetched: 0, deleted: 1 });
  await expectAll({ unchanged: 1, inserted: 0, deleted: 0, version: 2 }, { full: true });
});

test.each([
  ["numeric", "1.0", "1.00"],
  ["citext", "abc", "ABC"],
  ["float8", "0", "-0"],
  ["interval", "1 day", "24:00:00"],
])("a %s key that is spelt anew leaves no old row behind", async (type, first, second) => {
  const p = await createPipeline();
  await p.sql(`
    create extension citext;
    create table own (k ${type} primary key, v int); insert into own values ('${first}', 1);
    create table event (id int primary key, k ${type}); insert into event values (1, '${first}');
    alter table event replica identity full`);
  const queries = {
    latest: "select distinct on (k) k, id from event order by k, id desc",
    joined: "select k, v from own where exists (select from event where event.k = own.k)",
  };
  p.configure({
    own: { table: "own" },
    latest: { query: queries.latest, key: "k", follow: { event: "k" } },
    joined: { query: queries.joined, key: "k", follow: { own: "k", event: "k" } },
  });
  await p.sync();
  const step = async (statement) => {
    await p.sql(statement);
    const reports = await p.sync();
    for (const { name, inserted, updated, deleted } of Object.values(await p.sync({ full: true }))) {
      expect([name, inserted, updated, deleted], statement).toEqual([name, 0, 0, 0]);
    }
    return reports;
  };
  await step(`insert into event values (2, '${second}')`);
  const respelt = { strategy: "incremental", inserted: 1, deleted: 1 };
  expect(await step(`update own set k = '${second}'`)).toMatchObject({ own: respelt, joined: respelt });
  await step("delete from event where id = 2");
  await step("delete from event");
});

test("a followed column of another type, and a key that the lake must replace, still arrive", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table day (d date primary key); insert into day values ('2020-01-01'), ('infinity');
    create table note (d text primary key)`);
  const query = "select d, (select count(*) from note where note.d = day.d::text) from day";
  p.configure({ t: { query, key: "d", follow: { day: "d", note: "d" } } });
  await p.sync();
  const step = (statement) => p.step("t", statement, `select least(d, '9999-12-31'), count from (${query}) as q`);
  expect(await step("insert into note values ('2020-01-01')")).toMatchObject({ strategy: "incremental", updated: 1 });
  expect((await step("insert into note values ('no date')")).reason).toContain("cannot be fetched");
  expect((await step("delete from day where d = 'infinity'")).deleted).toBe(1);
});

test.each([
  ["int[]", "[0:0]={1}", "{1}"],
  ["date[]", "{infinity}", "{9999-12-31}"],
])("the %s key %s never replaces or deletes the row of %s", async (type, odd, twin) => {
  const p = await createPipeline();
  await p.sql(`create table t (k ${type} primary key, v int); insert into t values ('${twin}', 1)`);
  p.mirror("t");
  await p.sync();
  await p.sql(`insert into t values ('${odd}', 2)`);
  expect(await p.failure()).toMatchObject({ code: "INVALID_VALUE", message: expect.stringContaining("key column k") });
  await p.sql("delete from t where v = 2");
  expect((await p.sync()).t).toMatchObject({ updated: 0, deleted: 0, version: 0 });
});

test.each([
  ["date", "infinity", "9999-12-31"],
  ["timestamptz", "infinity", "9999-12-31 23:59:59.999999"],
  ["timestamp", "-infinity", "0001-01-01"],
])("a %s key of %s is followed, and never confused with %s", async (type, infinite, twin) => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int, until ${type}, v int, primary key (id, until));
    insert into t values (1, '${infinite}', 1), (2, '${twin}', 2)`);
  p.mirror("t");
  await p.sync();
  await p.sql("update t set v = v + 10");
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", updated: 2 });
  expect((await p.sync({ full: true, where: `until = '${twin}'` })).t).toMatchObject({ deleted: 0, version: 1 });
  await p.sql(`insert into t values (1, '${twin}', 3)`);
  expect(await p.failure()).toMatchObject({ code: "DUPLICATE_KEY" });
  await p.sql("delete from t where id = 1");
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", deleted: 1 });
});

test("a repeated key commits nothing and confirms nothing, until it is mended", async () => {
  const p = await loadedTable({ key: "v" });
  const confirmed = await p.confirmed();
  await p.sql("insert into t values (5, 'e'), (4, 'a')");
  for (const full of [false, true]) {
    expect(await p.failure({ full })).toMatchObject({
      code: "DUPLICATE_KEY",
      exitCode: 3,
      message: expect.stringMatching(/table t: .*v.*a/),
    });
  }
  expect([(await p.table("t")).version, await p.confirmed()]).toEqual([0, confirmed]);
  expect(await p.step("t", "delete from t where id = 4")).toMatchObject({ inserted: 1 });
});

test("a key whose type lies in a schema that the role may not use still arrives", async () => {
  const p = await createPipeline();
  await p.sql("create schema ext; create extension citext schema ext; create table t (k ext.citext primary key)");
  const { url } = await createRole(p, "alter role $role replication; grant select on t to $role");
  p.mirror("t", {}, { source: { url, plugin: "test_decoding" } });
  await p.sync();
  expect((await p.step("t", "insert into t values ('a')")).reason).toContain("permission denied for schema ext");
});

test("a key that the lake would turn into null is refused with the real cause", async () => {
  const p = await loadedTable({ key: ["id", "v"], partition_by: "v" });
  await p.sql("insert into t values (4, '')");
  expect(await p.failure()).toMatchObject({ exitCode: 3, message: expect.stringMatching(/v is empty text.*4/) });
});

test("a table with no key keeps its duplicates, and is compared only when it changes", async () => {
  const p = await createPipeline();
  await p.sql("create table t (a int, b text); alter table t replica identity full");
  p.mirror("t");
  await p.step("t", "insert into t values (1, 'x'), (1, 'x'), (1, 'x'), (null, null)");
  expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", fetched: 0 });
  const report = await p.step("t", "delete from t where ctid = '(0,2)'; insert into t values (null, null)");
  expect(report).toMatchObject({ reason: expect.stringContaining("no key"), inserted: 1, deleted: 1, unchanged: 3 });
});
