import { existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { drop } from "../../src/commands/drop.js";
import { erase } from "../../src/commands/erase/erase.js";
import { optimizeLake } from "../../src/commands/optimize.js";
import { status } from "../../src/commands/status.js";
import { decodeAvro } from "../../src/delta/iceberg/avro.js";
import { decodePath } from "../../src/delta/log/paths.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { ParquetReader } from "../../src/parquet/native/reader.js";
import { until } from "../support/fixtures.js";
import { expectPublished, hintedMetadata, liveEntries } from "../support/iceberg.js";
import { createPipeline, loadedTable, onStorage } from "../support/pipeline.js";
import { cutTable } from "../support/ranges.js";
import { gate, turnByTurn } from "../support/turns.js";

/** Each live file's columns as `name:id`, and the same of the Iceberg schema. */
async function idsOf(p) {
  const { storage, files } = await p.table("t");
  const text = (fields) => fields.flatMap(({ name, id }) => (name[0] === "_" ? [] : `${name}:${id}`)).join(" ");
  const readers = await Promise.all(files.map(({ path, size }) => ParquetReader.open(storage, decodePath(path), size)));
  const { schemas } = await expectPublished(storage);
  return {
    files: [...new Set(readers.map(({ footer }) => text(footer.fields)))].sort(),
    schema: text(schemas.at(-1).fields),
  };
}

/** All that the Iceberg folder says, its Avro files decoded. */
function textUnder(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((path) => path.includes("."));
  const decoded = (bytes) =>
    JSON.stringify(decodeAvro(bytes), (_, it) => (it?.type === "Buffer" ? String(Buffer.from(it.data)) : it));
  return files.map((path) => (path.endsWith(".avro") ? decoded : String)(readFileSync(join(folder, path)))).join();
}

const withoutIceberg = (p) =>
  onStorage(p, (method, path, proceed) =>
    path.includes("_iceberg/") && method !== "read" && method !== "stat" && method !== "list"
      ? Promise.reject(new Pg2DeltaError("STORAGE_ERROR", "refused"))
      : proceed(),
  );

test("a failure to publish is an alert, which an idle run ends; so is a failure to remove it all", async () => {
  const p = await loadedTable({ iceberg: true });
  const table = join(p.lake, "t");
  const alerts = async () => (await status(p.config)).alerts.map(({ kind, subject }) => `${kind} ${subject}`);
  await p.sql("update t set v = 'new' where id = 1");
  expect((await p.sync({ storage: await withoutIceberg(p) })).t).toMatchObject({
    updated: 1,
    publish_error: { message: "refused" },
  });
  expect(p.warnings.join()).toContain("not published: refused");
  expect(await alerts()).toEqual(["unpublished_table t"]);
  expect((await expectPublished(table, { behind: true })).snapshots).toHaveLength(1);
  await p.sync();
  expect((await expectPublished(table)).snapshots).toHaveLength(2);
  expect(await alerts()).toEqual([]);

  const requests = [];
  await p.sync({
    storage: await onStorage(p, (method, path, proceed) => requests.push(`${method} ${path}`) && proceed()),
  });
  expect(requests.filter((it) => it.includes("_iceberg")).map((it) => it.split(" ")[0])).toEqual([
    "read",
    "read",
    "stat",
  ]);

  rmSync(join(table, "_iceberg"), { recursive: true });
  await p.sync();
  await expectPublished(table);
  const moved = join(p.folder, "moved");
  renameSync(p.lake, moved);
  p.mirror("t", { iceberg: true }, { lake: moved });
  await p.sync();
  await expectPublished(join(moved, "t"));
  renameSync(moved, p.lake);
  p.mirror("t", { iceberg: true });
  await drop(p.config);
  await expectPublished(table);

  p.mirror("t");
  expect((await p.sync({ storage: await withoutIceberg(p) })).t.publish_error).toBeDefined();
  expect((await p.sync()).t.publish_error).toBeUndefined();
  expect(existsSync(join(table, "_iceberg"))).toBe(false);
});

test("a column keeps its id while it keeps its name and type, also while the setting is off", async () => {
  const p = await createPipeline();
  await p.sql(
    "create table t (id int primary key, part int, list int[], v text); insert into t values (1, 0, '{1}', 'a'), (2, 1, null, 'b')",
  );
  const sync = (statement, iceberg) => {
    p.configure({}, { schemas: { public: { iceberg, partition_by: "part", keep: "history" } } });
    return p.sql(statement).then(() => p.sync());
  };
  await sync("select", false);
  await sync("update t set v = 'c' where id = 1", false);
  expect((await sync("select", true)).t).toMatchObject({ fetched: 0, source_rows: 0 });
  expect(await idsOf(p)).toEqual({ files: ["id:1 part:2 list:3 v:5"], schema: "id:1 part:2 list:3 v:5" });

  await sync("alter table t add n int", false);
  await sync("insert into t values (3, 2, null, null, 3)", true);
  expect(await idsOf(p)).toEqual({
    files: ["id:1 part:2 list:3 v:5", "id:1 part:2 list:3 v:5 n:10"],
    schema: "id:1 part:2 list:3 v:5 n:10",
  });
  await sync("alter table t rename v to w; alter table t alter n type bigint", true);
  expect(await idsOf(p)).toEqual({ files: ["id:1 part:2 list:3 w:11 n:12"], schema: "id:1 part:2 list:3 w:11 n:12" });
  expect((await p.sync({ full: true })).t).toMatchObject({ updated: 0, unchanged: 3 });
});

test("staged ranges are published with their last step, and so is what optimize makes of them", async () => {
  const p = await cutTable({ iceberg: true, partition_by: "kind", deletion_vectors: true });
  await p.part(0);
  await p.sql("delete from t where id = 1; alter table t add added int");
  await p.sync();
  const { files, schema } = await idsOf(p);
  expect([files[0], schema]).toEqual(["id:1 kind:2 note:3", "id:1 kind:2 note:3 added:6"]);
  await optimizeLake(p.config);
  const { snapshots } = await expectPublished(join(p.lake, "t"));
  expect(snapshots.map(({ summary }) => [summary.operation, summary["total-position-deletes"]])).toEqual([
    ["overwrite", "1"],
    ["replace", "0"],
  ]);
});

test("statistics.exclude takes bounds out of the manifests, and erase reaches a table that left the configuration", async () => {
  const p = await createPipeline();
  await p.sql(
    "create table t (id text primary key, v text); insert into t values ('a', 'a'), ('zzkey', 'zzvalue'); create table other (id int primary key)",
  );
  p.mirror("t", { iceberg: true });
  await p.sync();
  const table = join(p.lake, "t");
  p.mirror("t", { iceberg: true, statistics: { exclude: ["v"] } });
  await p.sync();
  const { snapshots } = await expectPublished(table);
  const [{ data_file }] = await liveEntries(table, snapshots[0]);
  expect(data_file.upper_bounds.map(({ key }) => key)).toEqual([1, 3, 4]);
  expect(textUnder(join(table, "_iceberg"))).toContain("zzkey");

  p.mirror("other");
  await p.sql("delete from t where id = 'zzkey'");
  expect(await erase(p.config, { table: "t", key: "zzkey" })).toMatchObject({ rows_removed: 1 });
  await expectPublished(table);
  expect(textUnder(join(table, "_iceberg"))).not.toMatch(/zzkey|zzvalue/);
});

test("in a watch, slow publishing is a job, and other tables are synced and published meanwhile", async () => {
  const p = await loadedTable();
  await p.sql("create table u (id int primary key)");
  p.configure({ t: { table: "t" }, u: { table: "u" } }, { defaults: { iceberg: true } });
  await p.sync();
  const { opened, open } = gate();
  const around = async (method, path, proceed) => {
    if (method === "putIfAbsent" && path.startsWith("t/_iceberg/")) await opened;
    return proceed();
  };
  const { turn, settle, pipeline } = await turnByTurn(p, { around, patienceMs: 200 });
  onTestFinished(open);
  for (const id of [1, 2]) {
    await p.sql(`delete from t where id = ${id}; insert into u values (${id})`);
    await until(async () => (await turn()).u?.inserted);
  }
  await until(async () => (await hintedMetadata(join(p.lake, "u"))).snapshots.length === 3);
  expect([pipeline.hasJobs, (await hintedMetadata(join(p.lake, "t"))).snapshots.length]).toEqual([true, 1]);
  open();
  await settle();
  await p.expectEqual("t");
  await expectPublished(join(p.lake, "t"));
});
