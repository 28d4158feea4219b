/** What a sync asks of a real object store, counted in HTTP requests. */
import { expect, test } from "vitest";
import { startDistantStore } from "../support/distant-store.js";
import { createPipeline } from "../support/pipeline.js";

/** Long enough that requests which are sent together are never taken for a chain. */
const LATENCY_MS = 150;

async function expectVerified(p) {
  const { code, stdout } = await p.run("verify", "--json");
  expect([code, ...new Set(JSON.parse(stdout).tables.map(({ status }) => status))]).toEqual([0, "equal"]);
}

test("fifty tables on a distant store cost few round trips", async () => {
  const [p, store] = await Promise.all([createPipeline(), startDistantStore(LATENCY_MS)]);
  const names = Array.from({ length: 50 }, (_, n) => `t${n}`);
  const each = (sql) => p.sql(names.map(sql).join("; "));
  await each((name) => `create table ${name} (id int primary key, n int); insert into ${name} values (1, 0)`);
  p.configure(Object.fromEntries(names.map((name) => [name, { table: name }])), store.settings);
  await p.sync();
  await each((name) => `update ${name} set n = 1`);
  const changed = await store.costOf(p.sync);
  const idle = await store.costOf(p.sync);
  const reads = changed.requests.filter((request) => /^GET .*\/t\d+\//.test(request));
  expect(reads.filter((request, at) => reads.indexOf(request) < at)).toEqual([]);
  expect(changed.roundTrips).toBeLessThanOrEqual(100);
  expect(idle.roundTrips).toBeLessThanOrEqual(15);
  await expectVerified(p);
});

test("one insert with a UUID key takes at most 50 requests over 365 partitions, with a checkpoint too", async () => {
  const [p, store] = await Promise.all([createPipeline(), startDistantStore(0)]);
  await p.sql(`create table t (id uuid primary key, day int);
    insert into t select md5(g::text)::uuid, g % 365 from generate_series(1, 2000) as g`);
  p.mirror("t", { partition_by: "day" }, store.settings);
  await p.sync();
  const counts = [];
  for (let run = 1; run <= 21; run++) {
    await p.sql(`insert into t values (md5('new ${run}')::uuid, ${run})`);
    counts.push((await store.costOf(p.sync)).requests.length);
  }
  expect(Math.max(...counts)).toBeLessThanOrEqual(50);
  await expectVerified(p);
});
