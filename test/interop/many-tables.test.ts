import { expect, test } from "vitest";
import { openStorage } from "../../src/storage/open.js";
import { metered } from "../support/meter.js";
import { createPipeline } from "../support/pipeline.js";

test("fifty tables on a distant store cost few round trips", async () => {
  const p = await createPipeline();
  const names = Array.from({ length: 50 }, (_, n) => `t${n}`);
  const each = (sql) => p.sql(names.map(sql).join("; "));
  await each((name) => `create table ${name} (id int primary key, n int); insert into ${name} values (1, 0)`);
  p.configure(Object.fromEntries(names.map((name) => [name, { table: name }])));
  await p.sync();
  const costOfSync = async () => {
    const { storage, cost } = metered(await openStorage(p.lake), { latencyMs: 100 });
    await p.sync({ storage });
    return cost;
  };
  await each((name) => `update ${name} set n = 1`);
  const changed = await costOfSync();
  expect(changed.fetchedTwice).toEqual([]);
  const idle = await costOfSync();
  expect(changed.roundTrips).toBeLessThanOrEqual(100);
  expect(idle.roundTrips).toBeLessThanOrEqual(15);
  await p.expectEqual("t49");
});
