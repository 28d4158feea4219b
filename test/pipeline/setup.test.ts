import { existsSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { drop } from "../../src/commands/drop.js";
import { plan } from "../../src/commands/plan/plan.js";
import { Pipeline } from "../../src/pipeline/pipeline.js";
import { freePort, hasPostgresPrograms, startCluster } from "../support/cluster.js";
import { until } from "../support/fixtures.js";
import { createPipeline, loadedTable } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

async function unloadedTable(options = {}) {
  const p = await createPipeline(options);
  await p.sql("create table t (id bigint primary key, v text); insert into t values (1, 'a')");
  p.mirror("t");
  return p;
}

/** The sync must fail so, and `plan` must foresee it. */
async function expectRefusal(p, exitCode, message, remedy) {
  const expected = { message: expect.stringMatching(message), remedy: expect.stringMatching(remedy) };
  const foreseen = await plan(p.config);
  expect(await p.failure()).toMatchObject({ exitCode, ...expected });
  expect(foreseen.exit_code).toBe(exitCode);
  expect([...foreseen.checks, ...foreseen.tables.map(({ error }) => error)]).toContainEqual(
    expect.objectContaining(expected),
  );
}

describe("a set-up that cannot work", () => {
  it("Postgres is down", async () => {
    const p = await unloadedTable();
    p.mirror("t", {}, { source: { url: `postgresql://ann:hush@127.0.0.1:${await freePort()}/db` } });
    await expectRefusal(p, 1, "cannot connect to Postgres at ann@127.0.0.1", "Start the server");
    const { code, stdout, stderr } = await p.run("sync", "--verbose", "--json");
    expect([code, (stdout + stderr).includes("hush"), existsSync(p.lake)]).toEqual([1, false, false]);
  });

  it("the role may not replicate, at first or later", async () => {
    const p = await unloadedTable();
    const { role, url } = await createRole(
      p,
      `alter table t owner to $role; grant create on database ${p.name} to $role`,
    );
    p.mirror("t", {}, { source: { url } });
    await expectRefusal(p, 2, "may not use replication slots", "rds_replication");
    expect([await p.confirmed(), await p.sql("select from pg_publication")]).toEqual([undefined, []]);
    await p.sql(`alter role ${role} replication`);
    await p.sync();
    const confirmed = await p.confirmed();
    await p.sql(`alter role ${role} noreplication; update t set v = 'b'`);
    await expectRefusal(p, 2, "may not use replication slots", "rds_replication");
    expect(await p.confirmed()).toBe(confirmed);
  });

  it("a table is missing, or policies would hide its rows", async () => {
    const p = await unloadedTable();
    p.configure({ typo: { table: "public.tt" } });
    await expectRefusal(p, 2, "public.tt does not exist", "schema.table");
    const { url } = await createRole(
      p,
      "alter role $role replication; grant select on t to $role; alter table t enable row level security",
    );
    p.mirror("t", {}, { source: { url, plugin: "test_decoding" } });
    await expectRefusal(p, 2, "row-level security", "bypassrls");
    expect([await p.confirmed(), existsSync(p.lake)]).toEqual([undefined, false]);
  });

  it("one table is missing, which does not stop the first sync of the others", async () => {
    const p = await unloadedTable();
    p.configure({ t: { table: "t" }, typo: { table: "public.tt" } });
    await expectRefusal(p, 2, "public.tt does not exist", "schema.table");
    await p.expectEqual("t");
  });

  it.each([
    ["id > $1", "0 parameters", "Only a lookup"],
    ["id > 'one'", "invalid input syntax", "Correct that value"],
  ])("the query has a mistake: %s", async (where, message, remedy) => {
    const p = await unloadedTable();
    p.mirror("t", { where });
    await expectRefusal(p, 2, message, remedy);
  });

  it("the lake cannot be written", async () => {
    const p = await unloadedTable();
    writeFileSync(p.lake, "");
    await expectRefusal(p, 1, "lake", "A file stands where a folder is needed");
    expect(await p.confirmed()).toBeUndefined();
  });

  it("the slot belongs to another database", async () => {
    const [p, other] = [await unloadedTable(), await loadedTable()];
    p.mirror("t", {}, { source: { slot: other.slot } });
    await expectRefusal(p, 2, `belongs to the database ${other.name}`, "source.slot");
    await expect(drop(p.config)).rejects.toMatchObject({ code: "NOT_OURS" });
    expect(await other.confirmed()).toBeDefined();
  });
});

describe.skipIf(!hasPostgresPrograms)("a server that does not suit", () => {
  let cluster: Awaited<ReturnType<typeof startCluster>>;
  beforeAll(async () => {
    cluster = await startCluster({ wal_level: "replica", max_replication_slots: 1 });
  });
  afterAll(() => cluster?.stop());

  async function restart(p, setting) {
    await (await p.session()).sql(`alter system set ${setting}`);
    await cluster.halt();
    await cluster.start();
  }

  it("is refused until it has logical WAL and a free slot, and as a standby", async () => {
    const p = await unloadedTable({ server: cluster.url });
    await p.sql("select pg_create_physical_replication_slot('standby_1')");
    await expectRefusal(p, 2, "wal_level is replica", "rds.logical_replication");
    const { checks, tables } = await plan(p.config);
    expect(checks.filter(({ status }) => status === "failed").map(({ name }) => name)).toEqual([
      "wal_level",
      "free_slot",
    ]);
    expect(tables[0].effect.key).toEqual(["id"]);
    p.mirror("t", { mode: "full" });
    expect((await p.sync()).t.inserted).toBe(1);

    p.mirror("t");
    await restart(p, "wal_level = logical");
    await expectRefusal(p, 2, "no replication slot is free.*standby_1", "max_replication_slots");
    await (await p.session()).sql("select pg_drop_replication_slot('standby_1')");
    await p.sync();
    expect([p.notes, p.warnings]).toEqual([
      [expect.stringMatching("pg2delta drop")],
      [expect.stringMatching("max_slot_wal_keep_size")],
    ]);

    // With no slot free for a copy, a table with no key is compared instead.
    await p.reconnect();
    await p.sql("create table log (n int)");
    p.mirror("log", {}, { source: { plugin: "pgoutput" } });
    await p.sync();
    expect(await p.step("log", "insert into log values (1)")).toMatchObject({
      reason: expect.stringMatching("copy of the slot"),
      remedy: expect.stringMatching("max_replication_slots"),
      unfollowed: true,
    });

    writeFileSync(join(cluster.data, "standby.signal"), "");
    await restart(p, "hot_standby = on");
    await expectRefusal(p, 2, "is a standby", "primary's direct connection");
  });
});

describe("locks", () => {
  it("a locked table times out alone, and loses nothing", async () => {
    const p = await unloadedTable();
    await p.sql("create table u (id int primary key)");
    p.configure({ t: { table: "t" }, u: { table: "u" } }, { source: { lock_timeout: "0.2s" } });
    await p.sync();
    await p.sql("update t set v = 'b'; insert into u values (1)");
    const migration = await p.session();
    await migration.sql("begin; lock table t");
    expect(await p.failure()).toMatchObject({ code: "BUSY", exitCode: 1, message: expect.stringMatching("table t") });
    await p.expectEqual("u");
    await migration.sql("rollback");
    expect((await p.sync()).t).toMatchObject({ strategy: "incremental", updated: 1 });
  });

  it.each([false, true])("a waiting run never deadlocks a migration of two tables (loaded: %s)", async (loaded) => {
    const p = await unloadedTable();
    await p.sql("create table u (id int primary key)");
    const query = "select t.id, v from t left join u using (id)";
    p.configure({ t: { query, key: "id" } });
    if (loaded) await p.sync().then(() => p.sql("update t set v = 'pending'"));
    const migration = await p.session();
    await migration.sql("begin; alter table u add w int");
    // The run's one look for a deadlock is then over, as it is after a second by default.
    await p.sql(`alter database ${p.name} set deadlock_timeout = '1ms'`);
    const running = p.sync();
    const waiting = "select from pg_locks where relation = 'u'::regclass and waitstart < now() - interval '50ms'";
    await until(async () => (await p.sql(waiting)).length > 0);
    await migration.sql("alter table t alter v type text using 'z'; commit");
    await running;
    await p.expectEqual("t", query);
  });

  it("a second run waits for the first, up to the time-out", async () => {
    const p = await unloadedTable();
    p.mirror("t", {}, { source: { lock_timeout: "0.1s" } });
    await Pipeline.inspect(p.config, { lock: true }, () =>
      expectRefusal(p, 1, "another run is using the slot", "lock_timeout"),
    );
    expect((await p.sync()).t.strategy).toBe("initial");
  });

  it("a run gives way to DDL that it keeps waiting, and starts the table again", async () => {
    const p = await unloadedTable();
    await p.sql("create table pace as select 100 as seconds");
    const query = "select t.* from t, pace, pg_sleep(seconds)";
    p.configure({ t: { query, key: "id" } }, { source: { give_way_after: "0.2s" } });
    const running = p.sync();
    const sleeping = "select from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    await until(async () => (await p.sql(sleeping)).length > 0);
    await p.sql("alter table t add w int; update pace set seconds = 0");
    expect((await running).t).toMatchObject({ strategy: "initial", version: 0 });
    expect(p.notes.join()).toContain("gave way to process");
    await p.expectEqual("t");
  });

  it("a run that keeps losing to DDL fails, and commits nothing", async () => {
    const p = await unloadedTable();
    p.configure(
      { t: { query: "select t.* from t, pg_sleep(100)", key: "id" } },
      { source: { give_way_after: "0.1s" } },
    );
    let failure: unknown;
    void p.failure().then((error) => {
      failure = error;
    });
    const sleeping = "select from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    await until(async () => {
      if ((await p.sql(sleeping)).length > 0) await p.sql("begin; lock table t; commit");
      return failure;
    });
    expect(failure).toMatchObject({ code: "GAVE_WAY", exitCode: 1 });
    expect(existsSync(join(p.lake, "t/_delta_log"))).toBe(false);
  });
});

describe("drop", () => {
  it("asks first, keeps the lake, and succeeds when there is no slot", async () => {
    const p = await loadedTable();
    expect(await p.run("drop")).toMatchObject({ code: 2, stderr: expect.stringMatching("--yes") });
    expect(await p.confirmed()).toBeDefined();
    expect(JSON.parse((await p.run("drop", "--yes", "--json")).stdout).slot_dropped).toBe(true);
    expect([await p.confirmed(), await p.sql("select from pg_publication")]).toEqual([undefined, []]);
    expect(await drop(p.config)).toMatchObject({ slot_dropped: false, publication_dropped: false });
    await p.expectEqual("t");
    expect(await p.step("t", "delete from t where id = 1")).toMatchObject({ strategy: "reconcile", deleted: 1 });
  });
});

describe("whose lake it is", () => {
  it("two lakes do not share a slot, until one adopts it", async () => {
    const p = await loadedTable();
    await p.sql("update t set v = 'new'");
    const confirmed = await p.confirmed();
    const lake = join(p.folder, "second");
    p.mirror("t", {}, { lake });
    await expectRefusal(p, 2, "already feeds the lake", "--adopt");
    expect([await p.confirmed(), existsSync(lake)]).toEqual([confirmed, false]);
    expect((await p.sync({ adopt: true })).t.strategy).toBe("initial");
    p.mirror("t");
    expect(await p.step("t", "select")).toMatchObject({ strategy: "reconcile", updated: 3 });
  });

  it("a lake that has moved, or is gone, frees its slot", async () => {
    const p = await loadedTable();
    const lake = join(p.folder, "moved");
    renameSync(p.lake, lake);
    p.mirror("t", {}, { lake });
    expect((await p.sync()).t.strategy).toBe("incremental");
    rmSync(lake, { recursive: true });
    p.mirror("t");
    expect((await p.sync()).t.strategy).toBe("initial");
  });

  it("a wrong URL overwrites nothing and makes no slot, until --adopt", async () => {
    const [p, other] = [await loadedTable(), await unloadedTable()];
    other.mirror("t", {}, { lake: p.lake });
    await expectRefusal(other, 2, "comes from another database", "--adopt");
    expect(await other.confirmed()).toBeUndefined();
    await p.expectEqual("t");
    expect((await other.sync({ adopt: true })).t).toMatchObject({ strategy: "reconcile", deleted: 2 });
    expect(await p.rows("t", 0)).toHaveLength(3);
    await expectRefusal(p, 2, "comes from another database", "--adopt");
  });
});
