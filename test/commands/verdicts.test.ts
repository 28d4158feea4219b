import { expect, test } from "vitest";
import { vacuumLake } from "../../src/commands/vacuum.js";
import { verify } from "../../src/commands/verify/verify.js";
import { createPipeline, loadedJoin, loadedTable, onStorage } from "../support/pipeline.js";

const verified = async (p, options?) =>
  Object.fromEntries((await verify(p.config, options)).tables.map((table) => [table.name, table]));

/** Storage that runs `interlude` once, when the first data file of `table` is about to be read. */
function pausingAt(p, table, interlude) {
  const once = [];
  return onStorage(p, async (_, path, proceed) => {
    if (path.startsWith(`${table}/`) && path.includes("part-")) {
      once[0] ??= interlude();
      await once[0];
    }
    return proceed();
  });
}

test("another order of rows is no new version of a float sum, and is named where it shows", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table reading (id int primary key, meter int, kwh float8, peak float4);
    insert into reading select g, g % 4, sqrt(g), 20 from generate_series(1, 2000) as g`);
  const totals =
    "select meter, sum(kwh) as total, sum(kwh::float4) as rough, max(peak) as peak from reading group by 1";
  p.configure({
    usage: {
      key: "meter",
      keep: "history",
      query: `with t as (${totals}) select meter, total * 2 as total, rough, peak from t`,
    },
    printed: { key: "meter", query: `select meter, total::text, peak from (${totals}) as t` },
    ranking: { key: "id", query: "select id, meter, row_number() over (order by meter) as place from reading" },
  });
  await p.sync();
  // From here on the rows come in the opposite order, and the slot shows no change.
  await p.sql(`create index on reading (meter, id desc); alter database ${p.name} set enable_seqscan = off;
    alter database ${p.name} set enable_bitmapscan = off; alter database ${p.name} set enable_sort = off`);
  expect(await verified(p)).toMatchObject({
    usage: { status: "equal" },
    printed: { status: "different", columns: ["total"], note: expect.stringMatching(/behind total .* another order/) },
    ranking: { status: "different", columns: ["place"], note: expect.stringMatching(/^row_number\(\) .* ties/) },
  });
  expect((await p.sync({ full: true })).usage.updated).toBeGreaterThan(0);
  expect(await p.rows("usage")).toHaveLength(4);

  // Each is a real change, though the second is smaller than the rounding of a sum of float4.
  await p.sql("update reading set kwh = kwh + 0.001 where id = 1; update reading set peak = 20.00001 where id = 2");
  await p.sync();
  expect(await p.rows("usage")).toHaveLength(6);
});

test("a sync runs during the comparison, which still judges the version that it began with", async () => {
  const p = await loadedJoin();
  const checks = [{ relationships: { column: "customer_id", to: "customer", field: "id" } }];
  const tables = { first: { table: "status" }, orders: { table: "orders", checks }, customer: { table: "customer" } };
  p.configure(
    { ...tables, lines: { key: "order_id", query: "select order_id, count(*) from status group by 1" } },
    { source: { lock_timeout: "200ms" } },
  );
  await p.sync();
  await p.sql("delete from status where id = 1");
  const storage = await pausingAt(p, "first", async () => {
    await p.sql("delete from orders where customer_id = 1; delete from customer where id = 1; delete from status");
    expect((await p.sync()).customer.deleted).toBe(1);
  });
  expect(await verified(p, { storage })).toMatchObject({
    first: { status: "pending", pending: { count: 1 } },
    orders: { status: "equal", rows: 60, checks: [{ status: "passed" }] },
    customer: { status: "equal", rows: 6 },
    lines: { status: "pending", judged: true, pending: { count: 1 } },
  });
  expect(await p.rows("customer")).toHaveLength(5);
});

test("files that expire during the comparison are no verdict of damage", async () => {
  const p = await loadedTable({ retain: "0s" });
  const storage = await pausingAt(p, "t", async () => {
    await p.step("t", "update t set v = 'new'");
    await vacuumLake(p.config);
  });
  expect((await verified(p, { storage })).t).toMatchObject({
    judged: false,
    damaged: [],
    note: expect.stringMatching("expired"),
  });
});
