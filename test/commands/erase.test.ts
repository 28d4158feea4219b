import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { consistentCut } from "../../src/commands/cut.js";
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
  // As earlier releases recorded it.
  const runs = join(p.lake, "_pg2delta", p.slot, "runs.json");
  writeFileSync(runs, readFileSync(runs, "utf8").replaceAll('"message":"', "$&zzsecret "));
  expect(await traces(p)).toContainEqual(expect.stringMatching(/runs.json/));
  await p.sql("delete from t where email <> 'b'");
  const report = await erase(p.config, { table: "t", key: ["zzsecret, sr", id.toUpperCase()] });
  expect(report).toMatchObject({ rows_removed: 1, related_tables: ["copy"], unsynced_tables: [] });
  // A table with no key is searched by any column, also once it has left the configuration.
  p.configure({ t: { table: "t", key: ["email", "id"] } });
  expect((await p.run("erase", "t", "--key", "x", "--key", id, "--yes")).stdout).toMatch(
    /left the configuration.*copy/,
  );
  expect(await erase(p.config, { table: "copy", key: "email=zzsecret, sr" })).toMatchObject({ found: "yes" });
  expect(await traces(p)).toEqual([]);
});

test("the files of a first load that never committed are removed", async () => {
  const p = await withDeletedRow();
  rmSync(join(p.lake, "t/_delta_log"), { recursive: true });
  await erase(p.config, { table: "t", key: "9" });
  expect(await traces(p)).toEqual([]);
  await p.expectEqual("t");
});

test("a staged first load outlasts a refusal, and is finished without the row", async () => {
  const p = await cutTable();
  await p.sql("update t set note = 'zzsecret' where id = 9");
  await p.part(0);
  const staged = await traces(p);
  expect(staged).not.toEqual([]);
  expect(await p.run("erase", "t", "--key", "987654")).toMatchObject({ code: 2 });
  expect(await traces(p)).toEqual(staged);
  await p.sql("delete from t where id = 9");
  await erase(p.config, { table: "t", key: "9" });
  expect(await traces(p)).toEqual([]);
  expect(await p.rows("t")).toHaveLength(999);
});

test.each([false, true])("link indexes lose the row, and stay of use (vectors: %s)", async (deletion_vectors) => {
  const p = await createPipeline();
  const query = "select email as who, sum(amount) from sale group by 1";
  await p.sql(`create table sale (id int primary key, email text, amount int);
    insert into sale select g, 'a', g from generate_series(1, 50) as g; update sale set email = 'zzsecret' where id = 4`);
  const t = { query, key: "who", statistics: { exclude: "who" }, deletion_vectors };
  p.configure({ t, ids: { table: "sale", columns: ["id"] } });
  await p.sync();
  expect(await traces(p)).not.toContainEqual(expect.stringMatching(/json/));
  expect(await traces(p)).toContainEqual(expect.stringMatching(/links.*parquet/));
  await p.sql("delete from sale where id = 4");
  await erase(p.config, { table: "ids", key: "4" });
  expect(await traces(p)).not.toContainEqual(expect.stringMatching(/links/));
  await erase(p.config, { table: "t", key: "zzsecret" });
  expect(await traces(p)).toEqual([]);
  expect((await p.step("t", "update sale set email = 'b' where id = 1", query)).strategy).toBe("incremental");
});

test("the whole pipeline reaches one snapshot first, and a table that cannot is left whole", async () => {
  const p = await createPipeline();
  await p.sql(`create table account (id int, balance int); alter table account replica identity full;
    create table card (id int primary key); insert into account values (1, 70), (2, 30); insert into card values (1), (2)`);
  p.configure({ account: { table: "account", key: "id" }, card: { table: "card" } });
  await p.sync();
  await p.sql(`update account set balance = 100 where id = 1; delete from account where id = 2;
    delete from card where id = 2; insert into account values (3, 0), (3, 0)`);
  await expect(erase(p.config, { table: "account", key: "2" })).rejects.toMatchObject({ code: "DUPLICATE_KEY" });
  expect(await p.rows("account")).toHaveLength(2);
  // Another table's failure does not hold up an erasure.
  expect(await erase(p.config, { table: "card", key: "2" })).toMatchObject({ found: "yes" });
  await p.sql("delete from account where id = 3");
  await erase(p.config, { table: "account", key: "2" });
  const { versions } = await consistentCut(p.config);
  expect([await p.rows("account", versions.account), await p.rows("card", versions.card)]).toEqual([[[1, 100]], [[1]]]);
});

test("keys are compared as Postgres does, in current and in past rows", async () => {
  // The column's type, the spellings that the row has had, the one that is asked for, and another row's key.
  const cases = [
    ["char(8)", ["AB1"], "AB1", "AB12"],
    ["citext", ["Ana@x", "ANA@x"], "ana@X", "ana@y"],
    ["numeric", ["1042.0", "1042.00"], "1042", "10420"],
    ["numeric(50, 2)", ["1040"], "1.04e3", "104"],
    ["numeric(9, 2)", ["7.5"], "7.500", "7.51"],
    ["timestamptz", ["2024-01-01 12:00Z"], "2024-01-01 09:00 America/Sao_Paulo", "2024-01-01 09:00Z"],
    ["date", ["infinity"], "infinity", "2024-01-01"],
    ["interval", ["1 day", "24 hours"], "P1D", "1 hour"],
    ["int[]", ["{1,2}"], "{1, 2}", "{2,1}"],
    ["bytea", ["ab"], "\\x6162", "b"],
  ] as const;
  const p = await createPipeline();
  await p.sql("create extension citext");
  const each = (statement) => p.sql(cases.map((it, n) => statement(`t${n}`, ...it)).join(";"));
  await each(
    (t, type, [first], _, other) =>
      `create table ${t} (id ${type} primary key, v text); insert into ${t} values ('${first}', 'zzsecret${t}.'), ('${other}', 'b')`,
  );
  const tables = Object.fromEntries(cases.map((_, n) => [`t${n}`, { table: `t${n}`, keep: "history" }]));
  p.configure(tables);
  await p.sync();
  await each((t, _, spellings) => `update ${t} set id = '${spellings.at(-1)}' where v <> 'b'`);
  await p.sync();
  await expect(erase(p.config, { table: "t1", key: "ana@x" })).rejects.toThrow("still has");
  await each((t) => `delete from ${t} where v <> 'b'`);
  for (const [n, [type, , key]] of cases.entries()) {
    expect(await erase(p.config, { table: `t${n}`, key }), type).toMatchObject({ found: "yes" });
    expect(await p.rows(`t${n}`), type).toHaveLength(1);
  }
  expect(await traces(p)).toEqual([]);
});

test("a past row is found under the spelling of an earlier type", async () => {
  const p = await createPipeline();
  const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
  await p.sql(`create table t (id text primary key, v text); insert into t values ('${id.toUpperCase()}', 'zzsecret');
    create table n (id text primary key, v text); insert into n values ('1.50', 'zzsecret'), ('none', 'b')`);
  const tables = { t: { table: "t", keep: "deleted" }, n: { table: "n", keep: "deleted" } };
  p.configure(tables);
  await p.sync();
  await p.sql("delete from t; delete from n");
  await p.sync();
  await p.sql("alter table t alter id type uuid using id::uuid; alter table n alter id type numeric using id::numeric");
  for (const [table, key] of Object.entries({ t: id, n: "1.5" })) await erase(p.config, { table, key });
  expect(await traces(p)).toEqual([]);
  expect(await p.rows("n")).toHaveLength(1);
});

test("a key is compared in its collation, also once the table has left the configuration", async ({ skip }) => {
  const p = await createPipeline();
  skip((await p.sql("select from pg_collation where collprovider = 'i'")).length === 0, "the server lacks ICU");
  await p.sql(`create collation loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
    create table t (id text collate loose primary key, v text); insert into t values ('José', 'zzsecret'), ('josef', 'b')`);
  p.configure({ t: { table: "t" }, mirror: { table: "t" }, query: { query: "select v, id from t", key: "id" } });
  await p.sync();
  await expect(erase(p.config, { table: "t", key: "jose" })).rejects.toThrow("still has");
  await p.sql("delete from t where v <> 'b'");
  p.mirror("t");
  for (const table of ["t", "mirror", "query"])
    expect(await erase(p.config, { table, key: "jose" }), table).toMatchObject({ rows_removed: 1 });
  expect(await traces(p)).toEqual([]);
});

test("a reason cuts the history only if it quotes the key", async () => {
  const p = await loadedTable();
  for (const reason of ["where v = '2017' or length(v) = 7", "where id in (200, 8)"]) {
    const { storage, snapshot } = await p.table("t");
    const transaction = new Transaction(storage, snapshot);
    transaction.add({ txn: { appId: "other", version: 1n } });
    await transaction.commit({ operation: "MERGE", operationParameters: { reason } });
  }
  for (const key of ["7", "20"]) expect(await erase(p.config, { table: "t", key })).toMatchObject({ found: "no" });
  expect(await p.rows("t", 0)).toHaveLength(3);
  expect(await erase(p.config, { table: "t", key: "8" })).toMatchObject({ unreadable_versions: { first: 0 } });
});

test("it fails if the store keeps a file that it said it deleted", async () => {
  const p = await withDeletedRow();
  const storage = await onStorage(p, async (method, path, proceed) =>
    method === "delete" && path.includes("part-") ? undefined : proceed(),
  );
  await expect(erase(p.config, { table: "t", key: "9", storage })).rejects.toThrow("may still hold the row");
});

test("a row before the window, which no sync deletes, is erased by a column that is null", async () => {
  const p = await createPipeline();
  await p.sql(`create table t (who text, day date, v text);
    insert into t values (null, '2020-01-01', 'zzsecret'), ('b', '2020-01-01', 'b'), ('c', '2024-01-01', 'c')`);
  p.mirror("t", { mode: "window", watermark: "day" });
  await p.sync();
  await p.sql("delete from t where who is null");
  expect(await p.run("erase", "t", "--null", "who", "--yes")).toMatchObject({ code: 0 });
  expect(await traces(p)).toEqual([]);
  expect(await p.rows("t")).toHaveLength(2);
});

test("the look at the source gives way to DDL, and is made again", async () => {
  const p = await createPipeline();
  await p.sql(`create table t (id int primary key); create table pace (seconds int); insert into pace values (0);
    insert into t values (1)`);
  p.mirror("t", { where: "(select count(pg_sleep(seconds)) from pace) > 0" }, { source: { give_way_after: "100ms" } });
  await p.sql("update pace set seconds = 600");
  const plan = erase(p.config, { table: "t", key: "9", dryRun: true });
  const sleeping = "select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()";
  await expect.poll(() => p.sql(sleeping), { timeout: 30_000 }).toHaveLength(1);
  await p.sql("update pace set seconds = 0");
  await p.sql("alter table t add note text");
  expect(await plan).toMatchObject({ found: "no" });
});
