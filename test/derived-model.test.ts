/**
 * Random queries with no follow rules, under random batches and crashes. A history is one query and the batches that it
 * goes through. CHAOS_RUNS sets how many histories, and CHAOS_SEED which.
 */
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { LinkIndex } from "../src/capture/link-index.js";
import { rowsOf } from "../src/columnar/batch.js";
import { textAt } from "../src/columnar/values.js";
import { Merge } from "../src/delta/merge/merge.js";
import { Connection, withConnection } from "../src/postgres/connection.js";
import { COUNT_ROWS } from "../src/postgres/explain.js";
import { analyse } from "../src/query/analysis.js";
import { rowsWithKeys } from "../src/query/by-key.js";
import { QueryReader } from "../src/query/reader.js";
import { syncAndCrash } from "./support/crash.js";
import { holders } from "./support/markers.js";
import { createPipeline } from "./support/pipeline.js";
import { change, contents, model, SCHEMA, seemLarge } from "./support/random-queries.js";

const HISTORIES = Number(process.env.CHAOS_RUNS || 16);
const SEED = Number(process.env.CHAOS_SEED || 1);
/** Queries that share a pipeline and its batches, which spreads the cost of each sync. */
const SIDE_BY_SIDE = 4;

const batch = fc.record({
  changes: fc.array(change, { minLength: 1, maxLength: 4 }),
  /** A sync that dies at this write comes first, and then more changes. */
  crash: fc.oneof(
    { weight: 4, arbitrary: fc.constant(undefined) },
    { weight: 1, arbitrary: fc.record({ atWrite: fc.nat(24), next: change }) },
  ),
});
const histories = fc.record({
  queries: fc.tuple(model(1), model(2), model(2), model(3)),
  isLarge: fc.constantFrom(true, true, false),
  contents,
  batches: fc.array(batch, { minLength: 4, maxLength: 4 }),
});

/** One key at a time, since the slices of a sync's many keys hold most rows of such small tables. */
function compareSlices(p, config) {
  return withConnection(p.url, {}, async (connection) => {
    const analysis = await analyse(connection, config, "postgres");
    const reader = new QueryReader(connection, { config, analysis });
    const read = async (batches) => {
      const rows = [];
      for await (const batch of batches)
        for (let row = 0; row < rowsOf(batch); row++)
          rows.push(analysis.columns.map(({ type }, at) => textAt(type, batch[at], row)));
      return rows;
    };
    await connection.query(`begin; ${COUNT_ROWS}`);
    const whole = await read(reader.rows());
    const keys = [...whole.filter((_, at) => at % 3 === 0).slice(0, 3), ["5", "0"]].map((row) => row.slice(0, 2));
    for (const key of keys) {
      const expected = whole.filter(([k, j]) => k === key[0] && j === key[1]);
      expect(await read(rowsWithKeys(reader, { columns: analysis.key, values: [key] })), config.query).toEqual(
        expected,
      );
    }
  });
}

test(`after each sync the lake equals a random query, in ${HISTORIES} histories of seed ${SEED}`, {
  timeout: 60_000 + HISTORIES * 20_000,
}, async () => {
  const p = await createPipeline();
  await p.sql(`set synchronous_commit = off; ${SCHEMA}`);
  const syncs = { incremental: 0, reconcile: 0 };
  const digests = vi.spyOn(LinkIndex.prototype, "areUnchanged");
  const statements = vi.spyOn(Connection.prototype, "query");
  const fetches = vi.spyOn(QueryReader.prototype, "few");
  const parts = vi.spyOn(Merge.prototype, "deleteMatching");
  const shortcuts = { sliced: 0, partial: 0 };
  onTestFinished(() => vi.restoreAllMocks());

  const property = fc.asyncProperty(histories, async ({ queries, isLarge, contents, batches }) => {
    await p.sql([...contents, seemLarge(isLarge)].join(";"));
    p.configure(Object.fromEntries(queries.map((query, at) => [`q${at}`, { query, key: ["k", "j"] }])));
    await p.sync();
    for (const table of isLarge ? p.config.tables : []) await compareSlices(p, table);
    for (const [turn, { changes, crash }] of batches.entries()) {
      // The last batch undoes this part of the one before, which digests that lag behind would take for no change.
      const thereAndBack = turn < 2 ? [] : ["a", "b", "c", "d"].map((t) => `update ${t} set v = 9 - v where id = 3`);
      await p.sql([...changes, ...thereAndBack].join(";"));
      if (crash) await syncAndCrash(p, crash.atWrite).then(() => p.sql(crash.next));
      const reports = await p.sync();
      expect(await holders(p.lake), queries.join("\n")).toEqual([]);
      for (const [at, query] of queries.entries()) {
        const { strategy, reason, inserted, updated, deleted } = reports[`q${at}`];
        await p.expectEqual(`q${at}`, query);
        // A lookup that Postgres refuses would be hidden by the reconcile that follows it.
        if (!crash && strategy !== "incremental")
          expect(reason, query).toMatch(/cannot be traced (?!.*does not know)|different parts/);
        if (!crash && inserted + updated + deleted > 0) syncs[strategy]++;
      }
    }
    // So would a slice that it refuses, by the plain fetch.
    expect(
      statements.mock.calls.filter(([sql]) => sql.includes("rollback to slices")),
      queries.join("\n"),
    ).toEqual([]);
    shortcuts.sliced += fetches.mock.calls.filter(([, from]) => from?.includes('as "slice ')).length;
    shortcuts.partial += parts.mock.calls.length;
    for (const spy of [statements, fetches, parts]) spy.mockClear();
  });
  const numRuns = Math.ceil(HISTORIES / SIDE_BY_SIDE);
  await fc.assert(property, { numRuns, seed: SEED, endOnFailure: true, unbiased: true });

  // Reconciling every time would pass too, and prove nothing.
  if (HISTORIES >= 16) expect(syncs.incremental / (syncs.incremental + syncs.reconcile)).toBeGreaterThan(0.3);
  const verdicts = digests.mock.settledResults.flatMap(({ type, value }) => (type === "fulfilled" && value) || []);
  const updates = { skipped: verdicts.filter(Boolean).length, followed: verdicts.filter((it) => !it).length };
  const taken = { ...updates, ...shortcuts };
  if (HISTORIES >= 16) expect(Object.keys(taken).filter((name) => taken[name] === 0)).toEqual([]);
  if (process.env.CHAOS_RUNS) console.log(syncs, taken);
});
