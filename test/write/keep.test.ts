import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { allRows, filesOf, steps, versions } from "../support/kept.js";
import { createPipeline, loadedTable, onStorage } from "../support/pipeline.js";

describe.each([{}, { deletion_vectors: true, change_feed: true, partition_by: "v" }])("with %j", (settings) => {
  test("keep: deleted marks a row until its key returns", async () => {
    const p = await loadedTable({ keep: "deleted", ...settings });
    const report = await steps(p, "delete from t where id < 3; update t set v = 'c2'");
    expect(report).toMatchObject({ strategy: "incremental", deleted: 2, updated: 1 });
    expect(await versions(p)).toEqual(["1 a closed", "2 b closed", "3 c2"]);
    const { _deleted_at } = (await allRows(p)).find(({ id }) => id === 2n);

    expect(await steps(p, "insert into t values (1, 'a')")).toMatchObject({ inserted: 1, updated: 0 });
    await steps(p, "truncate t; insert into t values (3, 'c3')");
    await p.sync({ full: true });
    expect(await versions(p)).toEqual(["1 a closed", "2 b closed", "3 c3"]);
    expect((await allRows(p)).find(({ id }) => id === 2n)).toMatchObject({ _deleted_at });
  });

  test("keep: history outlasts TRUNCATE, --full, a lost slot, a lost state and compaction", async () => {
    const p = await loadedTable({ keep: "history", ...settings });
    await steps(p, "update t set v = 'a2' where id = 1", "truncate t; insert into t values (1, 'a2'), (2, 'b2')");
    await steps(p, `select pg_drop_replication_slot('${p.slot}'); update t set v = 'a3' where id = 1`);
    rmSync(join(p.lake, "_pg2delta"), { recursive: true });
    await steps(p, "insert into t values (3, 'c')");
    const expected = ["1 a closed", "1 a2 closed", "1 a3", "2 b closed", "2 b2", "3 c closed", "3 c"];
    expect(await versions(p)).toEqual(expected);

    await (await p.table("t")).optimize();
    const { version } = await p.table("t");
    expect((await p.sync({ full: true })).t).toMatchObject({ version, unchanged: 3 });
    expect(await versions(p)).toEqual(expected);
    const first = (await allRows(p)).filter(({ id }) => id === 1n).sort((a, b) => a.v.localeCompare(b.v));
    expect(first.map((row) => row._valid_to)).toEqual([first[1]._valid_from, first[2]._valid_from, null]);
  });
});

test("one changed row costs what it does under keep: current, however long the history", async () => {
  const p = await createPipeline();
  await p.sql("create table t as select g as id, md5(g::text) as v from generate_series(1, 3000) as g");
  await p.sql("alter table t add primary key (id)");
  p.configure(Object.fromEntries(["current", "deleted", "history"].map((keep) => [keep, { table: "t", keep }])));
  await p.sync();
  const costs = async () => {
    const opened = { current: new Set(), deleted: new Set(), history: new Set() };
    const storage = await onStorage(p, (_, path, proceed) => {
      if (/\/part-/.test(path)) opened[path.split("/")[0]].add(path);
      return proceed();
    });
    await p.sql("update t set v = md5(v) where id = 7");
    const reports = await p.sync({ storage });
    return Object.entries(opened).map(([keep, paths]) => ({ files: paths.size, bytes: reports[keep].bytes_written }));
  };
  for (const rounds of [0, 4]) {
    for (let round = 0; round < rounds; round++) {
      await p.sql(`update t set v = md5(v); delete from t where id % 100 = ${10 + round}`);
      await p.sync();
    }
    const [current, deleted, history] = await costs();
    expect((await filesOf(p, "past", "history")).length).toBe(rounds === 0 ? 1 : 6);
    // The old file and its copy; and for the history, a file with the closed version.
    expect([current.files, deleted.files, history.files]).toEqual([2, 2, 3]);
    for (const { bytes } of [deleted, history]) expect(bytes).toBeLessThan(current.bytes + 3000);
  }
  expect((await allRows(p, "history")).length).toBeGreaterThan(14_000);
});
