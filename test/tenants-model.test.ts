/**
 * Tenants come, go and migrate at random, and after each step both unions must equal the tenants' tables. CHAOS_RUNS
 * sets how many histories, and CHAOS_SEED which.
 */
import fc from "fast-check";
import { expect, test } from "vitest";
import { verify } from "../src/commands/verify/verify.js";
import { syncAndCrash } from "./support/crash.js";
import { createPipeline } from "./support/pipeline.js";

const RUNS = Math.ceil(Number(process.env.CHAOS_RUNS || 4) / 4);
const SEED = Number(process.env.CHAOS_SEED || 1);
/** The last is outside the pattern. */
const SCHEMAS = ["t_a", "t_b", "t_c", "t_d", "parked"];
/** This tenant never changes, so a sync that fetches as many rows as it has read more than it should. */
const QUIET_ROWS = 200;

const create = (s, rows = 4) => `
  create schema ${s}; create type ${s}.mood as enum ('ok', 'bad');
  create table ${s}.t (id int primary key, m ${s}.mood, v text) partition by hash (id);
  create table ${s}.t0 partition of ${s}.t for values with (modulus 2, remainder 0);
  create table ${s}.t1 partition of ${s}.t for values with (modulus 2, remainder 1);
  create table ${s}.log (n int); alter table ${s}.log replica identity full;
  insert into ${s}.t select g, 'ok' from generate_series(1, ${rows}) as g;
  insert into ${s}.log select g % 2 from generate_series(1, ${rows}) as g`;

/** One that does not fit the schemas as they are then fails, and changes nothing. */
const WRITES = [
  (s, _, n) => `insert into ${s}.t (id) values (${n})`,
  (s, _, n) => `update ${s}.t set v = v || '${n}', m = 'bad' where id <= ${n}`,
  (s, _, n) => `update ${s}.t set id = id + 10 where id = ${n}`,
  (s, _, n) => `delete from ${s}.t where id = ${n}`,
  (s, _, n) => `insert into ${s}.log values (${n}), (${n})`,
  (s, _, n) => `delete from ${s}.log where n = ${n % 2}`,
];
const MIGRATIONS = [
  (s) => create(s),
  (s) => `drop schema ${s} cascade`,
  (s) => `drop schema if exists ${s} cascade; ${create(s, 2)}`,
  (s, other) => `alter schema ${s} rename to ${other}`,
  (s, other) =>
    `alter schema ${s} rename to tmp; alter schema ${other} rename to ${s}; alter schema tmp rename to ${other}`,
  (s) => `alter schema ${s} rename to tmp; delete from tmp.t where id < 3; alter schema tmp rename to ${s}`,
  (s) => `truncate ${s}.t, ${s}.log`,
  (s) => `truncate ${s}.t1`,
  (s) => `drop table ${s}.t0`,
  (s) => `drop table ${s}.log`,
  (s) => `alter table ${s}.t add extra int`,
  (s, _, n) => `alter table ${s}.t add extra int default ${n}`,
  (s) => `alter table ${s}.t drop v`,
  (s) => `alter table ${s}.t drop extra`,
  (s) => `alter table ${s}.t rename v to w`,
  (s, _, n) => `alter type ${s}.mood rename value 'ok' to 'ok${n}'`,
];
const schema = fc.constantFrom(...SCHEMAS);
const statement = (kinds) =>
  fc.tuple(fc.constantFrom(...kinds), schema, schema, fc.nat(6)).map(([sql, ...values]) => sql(...values));
const step = fc.record({
  statements: fc.array(fc.oneof(statement(WRITES), statement(MIGRATIONS)), { minLength: 4, maxLength: 8 }),
  crashAt: fc.option(fc.nat(12), { nil: undefined, freq: 2 }),
});

async function expectUnion(p, name) {
  const tables = await p.sql(
    `select table_schema as schema, array_agg(column_name::text) as columns from information_schema.columns
     where table_name = $1 and table_schema like 't\\_%' group by 1`,
    [name],
  );
  const columns = (await p.table(name)).schema.fields.slice(1, -2).map((field) => field.name);
  expect(columns.toSorted()).toEqual([...new Set(tables.flatMap((table) => table.columns))].sort());
  const selects = tables.map(({ schema, columns: has }) => {
    const values = columns.map((column) => (has.includes(column) ? `${column}::text` : "null"));
    return `select '${schema}', ${values} from ${schema}.${name}`;
  });
  await p.expectEqual(name, selects.join(" union all "));
}

test("a union equals its tenants' tables, and a tenant costs only its own rows", {
  timeout: RUNS * 120_000,
}, async () => {
  const p = await createPipeline();
  p.configure({}, { schemas: { "t_*": { union: "tenant" } } });
  await p.sql(
    `set client_min_messages = warning; ${create("t_quiet", QUIET_ROWS)}; ${create("t_a")}; ${create("t_b")}`,
  );
  await p.sync();
  for (const [number, { statements, crashAt }] of fc.sample(step, { seed: SEED, numRuns: 12 * RUNS }).entries()) {
    for (const sql of statements) await p.sql(sql).catch((error) => expect(error.code).toMatch(/^(42|3F|23|22)/));
    const label = `step ${number} of seed ${SEED}`;
    const crashes = number % 3 === 2 && crashAt !== undefined;
    if (crashes) await syncAndCrash(p, crashAt);
    else
      expect(
        (await verify(p.config)).tables.map(({ status }) => status),
        label,
      ).not.toContain("different");
    for (const [name, { strategy, reason, fetched }] of Object.entries(await p.sync())) {
      await expectUnion(p, name);
      if (strategy === "incremental") expect(fetched, label).toBeLessThan(QUIET_ROWS);
      else if (!crashes) expect(reason, label).toMatch("no tenant has the column");
    }
  }
});
