import { expect, onTestFinished, test, vi } from "vitest";
import { createProgress } from "../../src/cli/kit/progress.js";
import { renderPlan } from "../../src/cli/render/plan.js";
import { groupRemarks } from "../../src/cli/render/summary.js";
import { renderSync } from "../../src/cli/render/sync.js";
import { plan } from "../../src/commands/plan/plan.js";
import { sync } from "../../src/commands/sync.js";
import { startHeartbeat } from "../../src/pipeline/notices.js";
import { recordingLogger } from "../health/support.js";
import { createPipeline } from "../support/pipeline.js";

test("with many tables, plan and sync print totals and the exceptions", async () => {
  const p = await createPipeline();
  const tables = Array.from({ length: 22 }, (_, n) => `create table t${n} (id int ${n < 3 ? "" : "primary key"})`);
  await p.sql(`${tables.join(";")}; create schema other; create table other.forgotten (id int)`);
  p.configure({ broken: { query: "select nothing" } }, { schemas: ["public"], source: { plugin: "test_decoding" } });
  const report = await plan(p.config);
  const summary = renderPlan(report);
  expect(summary).toMatch("23 tables: 22 to load, 1 failing.");
  expect(summary).toMatch(
    /^broken: fails.*^t0: reconciles if .* no key.*Likewise 2 other tables: t1, t2\..*other.forgotten/ms,
  );
  expect(summary).not.toMatch("t21");
  expect(renderPlan(report, { only: ["t21"] })).toMatch(/^t21\n {2}next sync/m);
  expect(renderPlan(report, { verbose: true }).match(/next sync {2}/g)).toHaveLength(22);

  p.configure({}, { schemas: ["public"], source: { plugin: "test_decoding" } });
  await p.sync();
  const idle = await sync(p.config);
  expect(renderSync(idle)).toMatch(/^22 tables, with nothing to do\.\n.*$/);
  expect(renderSync(idle, { verbose: true })).toMatch("t21");
  await p.sql("insert into t0 values (1); update t0 set id = 2; insert into t9 values (1), (2)");
  const lines = renderSync(await sync(p.config)).split("\n");
  expect(lines.map((line) => line.split(" ")[0]).slice(0, 4)).toEqual(["table", "t9", "t0", "t0:"]);
  expect(lines.at(-2)).toBe("22 tables: 2 synced, 20 with nothing to do. Rows: 3 inserted, 0 updated, 0 deleted.");
});

test("remarks that differ only in their table's name are said once", () => {
  const remarks = ["x", "y"].map((table) => ({ table, lines: [`table ${table}: /lake/${table} is not s.${table}`] }));
  expect(groupRemarks(remarks)).toEqual(["x: table x: /lake/x is not s.x", "  Likewise 1 other table: y."]);
});

test("a long run logs its progress where there is no terminal, and a short one does not", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const logger = recordingLogger();
  const onProgress = createProgress({ logJson: true }, logger);
  const synced = {};
  const pipeline = {
    config: { tables: [{ name: "a" }, { name: "b" }] },
    state: { table: (name) => synced[name] },
    runtime: { logger },
  };
  const stop = startHeartbeat(pipeline);
  synced.a = { lastSuccess: "now" };
  for (let second = 0; second <= 6; second++) {
    onProgress({ task: "b", unit: "rows", done: 100 * second });
    expect(logger.notes).toHaveLength(second < 5 ? 0 : 2);
    vi.advanceTimersByTime(1000);
  }
  stop();
  vi.advanceTimersByTime(60_000);
  expect(logger.notes).toEqual(["Still syncing after 5 s: 1 of 2 tables done.", "b: 500 rows, 100 rows/s"]);
});

test("--log-json hides passwords too", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key)");
  p.configure({ "password=hunter2": { table: "t", retain: "1m" } });
  const { stderr } = await p.run("sync", "--log-json", "--verbose");
  expect([stderr.includes("password=***"), stderr.includes("hunter2")]).toEqual([true, false]);
});
