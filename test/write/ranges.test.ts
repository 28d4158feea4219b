import { readdirSync, rmSync, truncateSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { drop } from "../../src/commands/drop.js";
import { stage } from "../../src/commands/stage.js";
import { vacuumLake } from "../../src/commands/vacuum.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { chooseBounds } from "../../src/write/ranges/cut.js";
import { syncAndCrash } from "../support/crash.js";
import { until } from "../support/fixtures.js";
import { asLines, createPipeline, onStorage } from "../support/pipeline.js";
import { cutTable, filesUnder, staging } from "../support/ranges.js";
import { STRIDE } from "../support/sweeps.js";

const CHANGES = `
  update t set note = 'later' where id % 100 = 1; delete from t where id % 100 = 2;
  update t set id = -id where id % 100 = 3; update t set id = id + 5000 where id % 100 = 4`;

/** Nothing is left of the load but the files of version 0. */
async function expectTidy(p) {
  const committed = (await p.table("t", 0)).files.map(({ path }) => basename(path));
  const staged = filesUnder(p.lake, "t").filter((name) => /^part-\w{12}-/.test(name));
  expect(staged.filter((name) => !committed.includes(name))).toEqual([]);
  expect(filesUnder(p.lake, `_pg2delta/${p.slot}/ranges`)).toEqual([]);
}

test.each([
  ["plain", {}],
  ["partitioned", { partition_by: "kind" }],
  ["history", { keep: "history" }],
  ["deletion vectors and a change feed", { deletion_vectors: true, change_feed: true }],
])("version 0 equals one snapshot, though keys move between written and unwritten ranges: %s", async (_, settings) => {
  const p = await cutTable(settings);
  await p.part(0);
  await p.sql(CHANGES);
  await p.part(2);
  await p.sql("update t set id = -id, kind = 1 - kind where id < 0 or id % 100 = 5");
  const { t } = await p.sync();
  expect(t).toMatchObject({ strategy: "initial", version: 0, inserted: 990, updated: 0, deleted: 0 });
  expect(t.fetched).toBeLessThan(450);
  expect(p.warnings.join()).not.toMatch("folder is gone");
  expect(asLines((await p.rows("t")).map((row) => row.slice(0, 3)))).toEqual(
    asLines((await p.sql("table t")).map(Object.values)),
  );
  await expectTidy(p);
  expect(filesUnder(p.lake, "t/_change_data")).toEqual([]);
  expect((await p.table("t")).properties["delta.enableChangeDataFeed"]).toBe(settings.change_feed?.toString());
  await p.sql("update t set note = 'again' where id = 7");
  expect((await p.sync()).t).toMatchObject({
    strategy: "incremental",
    updated: 1,
  });
  expect((await p.sync({ full: true })).t).toMatchObject({ unchanged: 990 });
});

test("a part may run twice at once, again later, or after the load is committed", async () => {
  const p = await cutTable();
  await Promise.all([p.part(1), p.part(1)]);
  expect(await p.part(1)).toMatchObject({ written: 0, fetched: 0, staged: 1 });
  await expect(p.part(3)).rejects.toMatchObject({ code: "USAGE", message: expect.stringContaining("3 parts") });
  const late = await onStorage(p, async (method, _path, proceed) => {
    if (method === "putIfAbsent") await p.sync();
    return proceed();
  });
  expect(await p.part(2, { storage: late })).toMatchObject({ skipped: expect.stringContaining("ended this load") });
  expect(await p.part(0)).toBeUndefined();
  await p.expectEqual("t");
  await expectTidy(p);
});

test("a part that sees the load end does not remove the files that it gave to it", async () => {
  const p = await cutTable();
  const storage = await onStorage(p, async (method, _path, proceed) => {
    const result = await proceed();
    if (method === "putIfAbsent") await p.sync();
    return result;
  });
  await p.part(2, { storage });
  await p.expectEqual("t");
});

test("a crash at any write loses only the range in flight, and leaves no version but a whole one", async () => {
  const p = await cutTable();
  let step = 0;
  for (let reached = true; reached; step += STRIDE) {
    rmSync(p.lake, { recursive: true });
    await stage(p.config, { parts: 3 });
    await p.sql("update t set id = 1001 - id + 2000 * (id < 1001)::int where id % 250 = 1 or id > 1000");
    const { done, struck } = await syncAndCrash(p, step, { answerLost: true, methods: /^(put|close|delete)/ });
    reached = struck.length > 0;
    const receipts = done.filter((write) => /^putIfAbsent .*\/ranges\//.test(write)).length;
    const { t } = await p.sync();
    if (t.strategy === "initial") expect(t.fetched, `step ${step}`).toBeLessThan(50 + 350 * (3 - receipts));
    expect(t.version).toBe(0);
    await p.expectEqual("t");
  }
  expect(step - STRIDE).toBeGreaterThanOrEqual(10);
});

test("the slot waits for a load that failed, while other tables go on", async () => {
  const p = await cutTable({}, { other: { table: "other" } });
  await p.part(0);
  await p.sql(CHANGES);
  const storage = await onStorage(p, (method, path, proceed) =>
    method === "write" && path.startsWith("t/")
      ? Promise.reject(new Pg2DeltaError("STORAGE_ERROR", "full"))
      : proceed(),
  );
  expect((await p.failure({ storage })).report.tables.map(({ version }) => version)).toEqual([null, 0]);
  expect((await p.sync()).t.fetched).toBeLessThan(750);
  await p.expectEqual("t");
});

test.each([
  ["a rewrite", (p) => p.sql("alter table t alter note type text using upper(note)"), "truncated, rewritten"],
  ["a new column", (p) => p.sql("alter table t add extra int default 7"), ""],
  ["a new filter", (p) => p.mirror("t", { file_size: "8kB", where: "true" }), "configuration changed"],
  ["a new slot", (p) => p.sql(`select pg_drop_replication_slot('${p.slot}'); ${CHANGES}`), "slot"],
  ["mode: full", (p) => p.mirror("t", { mode: "full" }), "configuration changed"],
])("staged files are removed when the load cannot resume: %s", async (_, change, reason) => {
  const p = await cutTable();
  await p.part(0);
  await change(p);
  await p.sync();
  expect(p.notes.join("\n")).toMatch(new RegExp(`first load of t starts again: .*${reason}`));
  await p.expectEqual("t");
  await expectTidy(p);
});

test.each([
  ["truncate t; insert into t values (1, 0, 'only')", "TRUNCATE"],
  ["alter table t drop kind", "dropped"],
  ["insert into t select g from generate_series(2000, 12100) as g", "keys changed"],
])("when the changed keys are not known, the last step compares the staged rows: %s", async (statement, reason) => {
  const p = await cutTable();
  await Promise.all([p.part(0), p.part(1)]);
  const storage = await onStorage(p, async (method, path, proceed) => {
    if (method === "putIfAbsent" && path.includes("/ranges/")) await p.sql(statement);
    return proceed();
  });
  expect((await p.sync({ storage })).t).toMatchObject({ strategy: "initial", version: 0 });
  expect(p.notes.join("\n")).toMatch(new RegExp(`Comparing the staged rows of t .*${reason}`));
  await p.expectEqual("t");
  await expectTidy(p);
});

test.each([
  ["a column", "alter table t add extra text; update t set extra = 'set' where id % 100 = 0", "select"],
  ["a column that goes again", "alter table t add extra text", "alter table t drop extra"],
  ["a child table", "alter table child inherit t", "delete from t where id = 2001"],
  ["a child table that goes again", "alter table child inherit t", "alter table child no inherit t"],
])("a load resumes after a migration that adds %s", async (_, migration, later) => {
  const p = await staging();
  await p.sql(`create table child (like t including all); create table sibling (like t including all); alter table sibling inherit t;
    insert into child select g from generate_series(2001, 2005) as g`);
  await stage(p.config, { parts: 3 });
  await p.part(0);
  await p.sql(migration);
  await Promise.all([p.part(1), p.part(2)]);
  await p.sql(later);
  await p.sync();
  expect(p.notes.join("\n")).not.toContain("starts again");
  await p.expectEqual("t");
  expect((await p.sync({ full: true })).t).toMatchObject({ version: 0, updated: 0 });
});

test("a transaction that was open when the load was cut, and that the slot may lack, is not lost", async () => {
  const p = await staging({}, { other: { table: "other" } }, { lock_timeout: "100ms" });
  const both = p.config;
  p.mirror("other");
  await p.sync();
  const writer = await p.session();
  await writer.sql("begin; update t set note = 'slow' where id = 1");
  await stage(both, { parts: 3 });
  await stage(both, { part: 0 });
  await writer.sql("commit");
  p.config = both;
  await p.sync();
  await p.expectEqual("t");
});

test("a table that was filled since the last sync is not fetched again by its keys", async () => {
  const p = await staging({}, { other: { table: "other" } });
  const both = p.config;
  p.mirror("other");
  await p.sync();
  await p.sql("update t set note = 'filled'");
  p.config = both;
  await stage(both, { parts: 3 });
  expect((await p.sync()).t).toMatchObject({ fetched: 1000, inserted: 1000 });
});

test("tables that are in the lake already do not wait for a long first load", async () => {
  const p = await staging({ file_size: "1kB" }, { other: { table: "other" } });
  const both = p.config;
  p.mirror("other");
  await p.sync();
  p.config = both;
  await stage(both, { parts: 1 });
  await p.sql("insert into other values (1)");
  const commits = [];
  const storage = await onStorage(p, (method, path, proceed) => {
    if (method === "putIfAbsent") commits.push(path.split("/")[0]);
    return proceed();
  });
  expect(await p.sync({ storage })).toMatchObject({
    t: { strategy: "initial", fetched: 1000 },
    other: { inserted: 1 },
  });
  expect(commits[0]).toBe("other");
  await p.expectEqual("t");
});

test("a range whose file or receipt is damaged is read again", async () => {
  const p = await cutTable();
  await p.part(0);
  const [file] = readdirSync(join(p.lake, "t"));
  await Promise.all([p.part(1), p.part(2)]);
  rmSync(join(p.lake, "t", file));
  const folder = join(p.lake, `_pg2delta/${p.slot}/ranges/t`);
  truncateSync(
    join(
      folder,
      readdirSync(folder).find((name) => name.endsWith("-1.json")),
    ),
    20,
  );
  expect((await p.sync()).t.fetched).toBeGreaterThan(600);
  expect(p.notes).toContain("Resuming the first load of t: 1 of 3 ranges done.");
  await p.expectEqual("t");
  await expectTidy(p);
});

test("vacuum leaves the files of a load that can resume, and drop removes them", async () => {
  const p = await cutTable();
  await p.part(0);
  const staged = filesUnder(p.lake, "t");
  expect(staged).not.toEqual([]);
  await vacuumLake(p.config, { retain: "0s", force: true });
  expect(filesUnder(p.lake, "t")).toEqual(staged);
  await drop(p.config);
  expect([...filesUnder(p.lake, "t"), ...filesUnder(p.lake, `_pg2delta/${p.slot}/ranges`)]).toEqual([]);
});

test("the load of a table that left the configuration is removed when a vacuum is due", async () => {
  const p = await cutTable({}, { other: { table: "other" } });
  await p.part(0);
  p.mirror("other", { retain: "0s" });
  await p.sync();
  await p.sync();
  expect(filesUnder(p.lake, "t")).toEqual([]);
});

test("a range gives way to DDL, and the ranges that are written stay", async () => {
  const p = await staging();
  await p.sql(
    "create function slow(int) returns int immutable language plpgsql as 'begin perform pg_advisory_xact_lock_shared(1) where $1 = 900; return 0; end'",
  );
  p.mirror(
    "t",
    { file_size: "8kB", computed: { slow: "slow(id)" }, depends_on: [] },
    { source: { give_way_after: "50ms" } },
  );
  await stage(p.config, { parts: 3 });
  await p.sql("select pg_advisory_lock(1)");
  const run = p.sync();
  await until(
    async () =>
      (await p.sql("select from pg_stat_activity where datname = current_database() and wait_event = 'advisory'"))
        .length,
  );
  await p.sql("begin; lock table t; select pg_advisory_unlock(1); commit");
  expect((await run).t).toMatchObject({ version: 0, inserted: 1000 });
  expect(p.notes.join("\n")).toMatch(/gave way to process .*\nResuming the first load of t: 2 of 3/);
});

test("values that were replaced are counted over all ranges, in one warning", async () => {
  const p = await cutTable({ computed: { day: "case when id % 400 = 1 then date 'infinity' end" } });
  await p.part(1);
  await p.sync();
  expect(p.warnings.filter((line) => line.includes("infinite"))).toEqual([expect.stringContaining("in 3 rows")]);
});

test("only a table that follows its own indexed key, with no nulls, is cut", async () => {
  const p = await createPipeline();
  await p.sql(`create table a (id int primary key, n int not null, maybe int unique); create table bare (id int);
    create table parent (id int primary key) partition by range (id);
    create table child partition of parent for values from (0) to (10); insert into parent values (1)`);
  p.configure({
    plain: { table: "a" },
    parent: { table: "parent" },
    unindexed: { table: "a", key: "n" },
    nullable: { table: "a", key: "maybe" },
    keyless: { table: "bare" },
    whole: { table: "a", mode: "full" },
    query: { query: "select id from a", key: "id", follow: { a: "id" } },
  });
  const { tables } = await stage(p.config, { parts: 2 });
  expect(tables.filter(({ skipped }) => !skipped).map(({ name }) => name)).toEqual(["plain", "parent"]);
  // Small tables are dealt out among the parts.
  expect((await stage(p.config, { part: 1 })).tables.map(({ written }) => written)).toEqual([0, 1]);
  await p.sync();
  await p.expectEqual("parent");
});

test("a small table has no manifest", async () => {
  const p = await staging();
  const written = [];
  const storage = await onStorage(p, (method, path, proceed) => {
    if (method.startsWith("put")) written.push(path);
    return proceed();
  });
  await p.sync({ storage });
  expect(written.filter((path) => path.includes("ranges"))).toEqual([]);
});

test("ranges fill a file in each partition that they cut through", () => {
  const MB = 2 ** 20;
  const ranges = (partitionOf, options = {}) => {
    const sample = Array.from({ length: 4800 }, (_, row) => ({
      key: [String(row)],
      partition: partitionOf(row),
      bytes: MB,
    }));
    return chooseBounds(sample, 8 * MB, { workers: () => 2, ...options }).length + 1;
  };
  expect(ranges(() => 0)).toBe(200);
  // Partitions that follow the key, as a day follows a serial id, are hardly cut through.
  expect(ranges((row) => Math.floor(row / 5))).toBeGreaterThanOrEqual(100);
  expect(ranges((row) => row % 10)).toBe(20);
  expect(ranges((row) => row % 200)).toBe(4);
  expect(ranges((row) => row % 200, { parts: 5 })).toBe(5);
});
