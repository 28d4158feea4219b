/** Against a real streaming standby. */

import { expect, onTestFinished, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { stage } from "../../src/commands/stage.js";
import { status } from "../../src/commands/status.js";
import { verify } from "../../src/commands/verify/verify.js";
import { Pipeline } from "../../src/pipeline/pipeline.js";
import { watchLoop } from "../../src/pipeline/watch.js";
import { snapshotFor } from "../../src/tables/reading.js";
import { hasPostgresPrograms, startCluster, startStandby } from "../support/cluster.js";
import { connect, until } from "../support/fixtures.js";
import { staging } from "../support/ranges.js";

/** As `staging`, on a primary with a standby. `primarySettings` and `standbySettings` go into postgresql.conf. */
async function replicated(primarySettings = {}, standbySettings = {}) {
  const primary = await startCluster(primarySettings);
  onTestFinished(primary.stop);
  const p = await staging({}, {}, {}, { server: primary.url });
  await p.sql(`create function held(int) returns int immutable language plpgsql
    as 'begin perform pg_advisory_xact_lock_shared(1) where $1 = 900; return 0; end'`);
  const standby = await startStandby(primary, standbySettings);
  onTestFinished(standby.stop);
  const replica = `${standby.url}/${p.name}`;
  const onStandby = (await connect(replica)).sql;
  const use = (settings = {}, source = { replica }) => p.mirror("t", { file_size: "8kB", ...settings }, { source });
  const caughtUp = async () => {
    const [{ lsn }] = await p.sql("select pg_current_wal_flush_lsn() as lsn");
    await until(async () => (await onStandby("select pg_last_wal_replay_lsn() >= $1 as ok", [lsn]))[0].ok);
  };
  const isHeld = async () => (await onStandby("select from pg_stat_activity where wait_event = 'advisory'")).length > 0;
  use();
  return Object.assign(p, { primary, standby, replica, onStandby, use, caughtUp, isHeld });
}

const HELD = { computed: { held: "held(id)" }, depends_on: [] };
const it = test.skipIf(!hasPostgresPrograms);

it("ranges are read on a lagging replica only once it has passed the slot's position", async () => {
  const p = await replicated();
  await p.onStandby("select pg_wal_replay_pause()");
  // The slot is made after this, so it will never name these rows.
  await p.sql("update t set note = 'before the slot'");
  await stage(p.config, { parts: 3 });
  const run = p.sync();
  await until(() => p.notes.some((line) => line.startsWith("Waiting for the replica")));
  await p.onStandby("select pg_wal_replay_resume()");
  expect((await run).t).toMatchObject({ fetched: 1000, version: 0 });
  await p.expectEqual("t");
});

it("a replica reads its ranges in the primary's time zone", async () => {
  const p = await replicated({ timezone: "America/Sao_Paulo" }, { timezone: "Asia/Tokyo" });
  p.use({ columns: "id", computed: { day: "to_timestamp(id)::date" } });
  await stage(p.config, { parts: 3 });
  expect((await p.sync()).t.fetched).toBe(1000);
  await p.expectEqual("t", "select id, '1969-12-31' from t");
});

it("a range that a recovery conflict cancels is read again", async () => {
  const p = await replicated({}, { max_standby_streaming_delay: 0 });
  p.use(HELD);
  await stage(p.config, { parts: 3 });
  await p.onStandby("select pg_advisory_lock(1)");
  const run = p.sync();
  await until(p.isHeld);
  await p.sql("begin; lock table t; commit");
  const conflicts =
    "select confl_lock::int as count from pg_stat_database_conflicts where datname = current_database()";
  await p.caughtUp();
  await until(p.isHeld);
  await p.onStandby("select pg_advisory_unlock(1)");
  expect((await run).t).toMatchObject({ fetched: 1000, inserted: 1000 });
  expect(p.notes.join("\n")).not.toContain("new snapshot");
  await until(async () => (await p.onStandby(conflicts))[0].count > 0);
});

it("a commit that the replica shows before the primary does stays out of version 0", async () => {
  const p = await replicated({ synchronous_standby_names: "absent", synchronous_commit: "local" });
  await stage(p.config, { parts: 3 });
  const writer = await p.session();
  const committing = writer.sql("set synchronous_commit = on; update t set note = 'stalled' where id = 1");
  await until(async () => (await p.onStandby("select from t where note = 'stalled'")).length > 0);
  expect(await p.failure()).toMatchObject({ code: "SOURCE_CHANGED", message: expect.stringContaining("the replica") });
  await p.sql("select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'");
  await committing;
  expect((await p.sync()).t).toMatchObject({ fetched: 1, version: 0 });
  await p.expectEqual("t");
});

it("a replica of something else, or a promoted one, is refused by plan and by sync", async () => {
  const p = await replicated();
  expect((await plan(p.config)).checks).toContainEqual(expect.objectContaining({ name: "replica", status: "ok" }));
  p.use({}, { replica: `${p.standby.url}/postgres` });
  expect(await plan(p.config)).toMatchObject({ exit_code: 2 });
  p.use();
  await stage(p.config, { parts: 3 });
  await p.onStandby("select pg_promote()");
  expect(await p.failure()).toMatchObject({
    code: "SERVER_UNSUITABLE",
    message: expect.stringContaining("source.replica"),
  });
  // A provider's reader endpoint leads to the primary while there is no replica.
  p.use({}, { replica: p.url });
  await p.step("t", "select");
});

const TOTALS = "select id % 7 as bucket, sum(length(note))::int as size from t group by 1";

/** Rows read in the user's tables so far, once every other session has ended and handed in its counts. */
async function rowsRead(sql) {
  const others = "datname = current_database() and pid <> pg_backend_pid() and backend_type = 'client backend'";
  await until(async () => (await sql(`select from pg_stat_activity where ${others}`)).length === 0);
  const [{ rows }] = await sql(`select ((select sum(seq_tup_read) from pg_stat_user_tables)
    + (select sum(idx_tup_read) from pg_stat_user_indexes))::int as rows`);
  return rows;
}

/** A mirror and a mart, on servers whose settings differ. */
async function withMart(source = {}, standbySettings = {}) {
  const p = await replicated({}, { lc_time: "POSIX", search_path: "public", ...standbySettings });
  const tables = { t: { table: "t" }, totals: { query: TOTALS, key: "bucket" } };
  p.configure(tables, { source: { replica: p.replica, ...source } });
  const expectBoth = () => Promise.all([p.expectEqual("t"), p.expectEqual("totals", TOTALS)]);
  return Object.assign(p, { expectBoth });
}

it("every read goes to the replica, and a run waits for it only if it has rows to read", async () => {
  const p = await withMart({ replica_timeout: "1500ms" });
  // Earlier servers hand in their counts late.
  const counts = (await p.sql("show server_version_num"))[0].server_version_num >= 150000;
  const write = async (sql) => {
    const { client } = await p.session();
    await client.query(sql);
    await client.end();
  };
  const readOnPrimary = async (work) => {
    if (counts) await p.sql("select pg_stat_force_next_flush()");
    const [primary, standby] = [await rowsRead(p.sql), await rowsRead(p.onStandby)];
    const reports = Object.values(await work());
    const said = reports.reduce((sum, report) => sum + (report.source_rows ?? 0), 0);
    if (counts) expect(await rowsRead(p.sql)).toBe(primary);
    if (counts) expect(await rowsRead(p.onStandby)).toBeGreaterThanOrEqual(standby + Math.max(1000, said));
  };
  await readOnPrimary(() => p.sync());
  await write("update t set note = 'changed' where id = 3");
  await readOnPrimary(async () => (await plan(p.config)).tables.concat(Object.values(await p.sync())));
  await readOnPrimary(() => p.sync({ full: true }));
  await readOnPrimary(async () => (await verify(p.config)).tables);
  expect((await verify(p.config)).ok).toBe(true);

  await p.onStandby("select pg_wal_replay_pause()");
  await p.sql("create table unrelated as select 1");
  const before = await p.confirmed();
  expect(await p.sync()).toMatchObject({ t: { version: 1, source_rows: 0 } });
  expect(await p.confirmed()).toBeGreaterThan(before);

  await p.sql("delete from t where id = 4");
  expect(await p.failure()).toMatchObject({ code: "BUSY", message: expect.stringMatching(/source.replica: .*behind/) });
  const run = p.sync();
  await until(() => p.notes.some((line) => line.startsWith("Waiting for the replica")));
  await p.onStandby("select pg_wal_replay_resume()");
  expect(await run).toMatchObject({ t: { deleted: 1, strategy: "incremental" }, totals: { updated: 1 } });
  await p.expectBoth();

  p.mirror("u", { mode: "full" }, { source: { replica: p.replica } });
  await p.step("u", "create unlogged table u (id int primary key); insert into u values (1)");
  expect(p.warnings).toContainEqual(expect.stringContaining("read on the primary"));
});

it("a watch outlasts a restart of the replica, and an idle run does without it", async () => {
  const p = await withMart();
  const stop = new AbortController();
  const runs = [];
  const watching = watchLoop(p.config, { signal: stop.signal, pollMs: 10, onRun: (run) => runs.push(run) });
  onTestFinished(() => {
    stop.abort();
    return watching;
  });
  await until(() => runs.length > 0);
  await p.standby.halt();
  expect((await p.sync()).t).toMatchObject({ version: 0 });

  await p.sql("delete from t where id = 4");
  await until(() => runs.at(-1).error);
  expect(runs.at(-1).error).toMatchObject({
    code: "CONNECTION_FAILED",
    message: expect.stringContaining("source.replica"),
  });
  await p.standby.start();
  await until(() => !runs.at(-1).error);
  await p.expectBoth();
  const strategies = runs.slice(1).flatMap(({ report }) => report.tables.map(({ strategy }) => strategy));
  expect(strategies).not.toContain("reconcile");
});

it("a fetch that a recovery conflict cancels starts again from a new snapshot", async () => {
  const p = await replicated({}, { max_standby_streaming_delay: 0 });
  p.use(HELD);
  await p.sync();
  await p.onStandby("select pg_advisory_lock(1)");
  await p.sql("update t set note = 'first' where id = 900");
  const run = p.sync();
  await until(p.isHeld);
  await p.sql("update t set note = 'second' where id = 900");
  await p.sql("vacuum t");
  await until(() => p.notes.some((line) => line.includes("conflict with recovery")));
  await p.onStandby("select pg_advisory_unlock(1)");
  expect((await run).t).toMatchObject({ strategy: "incremental", updated: 1, version: 1 });
  await p.expectEqual("t", "select *, 0 from t");
});

it("the replica's snapshot is known exactly while transactions commit out of order", async () => {
  const p = await replicated();
  await p.sql("create table log (xid int8)");
  const write = "insert into log select pg_current_xact_id()::text::int8 returning xid";
  const [open, writer] = [await p.session(), await p.session()];
  await open.sql(`begin; ${write}; savepoint s; update t set note = 'open' where id = 1`);
  let isDone = false;
  const writing = (async () => {
    while (!isDone) await writer.sql(write);
  })();
  const seen = await Pipeline.inspect(p.config, { lock: false }, async (context) => {
    const all = [];
    for (let round = 0; round < 30; round++) {
      if (round === 15) await open.sql("commit");
      const snapshot = await snapshotFor(context, []);
      all.push([snapshot.mvcc, await snapshot.holder.query("select xid from log order by 1")]);
      expect(snapshot.replica.standby).toBe(true);
      await snapshot.release();
    }
    return all;
  }).finally(() => {
    isDone = true;
  });
  await writing;
  const written = await p.sql("select xid from log order by 1");
  const ids = (rows) => rows.map(({ xid }) => Number(xid));
  for (const [mvcc, rows] of seen) expect(ids(written).filter((xid) => mvcc.sees(xid >>> 0))).toEqual(ids(rows));
});

it("a standby is the source of full and window tables, and of no table that needs the slot", async () => {
  const p = await replicated();
  await p.sql(
    "create table w (id int primary key, day date); insert into w values (1, '2024-01-01'), (2, '2024-02-01')",
  );
  const tables = { t: { table: "t", mode: "full" }, w: { table: "w", mode: "window", watermark: "day" } };
  p.configure(tables, { source: { url: p.replica } });
  await p.caughtUp();
  expect(await plan(p.config)).toMatchObject({ exit_code: 0 });
  await p.sync();

  await p.onStandby("select pg_wal_replay_pause()");
  await until(async () => (await p.onStandby("select pg_get_wal_replay_pause_state() as state"))[0].state === "paused");
  await p.sql("delete from t where id = 1; insert into w values (3, '2024-03-01')");
  expect(await p.sync()).toMatchObject({ t: { version: 0 }, w: { version: 0 } });
  await p.onStandby("select pg_wal_replay_resume()");
  await p.caughtUp();
  expect(await p.sync()).toMatchObject({ t: { deleted: 1 }, w: { strategy: "window", inserted: 1 } });
  await p.expectEqual("t");
  expect((await verify(p.config)).ok).toBe(true);
  expect(await status(p.config)).toMatchObject({ source: { error: null }, alerts: [] });

  p.configure({ ...tables, other: { table: "other" } }, { source: { url: p.replica } });
  expect(await p.failure()).toMatchObject({
    code: "SERVER_UNSUITABLE",
    remedy: expect.stringContaining("source.replica"),
  });
});

it.each(["a fetch", "a first load"])("a replica that stops answering fails %s", async (kind) => {
  const p = await replicated();
  const source = { replica: p.replica, replica_timeout: "10s" };
  p.use(HELD, source);
  if (kind === "a fetch") await p.sync();
  await p.sql("update t set note = 'changed' where id = 900");
  await p.onStandby("select pg_advisory_lock(1)");
  const run = p.failure();
  await until(p.isHeld);
  const backends = await p.onStandby(
    "select pid from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()",
  );
  const send = (signal) => backends.map(({ pid }) => process.kill(pid, signal));
  send("SIGSTOP");
  const error = await run.finally(() => send("SIGCONT"));
  expect(error).toMatchObject({ exitCode: 1, message: expect.stringContaining("the replica has not answered") });
  await p.onStandby("select pg_advisory_unlock(1)");
  await p.sync();
  await p.expectEqual("t", "select *, 0 from t");
});
