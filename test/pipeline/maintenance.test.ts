import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeCheckpoint } from "../../src/delta/log/checkpoint-writer.js";
import { checkpointPath, commitPath } from "../../src/delta/log/files.js";
import { loadSnapshot } from "../../src/delta/log/snapshot.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { LocalStorage } from "../../src/storage/local.js";
import { intercepted } from "../support/delta.js";
import { createPipeline, loadedTable } from "../support/pipeline.js";

const dataFiles = (p) => readdirSync(join(p.lake, "t")).filter((name) => name.endsWith(".parquet"));

/** The lake, with `around(proceed)` in the place of the first attempt to commit to a table. */
function atFirstCommit(p, around) {
  let first = true;
  const wrap = (storage) =>
    intercepted(storage, (method, _, proceed) => {
      if (method === "at") return wrap(proceed());
      if (method !== "putIfAbsent" || !first) return proceed();
      first = false;
      return around(proceed);
    });
  return { storage: wrap(new LocalStorage(p.lake)) };
}

test("one-row syncs never leave more than a handful of files, in key order", async () => {
  const p = await loadedTable();
  const counts = [];
  for (let id = 30; id > 14; id--) {
    expect((await p.step("t", `insert into t values (${id}, 'x')`)).strategy).toBe("incremental");
    counts.push((await p.table("t")).files.length);
  }
  expect(counts).toEqual([2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 6, 7, 1, 2, 3]);
  expect((await p.run("optimize")).stdout).toMatch(/t +3 +1 /);
  const ids = (await p.rows("t")).map(([id]) => Number(id));
  expect(ids).toEqual(ids.toSorted((a, b) => a - b));
  expect((await p.step("t", "delete from t where id = 20")).strategy).toBe("incremental");
});

test("a file is compacted once its vector deletes most of it", async () => {
  const p = await loadedTable({ deletion_vectors: true });
  await p.step("t", "delete from t where id = 1");
  expect((await p.table("t")).files[0].deletionVector.cardinality).toBe(1);
  await p.step("t", "delete from t where id = 2");
  expect((await p.table("t")).files.map((file) => file.deletionVector)).toEqual([undefined]);
});

test.each([
  ["0s", 1],
  ["7 days", 2],
  ["forever", 2],
])("under retain: %s, a sync leaves %i files", async (retain, files) => {
  const p = await loadedTable({ retain });
  await p.step("t", "update t set v = 'new'");
  await p.sync();
  expect(dataFiles(p)).toHaveLength(files);
});

test("a setting that changes only properties is one commit, with no reconcile", async () => {
  const p = await loadedTable();
  p.mirror("t", { deletion_vectors: true, change_feed: true, retain: "forever" });
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", fetched: 0, version: 1 });
  expect((await p.table("t")).properties).toMatchObject({
    "delta.enableChangeDataFeed": "true",
    "delta.enableExpiredLogCleanup": "false",
  });
  p.mirror("t");
  await p.step("t", "delete from t where id = 1");
  expect((await p.table("t")).files[0].deletionVector).toBeUndefined();
});

test("a race lost to a writer of data starts the run again, and the lake equals the source", async () => {
  const p = await loadedTable();
  await p.sql("update t set v = 'ours' where id = 1");
  const rival = async (proceed) => {
    await (await p.table("t")).merge({ upsert: [{ id: 9, v: "theirs" }] });
    await p.sql("update t set v = 'later' where id = 2");
    return proceed();
  };
  expect((await p.sync(atFirstCommit(p, rival))).t).toMatchObject({
    strategy: "reconcile",
    updated: 2,
    deleted: 1,
    version: 2,
  });
  await p.expectEqual("t");
});

test.each([
  ["the file that it rewrites", "update t set v = 'ours' where id = 1"],
  ["other files", "insert into t values (5, 'ours')"],
])("a compaction of %s during the run loses nothing and needs no reconcile", async (_, statement) => {
  const p = await loadedTable();
  await p.step("t", "insert into t values (4, 'd')");
  await p.sql(statement);
  const compactor = async (proceed) => {
    await (await p.table("t")).optimize();
    return proceed();
  };
  expect((await p.sync(atFirstCommit(p, compactor))).t).toMatchObject({ strategy: "incremental", version: 3 });
  await p.expectEqual("t");
});

test("a compaction that forgot a file's vector, and so doubled its rows, is mended", async () => {
  const p = await loadedTable({ deletion_vectors: true });
  await p.step("t", "delete from t where id = 1");
  const [{ deletionVector: _, ...file }] = (await p.table("t")).files;
  copyFileSync(join(p.lake, "t", file.path), join(p.lake, "t/joined.parquet"));
  const actions = [
    { remove: { path: file.path, dataChange: false } },
    { add: { ...file, path: "joined.parquet", dataChange: false } },
  ];
  writeFileSync(join(p.lake, "t", commitPath(2)), actions.map((action) => JSON.stringify(action)).join("\n"));
  expect(await p.step("t", "select")).toMatchObject({ strategy: "reconcile", deleted: 3 });
});

test("a commit whose answer was lost is recognised as ours", async () => {
  const p = await loadedTable();
  await p.sql("insert into t values (4, 'd')");
  const lost = (proceed) => proceed().then(() => Promise.reject(new Pg2DeltaError("STORAGE_ERROR", "timed out")));
  expect((await p.sync(atFirstCommit(p, lost))).t).toMatchObject({ inserted: 1, version: 1 });
  expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", version: 1 });
});

test("a table that uses a feature we do not honour is refused by its name", async () => {
  const p = await loadedTable();
  const log = join(p.lake, "t/_delta_log");
  const { metaData } = JSON.parse(
    readFileSync(join(log, `${"0".repeat(20)}.json`), "utf8")
      .split("\n")
      .find((line) => line.includes('"metaData"')),
  );
  metaData.configuration["delta.appendOnly"] = "true";
  writeFileSync(join(log, `${"1".padStart(20, "0")}.json`), JSON.stringify({ metaData }));
  expect(await p.failure()).toMatchObject({
    code: "UNSUPPORTED_FEATURE",
    message: expect.stringContaining("appendOnly"),
  });
});

test("history gives each version's strategy and reason", async () => {
  const p = await loadedTable();
  await p.sql("truncate t");
  await p.sync();
  expect((await p.run("history")).stdout).toMatch(/reconcile: public.t was emptied by TRUNCATE\n.* initial\n/);
});

test("files are closed at file_size, and a comparison of several rounds writes only the difference", async () => {
  const p = await createPipeline();
  await p.sql(
    "create table t (id int primary key, n int, v text); insert into t select g, 0, repeat(md5(g::text), 300) from generate_series(1, 6000) as g",
  );
  p.mirror("t", { file_size: "20kB", mode: "full" });
  await p.sync();
  const before = dataFiles(p).length;
  expect(before).toBeGreaterThan(10);
  await p.sql("update t set n = 1 where id in (1, 5999); delete from t where id = 3000");
  expect((await p.sync()).t).toMatchObject({ updated: 2, deleted: 1, unchanged: 5997 });
  expect(dataFiles(p)).toHaveLength(before + 3);
  await p.expectEqual("t");
});

test.each([
  ["damaged", (path) => writeFileSync(path, "not Parquet")],
  ["gone", (path) => rmSync(path)],
])("--full writes a checkpoint anew that is %s, though no row has changed", async (_, harm) => {
  const p = await loadedTable();
  const storage = new LocalStorage(join(p.lake, "t"));
  await writeCheckpoint(storage, await loadSnapshot(storage));
  harm(join(p.lake, "t", checkpointPath(0)));
  expect((await p.sync({ full: true })).t.version).toBe(0);
  expect((await loadSnapshot(storage)).checkpoint?.version).toBe(0);
  await p.expectEqual("t");
});
