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
