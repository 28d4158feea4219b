// More changed keys than one batch takes, with batches of three.
import { expect, test, vi } from "vitest";
import { createPipeline } from "../support/pipeline.js";

vi.mock("../../src/capture/key-set.js", async (original) => ({ ...(await original()), BATCH_KEYS: 3 }));

test("inexact keys are fetched in batches, unless two of those could fetch one row", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id numeric primary key, v int); insert into t select generate_series(1, 30), 0");
  p.mirror("t");
  await p.sync();
  const changes =
    "update t set v = 1 where id <= 20; delete from t where id in (2, 30); insert into t values (0.50, 0)";
  expect(await p.step("t", changes)).toMatchObject({ strategy: "incremental", fetched: 20, updated: 19, deleted: 2 });
  // With -1 before them, the two spellings fall in two batches.
  const respelt = "insert into t values (-1, 0); update t set id = 1.00 where id = 1; update t set v = 2 where id = 9";
  expect(await p.step("t", respelt)).toMatchObject({
    reason: expect.stringContaining("written differently"),
    deleted: 1,
  });
});
