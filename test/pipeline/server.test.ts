/** Accidents of the whole server, each on a cluster that no other test uses. */
import { execFileSync } from "node:child_process";
import { appendFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { hasPostgresPrograms, startCluster } from "../support/cluster.js";
import { until } from "../support/fixtures.js";
import { loadedTable, onStorage } from "../support/pipeline.js";
import { turnByTurn } from "../support/turns.js";

describe.skipIf(!hasPostgresPrograms)("on a server of its own", () => {
  let cluster: Awaited<ReturnType<typeof startCluster>>;
  beforeAll(async () => {
    // Only a session that asks for it waits for the standby, which never comes.
    cluster = await startCluster({ synchronous_standby_names: "absent", synchronous_commit: "local" });
  });
  afterAll(() => cluster?.stop());
  const load = () => loadedTable({}, { server: cluster.url });

  /** Leaves a commit in the WAL but not yet visible, and returns how to let it finish. */
  async function stall(p, statement) {
    const other = await p.session();
    const done = other.sql(`set synchronous_commit = on; ${statement}`);
    const stalled = "from pg_stat_activity where wait_event = 'SyncRep'";
    await until(async () => (await p.sql(`select ${stalled}`)).length > 0);
    return async () => {
      await p.sql(`select pg_cancel_backend(pid) ${stalled}`);
      await done;
    };
  }

  async function restart(p, { mode = "fast", meanwhile = () => {} } = {}) {
    await cluster.halt(mode);
    meanwhile();
    await cluster.start();
    await p.reconnect();
  }

  /** Takes a cold copy, and returns how to restore it. */
  async function coldCopy(p) {
    const copy = join(cluster.home, "copy");
    await restart(p, { meanwhile: () => execFileSync("cp", ["-a", cluster.data, copy]) });
    const meanwhile = () => {
      rmSync(cluster.data, { recursive: true });
      renameSync(copy, cluster.data);
    };
    return () => restart(p, { meanwhile });
  }

  test("a commit that is decodable but not yet visible is not passed over", async () => {
    const p = await load();
    const release = await stall(p, "update t set v = 'late' where id = 1");
    expect(await p.step("t", "update t set v = 'early' where id = 2")).toMatchObject({ updated: 1 });
    expect(await p.step("t", "select")).toMatchObject({ updated: 0 });
    await release();
    expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", updated: 1 });
  });

  test("an insert that the table took while the slot had to stay behind is not new when it is replayed", async () => {
    const p = await load();
    const release = await stall(p, "insert into t values (8, 'late')");
    expect(await p.step("t", "insert into t values (9, 'early')")).toMatchObject({ inserted: 1 });
    await release();
    const report = await p.step("t", "insert into t values (10, 'next')");
    expect(report).toMatchObject({ strategy: "incremental", inserted: 2, unchanged: 1 });
  });

  test("a row with no key arrives once, around stalled and prepared commits, and leaves with a restore", async () => {
    const p = await load();
    await p.sql("create table log (n int)");
    p.mirror("log");
    await p.sync();
    const appends = async (statement, inserted) =>
      expect(await p.step("log", statement)).toMatchObject({ strategy: "incremental", inserted });
    await p.sql("begin; insert into log values (1); prepare transaction 'held'");
    const release = await stall(p, "insert into log values (1)");
    await appends("insert into log values (1)", 1);
    await appends("insert into log values (1)", 1);
    await release();
    await appends("select", 1);
    await appends("commit prepared 'held'", 1);
    const restore = await coldCopy(p);
    await appends("insert into log values (2)", 1);
    await restore();
    expect(await p.step("log", "insert into log values (3)")).toMatchObject({ strategy: "reconcile", deleted: 1 });
  });

  test("a commit that was stalled while the slot was made arrives when it ends", async () => {
    const p = await load();
    await p.sql("select pg_drop_replication_slot($1)", [p.slot]);
    const release = await stall(p, "update t set v = 'late' where id = 1");
    const running = p.sync();
    // Depending on what the server has logged, making the slot either waits for that commit or misses it.
    const waits = "select from pg_stat_activity where wait_event = 'transactionid'";
    let ended = false;
    void running.finally(() => {
      ended = true;
    });
    await until(async () => ended || (await p.sql(waits)).length > 0);
    await release();
    await running;
    await p.step("t", "select");
    expect((await p.step("t", "update t set v = 'x'")).strategy).toBe("incremental");
  });

  test("a clean restart costs nothing, and a crash in the middle of a run loses nothing", async () => {
    const p = await load();
    await restart(p);
    expect((await p.step("t", "delete from t where id = 1")).strategy).toBe("incremental");
    await p.sql("delete from t where id = 2");
    const storage = await onStorage(p, async (method, _path, proceed) => {
      if (method === "putIfAbsent") await cluster.halt("immediate");
      return proceed();
    });
    expect(await p.failure({ storage })).toMatchObject({ code: "CONNECTION_FAILED", exitCode: 1 });
    await cluster.start();
    await p.reconnect();
    await p.step("t", "insert into t values (4, 'd')");
  });

  test("a server restored from a cold copy takes back what it no longer has", async () => {
    const p = await load();
    const restore = await coldCopy(p);
    await p.step("t", "insert into t values (4, 'lost')");
    await restore();
    const report = await p.step("t", "create table noise as select generate_series(1, 5000)");
    expect(report).toMatchObject({ reason: expect.stringContaining("restarted"), deleted: 1 });
  });

  test("a table that is failing when the server is restored is not fooled by the slot catching up", async () => {
    const p = await load();
    await p.sql("create table u (id int primary key)");
    p.configure({ t: { table: "t" }, u: { table: "u" } });
    await p.sync();
    const restore = await coldCopy(p);
    await p.step("t", "insert into t values (4, 'lost')");
    await restore();
    await p.sql("create table noise as select generate_series(1, 5000)");
    const storage = await onStorage(p, (_method, path, proceed) =>
      path.startsWith("t/") ? Promise.reject(new Error("unreadable")) : proceed(),
    );
    await p.failure({ storage });
    expect(await p.step("t", "select")).toMatchObject({ strategy: "reconcile", deleted: 1 });
  });

  test("a backlog passes over no stalled commit, and does not outlive a restore", async () => {
    const p = await load();
    p.mirror("t", {}, { rewrite_budget: "1B" });
    const restore = await coldCopy(p);
    const { turn, pipeline } = await turnByTurn(p);
    await p.sql("update t set v = 'spent' where id = 3");
    await turn();
    const release = await stall(p, "update t set v = 'late' where id = 1");
    await p.sql("update t set v = 'early' where id = 2");
    expect(await turn()).toEqual({});
    await release();
    expect(await turn()).toEqual({});
    expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", updated: 2 });

    await p.sql("delete from t where id = 1");
    expect(await turn()).toEqual({});
    await pipeline.disconnect();
    await restore();
    await p.sql("create table noise as select generate_series(1, 5000)");
    expect(await turn()).toEqual({});
    expect(await p.step("t", "select")).toMatchObject({ reason: expect.stringContaining("restarted"), updated: 3 });
  });

  test("a new timeline costs one reconcile", async () => {
    const p = await load();
    const meanwhile = () => {
      appendFileSync(join(cluster.data, "postgresql.conf"), "restore_command = 'false'\n");
      writeFileSync(join(cluster.data, "recovery.signal"), "");
    };
    await restart(p, { meanwhile });
    await until(async () => !(await p.sql("select pg_is_in_recovery() as is"))[0].is);
    expect((await p.step("t", "delete from t where id = 1")).reason).toContain("timeline");
    expect((await p.step("t", "delete from t where id = 2")).strategy).toBe("incremental");
  });

  test("a slot that the server invalidated is made again", async () => {
    const p = await load();
    const cap = async (value) => {
      await p.sql(`alter system set max_slot_wal_keep_size = ${value}`);
      await p.sql("select pg_reload_conf()");
    };
    await cap(0);
    onTestFinished(() => cap(-1));
    await p.sql("delete from t where id = 1");
    await until(async () => {
      await p.sql("select pg_logical_emit_message(false, 'x', ''), pg_switch_wal(); checkpoint");
      return (
        await p.sql("select from pg_replication_slots where slot_name = $1 and wal_status = 'lost'", [p.slot])
      )[0];
    });
    expect(await p.step("t", "select")).toMatchObject({ reason: expect.stringContaining("invalidated"), deleted: 1 });
  });
});
