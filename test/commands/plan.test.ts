import { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { renderPlan } from "../../src/cli/render/plan.js";
import { plan } from "../../src/commands/plan/plan.js";
import { freePort } from "../support/cluster.js";
import { createPipeline, loadedJoin, loadedTable } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";
import { PLUGINS } from "../support/sweeps.js";

const failed = (report) => report.checks.filter(({ status }) => status === "failed").map(({ name }) => name);

/** Plans, then syncs, and holds the plan to what the sync did. */
async function foretold(p) {
  const { tables, exit_code } = await plan(p.config);
  const done = await p.sync();
  expect(exit_code).toBe(0);
  for (const { name, strategy, reason } of tables) expect(done[name]).toMatchObject({ strategy, reason });
  return tables[0];
}

describe.each(PLUGINS)("plan with %s", (plugin) => {
  const source = { plugin };

  it("makes no slot, publication or folder, and later moves nothing", async () => {
    const p = await createPipeline();
    await p.sql("create table t (id int primary key, v text)");
    p.mirror("t", {}, { source });
    const [table] = (await plan(p.config)).tables;
    expect(table).toMatchObject({ strategy: "initial", effect: { upkeep: "incremental", reconciles_always: [] } });
    expect([await p.confirmed(), existsSync(p.lake)]).toEqual([undefined, false]);
    expect(await p.sql("select from pg_publication")).toEqual([]);

    await p.sync();
    await p.sql("insert into t values (1, 'a'), (2, 'b')");
    const files = () =>
      readdirSync(p.lake, { recursive: true }).map((path) => [path, statSync(join(p.lake, path)).mtimeMs]);
    const before = [files(), await p.confirmed()];
    expect((await plan(p.config)).tables[0]).toMatchObject({ strategy: "incremental", pending_changes: 2 });
    expect([files(), await p.confirmed()]).toEqual(before);
  });

  it("foretells the strategy and the reason of each sync", async () => {
    const p = await createPipeline();
    await p.sql("create table t (id int primary key, v text); create table u (id int primary key)");
    p.mirror("t", {}, { source });
    expect((await foretold(p)).strategy).toBe("initial");
    for (const [statement, strategy] of [
      ["insert into t values (1, 'a')", "incremental"],
      ["truncate t", "reconcile"],
      ["insert into t select g from generate_series(1, 10001) as g", "reconcile"],
      [`select pg_drop_replication_slot('${p.slot}')`, "reconcile"],
    ]) {
      await p.sql(statement);
      expect((await foretold(p)).strategy).toBe(strategy);
    }
    await p.sql("alter table t add w date, drop v, alter id type bigint");
    expect((await foretold(p)).effect.column_changes).toEqual([
      "id goes from integer to long",
      "w is added",
      "v is dropped",
    ]);
    p.configure({ t: { table: "t" }, u: { table: "u" } }, { source: { ...source, key_columns_only: true } });
    await foretold(p);
  });
});

describe("plan", () => {
  it("never calls incremental what is not, and gives the SQL that would make it so", async () => {
    const p = await createPipeline();
    await p.sql(`
      create table keyed (id int primary key, "Unit Price" numeric(9, 2), at date);
      create table child (id int primary key, keyed_id int);
      create table keyless (v int);
      create unlogged table scratch (id int primary key)`);
    const joined = "select k.id, count(c.id) as n from keyed as k left join child as c on c.keyed_id = k.id group by 1";
    const tables = {
      keyed: { table: "keyed" },
      keyless: { table: "keyless" },
      scratch: { table: "scratch" },
      clock: { table: "keyed", where: "age(at) < '1 year'" },
      full: { table: "keyed", mode: "full" },
      recent: { table: "keyed", mode: "window", watermark: "at", lookback: "2 months" },
      counts: { query: joined, key: "id", link_index: false },
      top: { query: "select id from keyed order by id limit 5", key: "id", follow: { keyed: "id", child: "id" } },
    };
    p.configure(tables, { source: { plugin: "test_decoding" } });
    const report = await plan(p.config);
    const { keyed, scratch, counts, top, recent, keyless } = Object.fromEntries(
      report.tables.map((it) => [it.name, it.effect]),
    );
    expect(report.tables.map(({ effect }) => effect.upkeep).join(" ")).toBe(
      "incremental mixed reconcile reconcile reconcile window mixed incremental",
    );
    expect(keyed.columns[1]).toEqual({
      name: "Unit Price",
      lake_name: "Unit_Price",
      postgres_type: "numeric(9,2)",
      delta_type: "decimal(9,2)",
    });
    expect(keyless.reconciles_if[0].reason).toMatch("has no key");
    expect(recent.writes).toMatch("2 months before");
    expect([top.risks, top.warnings]).toEqual([
      [expect.stringMatching("LIMIT")],
      [expect.stringMatching("child"), expect.stringMatching("a change reaches other rows too")],
    ]);
    expect(renderPlan(report)).toMatch(
      /risk +the follow rule for public.keyed .* a LIMIT.*\n +warning +follow names child/,
    );

    await p.sql(`${counts.reconciles_if[0].remedy}; ${scratch.reconciles_always[0].remedy}`);
    const after = (await plan(p.config)).tables;
    expect([after[2].effect.upkeep, after[6].effect.upkeep]).toEqual(["incremental", "incremental"]);
  });

  it("knows that pgoutput does not send a generated key", async () => {
    const p = await createPipeline();
    await p.sql("create table t (n int, id int generated always as (2 * n) stored primary key)");
    for (const [plugin, upkeep] of Object.entries({ test_decoding: "incremental", pgoutput: "reconcile" })) {
      p.mirror("t", {}, { source: { plugin } });
      expect((await plan(p.config)).tables[0].effect.upkeep).toBe(upkeep);
    }
  });

  it("runs the lookups, which may find too many keys", async () => {
    const p = await loadedJoin();
    await p.sql("insert into orders select g, 1, '2020-01-01' from generate_series(100, 10200) as g");
    await p.sync();
    await p.sql("update customer set name = 'New' where id = 1");
    expect(await foretold(p)).toMatchObject({ strategy: "reconcile", pending_changes: 1 });
    p.configure({ sales: { query: "select id, (select max(name) from customer) from orders", key: "id" } });
    expect((await foretold(p)).effect.sources).toContainEqual({ table: "public.customer", followed_by: [] });
  });

  it("knows which tables a sync could not publish", async () => {
    const p = await createPipeline();
    await p.sql(
      "create table mine (id int primary key); create table theirs (id int primary key); create table bare (v int)",
    );
    const { url } = await createRole(
      p,
      `alter role $role replication; grant create on database ${p.name} to $role;
       grant select on theirs to $role; alter table mine owner to $role; alter table bare owner to $role`,
    );
    p.configure(
      { mine: { table: "mine" }, theirs: { table: "theirs" }, bare: { table: "bare", key: "v" } },
      { source: { url, plugin: "pgoutput" } },
    );
    const reasons = (await plan(p.config)).tables.map(({ effect }) => effect.reconciles_always[0]?.reason ?? null);
    expect(reasons).toEqual([
      null,
      expect.stringMatching("not in the publication"),
      expect.stringMatching("no replica identity"),
    ]);
    await p.sync();
    expect(Object.values(await p.sync()).map(({ reason }) => reason)).toEqual(reasons);
  });

  it("reports every failure at once, and exits as the sync does", async () => {
    const p = await createPipeline();
    await p.sql("create table t (id int primary key); create table secret (id int primary key)");
    const { url } = await createRole(p, "grant select on t to $role");
    p.configure(
      { t: { table: "t" }, secret: { table: "secret" }, gone: { table: "gone" } },
      { source: { url, plugin: "pgoutput" } },
    );
    const report = await plan(p.config);
    expect(failed(report)).toEqual(["replication", "publication"]);
    expect(report.tables.map(({ error }) => error?.code)).toEqual([undefined, "PERMISSION_DENIED", "QUERY_INVALID"]);
    expect(report.tables[0].strategy).toBeNull();
    const { code, stdout } = await p.run("plan");
    expect([code, (await p.failure()).exitCode]).toEqual([2, 2]);
    expect(stdout).toMatch(/failed +the role .* may not use replication slots[\s\S]*A sync would fail/);
  });

  it("checks the lake even when the server is down", async () => {
    const p = await createPipeline();
    p.mirror("t", {}, { source: { url: `postgresql://ann:hush@127.0.0.1:${await freePort()}/db` } });
    writeFileSync(p.lake, "");
    const report = await plan(p.config);
    expect([failed(report), report.exit_code]).toEqual([["server", "lake"], 1]);
    expect(JSON.stringify(report)).not.toMatch("hush");
  });

  it("refuses another source's table, unless told to adopt it", async () => {
    const [p, other] = [await createPipeline(), await loadedTable()];
    await p.sql("create table t (id bigint primary key, v text)");
    p.mirror("t", {}, { lake: other.lake });
    expect(await plan(p.config)).toMatchObject({ exit_code: 2, tables: [{ error: { code: "NOT_OURS" } }] });
    expect(await plan(p.config, { adopt: true })).toMatchObject({ exit_code: 0, tables: [{ strategy: "reconcile" }] });
  });
});

it("warns of a webhook that is no URL, without quoting it", async () => {
  const p = await loadedTable();
  const check = async (webhook) => {
    p.mirror("t", {}, { alerts: { webhook } });
    const { exit_code, checks } = await plan(p.config);
    expect(exit_code).toBe(0);
    expect(JSON.stringify(checks)).not.toContain("s3cret");
    return checks.find(({ name }) => name === "webhook")?.status;
  };
  expect(await check("hooks.invalid/s3cret")).toBe("warning");
  expect(await check("https://hooks.invalid/s3cret")).toBe("ok");
  expect(await check("")).toBeUndefined();
});

it("warns of a freshness column or a check that status or verify would trip on", async () => {
  const p = await loadedTable();
  const warnings = async (column, checks) => {
    p.mirror("t", { freshness: { every: "1 day", column }, checks });
    return (await plan(p.config)).tables[0].effect?.warnings;
  };
  expect(await warnings("_ingested_at", [{ not_null: "v" }, { row_count: true }])).toEqual([]);
  expect(await warnings("_ingested_at", [{ not_null: "V" }])).toEqual([expect.stringContaining("verify will fail")]);
  expect(await warnings("v", [{ unique: ["id", "w"] }, { sums: "w" }])).toEqual([
    expect.stringContaining("freshness.column v is not"),
    expect.stringContaining("a check names w,"),
  ]);
});
