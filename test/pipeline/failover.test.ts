import { cpSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { coverageOf } from "../../src/capture/gaps.js";
import { verify } from "../../src/commands/verify/verify.js";
import { digest } from "../../src/digest.js";
import { withConnection } from "../../src/postgres/connection.js";
import { hasChanges } from "../../src/postgres/decoding/peek.js";
import { pgoutput } from "../../src/postgres/decoding/pgoutput.js";
import { hasPostgresPrograms, startCluster, startStandby } from "../support/cluster.js";
import { connect, createDatabase, until } from "../support/fixtures.js";
import { asLines, createPipeline, PLUGIN } from "../support/pipeline.js";

test.each([
  ["a slot that lags", {}, 0x120n, undefined],
  ["a table at the fork", { lsn: "0/200" }, 0x200n, undefined],
  ["a table past the fork", { lsn: "0/208" }, 0x120n, /began before the last sync/],
  ["a snapshot past the fork", { ahead: "0/208" }, 0x120n, /began before the last sync/],
  ["a snapshot that is not known", { ahead: "unknown" }, 0x120n, /another timeline/],
  ["a slot past the table", {}, 0x190n, /slot is ahead/],
  ["a timeline that is no ancestor", { timeline: 3 }, 0x120n, /another timeline/],
  ["a standby made since, as of a restored primary", { pass: { time: "2030-01-01T11:59:00Z" } }, 0x120n, /restore/],
  ["such a standby whose slot is at the table", { pass: { time: "2030-01-01T11:59:00Z" } }, 0x180n, undefined],
  ["a sibling with the same number", {}, 0x100n, /another timeline/],
])("the gap after a promotion, with %s", (_, own, confirmed, reason) => {
  const analysis = { relations: [] };
  const pass = { time: "2030-01-01T12:01:00Z" };
  const cursor = { analysis, pass, lsn: "0/180", timeline: 2, capture: digest(["test_decoding"]), ...own };
  const history = new Map([[2, { from: 0x100n, to: 0x200n }]]);
  const capture = { plugin: "test_decoding", slot: { confirmed }, history };
  const { gap } = coverageOf({ cursor, analysis }, capture, {
    timeline: 4,
    startedAt: "2030-01-01 12:00:00.123456+00",
  });
  expect(gap?.reason).toEqual(reason && expect.stringMatching(reason));
});

test.skipIf(!hasPostgresPrograms)(
  "a promotion costs its changes, unless the lake had passed the standby",
  async (it) => {
    const [{ version }] = await (await createDatabase()).sql("select current_setting('server_version_num') as version");
    if (version < 170_000) it.skip();
    const primary = await startCluster({ autovacuum: "off" });
    onTestFinished(primary.stop);
    const p = await createPipeline({ server: primary.url });
    await p.sql("create table t (id int primary key, v text); insert into t select generate_series(1, 50), 'a'");
    await p.sql("select pg_create_physical_replication_slot('standby')");
    const standby = await startStandby(primary, { primary_slot_name: "standby", hot_standby_feedback: "on" });
    onTestFinished(standby.stop);
    const url = `${standby.url}/${p.name}`;
    const onStandby = (await connect(url)).sql;
    p.mirror("t", {}, { source: { lock_timeout: "1s" } });
    const replayed = async () => {
      const [{ lsn }] = await p.sql("select pg_current_wal_flush_lsn() as lsn");
      await until(async () => (await onStandby("select pg_last_wal_replay_lsn() >= $1 as ok", [lsn]))[0].ok);
    };
    await until(async () => {
      await p.sql("checkpoint");
      await p.sync();
      await replayed();
      await onStandby("select pg_sync_replication_slots()");
      return (await onStandby("select from pg_replication_slots where synced and not temporary")).length > 0;
    });

    // The standby's copy of the slot stays behind from here on.
    const setStandbys = async (names) => {
      await p.sql(`alter system set synchronized_standby_slots = '${names}'`);
      await p.sql("select pg_reload_conf()");
      await until(async () => (await p.sql("show synchronized_standby_slots"))[0].synchronized_standby_slots === names);
    };
    await setStandbys("standby");
    await p.step("t", "update t set v = 'synced' where id = 1");
    await p.sql("update t set v = 'pending' where id = 2");
    await replayed();
    await onStandby("select pg_promote()");

    await p.sql("update t set v = 'lost' where id = 3");
    expect((await p.failure()).message).toContain("the standby of the slot standby is down or behind");
    const decoder = { options: PLUGIN === "pgoutput" ? pgoutput([], p.slot).options : [], filter: "data is null" };
    expect(
      await withConnection(p.url, {}, (it) => hasChanges(Object.assign(it, { lockTimeoutMs: 50 }), p.slot, decoder)),
    ).toBe(true);
    await setStandbys("");
    cpSync(p.lake, `${p.lake}-early`, { recursive: true });
    await p.sync();

    await onStandby("update t set v = 'new' where id = 4");
    const rows = asLines((await onStandby("table t")).map(Object.values));
    p.mirror("t", {}, { source: { url }, lake: `${p.lake}-early` });
    expect((await p.sync({ adopt: true })).t).toMatchObject({ reason: null, fetched: 2, updated: 2 });
    expect((await verify(p.config)).ok).toBe(true);
    expect((await p.sync()).t).toMatchObject({ reason: null, fetched: 0 });
    p.mirror("t", {}, { source: { url } });
    const { t } = await p.sync({ adopt: true });
    expect(t).toMatchObject({ reason: expect.stringContaining("began before the last sync"), updated: 2 });
    expect(asLines(await p.rows("t"))).toEqual(rows);
  },
);
