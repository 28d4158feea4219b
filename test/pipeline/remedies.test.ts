import { describe, expect, it, onTestFinished } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { status } from "../../src/commands/status.js";
import { otherSource } from "../../src/state/other-source.js";
import { diskFailure } from "../../src/storage/local.js";
import { hasPostgresPrograms, startCluster } from "../support/cluster.js";
import { until } from "../support/fixtures.js";
import { createPipeline, loadedJoin, loadedTable, onStorage, PLUGIN } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

const VACUUMED = { code: "DAMAGED_FILE", remedy: expect.stringMatching("vacuum has removed") };

const checkOf = async (p, name) => (await plan(p.config)).checks.find((check) => check.name === name);

async function openTransaction(p, statement) {
  const other = await p.session();
  const [{ pid }] = await other.sql("select pg_backend_pid() as pid");
  await other.sql(`begin; ${statement}`);
  return { ...other, pid };
}

/** Makes a built-in function fail for this database, as it does on a server that the tests cannot have. */
function shadow(p, signature, errcode, message) {
  return p.sql(`
    create function public.${signature} language plpgsql as $$ begin raise '${message}' using errcode = '${errcode}'; end $$;
    alter database ${p.name} set search_path = public, pg_catalog`);
}

it("says that a source table was dropped or renamed, and to what", async () => {
  const p = await loadedJoin();
  await p.sql("alter table customer rename to client");
  expect((await p.failure()).message).toMatch(
    "public.customer was dropped or renamed since the last sync; it is now public.client",
  );
  await p.sql("drop table client");
  expect((await p.failure()).message).toMatch(/public.customer was dropped or renamed since the last sync$/);
});

it("gives every GRANT that a join needs, and the role to exempt from policies", async () => {
  const p = await createPipeline();
  await p.sql("create schema s; create table a (id int); create table s.a (id int); create table s.b (id int)");
  const { role, url } = await createRole(p);
  p.configure({ j: { query: "select id from s.b join s.A using (id)", mode: "full" } }, { source: { url } });
  await p.sql(/grant .*;/.exec((await p.failure()).remedy)[0]);
  await p.sync();
  await p.sql("alter table s.b enable row level security");
  expect((await p.failure()).remedy).toMatch(`alter role ${role} bypassrls`);
});

it("names pg_upgrade only for a database of the same name, and always says what --adopt overwrites", () => {
  const remedies = ["2/shop", "1/crm"].map((ours) => otherSource("the lake", "1/shop", ours).remedy);
  expect(remedies.map((remedy) => [/pg_upgrade/.test(remedy), /--adopt`, which overwrites/.test(remedy)])).toEqual([
    [true, true],
    [false, true],
  ]);
});

it("names the session that has a table locked", async () => {
  const p = await loadedTable();
  p.mirror("t", {}, { source: { lock_timeout: "100ms" } });
  await p.sql("delete from t where id = 1");
  const { pid, client } = await openTransaction(p, "lock table t");
  const error = await p.failure();
  expect(error).toMatchObject({
    code: "BUSY",
    message: expect.stringMatching(`public.t is locked by process ${pid} `),
    remedy: expect.stringContaining(`pg_terminate_backend(${pid})`),
  });
  client.on("error", () => {});
  await p.sql(/select .*/.exec(error.remedy)[0]);
  await p.step("t", "update t set v = 'new'");
});

it("frees expired files when the lake's disk is full, by the configuration's retain", async () => {
  const p = await loadedTable();
  await p.step("t", "update t set v = 'older'");
  await p.sql("update t set v = 'newer'");
  let full = true;
  const storage = await onStorage(p, (method, path, proceed) => {
    if (method === "delete" && path.endsWith(".parquet")) full = false;
    if (!full || !/^(put|write|close|finish)/.test(method)) return proceed();
    throw diskFailure("write", path, Object.assign(new Error("no space left on device"), { code: "ENOSPC" }));
  });
  p.mirror("t", { retain: "0s" });
  expect((await p.failure({ storage })).code).toBe("STORAGE_ERROR");
  expect(p.warnings.join()).toMatch(/retain is under an hour for t .* expired files were deleted/);
  await expect(p.rows("t", 0)).rejects.toMatchObject(VACUUMED);
  await p.sync({ storage });
  await p.expectEqual("t");
});

it("vacuums a table that keeps failing", async () => {
  const p = await loadedTable();
  await p.step("t", "update t set v = 'older'");
  p.mirror("t", { retain: "1s" });
  await p.sync();
  await p.sql("drop table t");
  const error = await until(async () => {
    expect((await p.failure()).code).toBe("QUERY_INVALID");
    return p.rows("t", 0).then(
      () => undefined,
      (error) => error,
    );
  });
  expect(error).toMatchObject(VACUUMED);
  expect(await p.rows("t")).toHaveLength(3);
});

it("reconciles when the server's disk fills during the peek", async () => {
  const p = await loadedTable();
  const peek =
    "pg_logical_slot_peek_binary_changes(name, pg_lsn, int, variadic text[] default '{}') returns table (lsn pg_lsn, xid xid, data bytea)";
  await shadow(p, peek, "disk_full", "No space left on device");
  await p.sync();
  expect(await p.step("t", "delete from t where id = 1")).toMatchObject({
    reason: expect.stringMatching("SQLSTATE 53100"),
    remedy: expect.stringMatching(PLUGIN === "pgoutput" ? "more often" : "plugin: pgoutput"),
  });
});

describe.skipIf(!hasPostgresPrograms)("on a server of its own", () => {
  async function pipelineOn(settings) {
    const cluster = await startCluster(settings);
    onTestFinished(() => cluster.stop());
    const p = await createPipeline({ server: cluster.url });
    await p.sql("create table t (id int primary key); insert into t values (1)");
    p.mirror("t");
    return Object.assign(p, { cluster });
  }

  it("names the transactions that keep a slot from being made, or hold it back", async () => {
    const p = await pipelineOn({});
    const open = await openTransaction(p, "select pg_current_xact_id()");
    await p.sql("begin; select pg_current_xact_id(); prepare transaction 'it''s'");
    const { message } = await checkOf(p, "transactions");
    expect(message).toMatch(new RegExp(`would wait for process ${open.pid} .*prepared transaction 'it''s'`));
    await open.sql("commit");
    const syncing = p.sync();
    const warning = await until(() => p.warnings.find((line) => line.includes("creating the slot waits")));
    await p.sql(/rollback prepared .*/.exec(warning)[0]);
    await syncing;
    expect(await checkOf(p, "transactions")).toBeUndefined();

    await open.sql("begin; insert into t values (2)");
    await p.sql("select pg_logical_emit_message(false, 'x', ''), pg_switch_wal() from generate_series(1, 3)");
    await p.sync();
    expect(p.warnings).toEqual([expect.stringMatching(`held back by process ${open.pid} .* same .* MB of WAL again`)]);
    expect((await checkOf(p, "transactions")).message).toMatch(`held back by process ${open.pid} `);
    p.mirror("t", {}, { alerts: { retained_wal: "1MB" } });
    expect((await status(p.config)).alerts[0].remedy).toMatch(`pg_terminate_backend(${open.pid})`);
  });

  it("needs no WAL position without logical WAL, which Aurora refuses to tell", async () => {
    const p = await pipelineOn({ wal_level: "replica" });
    for (const name of ["pg_current_wal_lsn", "pg_current_wal_insert_lsn", "pg_current_wal_flush_lsn"]) {
      await shadow(p, `${name}() returns pg_lsn`, "55000", "wal_level must be set to logical");
    }
    expect((await checkOf(p, "wal_level")).remedy).toMatch("rds.logical_replication");
    p.mirror("t", { mode: "full" });
    await p.sync();
    expect((await p.step("t", "insert into t values (2)")).inserted).toBe(1);
    expect((await status(p.config)).alerts).toEqual([]);
  });

  it("gives the statements that turn on logical WAL, and that cap it", async () => {
    const p = await pipelineOn({ wal_level: "replica", max_slot_wal_keep_size: -1 });
    for (const name of ["wal_level", "wal_cap"]) {
      for (const statement of (await checkOf(p, name)).remedy.match(/(alter system|select pg_)[^;`]*/g))
        await p.sql(statement);
    }
    await p.client.end();
    await p.cluster.halt();
    await p.cluster.start();
    await p.reconnect();
    await p.sync();
    expect((await p.step("t", "update t set id = 2")).strategy).toBe("incremental");
    expect((await checkOf(p, "wal_cap")).status).toBe("ok");
  });

  it("names the settings of newer servers that forbid the plugin, or end an idle slot", async ({ skip }) => {
    const p = await pipelineOn({});
    const names = ["output_plugin_libraries", "idle_replication_slot_timeout"];
    if ((await p.sql("select from pg_settings where name = any($1)", [names])).length < 2) skip();
    const set = async (name, value) => {
      await p.sql(`alter system set ${name} = '${value}'`);
      await p.sql("select pg_reload_conf()");
      await until(async () => (await p.sql(`show ${name}`))[0][name] === value);
    };
    await set(names[0], PLUGIN === "pgoutput" ? "test_decoding" : "pgoutput");
    const forbidden = { remedy: expect.stringMatching("output_plugin_libraries") };
    expect(await checkOf(p, "plugin")).toMatchObject({ status: "failed", ...forbidden });
    expect(await p.failure()).toMatchObject({ code: "SERVER_UNSUITABLE", ...forbidden });
    await set(names[0], PLUGIN);
    await p.sync();

    await set(names[1], "1s");
    const idle = { remedy: expect.stringMatching("raise idle_replication_slot_timeout") };
    expect(await checkOf(p, "idle_slot")).toMatchObject(idle);
    await until(async () => (await p.sql("checkpoint")) && (await status(p.config)).slot.state === "lost");
    expect((await status(p.config)).alerts).toMatchObject([idle]);
    expect((await p.sync()).t).toMatchObject(idle);
    expect(p.warnings.join()).not.toMatch("raise max_slot_wal_keep_size");
  });
});
