import { expect, test } from "vitest";
import { verify } from "../../src/commands/verify/verify.js";
import { asLines, createPipeline } from "../support/pipeline.js";

const BY_REGION = "select region, sum(n)::int as n from sale group by 1";
const TABLES = {
  group: { key: "region", query: BY_REGION },
  parted: { key: "region", query: BY_REGION, partition_by: "n", deletion_vectors: true },
  pair: {
    key: ["shop", "region"],
    query: "select shop, region, count(*) from sale group by 1, 2",
    partition_by: "shop",
  },
  outer: {
    key: ["id", "seller"],
    query: "select sale.id, shop.id as seller from sale left join shop on shop.id = shop",
  },
  // A composite of nulls is not null, though `is null` is true of it.
  composite: { key: "place", query: "select place, count(*) from sale group by 1" },
  written: { key: "region", query: BY_REGION, follow: { sale: "region" } },
};

test("null is a key like any other, by changed keys, in a reconcile and in the history", async () => {
  const p = await createPipeline();
  await p.sql(`
    create type place as (x int, y int); create table shop (id int primary key);
    create table sale (id int primary key, region text, shop int, n int, place place);
    insert into shop values (1), (2);
    insert into sale values (1, 'north', 1, 1, '(1,1)'), (2, null, null, 2, null), (3, '', 2, 4, '(,)'), (4, null, 2, 8, null)`);
  p.configure({
    ...TABLES,
    history: { ...TABLES.group, keep: "history" },
    deleted: { ...TABLES.group, keep: "deleted" },
  });
  await p.sync();
  for (const change of [
    "update sale set n = n + 16, shop = 1 where region is null",
    "delete from shop where id = 1",
    "update sale set region = 'north', place = '(,)' where region is null",
    "insert into shop values (1); update sale set region = null, shop = null, place = null where id = 1",
  ]) {
    await p.sql(change);
    expect((await verify(p.config)).tables.filter(({ status }) => status === "different")).toEqual([]);
    const reports = await p.sync();
    for (const [name, { query }] of Object.entries(TABLES)) {
      await p.expectEqual(name, query);
      if (name !== "composite") expect([name, reports[name].reason]).toEqual([name, null]);
    }
  }
  const audited = Object.values(await p.sync({ full: true }));
  expect(audited.filter(({ fetched, unchanged }) => fetched !== unchanged)).toEqual([]);
  expect((await verify(p.config)).ok).toBe(true);
  const ofNull = async (name) =>
    (await p.rows(name)).filter(([region]) => region === null).map((row) => [row[1], row.at(-1) === null]);
  expect(asLines(await ofNull("history"))).toEqual(
    asLines([
      [10, false],
      [42, false],
      [1, true],
    ]),
  );
  expect(await ofNull("deleted")).toEqual([[1, true]]);
});

test("a null key moves out of a window's or a backfill's scope, and arrives with a new partition", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int primary key, code text, n int) partition by range (id);
    create table t0 partition of t for values from (0) to (10); insert into t values (1, 'a', 1);
    create table t1 (like t including all); insert into t1 values (11, null, 1), (12, 'b', 1)`);
  p.configure({ t: { table: "t", key: "code" }, unfollowed: { table: "t", key: "code", mode: "full" } });
  await p.sync();
  await p.step("t", "alter table t attach partition t1 for values from (10) to (20)");
  await p.sql("update t set n = 2 where code is null");
  await p.sync({ full: true, where: "n = 1" });
  for (const name of ["t", "unfollowed"]) await p.expectEqual(name, "table t");
  await p.sql("insert into t values (2, null, 1)");
  expect(await p.failure()).toMatchObject({ code: "DUPLICATE_KEY", message: expect.stringMatching("code = null") });
});
