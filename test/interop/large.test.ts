import { expect, test } from "vitest";
import { runCommand } from "../support/fixtures.js";
import { createPipeline, loadedTable } from "../support/pipeline.js";

const OPTIONS = { timeout: 600_000 };

/** Rows live in Buffers, outside V8's heap, so only resident memory shows whether they are held. */
const REPORT_PEAK = `process.on("exit", () => console.error("peak kB", process.resourceUsage().maxRSS))`;

/** Runs a command, whose peak resident memory must stay under `megabytes`. */
async function runWithin(megabytes, p, command) {
  const node = ["--import", `data:text/javascript,${REPORT_PEAK}`];
  const result = await runCommand("pg2delta", [command, "--json"], { cwd: p.folder, node });
  const peaks = Array.from(result.stderr.matchAll(/^peak kB (\d+)$/gm), (match) => match[1] / 1024);
  expect(peaks.at(-1), `the peak MB of ${command}\n${result.stderr}`).toBeLessThan(megabytes);
  return result;
}

async function expectSynced(p, report, megabytes = 350) {
  const { code, stdout, stderr } = await runWithin(megabytes, p, "sync");
  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout).tables[0]).toMatchObject(report);
  expect((await runWithin(megabytes, p, "verify")).code).toBe(0);
}

test("one transaction of two million rows syncs in 350 MB of memory", OPTIONS, async () => {
  const p = await loadedTable();
  await p.sql("insert into t select g, md5(g::text) from generate_series(4, 2000003) as g");
  await expectSynced(p, { inserted: 2_000_000, unchanged: 3 });
});

test("pending WAL twice as large as that memory syncs by its keys", OPTIONS, async () => {
  const p = await loadedTable();
  // 6,000 rows of 128 kB: 750 MB, as decoded and as fetched.
  await p.sql("insert into t select g, repeat(md5(g::text), 4096) from generate_series(4, 6003) as g");
  await expectSynced(p, { strategy: "incremental", inserted: 6000 });
});

test("a row too large to decode is compared instead, and a value over 256 MB is refused by name", OPTIONS, async () => {
  const p = await loadedTable();
  await p.sql("insert into t values (4, repeat('x', 40 << 20))");
  // A single value is held whole, several times over on its way to a page.
  await expectSynced(p, { reason: expect.stringContaining("too large to decode"), inserted: 1 }, 600);
  await p.sql("insert into t values (42, repeat('x', 257 << 20))");
  const { code, stderr } = await runWithin(350, p, "sync");
  expect([code, stderr]).toEqual([3, expect.stringMatching(/column v holds a value of 257.* at key id = 42/)]);
  await p.sql("delete from t where id = 42");
  await expectSynced(p, { inserted: 0 }, 600);
});

test(
  "changed keys of several batches are fetched by key, as they are and through a join with a link index",
  OPTIONS,
  async () => {
    const p = await createPipeline();
    await p.sql(`
    create table shop (id int primary key, name text); insert into shop select g, 's' || g from generate_series(0, 9) as g;
    create table sale (id int primary key, shop_id int, n int); create index on sale (shop_id);
    insert into sale select g, g % 10, 0 from generate_series(1, 600000) as g; analyze`);
    const joined = { query: "select sale.id, name from sale join shop on shop.id = shop_id", key: "id" };
    const totals = { query: "select shop_id, sum(n) from sale group by 1", key: "shop_id" };
    p.configure({ sale: { table: "sale" }, joined, totals });
    await p.sync();
    await p.sql(`
    update sale set n = 1, shop_id = (shop_id + 1) % 10 where shop_id < 2 or id <= 12500;
    update sale set id = -id where id <= 2500; update shop set name = 'new' where id = 0`);
    const { code, stdout, stderr } = await runWithin(600, p, "sync");
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout).tables).toMatchObject([
      { strategy: "incremental", fetched: 130_000, inserted: 2500, updated: 127_500, deleted: 2500 },
      { strategy: "incremental", fetched: 130_000, inserted: 2500, updated: 127_500, deleted: 2500 },
      { strategy: "incremental", updated: 10 },
    ]);
    expect((await p.run("verify")).code).toBe(0);
  },
);
