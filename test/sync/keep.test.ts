import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { allRows, steps, versions } from "../support/kept.js";
import { loadedTable } from "../support/pipeline.js";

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
