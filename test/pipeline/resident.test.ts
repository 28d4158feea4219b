/** What a watch keeps from one turn to the next. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { createPipeline } from "../support/pipeline.js";
import { INTERVAL, turnByTurn } from "../support/turns.js";

async function watched(rows, settings) {
  const p = await createPipeline();
  await p.sql(`create table t (id int primary key, n int); insert into t select generate_series(1, ${rows}), 0`);
  p.mirror("t", settings, { rewrite_budget: "off" });
  await p.sync();
  const opened = new Set();
  const around = (method, path, proceed) => {
    if (method === "read" && path.endsWith(".zstd.parquet")) opened.add(path);
    return proceed();
  };
  const watch = await turnByTurn(p, { around });
  /** Returns how many data files the turn opened. */
  const step = async (statement) => {
    await p.sql(statement);
    opened.clear();
    expect((await watch.turn()).t).toMatchObject({ strategy: "incremental", error: undefined });
    return opened.size;
  };
  return { p, watch, step };
}

test("files of updated rows, which span all keys, are opened only for the keys that they hold", async () => {
  const { p, step } = await watched(4000, { deletion_vectors: true });
  const update = (...ids) => step(`update t set n = n + 1 where id in (${ids})`);
  for (let id = 1; id <= 4; id++) await update(id, 4000 - id);
  await update(2000);
  expect(await update(2001)).toBe(1);
  expect(await update(2)).toBe(1);
  await p.expectEqual("t");
});

test.each([{ deletion_vectors: true }, { deletion_vectors: true, partition_by: "n" }, {}])(
  "what it knows of files' keys never hides a row (%o)",
  async (settings) => {
    const { p, step } = await watched(40, settings);
    const id = fc.integer({ min: 1, max: 60 });
    const change = fc.oneof(
      id.map((it) => `insert into t values (${it}, 0) on conflict (id) do update set n = (t.n + 1) % 3`),
      id.map((it) => `delete from t where id = ${it}`),
    );
    for (const changes of fc.sample(fc.array(change, { minLength: 2, maxLength: 5 }), { seed: 1, numRuns: 25 })) {
      await step(changes.join(";"));
      await p.expectEqual("t");
    }
  },
);

test("a busy watch keeps its connections, and closes the spare ones at each round", async () => {
  const p = await createPipeline();
  const names = ["a", "b", "c"];
  for (const name of names) await p.sql(`create table ${name} (id serial primary key)`);
  p.configure(Object.fromEntries(names.map((name) => [name, { table: name }])));
  const watch = await turnByTurn(p);
  const others = async () => {
    const sql = "select pid from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()";
    return (await p.sql(`${sql} and backend_type = 'client backend'`)).map(({ pid }) => pid);
  };
  await watch.settle();
  const seen = new Set();
  for (let turn = 0; turn < 6; turn++) {
    await expect.poll(async () => (await others()).length).toBeLessThanOrEqual(turn === 0 ? 2 : 4);
    await p.sql(names.map((name) => `insert into ${name} default values`).join(";"));
    await watch.turn();
    for (const pid of await others()) seen.add(pid);
  }
  expect([seen.size > 2, seen.size <= 4]).toEqual([true, true]);
  watch.advance(INTERVAL);
  await watch.turn();
  await expect.poll(async () => (await others()).length).toBe(2);
});
