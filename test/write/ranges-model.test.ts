/** Random histories during a first load by ranges. CHAOS_RUNS sets how many, and CHAOS_SEED which. */
import { rmSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stage } from "../../src/commands/stage.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { asLines, createPipeline, onStorage } from "../support/pipeline.js";

const RUNS = Number(process.env.CHAOS_RUNS || 5);
const SEED = Number(process.env.CHAOS_SEED || 1);
const PARTS = 4;
const ROWS = 80;

const SCHEMA = `
  set client_min_messages = warning; drop schema public cascade; create schema public;
  create table t (id int primary key, kind int, note text) partition by range (id);
  create table low partition of t for values from (minvalue) to (50);
  create table high partition of t for values from (50) to (200);
  create table spare (like t including all); insert into spare values (200, 0, 'spare');
  create table other (id int primary key);
  insert into t select 2 * g, g % 2, md5(g::text) from generate_series(0, ${ROWS - 1}) as g`;
const WRITES = [
  (a, b) => `update t set id = ${b} where id = ${a}`,
  (a, b) => `update t set id = -1 - id where id = ${a}; update t set id = ${a} where id = ${b}`,
  (a) => `update t set id = 159 - id where id % 16 = ${a % 16} and id between 0 and 159`,
  (a, b) => `update t set kind = ${b % 3}, note = 'n${b}' where id % 32 = ${a % 32}`,
  (a, b) => `insert into t values (${a}, ${b % 3}, 'new')`,
  (a) => `delete from t where id = ${a}`,
  (a) => `update t set note = 'n${a}' where id >= 200`,
];
const DDL = [
  "alter table t add extra int",
  "alter table t add filled int default 1",
  "alter table t drop column if exists extra",
  "alter table t attach partition spare for values from (200) to (300)",
  "alter table t detach partition spare",
  "grant select on t to public",
  "create index on t (kind)",
  "truncate low",
  "vacuum full high",
];

const key = fc.nat(159).map((n) => (n % 3 === 0 ? n : n & ~1));
const write = fc.record({
  sql: fc.tuple(fc.constantFrom(...WRITES), key, key).map(([sql, a, b]) => sql(a, b)),
  end: fc.constantFrom("commit", "commit", "commit", "stay open", "rollback"),
});
const event = fc.oneof(
  { weight: 10, arbitrary: write },
  { weight: 6, arbitrary: fc.record({ part: fc.nat(PARTS - 1) }) },
  { weight: 1, arbitrary: fc.record({ ddl: fc.constantFrom(...DDL) }) },
  { weight: 1, arbitrary: fc.record({ crashAfterRanges: fc.nat(2) }) },
);
const history = fc.record({
  settings: fc.record({ deletion_vectors: fc.boolean(), partition_by: fc.constantFrom("kind", undefined) }),
  events: fc.array(event, { minLength: 4, maxLength: 12, size: "max" }),
  /** One after each range that the last sync writes. */
  during: fc.array(write, { maxLength: PARTS }),
});

/** A statement that meets a key, a column or a partition that is or is not there just fails. */
function expectedClash(error) {
  if (!/^(23505|23514|42701|42804|42809|42P01)$/.test(error.code)) throw error;
}

test(`version 0 equals the table at one snapshot, in ${RUNS} histories of seed ${SEED}`, {
  timeout: 60_000 + RUNS * 20_000,
}, async () => {
  const p = await createPipeline();
  const writer = await p.session();
  await writer.sql("set synchronous_commit = off");
  let isOpen = false;
  const end = async (how) => {
    if (isOpen) await writer.sql(how);
    isOpen = false;
  };
  let [loads, resumed] = [0, 0];

  async function play(event) {
    if ("part" in event) expect((await stage(p.config, { part: event.part })).exit_code).toBe(0);
    else if ("ddl" in event) {
      await end("commit");
      await p.sql(event.ddl).catch(expectedClash);
    } else if ("crashAfterRanges" in event) await crash(event.crashAfterRanges);
    else {
      await writer.sql(isOpen ? "savepoint s" : "begin; savepoint s");
      isOpen = true;
      await writer.sql(event.sql).catch((error) => writer.sql("rollback to s").then(() => expectedClash(error)));
      if (event.end !== "stay open") await end(event.end);
    }
  }

  /** The other table succeeds, so the slot would move on if it did not wait for the load. */
  async function crash(ranges) {
    // A new publication member would wait for the open transaction.
    await end("commit");
    const storage = await onStorage(p, (method, path, proceed) => {
      const fails = method === "putIfAbsent" && (path.includes("/ranges/") ? ranges-- <= 0 : path.startsWith("t/"));
      return fails ? Promise.reject(new Pg2DeltaError("STORAGE_ERROR", "crash")) : proceed();
    });
    expect((await p.failure({ storage })).message).toContain("crash");
    await stage(p.config, { parts: PARTS });
  }

  const property = fc.asyncProperty(history, async ({ settings, events, during }) => {
    await end("rollback");
    await p.sql(SCHEMA);
    rmSync(p.lake, { recursive: true, force: true });
    const tables = { t: { table: "t", file_size: "1kB", ...settings }, other: { table: "other" } };
    p.configure(tables, { source: { lock_timeout: "500ms" } });
    expect((await stage(p.config, { parts: PARTS })).tables[0].ranges).toBe(PARTS);
    for (const event of events) await play(event);
    if (events.some((event) => "ddl" in event)) await end("commit");

    const pending = [...during];
    const storage = await onStorage(p, async (method, path, proceed) => {
      if (method === "putIfAbsent" && path.includes("/ranges/") && pending.length > 0) await play(pending.shift());
      return proceed();
    });
    const { t } = await p.sync({ storage });
    const expectEqual = async (version?) => {
      const { rows } = await p.client.query({ text: "table t", rowMode: "array" });
      expect(asLines(await p.rows("t", version))).toEqual(asLines(rows));
    };
    await expectEqual(0);
    loads++;
    if (t.fetched < t.inserted) resumed++;
    await end("commit");
    await p.sync();
    await expectEqual();
  });
  await fc.assert(property, { numRuns: RUNS, seed: SEED });

  // Reading everything again would pass too, and prove nothing.
  // A dozen histories of a fresh seed can fall short by chance.
  if (RUNS >= (SEED === 1 ? 5 : 50)) expect(resumed / loads).toBeGreaterThan(0.3);
});
