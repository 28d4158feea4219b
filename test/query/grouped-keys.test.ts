import { expect, test } from "vitest";
import { createPipeline } from "../support/pipeline.js";

test("a grouped number stands for its group only if every way to it writes it alike", async () => {
  const union = (a, b, operator = "union all") => `(select ${a} as k from a ${operator} select ${b} from b) as s`;
  const [tenths, hundredths, year] = ["x::numeric(9, 1)", "x::numeric(9, 2)", "extract(year from day)"];
  const mixed = {
    grouped: `select k, count(*) from ${union(hundredths, tenths)} group by k`,
    as_text: `select k::text, count(*) from ${union(hundredths, tenths)} group by s.k`,
    united: `select k from ${union(hundredths, tenths, "union")}`,
    joined: `select coalesce(a.${hundredths}, b.${tenths})::text as k, count(*) from a full join b on a.id = b.id
             group by coalesce(a.${hundredths}, b.${tenths})`,
  };
  const alike = {
    years: `with y as (select k from ${union(year, year)}) select k::text, count(*) from y group by y.k`,
    united_years: `select k::int from ${union(year, year, "union")}`,
    rounded: `select k::text, count(*) from ${union("round(x, 1)", "round(x, 1)")} group by s.k`,
  };
  const queries = Object.entries({ ...mixed, ...alike });
  const p = await createPipeline();
  await p.sql(`create table a (id int primary key, x int, day date); create table b (like a including all);
    insert into b values (1, 1, '2020-01-01')`);
  p.configure(Object.fromEntries(queries.map(([name, query]) => [name, { query, key: "k" }])));
  await p.sync();

  await p.sql("insert into a values (2, 1, '2021-01-01')");
  const reports = await p.sync();
  for (const [name, query] of queries) await p.expectEqual(name, query);
  for (const name of Object.keys(alike)) expect([name, reports[name].strategy]).toEqual([name, "incremental"]);
});

test("a group that changes its spelling under the query's own collation leaves no old row", async ({ skip }) => {
  const queries = Object.entries({
    collated: "select name collate any_case as k, count(*) from (select * from t order by id offset 0) as t group by 1",
    cast: "select distinct name::caseless as k from (select * from t order by id offset 0) as t",
  });
  const p = await createPipeline();
  skip((await p.sql("select from pg_collation where collprovider = 'i'")).length === 0, "the server lacks ICU");
  await p.sql(`create collation any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    create domain caseless as text collate any_case;
    create table t (id int primary key, name text); insert into t values (2, 'Ab')`);
  p.configure(Object.fromEntries(queries.map(([name, query]) => [name, { query, key: "k" }])));
  await p.sync();

  await p.sql("insert into t values (1, 'AB')");
  await p.sync();
  for (const [name, query] of queries) await p.expectEqual(name, query);
});
