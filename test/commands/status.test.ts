import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { status } from "../../src/commands/status.js";
import { sync } from "../../src/commands/sync.js";
import { renderMetrics } from "../../src/health/export/prometheus.js";
import { Pipeline } from "../../src/pipeline/pipeline.js";
import { kinds, NOISE, startWebhook } from "../health/support.js";
import { hasPostgresPrograms, startCluster } from "../support/cluster.js";
import { createDatabase, runCommand } from "../support/fixtures.js";
import { createPipeline, loadedTable } from "../support/pipeline.js";

test("it reports the slot, other slots and each table, while a run holds the lock", async () => {
  const p = await loadedTable();
  await p.sql(`select pg_create_logical_replication_slot('${p.slot}_other', 'test_decoding')`);
  await p.sql("insert into t values (4, 'd')");
  const report = await Pipeline.inspect(p.config, { lock: true }, () => status(p.config));
  const [{ size }] = (await p.table("t")).files;
  expect(report).toMatchObject({
    source: { error: null },
    slot: { name: p.slot, state: "ok", limit_bytes: 2 ** 30, wal_status: "reserved", safe_bytes: null },
    tables: [{ name: "t", rows: 3, files: 1, size_bytes: size, version: 0, freshness: null }],
    alerts: [],
  });
  expect(report.slot.pending_bytes).toBeGreaterThan(0);
  expect(report.slot.retained_bytes).toBeGreaterThanOrEqual(report.slot.pending_bytes);
  expect(report.other_slots).toContainEqual(expect.objectContaining({ name: `${p.slot}_other`, active: false }));
  expect(report.other_slots.map(({ name }) => name)).not.toContain(p.slot);
});

test("before the first sync there is no alert, and no lake is made", async () => {
  const p = await createPipeline();
  p.mirror("t");
  expect(await status(p.config)).toMatchObject({
    slot: { state: "none" },
    tables: [{ last_success: null }],
    alerts: [],
  });
  await expect(sync(p.config)).rejects.toMatchObject({ exitCode: 2 });
  expect(kinds(await status(p.config))).toEqual(["failed_run"]);
  expect(existsSync(p.lake)).toBe(false);
});

test("a dropped slot, a removed table and another database each raise their alert", async () => {
  const p = await loadedTable();
  await p.sql("select pg_drop_replication_slot($1)", [p.slot]);
  rmSync(join(p.lake, "t"), { recursive: true });
  expect(kinds(await status(p.config))).toEqual(["missing_slot", "unreadable_table"]);
  await p.sync();
  expect(kinds(await status(p.config))).toEqual([]);
  p.mirror("t", {}, { source: { url: (await createDatabase()).url } });
  expect(await status(p.config)).toMatchObject({
    source: { error: { code: "NOT_OURS" } },
    alerts: [{ kind: "source_unavailable" }],
  });
});

test.skipIf(!hasPostgresPrograms)("a lost slot and a stopped server are told, and so is their end", async () => {
  const cluster = await startCluster({ max_slot_wal_keep_size: "16MB" });
  onTestFinished(cluster.stop);
  const hook = await startWebhook();
  const p = await loadedTable({}, { server: cluster.url });
  p.mirror("t", {}, { alerts: { webhook: hook.url } });
  expect((await status(p.config)).slot.safe_bytes).toBeGreaterThan(0);
  for (let turn = 0; turn < 3; turn++) await p.sql("update t set v = v || 'x'; select pg_switch_wal()");
  await p.sql("checkpoint");
  expect(await status(p.config)).toMatchObject({ slot: { state: "lost" }, alerts: [{ kind: "lost_slot" }] });
  expect(hook.take()).toEqual(["firing lost_slot"]);

  await cluster.halt();
  expect(await status(p.config)).toMatchObject({
    source: { error: { code: "CONNECTION_FAILED" } },
    slot: { state: "unknown", retained_bytes: null },
    tables: [{ rows: 3, files: 1 }],
  });
  expect(hook.take()).toEqual(["firing source_unavailable"]);

  await cluster.start();
  expect((await sync(p.config)).slot).toMatchObject({ created: true, was_lost: true });
  expect(hook.take()).toEqual(["resolved source_unavailable"]);
  await sync(p.config);
  expect(hook.take()).toEqual(["resolved lost_slot"]);
});

test("the command exits 3 on an alert, in every format", async () => {
  const p = await loadedTable();
  const mistyped = await runCommand("pg2delta", ["status", "--source", p.url, "--lake", join(p.folder, "typo")]);
  expect(mistyped).toMatchObject({ code: 2, stderr: expect.stringContaining("no tables or files") });
  expect(await p.run("status")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/\nt +- +ok +3 +1 .*No alerts/s),
  });

  p.mirror("t", {}, { alerts: { retained_wal: "1MB" } });
  await p.sql(NOISE);
  const { code, stdout, stderr } = await p.run("status", "--prometheus", "--html", "site/status.html");
  expect(code).toBe(3);
  expect(stderr).toContain("above the limit of 1 MB");
  expect(stdout).toContain(`pg2delta_alerts{pipeline="${p.slot}",kind="retained_wal"} 1\n`);
  expect(stdout).toContain(`pg2delta_table_rows{pipeline="${p.slot}",table="t"} 3\n`);
  for (const line of stdout.trimEnd().split("\n")) expect(line).toMatch(/^(# (HELP|TYPE) .+|\w+\{.+\} [\d.]+)$/);
  expect(readFileSync(join(p.folder, "site/status.html"), "utf8")).toContain("1 alert");
});

test("a label stays one label, and an unknown figure has no sample", () => {
  const samples = [
    [{ table: 'a"} 1\nb\\' }, 2],
    [{ table: "unknown" }, null],
  ];
  expect(
    renderMetrics("p", [{ name: "x", help: "X.", samples }])
      .split("\n")
      .slice(2),
  ).toEqual(['pg2delta_x{pipeline="p",table="a\\"} 1\\nb\\\\"} 2', ""]);
});
