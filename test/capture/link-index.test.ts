import { cpSync, existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DeltaTable } from "../../src/delta/table.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { holders, MARKER } from "../support/markers.js";
import { createPipeline, onStorage } from "../support/pipeline.js";
import { turnByTurn } from "../support/turns.js";

const TOTALS = "select shop, sum(amount) from sale group by shop";
const SALES = `
  create table sale (id int primary key, shop int, amount int);
  insert into sale select g, g % 10, g from generate_series(1, 50) as g`;

async function totals(settings = {}, schema = SALES) {
  const p = await createPipeline();
  await p.sql(schema);
  const configure = (more) => p.configure({ t: { query: TOTALS, key: "shop", ...more } });
  configure(settings);
  await p.sync();
  const folder = join(p.lake, "_pg2delta", p.slot, "links", "t");
  const files = (pattern) =>
    (existsSync(folder) ? readdirSync(folder, { recursive: true }) : []).filter((path) => pattern.test(path));
  const index = () => DeltaTable.open(join(folder, readdirSync(folder)[0]));
  return { p, configure, folder, files, index, step: (statement) => p.step("t", statement, TOTALS) };
}

test("the index gives a row's old group, and is written only when that changes", async () => {
  const { step, index } = await totals();
  expect(await step("update sale set amount = 7 where id = 1")).toMatchObject({ strategy: "incremental", fetched: 1 });
  expect((await index()).version).toBe(0);
  expect(await step("update sale set shop = 2 where id = 1")).toMatchObject({
    strategy: "incremental",
    updated: 2,
    fetched: 2,
  });
  expect(await step("delete from sale where shop = 2")).toMatchObject({ strategy: "incremental", deleted: 1 });
  expect((await index()).version).toBe(2);
});

test("a row that came and went between two syncs leads to no key", async () => {
  const p = await createPipeline();
  await p.sql(SALES);
  const query = "select shop / 2 as pair, count(*) from sale group by 1";
  p.configure({ t: { query, key: "pair" } });
  await p.sync();
  const report = await p.step("t", "insert into sale values (99, 1, 1); delete from sale where id = 99", query);
  expect(report).toMatchObject({ strategy: "incremental", fetched: 0 });
});

test("link_index: false removes the index, and a full replica identity makes it needless", async () => {
  const { p, step, configure, files } = await totals();
  configure({ link_index: false });
  await p.sync();
  expect(files(/\./)).toEqual([]);
  expect((await step("insert into sale values (99, 1, 1)")).strategy).toBe("incremental");
  const { remedy } = await step("update sale set shop = 3 where id = 99");
  configure({});
  await step(remedy);
  expect((await step("delete from sale where id = 99")).strategy).toBe("incremental");
  expect(files(/\./)).toEqual([]);
});

test("an index that is gone, damaged or older than the state is built again", async () => {
  const { p, step, folder, files } = await totals();
  const backup = join(p.folder, "backup");
  cpSync(folder, backup, { recursive: true });
  const spoil = (pattern) => files(pattern).map((path) => writeFileSync(join(folder, path), "spoilt"));
  await step("update sale set shop = 20 where id = 1");
  const faults = [
    () => [rmSync(folder, { recursive: true }), cpSync(backup, folder, { recursive: true })],
    () => spoil(/parquet$/),
    () => spoil(/json$/),
    () => rmSync(folder, { recursive: true }),
  ];
  for (const fault of faults) {
    fault();
    expect((await step("update sale set shop = shop + 1 where id = 1")).reason).toContain("link index of public.sale");
  }
  expect((await step("delete from sale where id = 1")).strategy).toBe("incremental");
});

test("an index that a crash left ahead of the state is not believed", async () => {
  const { p, step } = await totals({}, `${SALES}; insert into sale values (98, 30, null), (99, 31, 1)`);
  // The move changes no total, so only the index gets a new version.
  await p.sql("insert into sale values (97, 30, null)");
  const storage = await onStorage(p, (method, path, proceed) => {
    if (method === "put" && path.endsWith("state.json")) throw new Pg2DeltaError("STORAGE_ERROR", "crash");
    return proceed();
  });
  await p.failure({ storage });
  expect((await step("delete from sale where shop = 30")).reason).toContain("link index");
});

test.each([
  [
    "partitions with keys of their own",
    `create table sale (id int, shop int, amount int) partition by range (amount);
     create table low partition of sale (primary key (id)) for values from (0) to (100);
     create table high partition of sale (primary key (id)) default;
     insert into sale values (1, 1, 1), (1, 2, 200), (2, 3, 2)`,
  ],
  [
    "a key and a group that Delta could not hold as they are",
    `create table sale (id int, at timestamp default 'infinity', n numeric(4, 1) default 'NaN', ok bool default true,
                        amount int, shop int generated always as (amount % 7) stored, primary key (id, at, n, ok));
     insert into sale (id, amount) values (1, 1), (2, 2); insert into sale (id, at, amount) values (1, '9999-12-31 23:59:59.999999', 200)`,
  ],
])("an index is kept for %s", async (_, schema) => {
  const { step } = await totals({}, schema);
  expect((await step("update sale set amount = 306 where amount = 2")).strategy).toBe("incremental");
  expect(await step("delete from sale where amount = 200")).toMatchObject({
    strategy: "incremental",
    deleted: 1,
    fetched: 0,
  });
});

test("its files are compacted and vacuumed", async () => {
  const { p, files, index } = await totals({ retain: "0s" });
  for (let id = 100; id < 112; id++) {
    await p.sql(`insert into sale values (${id}, 1, 1)`);
    expect((await p.sync()).t.strategy).toBe("incremental");
  }
  expect((await index()).files.length).toBeLessThan(8);
  expect(files(/^[^/]+\/part-/).length).toBeLessThan(8);
});

test("an index goes with its entry, and stays while its table fails or takes no part", async () => {
  const { p, configure, files } = await totals();
  const other = { other: { table: "sale" } };
  const held = files(/parquet$/);
  p.configure({ ...other, t: { query: "select nothing", key: "shop" } });
  const watch = await turnByTurn(p);
  await watch.turn();
  expect((await watch.turn()).t.error.code).toBe("QUERY_INVALID");
  expect([held.length, files(/parquet$/)]).toEqual([1, held]);
  p.configure(other);
  await p.sync();
  expect(files(/\./)).toEqual([]);
  configure({});
  await p.step("t", "update sale set shop = 77 where id = 1", TOTALS);
  expect(files(/parquet$/)).toHaveLength(1);
  configure({ mode: "full" });
  await p.sync();
  expect(files(/\./)).toEqual([]);
});

test("an expression that fails on a row which only a join leaves out costs reconciles, and no failure", async () => {
  const p = await createPipeline();
  await p.sql(`create table kind (id int primary key); create table setting (id int primary key, kind int, value text);
               insert into kind values (1); insert into setting values (1, 1, '80'), (2, 2, '${MARKER}')`);
  const query = "select value::int as port, count(*) from setting s join kind k on k.id = s.kind group by 1";
  p.configure({ t: { query, key: "port" } });
  await p.sync();
  expect(p.warnings.join()).toContain("its link index cannot be built");
  expect((await p.step("t", "update setting set value = '81' where id = 1", query)).strategy).toBe("reconcile");
  expect(await holders(p.lake)).toEqual([]);
  await p.step("t", "delete from setting where id = 2", query);
  expect((await p.step("t", "update setting set value = '82'", query)).strategy).toBe("incremental");
});

test("text under a hash stays out of the index, unless the query shows it for that row", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table member (id int primary key, email text, sponsor int, listed bool);
    create table visit (id int primary key, member_id int);
    insert into member values (1, 'ana', null, true), (2, '${MARKER}', 1, false);
    insert into visit values (1, 1), (2, 2)`);
  const queries = {
    arms: "select md5(email) as k, email from member where listed union all select md5(email), null from member where not listed",
    twice: "with m as (table member) select md5(a.email) as k, b.email from m a join m b on b.id = a.sponsor",
    optional: "select md5(a.email) as k, b.email from member a left join member b on b.id = a.id and b.listed",
    spanning: "select md5(email || v.id) as k from member m join visit v on member_id = m.id",
    nested: "select md5(md5(email) || v.id) as k from member m join visit v on member_id = m.id",
  };
  p.configure(Object.fromEntries(Object.entries(queries).map(([name, query]) => [name, { query, key: "k" }])));
  await p.sync();
  expect(p.warnings.join()).toMatch(/spanning: updates and deletes of public.member reconcile it/);
  await p.sql(`update member set email = '${MARKER}2' where id = 2`);
  const reconciled = Object.values(await p.sync()).filter(({ strategy }) => strategy === "reconcile");
  expect(reconciled.map(({ name }) => name)).toEqual(["spanning"]);
  for (const [name, query] of Object.entries(queries)) await p.expectEqual(name, query);
  expect(await holders(p.lake)).toEqual([]);
});
