/**
 * Random histories over a joined query. One pipeline takes turns throughout, on a clock of the test's own, and other
 * commands and writers act between them. CHAOS_RUNS sets how many histories, and CHAOS_SEED which.
 */

import { rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { erase } from "../src/commands/erase/erase.js";
import { plan } from "../src/commands/plan/plan.js";
import { ChangedColumns } from "../src/delta/merge/changed-columns.js";
import { KnownKeys } from "../src/delta/merge/known-keys.js";
import { serverClock } from "./support/clock.js";
import { crashAfter } from "./support/crash.js";
import { asLines, createPipeline, ORDERS_TABLE } from "./support/pipeline.js";
import { filesUnder } from "./support/ranges.js";
import { INTERVAL, turnByTurn } from "./support/turns.js";

const RUNS = Number(process.env.CHAOS_RUNS || 6);
const SEED = Number(process.env.CHAOS_SEED || 1);
const WRITERS = 2;

const QUERY = `
  select o.id as order_id, label(c.name) as name, o.note, o.year,
         (select s.state from status as s where s.order_id = o.id order by s.id desc limit 1) as state
  from open_orders as o join customer as c on c.id = o.customer_id`;
const RECENT = "day > current_date - 6 and day <= now()";
const dayOf = (n) => `date '2024-01-01' + ${n}`;
/** A quarter of the days, or with `late` all but the first of them. */
const bounds = (n, late = 0) => `for values from (${dayOf(4 * (n % 4) + late)}) to (${dayOf(4 * (n % 4) + 4)})`;
const visitsOf = (n) => `create table visits${n % 4} partition of visits (primary key (id)) ${bounds(n)}`;
const KEPT = "n is distinct from 2";
const label = (body) =>
  `create or replace function label(text) returns text immutable language sql as 'select ${body}'`;
const view = (condition) => `
  create or replace view open_orders as select id, customer_id, note, year from orders where ${condition}`;
const SCHEMA = `
  set client_min_messages = warning; drop schema public cascade; create schema public;
  create type state as enum ('new', 'paid');
  create table customer (id int primary key, name text);
  create table orders (id int primary key, customer_id int, year int, note text, serial serial constraint orders_serial unique);
  create table events (id int, kind int, note text, primary key (id, kind)) partition by list (kind);
  create table events0 partition of events for values in (0);
  create table visits (id int not null, day date not null, note text) partition by range (day);
  ${[0, 1, 2].map(visitsOf).join("; ")};
  create table other_visits partition of visits (primary key (id)) default;
  insert into visits select g, ${dayOf("g")}, 'n' from generate_series(0, 15) as g;
  create table log (n int, kind int, note text) partition by list (kind);
  create table log0 partition of log for values in (0, 1, 2);
  create table status (id serial primary key, order_id int, state state);
  alter table status replica identity full;
  insert into customer select g, 'c' || g from generate_series(0, 3) as g;
  insert into orders select g, g % 4, 2020 + g % 2, 'n' from generate_series(0, 11) as g;
  insert into status (order_id, state) select g, 'new' from generate_series(0, 7) as g;
  ${label("$1")}; ${view("true")}`;

/** A turn follows each, so that the watch knows the new file's keys; the last changes one column of two files. */
const BUSY_SPELL = [
  "insert into orders (id, year) values (-100, 2020), (100, 2020)",
  "update orders set note = note where id between 0 and 5",
  "update orders set note = note where id between 6 and 11",
  "update orders set note = 'busy' where id between 3 and 100",
];

const TEXTS = [
  "'a'",
  "null",
  "''",
  "e'it''s\\nCOMMIT'",
  "(select string_agg(md5(g::text), '') from generate_series(1, 200) as g)",
];
const WRITES = [
  (a, b, text) => `insert into orders values (${a}, ${b % 5}, 2020 + ${b % 3}, ${text})`,
  (a, _, text) => `update orders set note = ${text} where id = ${a}`,
  (a, b) => `update orders set id = ${b} where id = ${a}`,
  (a, b) => `update orders set year = nullif(2020 + ${b % 4}, 2023) where id % 8 = ${a % 8}`,
  (a, b) => `update orders set customer_id = ${b % 5} where id = ${a}`,
  (a) => `delete from orders where id = ${a}`,
  // Which of these keys are new to the lake decides whether it is searched for them.
  (a, b, text) => `delete from orders where id = ${a}; insert into orders values (${a}, 1, 2020 + ${b % 3}, ${text})`,
  (a, b) => `insert into orders values (${16 + a}, 1, 2020, null); update orders set id = ${b} where id = ${16 + a}`,
  (a, b) => `insert into orders values (${16 + a}, ${b % 5}, 2020 + ${b % 3}, null)`,
  (a, _, text) => `insert into customer values (${a % 5}, ${text}) on conflict (id) do update set name = excluded.name`,
  (a, b) => `update customer set id = ${b % 5} where id = ${a % 5}`,
  (a) => `delete from customer where id = ${a % 5}`,
  (a) => `insert into status (order_id, state) values (${a}, enum_last(null::state))`,
  (a, b) => `update status set order_id = ${b} where order_id = ${a}`,
  (a) => `delete from status where order_id = ${a}`,
  (a, b, text) => `insert into events values (${a}, ${b % 4}, ${text})`,
  (a, b, text) => `insert into log select ${a % 3}, ${b % 4}, ${text} from generate_series(0, ${a % 2})`,
  (a, b, text) => `insert into log values (${a % 3}, ${b % 3}, ${text})`,
  (a, b) => `insert into log values (${a}, 0); insert into orders values (${b})`,
  (a, b) => (a % 2 ? `delete from log where n = ${b}` : `update log set kind = ${b % 4} where n = 1`),
  (a, b) => `update events set kind = ${b % 4} where id % 4 = ${a % 4}`,
  (a, b, text) => `insert into visits values (${a}, ${dayOf(b)}, ${text})`,
  (a, b) => `update visits set day = ${dayOf(b)} where id = ${a}`,
  (a) => `delete from visits where id = ${a}`,
];
const move = (n) => `update orders set id = ${n} where id = (select min(id) from orders)`;
const SWAP =
  "alter table orders rename id to x; alter table orders rename customer_id to id; alter table orders rename x to customer_id";
const DDL = [
  (n) => label(`$1 || ${n}`),
  (n) => view(`id % 5 <> ${n % 5}`),
  (n) => `alter type state rename value 'new' to 'new${n}'`,
  (n) => `alter table orders add extra${n} int default ${n}`,
  (n) => `alter table orders replica identity ${n % 2 ? "full" : "default"}`,
  (n) => `alter table status alter order_id type int using order_id + ${n % 2}`,
  () => "alter table orders drop column if exists extra1",
  (n) => `alter table orders add plain${n} text`,
  (n) => `${n % 2 ? "grant" : "revoke"} select on all tables in schema public ${n % 2 ? "to" : "from"} public`,
  () => "grant usage on schema public to public",
  (n) => `alter table orders alter id set default ${n}, add check (id >= -${n}), set (fillfactor = ${50 + n})`,
  // Each of these hides a change behind DDL that is undone at once.
  (n) =>
    `alter table orders replica identity using index orders_serial; ${move(n)}; alter table orders replica identity default`,
  (n) => `${SWAP}; delete from orders where customer_id = ${n}; ${SWAP}`,
  (n) =>
    `alter schema public rename to away; delete from away.orders where id = ${n}; alter schema away rename to public`,
  (n) => `create table events${n % 4} partition of events for values in (${n % 4})`,
  (
    n,
  ) => `create table if not exists events${n % 4} (like events including all); insert into events${n % 4} values (${n}, ${n % 4}, 'early');
          alter table events attach partition events${n % 4} for values in (${n % 4})`,
  (n) => `alter table events detach partition events${n % 4}`,
  () => `create table if not exists log3 (like log); insert into log3 (n, kind) values (1, 3);
         alter table log attach partition log3 for values in (3)`,
  (n) => (n % 2 ? "alter table log detach partition log3" : "truncate log0"),
  (n) => `alter table log add more${n} int; insert into log (kind, more${n}) values (0, ${n})`,
  (n) => `alter table log0 replica identity ${n % 2 ? "full" : "default"}`,
  () => "truncate status",
  () => "vacuum full customer",
  () => "vacuum analyze orders",
];

const PARTITION_DDL = [
  visitsOf,
  (n) => `drop table visits${n % 4}`,
  (n) => `truncate visits${n % 4}; insert into visits values (${n}, ${dayOf(4 * (n % 4))}, 'again')`,
  (
    n,
  ) => `alter table visits detach partition visits${n % 4}; delete from visits${n % 4} where day = ${dayOf(4 * (n % 4))};
          update visits${n % 4} set note = 'away'; alter table visits attach partition visits${n % 4} ${bounds(n, n >> 3)}`,
  () => "drop table other_visits",
  () => "create table other_visits partition of visits (primary key (id)) default",
];

const small = fc.nat(15);
const writer = fc.nat(WRITERS - 1);
const write = fc.record({
  kind: fc.constant("write"),
  writer,
  sql: fc
    .tuple(fc.constantFrom(...WRITES), small, small, fc.constantFrom(...TEXTS))
    .map(([sql, ...all]) => sql(...all)),
  end: fc.constantFrom("commit", "commit", "commit", "stay open", "stay open", "rollback"),
});
const ddl = fc.record({
  kind: fc.constant("ddl"),
  sql: fc.tuple(fc.constantFrom(...DDL), small).map(([sql, n]) => sql(n)),
});
const TABLES = ["sales", "orders", "events", "visits", "log"];
const table = fc.constantFrom(...TABLES);
const of = (kind, fields = {}) => fc.record({ kind: fc.constant(kind), ...fields });
const event = fc.oneof(
  { weight: 20, arbitrary: write },
  { weight: 4, arbitrary: ddl },
  {
    weight: 3,
    arbitrary: of("ddl", { sql: fc.tuple(fc.constantFrom(...PARTITION_DDL), small).map(([sql, n]) => sql(n)) }),
  },
  // The server's clock moves to another day, in either direction.
  { weight: 3, arbitrary: of("tick", { day: small }) },
  { weight: 8, arbitrary: of("turn") },
  // The table's next merge lasts, as a job, until the round ends or another command needs the lock.
  { weight: 3, arbitrary: of("slow", { table }) },
  { weight: 2, arbitrary: of("crash", { atWrite: fc.nat(8) }) },
  { weight: 1, arbitrary: of("lose backlog") },
  { weight: 1, arbitrary: of("full", { table }) },
  { weight: 1, arbitrary: of("erase", { key: small }) },
  { weight: 1, arbitrary: of("tamper", { key: small }) },
);
/** Some events, then the pipeline or a `sync` catches up, while more writes may commit. */
const round = fc.record({
  before: fc.array(event, { minLength: 1, maxLength: 10, size: "max" }),
  during: fc.array(write, { maxLength: 2 }),
  by: fc.constantFrom("watch", "sync"),
});
const history = fc.record({
  settings: fc.record({ deletion_vectors: fc.boolean(), partition_by: fc.constantFrom("year", undefined) }),
  // With next to no budget, a table rests after each commit that replaces a file.
  budget: fc.constantFrom("1B", "1B", "off"),
  patienceMs: fc.constantFrom(0, 0, 60_000),
  rounds: fc.array(round, { minLength: 1, maxLength: 5, size: "max" }),
});

/** A writer that meets another's lock or key just loses that statement. */
function expectedClash(error) {
  if (!/^(55P03|23505|42701|22023|42710|23514|23502|42P07|42P01|42809)$/.test(error.code)) throw error;
}

test(`after each round the lake equals the query, in ${RUNS} histories of seed ${SEED}`, {
  timeout: 60_000 + RUNS * 20_000,
}, async () => {
  const p = await createPipeline();
  const clock = serverClock("2024-01-09 12:00Z");
  const writers = await Promise.all(Array.from({ length: WRITERS }, p.session));
  for (const { sql } of writers) await sql("set lock_timeout = 1; set synchronous_commit = off");
  const open = new Set();
  const end = async (number, how) => open.delete(number) && (await writers[number].sql(how));
  const endAll = async (how) => {
    for (const number of [...open]) await end(number, how);
  };
  const strategies = [];
  const seen = { jobs: 0, backlogs: 0, appends: 0 };
  const knownKeys = vi.spyOn(KnownKeys.prototype, "get");
  const changedColumns = vi.spyOn(ChangedColumns.prototype, "among");
  onTestFinished(() => {
    knownKeys.mockRestore();
    changedColumns.mockRestore();
  });
  let watch: Awaited<ReturnType<typeof turnByTurn>>;
  let crash: ReturnType<typeof crashAfter> | undefined;
  let onProgress = () => {};

  const around = (method, path, proceed) => (crash ? crash.around(method, path, proceed) : proceed());

  /** Only an injected fault, or DDL, may fail a table, and neither outlasts a round. */
  function expectSound(reports) {
    for (const { error } of reports) if (error) expect(error.message).toMatch(/crash|during the run|gave way/);
    seen.appends += reports.filter(
      (it) => it.name === "log" && it.strategy === "incremental" && it.inserted > 0,
    ).length;
    return reports;
  }

  async function turn() {
    expectSound(Object.values(await watch.turn()));
    seen.jobs += Number(watch.pipeline.isBusy);
    seen.backlogs += Number(filesUnder(p.lake, `_pg2delta/${p.slot}/backlog`).length > 0);
  }

  /** Other commands wait for the jobs, as DDL would for a job that is held up with its locks. */
  const freeLocks = async () => expectSound(await watch.settle());

  const EVENTS = {
    turn,
    tick({ day }) {
      clock.now = `2024-01-${1 + day} 12:00Z`;
    },
    async write({ writer, sql: statement, end: how }) {
      const { sql } = writers[writer];
      await sql(open.has(writer) ? "savepoint s" : "begin; savepoint s");
      open.add(writer);
      await sql(statement).catch((error) => sql("rollback to s").then(() => expectedClash(error)));
      if (how !== "stay open") await end(writer, how);
    },
    async ddl({ sql }) {
      await endAll("commit");
      await p.sql(sql).catch(expectedClash);
    },
    async slow({ table }) {
      if (watch.patienceMs === 0) watch.hold(table);
      await turn();
    },
    async crash({ atWrite }) {
      const warned = p.warnings.length;
      crash = crashAfter(atWrite);
      const told = await watch.turn().then(JSON.stringify, ({ message }) => message);
      const hadJobs = watch.pipeline.isBusy;
      watch.release();
      await watch.pipeline.disconnect();
      // A job that it struck is told of only by a later turn.
      if (!hadJobs) crash.expectToldIn(told + p.warnings.slice(warned));
      crash = undefined;
    },
    "lose backlog": () => rmSync(join(p.lake, `_pg2delta/${p.slot}/backlog`), { recursive: true, force: true }),
    async full({ table }) {
      await freeLocks();
      expect((await p.sync({ full: true, tables: [table] }))[table].reason).toBe("--full was given");
    },
    async erase({ key }) {
      await endAll("commit");
      await freeLocks();
      await p.sql(`delete from orders where id = ${key}`);
      await erase(p.config, { table: "orders", key: String(key) });
    },
    async tamper({ key }) {
      await freeLocks();
      await (await p.table("sales")).merge({ delete: [{ order_id: key }] });
    },
  };

  async function catchUp({ during, by }) {
    await freeLocks();
    const queries = {
      sales: QUERY,
      orders: "select * from orders",
      events: "select * from events",
      visits: clock.stop(`select id, day::text, note from visits where ${RECENT}`),
      log: `select * from log where ${KEPT}`,
    };
    const expected = {};
    for (const [name, text] of Object.entries(queries)) {
      expected[name] = asLines((await p.client.query({ text, rowMode: "array" })).rows);
    }
    const decisions = (tables) => tables.map(({ name, strategy, reason }) => ({ name, strategy, reason }));
    const planned = by === "sync" && decisions((await plan(p.config)).tables);
    // Progress is first told inside the snapshot, so none of these writes may show. A later turn would show them.
    let racing: Promise<void> | undefined;
    const race = () => {
      racing ??= during.reduce((last, event) => last.then(() => EVENTS.write(event)), Promise.resolve());
    };
    onProgress = watch.patienceMs > 0 ? race : () => {};
    if (by === "watch") watch.advance(INTERVAL);
    const reports = by === "sync" ? Object.values(await p.sync({ onProgress: race })) : await watch.settle();
    if (by === "watch" && watch.patienceMs === 0) {
      // A job that outlived its snapshot, and then met a doubt, is tried again after a short pause.
      watch.advance(1000);
      reports.push(...(await watch.settle()));
    }
    onProgress = () => {};
    await racing;
    if (planned) expect(decisions(reports)).toEqual(planned);
    for (const name of TABLES) expect(asLines(await p.rows(name)), name).toEqual(expected[name]);
    const sales = reports.find(({ name, fetched, deleted }) => name === "sales" && fetched + deleted > 0);
    if (sales) strategies.push(sales.strategy);
  }

  const property = fc.asyncProperty(history, async ({ settings, budget, patienceMs, rounds }) => {
    await watch?.close();
    crash = undefined;
    EVENTS.tick({ day: 8 });
    await endAll("rollback");
    await p.sql(SCHEMA);
    rmSync(p.lake, { recursive: true, force: true });
    const sales = { ...ORDERS_TABLE, query: QUERY, ...settings };
    const tables = {
      sales,
      orders: { table: "orders", ...settings },
      events: { table: "events" },
      visits: { table: "visits", where: RECENT },
      log: { table: "log", where: KEPT },
    };
    p.configure(tables, { rewrite_budget: budget });
    const logger = { debug() {}, info() {}, warn: (line) => p.warnings.push(line) };
    watch = await turnByTurn(p, { patienceMs, around, logger, onProgress: () => onProgress() });
    await freeLocks();
    for (const { before, ...rest } of rounds) {
      for (const event of before) await EVENTS[event.kind](event);
      await catchUp(rest);
    }
    await endAll("commit");
    await catchUp({ during: [], by: "watch" });
    for (const statement of BUSY_SPELL) await p.sql(statement).catch(expectedClash).then(turn).then(freeLocks);
    await catchUp({ during: [], by: "watch" });
  });
  await fc.assert(property, { numRuns: RUNS, seed: SEED });

  // Reconciling every time would pass too, and prove nothing. A few histories are too few to tell.
  const incremental = strategies.filter((strategy) => strategy === "incremental").length;
  // A dozen histories of a fresh seed can fall short by chance.
  if (RUNS < (SEED === 1 ? 5 : 50)) return;
  expect(incremental / strategies.length).toBeGreaterThan(0.3);
  expect(Math.min(seen.jobs, seen.backlogs, seen.appends)).toBeGreaterThan(0);
  expect(knownKeys.mock.results.some(({ value }) => value)).toBe(true);
  const calls = changedColumns.mock.calls.map(([, rows], call) => [
    rows,
    changedColumns.mock.settledResults[call].value,
  ]);
  // Files lack only the partition column, so any other that is left out was not decoded.
  expect(calls.some(([rows, decoded]) => decoded?.length < rows.length - 1)).toBe(true);
});
