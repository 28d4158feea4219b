import { expect, test } from "vitest";
import { withConnection } from "../../src/postgres/connection.js";
import { analyse } from "../../src/query/analysis.js";
import { redefinition } from "../../src/query/migrations.js";
import { createPipeline } from "../support/pipeline.js";

const SCHEMA = `
  create type stage as enum ('new', 'paid'); create domain short as varchar(2); create domain count as int;
  create table t (id varchar(9) primary key, s stage, v varchar(9), n count, at timestamp(0), amount numeric(9, 2));
  insert into t select g, 'new', 'v' || g % 3, g, '2024-01-01', g from generate_series(1, 9) as g;
  create function halved(x int) returns int immutable language plpgsql as 'begin return x / 2.0::float4; end';
  create function last() returns text immutable language sql as 'select enum_last(null::stage)::text';
  create function cut(x text) returns text immutable language plpgsql as 'declare v t.v%type := x; begin return v; end'`;

const over = (value) => ({ query: `select id, ${value} as x from t`, key: "id", depends_on: [] });
const TABLES = {
  copy: { table: "t" },
  sums: { query: "select v, sum(n) from t where v in ('v1', 'v2') group by v", key: "v" },
  plain: over("length(v) + n::int2 * 1.5 || coalesce(v, '')"),
  json: over("to_json(s)"),
  range: over("enum_range(s)::text"),
  last: over("last()"),
  body: over("halved(n)"),
  cut: over("cut('a' || repeat(' ', 20))"),
  short: over("'abcd'::short::text"),
  words: over("to_tsvector('english', v)"),
};

/** Each in turn, with the tables that it reconciles. */
const MIGRATIONS = [
  ["alter type stage add value 'sent' before 'paid'", "range last"],
  ["alter table t alter v type varchar(20), alter id type varchar(20), alter at type timestamp(3)", "cut"],
  ["create extension hstore; create extension unaccent", "words"],
  // A body may say LIKE, for which citext has an operator that takes text.
  ["create extension citext", "last body cut"],
  ["create function length(varchar) returns int immutable language sql as 'select 0'", "plain"],
  [
    `create function over(int, float4) returns float8 immutable language sql as 'select 0';
     create operator / (function = over, leftarg = int, rightarg = float4)`,
    "body",
  ],
  ["drop domain short; create domain short as varchar(3)", "short"],
  ["alter table t alter id type text, alter n type int", "sums plain last body cut"],
  ["alter table t alter v type citext", "sums plain json range last body cut short words"],
];

test("DDL reconciles only the tables whose rows it may change", async () => {
  const p = await createPipeline();
  await p.sql(SCHEMA);
  p.configure(TABLES);
  await withConnection(p.url, {}, async (connection) => {
    const analyses = async () => {
      const all = [];
      for (const table of p.config.tables) all.push(await analyse(connection, table, "postgres"));
      return all;
    };
    let before = await analyses();
    for (const [ddl, expected] of MIGRATIONS) {
      await p.sql(ddl);
      const after = await analyses();
      const reasons = before.map((analysis, at) => redefinition(analysis, after[at]));
      const names = Object.keys(TABLES).filter((_, at) => reasons[at]);
      expect.soft(names.join(" "), `${ddl}: ${reasons.filter(Boolean)}`).toBe(expected);
      before = after;
    }
  });
});

test("after such DDL a sync reads only the changes, and a label that was swapped and restored hides none", async () => {
  const p = await createPipeline();
  await p.sql(SCHEMA);
  const stages = "select s, count(*) from t group by s";
  p.configure({ copy: { table: "t", exclude: "at" }, sums: TABLES.sums, stages: { query: stages, key: "s" } });
  await p.sync();
  await p.sql("alter type stage add value 'sent'; create extension hstore");
  await p.sql(`
    alter table t alter v type varchar(30), alter id type varchar(30);
    update t set s = 'sent', v = repeat('x', 30), id = repeat('1', 30) where id = '1'`);
  for (const report of Object.values(await p.sync())) expect(report.reason, report.name).toBeNull();
  await p.expectEqual("copy", "select id, s, v, n, amount from t");
  await p.expectEqual("sums", TABLES.sums.query);
  await p.expectEqual("stages", stages);

  const rename = (from, to) => `alter type stage rename value '${from}' to '${to}'`;
  const swap = [rename("new", "x"), rename("sent", "new"), rename("x", "sent")].join("; ");
  expect((await p.step("stages", `${swap}; ${swap}`, stages)).strategy).toBe("reconcile");
  const wider = "alter table t alter amount type numeric(12, 2)";
  expect((await p.step("copy", wider, "select id, s, v, n, amount from t")).reason).toContain("amount");
});
