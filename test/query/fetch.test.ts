import { expect, test } from "vitest";
import { withConnection } from "../../src/postgres/connection.js";
import { mapTypes } from "../../src/postgres/types.js";
import { hasKeyIn } from "../../src/query/key-sql.js";
import { createPipeline } from "../support/pipeline.js";

/** How many rows of a table the other sessions have read. They report that when they end. */
async function rowsRead(p, table) {
  await expect
    .poll(() => p.sql("select from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"))
    .toEqual([]);
  const [{ rows }] = await p.sql(
    "select (seq_tup_read + idx_tup_fetch)::int as rows from pg_stat_user_tables where relname = $1",
    [table],
  );
  return rows;
}

test("a change reads only its own group of a subquery that is joined on the key", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table customer (id int primary key); insert into customer select generate_series(0, 1999);
    create table sale (id int primary key, customer_id int, amount int); create index on sale (customer_id);
    insert into sale select g, g % 2000, g from generate_series(1, 10000) as g; analyze`);
  const query = `select c.id, total from customer c
    left join (select customer_id, sum(amount) as total from sale group by 1) s on s.customer_id = c.id`;
  p.configure({ t: { query, key: "id" } });
  await p.sync();
  // The first load read the table twice: for the query and for the link index.
  await expect.poll(() => rowsRead(p, "sale")).toBeGreaterThanOrEqual(20_000);
  const before = await rowsRead(p, "sale");
  await p.sql("update sale set customer_id = 7 where id = 3");
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", updated: 2 });
  await expect.poll(() => rowsRead(p, "sale")).toBeGreaterThanOrEqual(before + 10);
  expect((await rowsRead(p, "sale")) - before).toBeLessThan(100);
});

test.each(["date", "timestamptz"])(
  "the work of fetching composite keys with a %s is linear in the keys",
  async (type) => {
    const p = await createPipeline();
    const day = (offset) => `date '2020-01-01' + ${offset}`;
    const partitions = Array.from(
      { length: 20 },
      (_, at) => `create table t${at} partition of t for values from (${day(50 * at)}) to (${day(50 * at + 50)})`,
    );
    await p.sql(`
    create table t (id int, at ${type}, primary key (id, at)) partition by range (at); ${partitions.join(";")};
    insert into t select g, ${day("g % 1000")} from generate_series(1, 8000) as g; analyze t`);
    await withConnection(p.url, {}, async (connection) => {
      const { fields } = await connection.describe("select * from t where false");
      const mappings = await mapTypes(connection, fields, { timestampNtz: false });
      const key = mappings.map((mapping, at) => ({ ...mapping, name: fields[at].name }));
      for (const count of [20, 2000]) {
        const keys = await connection.query(`select id::text, at::text from t where id % ${8000 / count} = 1`);
        const select = `select * from t as q where ${hasKeyIn(key, keys.map(Object.values))}`;
        const [{ Plan }] = (await connection.one(`explain (analyze, buffers, format json) ${select}`))["QUERY PLAN"];
        expect(Plan["Actual Rows"]).toBe(count);
        expect(Plan["Shared Hit Blocks"] + Plan["Shared Read Blocks"]).toBeLessThan(100 + 5 * count);
        // Such a cast is not a constant, and would be done again for each row.
        expect(JSON.stringify(Plan)).not.toContain("::text[])::");
      }
    });
  },
);

test("a key whose operators are off the search path is fetched by key", async () => {
  const p = await createPipeline();
  await p.sql(`
    create schema extensions; create extension ltree schema extensions;
    create table t (path extensions.ltree primary key, v int); insert into t values ('a.b', 1), ('a.c', 2);
    create table u (path extensions.ltree, n int, v int, primary key (path, n)); insert into u values ('a.b', 1, 1), ('a.c', 1, 2)`);
  const query = "select u.path, n, t.v from u join t on t.path operator(extensions.=) u.path";
  p.configure({ t: { table: "t" }, joined: { query, key: ["path", "n"] } });
  await p.sync();
  await p.sql("update t set v = 3 where v = 1");
  const changed = { strategy: "incremental", fetched: 1, updated: 1 };
  expect(await p.sync()).toMatchObject({ t: changed, joined: changed });
});
