import { statfsSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { mayHaveChanges } from "../../src/capture/peek.js";
import { status } from "../../src/commands/status.js";
import { watch } from "../../src/commands/watch.js";
import { defineConfig } from "../../src/config/load.js";
import { diskAlerts } from "../../src/health/disk.js";
import { dailyGrowth } from "../../src/pipeline/growth.js";
import { withSession } from "../../src/pipeline/pipeline.js";
import { LocalStorage } from "../../src/storage/local.js";
import { runOn } from "../../src/sync/coordinator.js";
import { emptyReport } from "../../src/sync/report.js";
import { Schedule } from "../../src/sync/watch/schedule.js";
import { tempFolder, until } from "../support/fixtures.js";
import { loadedTable } from "../support/pipeline.js";

const [MB, GB, HOUR] = [2 ** 20, 2 ** 30, 3_600_000];

/** Plays hours of a watch over a busy table and a quiet one. Returns when each was synced. */
function play(hours, busy, { retained = 0, ...settings } = {}) {
  const config = defineConfig({
    lake: "lake",
    tables: { busy: { table: "busy" }, quiet: { table: "quiet" } },
    ...settings,
  });
  const schedule = new Schedule(config, 60_000);
  const synced = { busy: [], quiet: [] };
  for (let now = 0; now < hours * HOUR; now += 500) {
    const plan = schedule.due(now, true);
    const tables = [
      { ...emptyReport("busy", 1), strategy: "incremental", updated: 1, fetched: 1, ...busy },
      { ...emptyReport("quiet", 1), strategy: "incremental", updated: 1, fetched: 1, dead_bytes: 1000 },
    ].filter(({ name }) => !plan.resting?.has(name));
    for (const { name } of tables) synced[name].push(now);
    schedule.record(now, plan, { report: { tables, slot: { retained_bytes: retained } }, durationMs: 0 });
  }
  return synced;
}

const longestGap = (times) => times.reduce((most, time, at) => Math.max(most, time - (times[at - 1] ?? time)), 0);

test.each([1, 10.7, 16])("commits of %d MB never get two ahead of the budget, and delay no quiet table", (size) => {
  const { busy, quiet } = play(8, { dead_bytes: size * MB });
  const commitsAhead = busy.map((time, before) => before + 1 - (GB * (1 + time / HOUR)) / (size * MB));
  expect(Math.max(...commitsAhead)).toBeLessThan(2);
  expect(commitsAhead.at(-1)).toBeGreaterThan(0);
  expect(longestGap(quiet)).toBe(500);
});

test("no table waits past the interval or the WAL alert, or at all with the budget off", () => {
  expect(longestGap(play(1, { dead_bytes: GB }).busy)).toBe(60_000);
  expect(longestGap(play(0.1, { dead_bytes: GB }, { retained: 0.9 * GB }).busy)).toBe(500);
  expect(longestGap(play(0.1, { dead_bytes: GB }, { rewrite_budget: "off" }).busy)).toBe(500);
});

test("a large table that is read whole at each change is spaced out, and a small one is not", () => {
  expect(longestGap(play(0.1, { strategy: "reconcile", fetched: 30_000 }).busy)).toBe(30_000);
  expect(longestGap(play(0.1, { strategy: "reconcile", fetched: 300 }).busy)).toBe(500);
});

test("the slot waits for a table that rests, which says so once and loses nothing", async () => {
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
  await withSession(p.config, {}, async (session) => {
    await p.sql("create table other (n int)");
    await runOn(session, p.config, {});
    await p.sql("insert into other values (1)");
    expect(await mayHaveChanges(session, p.slot)).toBe(false);
    await p.sql("delete from t where id = 1");
    expect(await mayHaveChanges(session, p.slot)).toBe(true);
  });
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", deleted: 1 });
});
