/**
 * Random queries with no follow rules, under random batches and crashes. A history is one query and the batches that it
 * goes through. CHAOS_RUNS sets how many histories, and CHAOS_SEED which.
 */
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { LinkIndex } from "../src/capture/link-index.js";
import { syncAndCrash } from "./support/crash.js";
import { holders } from "./support/markers.js";
import { createPipeline } from "./support/pipeline.js";
import { change, contents, query, SCHEMA } from "./support/random-queries.js";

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
  queries: fc.tuple(query(1), query(2), query(2), query(3)),
  contents,
  batches: fc.array(batch, { minLength: 4, maxLength: 4 }),
});

test(`after each sync the lake equals a random query, in ${HISTORIES} histories of seed ${SEED}`, {
  timeout: 60_000 + HISTORIES * 20_000,
}, async () => {
  const p = await createPipeline();
  await p.sql(`set synchronous_commit = off; ${SCHEMA}`);
  const syncs = { incremental: 0, reconcile: 0 };
  const digests = vi.spyOn(LinkIndex.prototype, "areUnchanged");
  onTestFinished(() => digests.mockRestore());

  const property = fc.asyncProperty(histories, async ({ queries, contents, batches }) => {
    await p.sql(contents.join(";"));
    p.configure(Object.fromEntries(queries.map((query, at) => [`q${at}`, { query, key: ["k", "j"] }])));
    await p.sync();
    for (const { changes, crash } of batches) {
      await p.sql(changes.join(";"));
      if (crash) await syncAndCrash(p, crash.atWrite).then(() => p.sql(crash.next));
      const reports = await p.sync();
      expect(await holders(p.lake), queries.join("\n")).toEqual([]);
      for (const [at, query] of queries.entries()) {
        const { strategy, reason, inserted, updated, deleted } = reports[`q${at}`];
        await p.expectEqual(`q${at}`, query);
        // A lookup that Postgres refuses would be hidden by the reconcile that follows it.
        if (!crash && strategy !== "incremental") expect(reason, query).toMatch(/cannot be traced (?!.*does not know)/);
        if (!crash && inserted + updated + deleted > 0) syncs[strategy]++;
      }
    }
  });
  const numRuns = Math.ceil(HISTORIES / SIDE_BY_SIDE);
  await fc.assert(property, { numRuns, seed: SEED, endOnFailure: true, unbiased: true });

  // Reconciling every time would pass too, and prove nothing.
  if (HISTORIES >= 16) expect(syncs.incremental / (syncs.incremental + syncs.reconcile)).toBeGreaterThan(0.3);
  const verdicts = digests.mock.settledResults.flatMap(({ type, value }) => (type === "fulfilled" && value) || []);
  const updates = { skipped: verdicts.filter(Boolean).length, followed: verdicts.filter((it) => !it).length };
  if (HISTORIES >= 16) expect(Math.min(updates.skipped, updates.followed)).toBeGreaterThan(HISTORIES);
  if (process.env.CHAOS_RUNS) console.log(syncs, updates);
});
