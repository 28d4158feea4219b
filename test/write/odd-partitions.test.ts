import { expect, test } from "vitest";
import { createPipeline } from "../support/pipeline.js";

test("a partition whose detach has not ended adds no row to a table with no key", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (id int) partition by range (id);
    create table low partition of t for values from (0) to (10) partition by list (id);
    create table lowest partition of low default;
    create table high partition of t for values from (10) to (20);
    insert into t values (1), (11)`);
  p.mirror("t");
  await p.sync();

  const [reader, detacher] = [await p.session(), await p.session()];
  await reader.sql("begin; table t");
  await detacher.sql("set lock_timeout = 1");
  await expect(detacher.sql("alter table t detach partition low concurrently")).rejects.toThrow("lock timeout");
  await reader.sql("commit");
  expect(await p.step("t", "insert into t values (12)")).toMatchObject({ reason: null, inserted: 1, deleted: 1 });
  expect(await p.step("t", "insert into lowest values (2)")).toMatchObject({ inserted: 0 });
});

test("a hash of a domain is not judged by its base type", async () => {
  const p = await createPipeline();
  await p.sql(`
    create domain code as int;
    create table t (id code primary key) partition by hash (id);
    create table t0 partition of t for values with (modulus 2, remainder 0);
    create table t1 partition of t for values with (modulus 2, remainder 1);
    insert into t select generate_series(1, 9)`);
  p.mirror("t");
  await p.sync();
  expect((await p.step("t", "truncate t0")).reason).toMatch("the lake cannot tell its rows");
});
