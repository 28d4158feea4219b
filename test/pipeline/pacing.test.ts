import { statfsSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { status } from "../../src/commands/status.js";
import { watch } from "../../src/commands/watch.js";
import { diskAlerts } from "../../src/health/disk.js";
import { dailyGrowth } from "../../src/state/growth.js";
import { LocalStorage } from "../../src/storage/local.js";
import { tempFolder, until } from "../support/fixtures.js";
import { loadedTable } from "../support/pipeline.js";
import { turnByTurn } from "../support/turns.js";

const HOUR = 3_600_000;

test("a table that rests says so once, and loses nothing", async () => {
  const p = await loadedTable();
  await p.sql("create table u (id int primary key)");
  p.configure({ t: { table: "t" }, u: { table: "u" } }, { rewrite_budget: "100B" });
  await p.sync();
  const [runs, warnings, stop] = [[], [], new AbortController()];
  const logger = { debug() {}, info() {}, warn: (line) => warnings.push(line) };
  const done = watch(p.config, {
    pollMs: 10,
    intervalMs: HOUR,
    signal: stop.signal,
    logger,
    onRun: (run) => runs.push(run),
  });
  onTestFinished(() => stop.abort());
  await p.sql("update t set v = 'first'");
  await until(() => runs.some(({ paced }) => paced.length > 0));
  await p.sql("update t set v = 'second' where id = 1; insert into u values (1)");
  await until(() => runs.some(({ report }) => report?.tables.some(({ inserted }) => inserted === 1)));
  expect(runs.at(-1).report.tables.map(({ name }) => name)).toEqual(["u"]);
  const table = await until(async () => (await status(p.config)).tables.find(({ paced }) => paced));
  stop.abort();
  await done;

  expect(table).toMatchObject({ name: "t", paced: expect.stringContaining("deletion_vectors") });
  expect(table.dead_bytes).toBe(
    runs.flatMap(({ report }) => report.tables).reduce((sum, it) => sum + it.dead_bytes, 0),
  );
  expect(table.daily_growth_bytes).toBeCloseTo(table.size_bytes, -1);
  expect(warnings.filter((line) => line.includes("spaces out"))).toHaveLength(1);
  expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", updated: 1 });
});

test("a local disk alerts three days before it would be full", async () => {
  const lake = new LocalStorage(tempFolder());
  const { bavail, bsize } = statfsSync(lake.location);
  expect(await diskAlerts(lake, (bavail * bsize) / 10)).toEqual([]);
  expect(await diskAlerts(lake, bavail * bsize)).toMatchObject([{ kind: "low_disk" }]);
  expect(dailyGrowth({ bytes: 1000, at: new Date(0).toISOString() }, 24 * HOUR)).toBe(368);
});

test("a probe of the slot tells the pipeline's changes from others', and consumes nothing", async () => {
  const p = await loadedTable();
  await p.sql("create table other (n int)");
  const { turn, pipeline } = await turnByTurn(p);
  await turn();
  await p.sql("insert into other values (1)");
  expect(await pipeline.mayHaveChanges()).toBe(false);
  await p.sql("delete from t where id = 1");
  expect(await pipeline.mayHaveChanges()).toBe(true);
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", deleted: 1 });
});
