/**
 * Random histories of one table, kept as `history` and as `deleted`, against a record of the states that each run saw.
 * CHAOS_RUNS sets how many, and CHAOS_SEED which.
 */
import { rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { verify } from "../src/commands/verify/verify.js";
import { changesAt } from "./support/change-feed.js";
import { syncAndCrash } from "./support/crash.js";
import { allRows } from "./support/kept.js";
import { createPipeline } from "./support/pipeline.js";

const RUNS = Number(process.env.CHAOS_RUNS || 2);
const SEED = Number(process.env.CHAOS_SEED || 1);
const KEEPS = ["history", "deleted"];

/** What a table must hold. Columns go by their numbers in the source, and times by the run. */
class Record {
  versions = [];
  names = new Map();

  constructor(readonly keep) {}

  see({ columns, rows }, run) {
    const known = [...columns.keys()].filter((number) => this.names.has(number));
    for (const [number, name] of columns) this.names.set(number, name);
    const open = new Map(this.versions.filter(({ to }) => !to).map((version) => [version.values[1], version]));
    // Only a deleted row holds a column that has been dropped.
    for (const { values } of this.keep === "deleted" ? open.values() : []) {
      for (const number of Object.keys(values)) if (!columns.has(Number(number))) delete values[number];
    }
    for (const values of rows) {
      const version = open.get(values[1]);
      if (version && (this.keep === "deleted" || known.every((it) => (version.values[it] ?? null) === values[it]))) {
        Object.assign(version.values, values);
        open.delete(values[1]);
        continue;
      }
      if (this.keep === "deleted") this.versions = this.versions.filter((it) => it.values[1] !== values[1]);
      this.versions.push({ values: { ...values }, from: this.keep === "history" ? run : undefined });
    }
    for (const version of open.values()) version.to = run;
  }

  lines() {
    const line = ({ values, from, to }) => [
      from,
      to,
      ...[...this.names.keys()].map((number) => values[number] ?? null),
    ];
    return this.versions.map((version) => JSON.stringify(line(version))).sort();
  }
}

/** Each takes two small numbers, a column other than `id` and `part`, and a name that was never used. */
const CHANGES = [
  [4, (a, b) => `insert into t (id, part) values (${a}, ${b % 3}) on conflict do nothing`],
  [4, (a, b, column) => column && `update t set ${column} = nullif(${b % 4}, 0) where id % 4 = ${a % 4}`],
  [3, (a, b) => `update t set part = nullif(${b % 3}, 0) where id = ${a}`],
  [2, (a, b) => `update t set id = ${b} where id = ${a} and not exists (select from t where id = ${b})`],
  [3, (a) => `delete from t where id = ${a}`],
  [
    1,
    (a) =>
      `create temp table was as select * from t where id <> ${a}; truncate t; insert into t table was; drop table was`,
  ],
  [1, (a, _, __, name) => `alter table t add ${name} int ${a % 2 ? `default ${a}` : ""}`],
  [1, (_, __, column, name) => column && `alter table t rename ${column} to ${name}`],
  [1, (_, __, column) => column && `alter table t drop ${column}`],
  [1, (a) => `alter table t alter ${a % 2 ? "id" : "part"} type ${a % 4 < 2 ? "bigint" : "int"}`],
];

const small = fc.nat(7);
const change = fc.tuple(
  fc.oneof(...CHANGES.map(([weight, sql]) => ({ weight, arbitrary: fc.constant(sql) }))),
  small,
  small,
);
const settings = fc.record({ deletion_vectors: fc.boolean(), partition_by: fc.constantFrom("part", undefined) });
const round = fc.record({
  changes: fc.array(change, { minLength: 1, maxLength: 4 }),
  mishap: fc.constantFrom("", "", "", "", "full", "lost slot", "lost state", "crash", "crash", "optimize", "settings"),
  atWrite: fc.nat(16),
  settings,
});
const history = fc.record({ settings, rounds: fc.array(round, { minLength: 4, maxLength: 10, size: "max" }) });

test(`the lake holds each state that a run saw, in ${RUNS} histories of seed ${SEED}`, {
  timeout: 60_000 + RUNS * 30_000,
}, async () => {
  const p = await createPipeline();
  const configure = (own) =>
    p.configure(Object.fromEntries(KEEPS.map((keep) => [keep, { table: "t", keep, change_feed: true, ...own }])));

  async function readSource() {
    const { fields, rows } = await p.client.query({ text: "table t", rowMode: "array" });
    const values = (row) =>
      Object.fromEntries(fields.map(({ columnID }, at) => [columnID, row[at]?.toString() ?? null]));
    return { columns: new Map(fields.map(({ columnID, name }) => [columnID, name])), rows: rows.map(values) };
  }

  /** A reader that follows the change feed ends with the table's rows. */
  async function expectFeedReplays(keep) {
    const { storage, version } = await p.table(keep);
    const line = (row) => [row.id, row.part, row._valid_from, row._valid_to, row._deleted_at].join();
    const rows = [];
    for (let at = 0; at <= version; at++) {
      const changes = await changesAt(storage, at);
      const adds = ({ _change_type }) => /insert|postimage/.test(_change_type);
      for (const old of changes.filter((it) => !adds(it))) {
        expect(rows).toContain(line(old));
        rows.splice(rows.indexOf(line(old)), 1);
      }
      rows.push(...changes.filter(adds).map(line));
    }
    expect(rows.sort()).toEqual((await allRows(p, keep)).map(line).sort());
  }

  const property = fc.asyncProperty(history, async ({ settings, rounds }) => {
    await p.sql(`set client_min_messages = warning; drop table if exists t;
      create table t (id int primary key, part int, a int, b int);
      insert into t select g, g % 3, g, 0 from generate_series(0, 5) as g`);
    rmSync(p.lake, { recursive: true, force: true });
    configure(settings);
    const records = KEEPS.map((keep) => new Record(keep));
    const starts = [];
    const runAt = (time) => (time ? starts.findLastIndex((start) => start <= Date.parse(time)) + 1 : undefined);
    let names = 0;

    async function run({ full, crashAt } = {}) {
      const crashes = crashAt !== undefined;
      const source = await readSource();
      const versionOf = async (keep) => crashes && (await p.table(keep)).version;
      const before = await Promise.all(KEEPS.map(versionOf));
      starts.push(Date.now());
      await (crashes ? syncAndCrash(p, crashAt) : p.sync({ full }));
      for (const [index, record] of records.entries()) {
        // A run that crashed has either committed all that it saw of a table, or nothing.
        if (!crashes || (await versionOf(record.keep)) > before[index]) record.see(source, starts.length);
        const line = (row) => [
          runAt(row._valid_from),
          runAt(row._valid_to ?? row._deleted_at),
          ...Array.from(record.names.values(), (name) => row[name]?.toString() ?? null),
        ];
        const lines = (await allRows(p, record.keep)).map((row) => JSON.stringify(line(row)));
        expect(lines.sort(), record.keep).toEqual(record.lines());
      }
    }

    await run();
    for (const { changes, mishap, atWrite, settings } of rounds) {
      for (const [sql, a, b] of changes) {
        const others = [...(await readSource()).columns.values()].slice(2);
        await p.sql(sql(a, b, others[b % others.length], `c${names++}`) ?? "select");
      }
      if (mishap === "lost slot") await p.sql("select pg_drop_replication_slot($1)", [p.slot]);
      if (mishap === "lost state") rmSync(join(p.lake, "_pg2delta"), { recursive: true, force: true });
      if (mishap === "settings") configure(settings);
      for (const keep of mishap === "optimize" ? KEEPS : []) await (await p.table(keep)).optimize();
      await run(mishap === "crash" ? { crashAt: atWrite } : { full: mishap === "full" });
    }
    await run();
    expect(await verify(p.config)).toMatchObject({ ok: true, tables: KEEPS.map(() => ({ status: "equal" })) });
    for (const keep of KEEPS) await expectFeedReplays(keep);
  });
  await fc.assert(property, { numRuns: RUNS, seed: SEED, endOnFailure: true });
});
