import { expect, onTestFinished, test } from "vitest";
import { readQueryTree } from "../../src/postgres/catalog/query-tree.js";
import { Connection } from "../../src/postgres/connection.js";
import { usedColumns } from "../../src/query/tree/liveness.js";
import { createPipeline } from "../support/pipeline.js";

/** Each query, and the columns of `t` that it uses. `*` is the whole row, or a system column. */
const USES = {
  "select a from (select * from t) t": "a",
  "select a from everything where b > 0": "ab",
  "with s as (select * from t), unread as (select d from t) select l.a, r.b from s l, s r": "ab",
  "select a from (select *, (select max(d) from t) as top from t) t": "a",
  "select l.b from t l join t r using (a)": "ab",
  "select b from (t l full join (select c as a from t) r using (a)) j": "abc",
  "select j from ((select a from t) l cross join (select b from t) r) j": "ab",
  "select a from t where exists (select * from t u where u.b = t.c)": "abc",
  "select a from t where b in (select c from t)": "abc",
  "select x from t, lateral (select t.a as x, t.b as y) s": "a",
  "select a from t, lateral generate_series(1, b), lateral (values (c)) v": "abc",
  "select a from (select a, generate_series(1, b), c from t) t": "ab",
  "select a from (select distinct a, b from t) t": "ab",
  "select a from (select distinct on (b) * from t order by b, c) t": "abc",
  "select a from (select * from t order by b limit (select min(c) from t)) t": "abc",
  "select n from (select count(*) as n, sum(a), b + 1 from t group by b + 1 having min(c) > 0) t": "bc",
  "select sum(a order by b) filter (where c > 0) from t": "abc",
  "select n from (select *, sum(a) over (partition by b order by c) as n from t) t": "abc",
  "select a from (select a, b from t union all select c, d from t) t": "ac",
  "select a from (select a, b from t union all select c, d from t order by 2 limit 1) t": "abcd",
  "select a from (select a, b from t union all (select c, 0 from t except all select c, d from t)) t": "abcd",
  "select a from (select a, b from t union select c, 0 from t) t": "abc",
  "with recursive r as (select a, b from t union all select a, b from r where false) select a from r": "ab",
  "select to_jsonb(s) from (select a, b from t) s": "ab",
  "select to_jsonb(t) from t": "*",
  "select a from t where xmin is not null": "*a",
};

test("a column is used if it is shown, or decides which rows there are", async () => {
  const p = await createPipeline();
  await p.sql("create table t (a int, b int, c int, d int); create view everything as table t");
  const connection = await Connection.open(p.url);
  onTestFinished(() => connection.close());
  await connection.query("begin");
  const found = {};
  for (const sql of Object.keys(USES)) {
    const [numbers] = usedColumns((await readQueryTree(connection, sql)).root).values();
    found[sql] = Array.from(numbers, (number) => "abcd"[number - 1] ?? "*")
      .sort()
      .join("");
  }
  expect(found).toEqual(USES);
});

test("what the slot cannot see costs a reconcile only where it is used", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key, v int, kind regclass); insert into t values (1, 1), (2, 2);
    create materialized view totals as select sum(v) from t;
    create function hidden(int) returns int language plpgsql as 'begin return 1; end';
    create view report as
      select *, current_timestamp as printed, random() as luck, hidden(id), (table totals) as total
      from t join (select id from t) as again using (id)`);
  const queries = {
    free: "select id, v from report",
    traced: "select id, v from (select id, v, (select max(v) from t) as top from t) as s",
    filtered: "select id, v from report where luck < 2",
    ordered: "select id, v from (select distinct on (id) * from report order by id, printed) as s",
    multiplied: "select id, v from (select id, v, generate_series(1, hidden) from report) as s",
  };
  p.configure(Object.fromEntries(Object.entries(queries).map(([name, query]) => [name, { query, key: "id" }])));
  await p.sync();
  await p.sql("update t set v = 7 where id = 1");
  expect(await p.sync()).toMatchObject({
    free: { strategy: "incremental", fetched: 1, updated: 1 },
    traced: { strategy: "incremental", fetched: 1, updated: 1 },
    filtered: { reason: expect.stringContaining("depends on random(), which") },
    ordered: { reason: expect.stringContaining("depends on the clock") },
    multiplied: { reason: expect.stringContaining("hidden()") },
  });
});
