import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { commitPath } from "../../src/delta/log/files.js";
import { DeltaTable } from "../../src/delta/table.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { holders, MARKER } from "../support/markers.js";
import { createPipeline, onStorage } from "../support/pipeline.js";

const QUERY = "with s as (select * from shop) select sale.id, s.town from sale join s on s.code = sale.shop";
const PING = "update shop set seen = seen + 1";
const move = (town) => `update shop set town = '${town}' where code = '${MARKER}0'`;

async function shops(count = 2) {
  const p = await createPipeline();
  await p.sql(`
    create table shop (code text primary key, town text, seen int default 0);
    create table sale (id int primary key, shop text);
    insert into shop select '${MARKER}' || g, 'A' from generate_series(0, ${count - 1}) as g;
    insert into sale select g, '${MARKER}' || g % 2 from generate_series(1, 10) as g;
    analyze`);
  p.configure({ t: { query: QUERY, key: "id" } });
  await p.sync();
  const folder = join(p.lake, "_pg2delta", p.slot, "links", "t");
  /** The rows that an incremental sync fetched. */
  const fetched = async (statement) => {
    const report = await p.step("t", statement, QUERY);
    return report.reason ?? report.fetched;
  };
  const indexes = () =>
    (existsSync(folder) ? readdirSync(folder) : []).filter((id) => existsSync(join(folder, id, commitPath(0))));
  return { p, folder, fetched, indexes };
}

test("an update of unused columns fetches nothing, and a value that comes back is not taken for one", async () => {
  const { p, folder, fetched, indexes } = await shops();
  expect(await fetched(`${PING}; ${move("B")}; ${move("A")}`)).toBe(0);
  expect((await DeltaTable.open(join(folder, indexes()[0]))).version).toBe(0);
  expect(await fetched(`${PING}; ${move("B")}`)).toBe(5);

  // The table is committed, and its digests are not.
  await p.sql(move("C"));
  const storage = await onStorage(p, (method, path, proceed) => {
    if (method.startsWith("put") && path.includes("/links/")) throw new Pg2DeltaError("STORAGE_ERROR", "crash");
    return proceed();
  });
  await p.failure({ storage });
  expect(await fetched(move("B"))).toContain("the state does not record it");

  // Lost digests cost one fetch, and no reconcile.
  rmSync(folder, { recursive: true });
  expect([await fetched(PING), await fetched(PING)]).toEqual([10, 0]);
  expect(await holders(p.lake)).toEqual([]);
});

test("digests tell nothing without the machine's secret, and one machine's do not outlast another's sync", async () => {
  const { p, folder, fetched, indexes } = await shops();
  const stored = async () => {
    const values = [];
    for await (const { c0, c1 } of (await DeltaTable.open(join(folder, ...indexes()))).rows()) values.push(c0, c1);
    return values;
  };
  const ours = await stored();
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("XDG_STATE_HOME", join(p.folder, "another machine"));
  expect(await fetched(move("B"))).toBe(5);
  expect(new Set([...ours, ...(await stored())]).size).toBe(8);
  vi.unstubAllEnvs();
  expect(await fetched(move("A"))).toBe(5);
  expect(await stored()).toEqual(ours);
});

test("a large table whose rows each lead to few others has no digests", async () => {
  const { fetched, indexes } = await shops(10_500);
  expect(await fetched(`${PING} where code = '${MARKER}0'`)).toBe(5);
  expect(indexes()).toEqual([]);
});

test("groups, inherited tables, and joins on a part of a key or on a logged column have digests too", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table sale (id int primary key, shop int);
    create table shop (id int primary key, v int, seen int);
    create table rate (shop int, since timestamptz, v int, seen int, primary key (since, shop));
    create table logged (id numeric primary key, shop int, v int, seen int); alter table logged replica identity full;
    create table site (id int primary key, v int, seen int); create table kiosk (primary key (id)) inherits (site);
    insert into sale select g, g % 2 from generate_series(1, 40) as g;
    insert into shop values (0, 0), (1, 0); insert into rate values (0, now(), 0), (1, now(), 0);
    insert into logged values (1.0, 0, 0), (2.50, 1, 0); insert into site values (0, 0); insert into kiosk values (0, 1);
    analyze`);
  const total = (table, on) => `select s.id, sum(t.v) from sale s join ${table} t on t.${on} = s.shop group by 1`;
  const queries = {
    shop: "select t.id, t.v, count(*) from shop t join sale s on s.shop = t.id group by 1",
    rate: total("rate", "shop"),
    logged: total("logged", "shop"),
    site: total("site", "id"),
  };
  const names = Object.keys(queries);
  p.configure(Object.fromEntries(names.map((name) => [name, { query: queries[name], key: "id" }])));
  await p.sync();
  const fetched = async (change) => {
    await p.sql(names.map((name) => `update ${name} set ${change}`).join(";"));
    const reports = await p.sync();
    for (const name of names) await p.expectEqual(name, queries[name]);
    return names.map((name) => reports[name].reason ?? reports[name].fetched);
  };
  expect(await fetched("v = 1 - v")).toEqual([2, 40, 40, 20]);
  expect(await fetched("seen = 1")).toEqual([0, 0, 0, 0]);
  expect(await fetched("v = 1 - v")).toEqual([2, 40, 40, 20]);
});
