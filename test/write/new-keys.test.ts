/** An INSERT of a key that is provably new skips the search of the lake. Whatever happens, no row is doubled. */
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { syncAndCrash } from "../support/crash.js";
import { createPipeline, onStorage } from "../support/pipeline.js";

const uuid = (n) => `md5(${n}::text)::uuid`;
const insert = (n, v = "new") => `insert into t values (${uuid(n)}, ${n} % 12, '${v}')`;

async function uuidTable(settings = {}, key = "primary key") {
  const p = await createPipeline();
  await p.sql(`
    create table t (id uuid ${key}, day int, v text);
    insert into t select ${uuid("g")}, g % 12, 'old' from generate_series(1, 600) as g`);
  p.mirror("t", { partition_by: "day", ...settings });
  await p.sync();
  return p;
}

/** Runs a statement and syncs. Returns the table's report, and how many data files the sync opened. */
async function counted(p, statement, query?) {
  await p.sql(statement);
  const opened = new Set();
  const storage = await onStorage(p, (method, path, proceed) => {
    if (method === "read" && path.endsWith(".zstd.parquet")) opened.add(path);
    return proceed();
  });
  const { t } = await p.sync({ storage });
  await p.expectEqual("t", query);
  return { ...t, opened: opened.size };
}

test("a new key opens no data file, and a key that was there before is still found", async () => {
  const p = await uuidTable();
  const edited = `${insert(1001)}; ${insert(1002)}; update t set v = 'edited' where id = ${uuid(1002)}`;
  expect(await counted(p, edited)).toMatchObject({ strategy: "incremental", inserted: 2, opened: 0 });
  const gone = `${insert(1003)}; delete from t where id = ${uuid(1003)}`;
  expect(await counted(p, gone)).toMatchObject({ inserted: 0, deleted: 0, opened: 0 });
  const again = `delete from t where id = ${uuid(5)}; ${insert(5)}; ${insert(1004)}`;
  expect(await counted(p, again)).toMatchObject({ inserted: 1, updated: 1 });
  const moved = `update t set id = ${uuid(1005)} where id = ${uuid(6)}; ${insert(6)}`;
  expect(await counted(p, moved)).toMatchObject({ inserted: 1, updated: 1 });
});

test.each([
  ["is deferred", "primary key deferrable initially deferred"],
  ["has no unique index", "not null"],
])("a key that %s may be inserted while its old row is still there", async (_, key) => {
  const p = await uuidTable({ key: "id" }, key);
  await p.step("t", "alter table t replica identity full");
  const replace = `begin; ${insert(5)}; delete from t where id = ${uuid(5)} and v = 'old'; commit`;
  expect(await counted(p, replace)).toMatchObject({ strategy: "incremental", inserted: 0, updated: 1 });
});

test("a key may move to a child table, which the parent's index does not cover", async () => {
  const p = await uuidTable();
  await p.step("t", "create table child (primary key (id)) inherits (t)");
  const move = `insert into child values (${uuid(5)}, 5, 'new'); delete from only t where id = ${uuid(5)}`;
  expect(await counted(p, move)).toMatchObject({ strategy: "incremental", inserted: 0, updated: 1 });
});

test("an insert that is replayed after a crash at any write is not doubled", async () => {
  const p = await uuidTable();
  const after = new Set();
  for (let step = 1, reached = true; reached; step++) {
    await p.sql(insert(1000 + step));
    const { struck } = await syncAndCrash(p, step - 1, { answerLost: true, methods: /^(put|write|close)/ });
    reached = struck.length > 0;
    const { strategy, inserted } = await counted(p, insert(2000 + step));
    after.add(`${strategy} ${inserted}`);
  }
  // Before the commit; between the commit and the state; and after the state, with the slot not yet confirmed.
  expect([...after]).toEqual(["incremental 2", "reconcile 1", "incremental 1"]);
});

test("an insert is not doubled when the state is restored from a backup", async () => {
  const p = await uuidTable();
  const [state, backup] = [join(p.lake, "_pg2delta"), join(p.folder, "backup")];
  cpSync(state, backup, { recursive: true });
  await p.step("t", insert(1001));
  rmSync(state, { recursive: true });
  cpSync(backup, state, { recursive: true });
  expect(await counted(p, insert(1002))).toMatchObject({ strategy: "reconcile", inserted: 1 });
});
