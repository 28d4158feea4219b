import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { erase } from "../../src/commands/erase/erase.js";
import { verify } from "../../src/commands/verify/verify.js";
import { openParquetFile } from "../../src/delta/log/parquet-file.js";
import { Transaction } from "../../src/delta/transaction.js";
import { LocalStorage } from "../../src/storage/local.js";
import { createPipeline, loadedTable, onStorage } from "../support/pipeline.js";
import { cutTable } from "../support/ranges.js";

/** The paths under the lake whose name, bytes or decoded values hold the secret. */
async function traces({ lake }, secret = "zzsecret") {
  const found = [];
  for (const path of readdirSync(lake, { recursive: true })) {
    let text = path;
    if (statSync(join(lake, path)).isFile()) text += readFileSync(join(lake, path), "latin1");
    if (path.endsWith(".parquet")) {
      const file = await openParquetFile(new LocalStorage(lake), path);
      for (const group of file.rowGroups.keys())
        for (const column of file.fields.keys())
          text += JSON.stringify(await file.read(group, column), (_, value) => (typeof value === "bigint" ? 0 : value));
    }
    if (text.includes(secret)) found.push(path);
  }
  return found;
}

/** Row 9 shares a file with others, changes, and is deleted. */
async function withDeletedRow(settings = {}, { synced = true } = {}) {
  const p = await loadedTable(settings);
  for (const statement of [
    "insert into t values (7, 'g'), (8, 'h'), (9, 'zzsecret1')",
    "update t set v = 'zzsecret2' where id = 9",
  ]) {
    await p.sql(statement);
    await p.sync();
  }
  await p.sql("delete from t where id = 9");
  if (synced) await p.sync();
  expect(await traces(p)).not.toEqual([]);
  return p;
}

test.each([
  [{ change_feed: true, retain: "forever", deletion_vectors: true }, true, 0],
  [{ keep: "history" }, true, 2],
  [{ keep: "deleted", partition_by: "v" }, true, 1],
  [{}, false, 1],
])("with %j, no trace is left, and the next sync is incremental", async (settings, synced, rows_removed) => {
  const p = await withDeletedRow(settings, { synced });
  const report = await erase(p.config, { table: "t", key: "9" });
  expect(report).toMatchObject({ found: "yes", rows_removed, unreadable_versions: { first: 0 } });
  expect(await traces(p)).toEqual([]);
  await expect(p.table("t", report.version - 1)).rejects.toMatchObject({ code: "NOT_FOUND" });
  await p.sql("insert into t values (4, 'd')");
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", inserted: 1 });
  expect(await p.rows("t")).toHaveLength(6);
  expect(await verify(p.config)).toMatchObject({ ok: true });
  expect(await erase(p.config, { table: "t", key: "9" })).toMatchObject({ found: "no", unreadable_versions: null });
});

test("it is finished by running it again, wherever it was interrupted", async () => {
  const p = await withDeletedRow({ keep: "history" });
  // Each attempt fails at a later kind of write than the one before.
  for (const step of [/putIfAbsent/, /put .*state/, /put .*checkpoint.parquet/, /delete .*1.json/, /delete .*part-/]) {
    const storage = await onStorage(p, (method, path, proceed) => {
      if (step.test(`${method} ${path}`)) throw new Error("injected");
      return proceed();
    });
    await expect(erase(p.config, { table: "t", key: "9", storage }), String(step)).rejects.toThrow("injected");
    expect((await p.rows("t")).filter(([id]) => id !== 9n)).toHaveLength(5);
  }
  await erase(p.config, { table: "t", key: "9" });
  expect(await traces(p)).toEqual([]);
  await p.sync();
  expect(await verify(p.config)).toMatchObject({ ok: true });
});

test("the command refuses a row that the source has, says what will be lost, and asks", async () => {
  const p = await withDeletedRow();
  expect(await p.run("erase", "t", "--key", "8", "--yes")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/still has/),
  });
  expect(await p.run("erase", "t", "--key", "9")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/Versions 0 to 3.*--yes/s),
  });
  await expect(erase(p.config, { table: "t", key: "v=a" })).rejects.toThrow("the key of t is (id)");
  await expect(erase(p.config, { table: "t", key: "nine" })).rejects.toMatchObject({ code: "USAGE" });
  expect(await erase(p.config, { table: "t", key: "99" })).toMatchObject({ found: "no" });
  expect(await erase(p.config, { table: "t", key: "9", dryRun: true })).toMatchObject({ found: "yes" });
  expect(await p.rows("t", 0)).toHaveLength(3);
  expect(await p.run("erase", "t", "--key", "9", "--yes")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/starts at version 4/),
  });
});

test("after a vacuum the log is cut all the same, and a writer that was at work cannot commit", async () => {
  const p = await withDeletedRow();
  const table = await p.table("t");
  await table.vacuum({ retainMs: 0 });
  writeFileSync(join(p.lake, "t/_delta_log/.crashed.tmp"), "zzsecret");
  const late = new Transaction(table.storage, table.snapshot);
  late.add({ txn: { appId: "other", version: 1n } });
  expect(await erase(p.config, { table: "t", key: "9" })).toMatchObject({ found: "unknown" });
  expect(await traces(p)).toEqual([]);
  await expect(late.commit({ operation: "WRITE" })).rejects.toMatchObject({ code: "COMMIT_CONFLICT" });
});

test("a key that is itself personal leaves the records of failed runs too", async () => {
  const p = await createPipeline();
  const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
  await p.sql(`create table t (email text, id uuid); insert into t values ('zzsecret, sr', '${id}'), ('b', '${id}')`);
  p.configure({ t: { table: "t", key: ["email", "id"] }, copy: { table: "t" } });
  await p.sync();
  await p.sql("insert into t select * from t where email <> 'b'");
  await p.failure();
  expect(await traces(p)).toContainEqual(expect.stringMatching(/runs.json/));
  await p.sql("delete from t where email <> 'b'");
  const report = await erase(p.config, { table: "t", key: ["zzsecret, sr", id.toUpperCase()] });
  expect(report).toMatchObject({ rows_removed: 1, related_tables: ["copy"] });
  // A table with no key is searched by any column, also once it has left the configuration.
  p.configure({ t: { table: "t", key: ["email", "id"] } });
  expect(await erase(p.config, { table: "copy", key: "email=zzsecret, sr" })).toMatchObject({ rows_removed: 2 });
  expect(await traces(p)).toEqual([]);
});

test("the files of a first load that never committed are removed", async () => {
  const p = await withDeletedRow();
  rmSync(join(p.lake, "t/_delta_log"), { recursive: true });
  await erase(p.config, { table: "t", key: "9" });
  expect(await traces(p)).toEqual([]);
  expect(existsSync(join(p.lake, "t/_delta_log"))).toBe(false);
});

test("a first load that was staged in parts is discarded, and starts again", async () => {
  const p = await cutTable();
  await p.sql("update t set note = 'zzsecret' where id = 9");
  await p.part(0);
  expect(await traces(p)).not.toEqual([]);
  await p.sql("delete from t where id = 9");
  await erase(p.config, { table: "t", key: "9" });
  expect(await traces(p)).toEqual([]);
  expect(await p.step("t", "select")).toMatchObject({ strategy: "initial", inserted: 999 });
});

test("a link index loses the row, and is built again", async () => {
  const p = await createPipeline();
  const query = "select email as who, sum(amount) from sale group by 1";
  await p.sql(`create table sale (id int primary key, email text, amount int);
    insert into sale values (1, 'a', 1), (2, 'a', 2), (3, 'b', 3), (4, 'zzsecret', 4)`);
  p.configure({ t: { query, key: "who", statistics: { exclude: "who" } } });
  await p.sync();
  await p.step("t", "delete from sale where id = 4", query);
  expect(await traces(p)).toContainEqual(expect.stringMatching(/links.*parquet/));
  expect(await traces(p)).not.toContainEqual(expect.stringMatching(/json/));
  await erase(p.config, { table: "t", key: "zzsecret" });
  expect(await traces(p)).toEqual([]);
  expect((await p.step("t", "update sale set email = 'b' where id = 1", query)).strategy).toBe("reconcile");
  expect((await p.step("t", "delete from sale where id = 2", query)).strategy).toBe("incremental");
});
