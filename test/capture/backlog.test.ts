import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { erase } from "../../src/commands/erase/erase.js";
import { plan } from "../../src/commands/plan/plan.js";
import { verify } from "../../src/commands/verify/verify.js";
import { parseLsn } from "../../src/postgres/lsn.js";
import { tempFolder } from "../support/fixtures.js";
import { holders, MARKER } from "../support/markers.js";
import { createPipeline } from "../support/pipeline.js";
import { filesUnder } from "../support/ranges.js";
import { turnByTurn } from "../support/turns.js";

/** `t` has spent its rewrite budget, and rests. `write` commits a statement, and tells whether a turn then confirms it. */
async function resting(settings = {}) {
  const p = await createPipeline();
  await p.sql("create table t (id text primary key, v int); insert into t select g, 0 from generate_series(1, 9) as g");
  p.mirror("t", settings, { rewrite_budget: "1B" });
  const watch = await turnByTurn(p);
  await watch.turn();
  await p.sql("update t set v = 1 where id = '9'");
  expect((await watch.turn()).t.updated).toBe(1);
  const folder = `_pg2delta/${p.slot}/backlog`;
  async function write(statement) {
    await p.sql(statement);
    const [{ lsn }] = await p.sql("select pg_current_wal_lsn() as lsn");
    expect(await watch.turn()).toEqual({});
    return (await p.confirmed()) >= parseLsn(lsn);
  }
  return { p, watch, write, files: () => filesUnder(p.lake, folder).map((name) => join(p.lake, folder, name)) };
}

test("the slot moves on without a resting table, and any command finds its keys", async () => {
  const { p, write, files } = await resting();
  for (const statement of [
    "update t set v = 2 where id = '1'",
    "delete from t where id = '2'",
    "insert into t values ('2', 3)",
  ])
    expect(await write(statement)).toBe(true);
  expect(files()).toHaveLength(1);
  await p.sql("delete from t where id = '3'");

  expect((await plan(p.config)).tables).toMatchObject([{ strategy: "incremental", pending_changes: 4 }]);
  expect((await verify(p.config)).tables).toMatchObject([{ status: "pending", judged: true, pending: { count: 3 } }]);
  expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", fetched: 2, updated: 2, deleted: 1 });
  expect(files()).toEqual([]);
});

test("a key that its backlog holds is not taken for a new one", async () => {
  const { p, write } = await resting();
  await write("delete from t where id = '1'");
  expect(await p.step("t", "insert into t values ('1', 5)")).toMatchObject({
    strategy: "incremental",
    updated: 1,
    inserted: 0,
  });
});

test.each([
  ["deleted", (file) => rmSync(file)],
  ["altered", (file) => writeFileSync(file, readFileSync(file, "utf8").replace('"1"', '"2"'))],
])("a backlog that is %s is a gap", async (_, harm) => {
  const { p, write, files } = await resting();
  await write("update t set v = 2 where id = '1'");
  harm(files()[0]);
  expect(await p.step("t", "select")).toMatchObject({ reason: expect.stringContaining("backlog"), updated: 1 });
});

test("so is an older state, which does not know the backlog", async () => {
  const { p, write } = await resting();
  const path = join(p.lake, `_pg2delta/${p.slot}/state.json`);
  const older = readFileSync(path);
  await write("update t set v = 2 where id = '1'");
  writeFileSync(path, older);
  expect(await p.step("t", "select")).toMatchObject({ reason: expect.stringContaining("slot is ahead"), updated: 1 });
});

test("after DDL the slot waits, and the rest ends", async () => {
  const { p, watch, write } = await resting();
  await write("update t set v = 2 where id = '1'");
  expect(await write("alter table t add w int; delete from t where id = '2'")).toBe(false);
  expect(await watch.settle()).toMatchObject([{ strategy: "incremental", updated: 1, deleted: 1 }]);
  await p.expectEqual("t");
});

test("values that the lake leaves out cannot be read in a backlog, nor on another machine", async () => {
  const { p, write } = await resting({ where: "v >= 0" });
  await write(`insert into t values ('${MARKER}', -1), ('shown', 1)`);
  expect(await holders(p.lake)).toEqual([]);
  expect((await plan(p.config)).tables).toMatchObject([{ strategy: "incremental" }]);

  vi.stubEnv("XDG_STATE_HOME", tempFolder());
  onTestFinished(vi.unstubAllEnvs);
  const report = await p.step("t", "select", "select * from t where v >= 0");
  expect(report).toMatchObject({ reason: expect.stringContaining("another machine"), inserted: 1 });
});

test("where no secret can be kept, the slot waits and the rest goes on", async () => {
  const { p, watch, write, files } = await resting({ where: "v >= 0" });
  vi.stubEnv("XDG_STATE_HOME", join(p.folder, "pg2delta.yaml"));
  onTestFinished(vi.unstubAllEnvs);
  expect(await write("delete from t where id = '1'")).toBe(false);
  expect([watch.pipeline.isDue, files()]).toEqual([false, []]);
  expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", deleted: 1 });
});

test("erase reaches a backlog, even that of a table which fails", async () => {
  const { p, watch, write } = await resting();
  await write(`insert into t values ('${MARKER}', 1)`);
  await write(`delete from t where id = '${MARKER}'`);
  expect(await holders(p.lake)).toHaveLength(1);
  await watch.close();
  p.configure({ t: { table: "t", where: "1 / (v - v) = 0" }, copy: { table: "t" } });
  await erase(p.config, { table: "copy", key: MARKER });
  expect(await holders(p.lake)).toEqual([]);
});
