import { expect, test } from "vitest";
import { afterReading } from "../../src/pipeline/cost.js";
import { createPipeline } from "../support/pipeline.js";

const TOTALS = "select shop, sum(amount)::int as total from sale group by shop";

test("a sync says what Postgres read, and says once that a fetch is dear", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table sale (id int primary key, shop int not null, amount int);
    insert into sale select g, g % 500, 1 from generate_series(1, 12000) as g;
    analyze sale;
    alter database ${p.name} set parallel_setup_cost = 0;
    alter database ${p.name} set parallel_tuple_cost = 0;
    alter database ${p.name} set min_parallel_table_scan_size = 0`);
  p.configure({ totals: { query: TOTALS, key: "shop" } });
  // The query reads the table once, and so does its link index.
  const { totals: loaded } = await p.sync();
  expect(loaded.source_rows).toBe(24_000);
  expect(loaded.source_ms).toBeGreaterThan(0);
  expect((await p.sync()).totals).toMatchObject({ source_rows: 0, source_ms: 0 });

  const change = () => p.step("totals", "update sale set amount = amount + 1 where id = 7", TOTALS);
  const dear = [await change()];
  expect(dear[0].source_rows).toBeGreaterThanOrEqual(12_000);
  expect(p.warnings).toEqual([expect.stringMatching(/^table totals: Postgres read 12,0\d\d rows.*pg2delta plan/)]);
  dear.push(await change());
  expect(p.warnings).toEqual([]);

  await p.sql("create index on sale (shop)");
  const cheap = await change();
  expect(cheap.source_rows).toBeLessThan(100);
  const [entry] = await (await p.table("totals")).history({ limit: 1 });
  expect(entry.metrics).toMatchObject({ source_rows: `${cheap.source_rows}`, source_ms: `${cheap.source_ms}` });
  const { stdout } = await p.run("status", "--prometheus");
  const total = [loaded, ...dear, cheap].reduce((sum, { source_rows }) => sum + source_rows, 0);
  expect(stdout).toContain(`table_source_rows{pipeline="${p.slot}",table="totals"} ${cheap.source_rows}\n`);
  expect(stdout).toContain(`table_source_rows_total{pipeline="${p.slot}",table="totals"} ${total}\n`);
});

const WHOLE = { rows: 100_000, size: 100_000 };

test.each([
  ["past a twentieth", true, {}, {}],
  ["within a twentieth", false, { cost: { rows: 5000, ms: 1 } }, {}],
  ["after many changes", false, { events: 200 }, {}],
  ["after a change that many rows join", false, { changedRows: 2000 }, {}],
  ["of a backfill", false, { steps: ["backfill", "keys"] }, {}],
  ["of a small query", false, { size: 9000 }, { whole: { rows: 9000, size: 9000 } }],
  ["of sources that have grown since the load", false, { size: 1e6 }, {}],
  ["of a query that reads little of its sources", true, { size: 1e7 }, { whole: { rows: 100_000, size: 1e7 } }],
  ["of a table that was never read whole", true, {}, { whole: undefined }],
  ["that was said before", false, {}, { warned: true }],
  ["that was said of another query", true, { isRedefined: true }, { warned: true }],
])("a fetch %s is warned of: %s", (_, expected, reading, known) => {
  const usual = { steps: ["keys"], cost: { rows: 6000, ms: 1 }, size: 100_000, events: 1, changedRows: 1 };
  expect(afterReading({ whole: WHOLE, ...known }, { ...usual, ...reading }).warning !== undefined).toBe(expected);
});
