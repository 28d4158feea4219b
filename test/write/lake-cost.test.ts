/** What a sync asks of the lake's storage. */
import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { commit } from "../../src/delta/log/commit.js";
import { removeAction } from "../../src/delta/log/paths.js";
import { openStorage } from "../../src/storage/open.js";
import { dataFile } from "../support/delta.js";
import { metered } from "../support/meter.js";
import { createPipeline } from "../support/pipeline.js";

async function costOf(p, statement, options?) {
  await p.sql(statement);
  const { storage, cost } = metered(await openStorage(p.lake), options);
  await p.sync({ storage });
  return cost;
}

test("one insert with a UUID key takes at most 50 requests over 365 partitions", async () => {
  const p = await createPipeline();
  await p.sql(`create table t (id uuid primary key, day int);
    insert into t select md5(g::text)::uuid, g % 365 from generate_series(1, 2000) as g`);
  p.mirror("t", { partition_by: "day" });
  await p.sync();
  const { requests, dataBytesRead } = await costOf(p, "insert into t values (md5('new')::uuid, 7)");
  expect(requests.length).toBeLessThanOrEqual(50);
  expect(dataBytesRead).toBe(0);
  await p.expectEqual("t");
});

test.each([false, true])(
  "no run fetches a byte twice, and a commit takes few round trips (vectors: %s)",
  async (vectors) => {
    const p = await createPipeline();
    await p.sql(`create table t (id int primary key, v text);
    insert into t select g, repeat(md5(g::text), 4) from generate_series(1, 20000) as g`);
    p.mirror("t", { deletion_vectors: vectors });
    await p.sync();
    const change = (n) => `update t set v = '${n}' where id % 5000 = ${n}; insert into t values (${-n}, 'new')`;
    const twice = [];
    // These pass through a compaction and two checkpoints.
    for (let n = 1; n <= 19; n++) twice.push(...(await costOf(p, change(n))).fetchedTwice);
    // The hint is read again before it is replaced, so that a slow writer does not move it backwards.
    expect(twice.filter((path) => !path.endsWith("_last_checkpoint"))).toEqual([]);
    const { roundTrips } = await costOf(p, change(20), { latencyMs: 20 });
    expect(roundTrips).toBeLessThanOrEqual(20);
    await p.expectEqual("t");
  },
);

test("a file that another engine wrote is fetched once too", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id bigint primary key, v text); insert into t values (1, 'a')");
  p.mirror("t");
  await p.sync();
  const { storage, snapshot, files } = await p.table("t");
  const rows = Array.from({ length: 20_000 }, (_, id) => ({ id: BigInt(id), v: randomUUID() }));
  await commit(storage, snapshot, [{ remove: removeAction(files[0], true) }, { add: await dataFile(storage, rows) }], {
    operation: "WRITE",
  });
  const cost = await costOf(p, "insert into t values (2, 'b')");
  expect(cost.bytesRead).toBeGreaterThan(500_000);
  expect(cost.fetchedTwice).toEqual([]);
  await p.expectEqual("t");
});
