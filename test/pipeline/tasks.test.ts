import { expect, test } from "vitest";
import { Pg2DeltaError } from "../../src/errors.js";
import { confirmation } from "../../src/pipeline/confirm.js";
import { until } from "../support/fixtures.js";
import { createPipeline, onStorage } from "../support/pipeline.js";

/** Tables a, b and c, of one row each. */
async function threeTables(source = {}) {
  const p = await createPipeline();
  const names = ["a", "b", "c"];
  for (const name of names) await p.sql(`create table ${name} (id int primary key); insert into ${name} values (1)`);
  const configure = (more) =>
    p.configure(Object.fromEntries(names.map((name) => [name, { table: name }])), { source: more });
  configure(source);
  return Object.assign(p, { names, use: configure });
}

/** Storage that runs `hold` when a task first writes a file of `table`, which is after it has read its rows. */
function holding(p, table, hold) {
  let held: Promise<unknown> | undefined;
  return onStorage(p, async (method, path, proceed) => {
    if (method === "write" && path.startsWith(`${table}/`)) {
      held ??= hold();
      await held;
    }
    return proceed();
  });
}

test("a table's state is saved as soon as it commits, so a later failure does not repeat it", async () => {
  const p = await threeTables({ connections: 2 });
  const interrupt = new AbortController();
  const storage = await holding(p, "b", async () => interrupt.abort());
  expect(await p.failure({ storage, signal: interrupt.signal })).toMatchObject({ code: "ABORTED" });
  const { a, c } = await p.sync();
  expect(a).toMatchObject({ strategy: "incremental", fetched: 0 });
  expect(c).toMatchObject({ strategy: "initial", inserted: 1 });
});

test("while one table is written, neither a finished table nor a waiting one is locked", async () => {
  const p = await threeTables({ connections: 2 });
  let locked: unknown;
  const storage = await holding(p, "b", async () => {
    locked = await p.sql(`select relation::regclass::text from pg_locks
      where relation in ('a'::regclass, 'c'::regclass) and database = (select oid from pg_database where datname = current_database())`);
  });
  await p.sync({ storage });
  expect(locked).toEqual([]);
});

test.each(["truncate c; insert into c values (2)", "alter table c alter id type bigint"])(
  "a table that is rewritten between the snapshot and its lock starts again, and is never seen empty: %s",
  async (ddl) => {
    const p = await threeTables({ connections: 2 });
    const { c } = await p.sync({ storage: await holding(p, "a", () => p.sql(ddl)) });
    expect(c).toMatchObject({ strategy: "initial", inserted: 1, version: 0 });
    await p.expectEqual("c");
  },
);

test("a table is not read from a schema that takes its schema's name for a while after the snapshot", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table a as select 1 as id; create schema live; create schema next;
    create table live.c as select 1 as id; create table next.c as select 2 as id;
    create function held(id int) returns int immutable language plpgsql
      as 'begin perform pg_advisory_xact_lock_shared(7); return id; end'`);
  const c = { query: "select held(id) as id from live.c", depends_on: [] };
  p.configure({ a: { table: "a" }, c }, { source: { connections: 2 } });
  const swap = "alter schema live rename to x; alter schema next rename to live; alter schema x rename to next";
  await p.sql("select pg_advisory_lock(7)");
  const running = p.sync({ storage: await holding(p, "a", () => p.sql(swap)) });
  const waiting = "select from pg_locks where locktype = 'advisory' and objid = 7 and not granted";
  await until(async () => (await p.sql(waiting)).length > 0);
  await p.sql(`${swap}; commit; select pg_advisory_unlock(7)`);
  await running;
  await p.expectEqual("c", "table live.c");
});

test("tasks run side by side, under one snapshot", async () => {
  const p = await threeTables();
  const storage = await holding(p, "a", async () => {
    await p.sql("insert into a values (2); insert into b values (2); insert into c values (2)");
    await until(() => p.table("c").catch(() => false));
  });
  await p.sync({ storage });
  for (const name of p.names) expect(await p.rows(name)).toEqual([[1]]);
});

test("a role that may open only two connections is enough", async () => {
  const p = await threeTables();
  await p.sql(
    `create role ${p.name} login replication connection limit 2; grant create on database ${p.name} to ${p.name}`,
  );
  for (const name of p.names) await p.sql(`alter table ${name} owner to ${p.name}`);
  p.use({ url: p.url.replace(/\/\/[^@]*@/, `//${p.name}@`) });
  await p.sync();
  await p.sql(
    "set synchronous_commit = off; insert into a values (2); insert into b values (2); insert into c values (2)",
  );
  await p.sync();
  for (const name of p.names) await p.expectEqual(name);
});

test("compaction and vacuum come after the slot is confirmed", async () => {
  const p = await threeTables();
  p.mirror("a", { retain: "1ms" });
  await p.sync();
  const before = await p.confirmed();
  await p.sql("update a set id = 2");
  let atVacuum: bigint | undefined;
  const storage = await onStorage(p, async (method, path, proceed) => {
    if (method !== "delete" || !path.endsWith(".parquet")) return proceed();
    atVacuum = await p.confirmed();
    throw new Pg2DeltaError("STORAGE_ERROR", "refused");
  });
  await p.sync({ storage });
  expect(atVacuum).toBeGreaterThan(before);
  expect(p.warnings.join()).toContain("maintenance failed");
});

test.each([
  ["all succeeded", {}, 300n, []],
  ["it waits for a failing table", { failing: { lsn: "0/C8" } }, 200n, []],
  ["not for one that it has passed", { failing: { lsn: "0/32" } }, 300n, []],
  ["not over the limit", { failing: { lsn: "0/C8" }, retainedLimit: 5 }, 300n, ["t"]],
  ["but always for one that is only waiting", { failing: { lsn: "0/C8" }, resting: true, retainedLimit: 5 }, 200n, []],
  ["not across a restart", { failing: { lsn: "0/C8", serverStartedAt: "earlier" } }, 300n, ["t"]],
  ["it stays if none succeeded", { failing: { lsn: "0/C8" }, anyAdvanced: false }, undefined, []],
])("the position to confirm: %s", (_, { failing, resting, ...facts }, position, owed) => {
  const decided = confirmation({
    slot: { confirmed: 100n, retainedBytes: 10 },
    confirmable: 300n,
    anyAdvanced: true,
    serverStartedAt: "now",
    retainedLimit: 1000,
    waiting: failing ? [{ name: "t", failing: !resting, cursor: { serverStartedAt: "now", ...failing } }] : [],
    ...facts,
  });
  expect([decided.position, decided.owed.map(({ name }) => name)]).toEqual([position, owed]);
});
