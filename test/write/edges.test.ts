import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { verify } from "../../src/commands/verify/verify.js";
import { serverClock } from "../support/clock.js";
import { createPipeline } from "../support/pipeline.js";
import { INTERVAL, turnByTurn } from "../support/turns.js";

const ZONE = "America/New_York";
const HOURS = `
  create table t (id int primary key, at timestamptz, local timestamp, day date);
  insert into t select g, at, at, at from generate_series(0, 2400) as g,
      lateral (select timestamptz '2024-02-01Z' + g * interval '1 hour' as at) as _;
  insert into t values (-1, null, null, null), (-2, 'infinity', 'infinity', 'infinity');
  create index on t (at); create index on t (local); create index on t (day)`;

test("a moving filter costs the rows that crossed an edge, whichever way its limits go", async () => {
  const clock = serverClock("2024-03-09 23:30-05");
  const p = await createPipeline();
  await p.sql(
    `set timezone = '${ZONE}'; ${HOURS}; create table log as select id, at, local from t union all select id, at, local from t; analyze`,
  );
  const filters = {
    month: "at > now() - interval '1 month' and /* é */ now() >= at",
    local: "not (local not between now() - interval '2 days' and pg_catalog.now()) or id = 7",
    today: "day = current_date",
  };
  const daily = "select day, count(*) from t where at >= now() - interval '36 hours' and at < now() group by day";
  const source = { time_zone: ZONE };
  p.configure(
    {
      ...Object.fromEntries(
        Object.entries(filters).map(([name, where]) => [name, { table: "t", columns: ["id"], where }]),
      ),
      daily: { query: daily, key: "day" },
      log: { table: "log", where: filters.local },
    },
    { source },
  );
  await p.sync();
  const at = async (now: string) => {
    clock.now = now;
    const reports = await p.sync();
    const stopped = (sql: string) => clock.stop(sql.replace("pg_catalog.", ""));
    for (const [name, where] of Object.entries(filters))
      await p.expectEqual(name, stopped(`select id from t where ${where}`));
    await p.expectEqual("daily", stopped(daily));
    const logged = await p.sql(stopped(`select id from log where ${filters.local} order by id`));
    expect((await p.rows("log")).map(([id]) => id).sort((a, b) => a - b)).toEqual(logged.map(({ id }) => id));
    for (const report of Object.values(reports)) expect(report, report.name).toMatchObject({ strategy: "incremental" });
    return reports;
  };

  // Local time skips an hour.
  const spring = await at("2024-03-10 03:30-04");
  expect(spring.month).toMatchObject({ inserted: 3, deleted: 4, fetched: 3 });
  expect(spring.month.source_rows).toBeLessThan(40);
  const later = await at("2024-03-10 04:30-04");
  expect(later.today).toMatchObject({ fetched: 0, source_rows: 0 });

  // With no key, a new row is either appended or found at an edge, and never both.
  await p.sql(
    "insert into log select 9000 + g, null, timestamp '2024-03-10 06:30' - g * interval '1 hour' from generate_series(0, 60) as g",
  );
  await at("2024-03-10 05:30-04");

  await at("2024-03-30 23:30-04");
  // A month before 30 and 31 March is 29 February, so this limit goes back.
  expect((await at("2024-03-31 00:30-04")).month).toMatchObject({ inserted: 24, deleted: 0 });

  await p.sql("update t set at = '2020-01-01' where id between 800 and 802; insert into t values (9000, '2024-03-15')");
  clock.now = "2024-03-29 12:00-04";
  expect((await verify(p.config, { tables: ["month", "log"] })).ok).toBe(true);
  await p.sync();
  await at("2024-03-28 12:00-04");
});

test("any other use of the clock reconciles", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, at timestamptz); create view v as select * from t where at < now()");
  const tables = {
    aged: { table: "t", where: "now() - at < interval '1 day'" },
    literal: { table: "t", where: "at < now() and at > 'yesterday'" },
    shown: { table: "t", where: "at < now()", computed: { age: "now() - at" } },
    nested: { table: "t", where: "id in (select id from t where at < now())" },
    viewed: { query: "select * from v where at < now()", key: "id" },
    limited: { query: "select * from t where at < now() order by at limit 5", key: "id" },
    counted: { query: "select count(*) as n from t where at < now()", key: "n" },
  };
  p.configure({
    ...tables,
    moving: { query: "select id as where from t where(t.at<current_timestamp(0));", key: "where" },
  });
  const always = (await plan(p.config)).tables.filter(({ effect }) => effect.reconciles_always.length > 0);
  expect(always.map(({ name }) => name)).toEqual(Object.keys(tables));
});

test("a watch moves the clock with each round and each change, and not for others' commits", async () => {
  const clock = serverClock("2024-01-01Z");
  const p = await createPipeline();
  await p.sql(`create table t (id int primary key, day date); create table other (id int);
    insert into t select g, date '2024-01-01' + g from generate_series(0, 5) as g`);
  p.mirror("t", { where: "day <= current_date" }, { source: { time_zone: "UTC" } });
  const watch = await turnByTurn(p);
  await watch.settle();
  const rowsAt = async (now: string, statement: string) => {
    clock.now = now;
    await p.sql(statement);
    await watch.turn();
    expect(watch.pipeline.isDue).toBe(false);
    return (await p.rows("t")).length;
  };
  expect(await rowsAt("2024-01-02Z", "insert into other values (1)")).toBe(1);
  expect(await rowsAt("2024-01-03Z", "insert into t values (9, '2024-01-03')")).toBe(4);
  watch.advance(INTERVAL);
  expect(await rowsAt("2024-01-04Z", "select")).toBe(5);

  // With no index, each move scans the table, so then a change is merged at the old clock.
  await p.sql("insert into t select g, '2030-01-01' from generate_series(100, 10200) as g");
  await p.sync();
  expect(await rowsAt("2024-01-05Z", "delete from t where id = 0")).toBe(5);
  expect(await rowsAt("2024-01-06Z", "delete from t where id = 1")).toBe(4);
  watch.advance(INTERVAL);
  expect(await rowsAt("2024-01-06Z", "select")).toBe(5);
});
