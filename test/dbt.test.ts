import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { plan } from "../src/commands/plan/plan.js";
import { status } from "../src/commands/status.js";
import { verify } from "../src/commands/verify/verify.js";
import { defineConfig, loadConfig } from "../src/config/load.js";
import { warnOfModels } from "../src/tables/dbt.js";
import { tempFolder } from "./support/fixtures.js";
import { createPipeline } from "./support/pipeline.js";

const relation = (name, schema = "marts") => `"db"."${schema}"."${name}"`;

function model(name, code = "select 1 as id", { parents = [], macros = [], config = {}, ...rest } = {}) {
  return {
    unique_id: `model.app.${name}`,
    resource_type: "model",
    name,
    package_name: "app",
    fqn: ["app", name],
    database: "db",
    relation_name: relation(name),
    compiled_code: code,
    depends_on: { nodes: parents.map(({ unique_id }) => unique_id), macros },
    config: { materialized: "table", ...config },
    ...rest,
  };
}

function source(name, rest = {}) {
  const own = { unique_id: `source.app.raw.${name}`, resource_type: "source", source_name: "raw" };
  return model(name, null, { ...own, relation_name: relation(name, "public"), ...rest });
}

function dataTest(of, name, kwargs, { to = [], ...config } = {}) {
  const id = `${name}_${Object.values(kwargs)[0]}`;
  const own = { unique_id: `test.${of.name}.${id}`, resource_type: "test", attached_node: of.unique_id };
  return model(id, null, { ...own, parents: [...to, of], config, test_metadata: { name, kwargs } });
}

/** Returns its path. */
function writeManifest(folder, nodes, { metadata = {}, ...rest } = {}) {
  const manifest = {
    metadata: { dbt_schema_version: "https://schemas.getdbt.com/dbt/manifest/v12.json", ...metadata },
    nodes: Object.fromEntries(nodes.map((node) => [node.unique_id, node])),
    ...rest,
  };
  writeFileSync(join(folder, "manifest.json"), `\ufeff${JSON.stringify(manifest)}`);
  return join(folder, "manifest.json");
}

function configure(nodes, dbt, { folder = tempFolder(), manifest = {}, ...rest } = {}) {
  return defineConfig({ lake: "lake", dbt: { manifest: writeManifest(folder, nodes, manifest), ...dbt }, ...rest });
}

function failureOf(work) {
  try {
    work();
  } catch ({ code, message, remedy }) {
    return `${code}: ${message}. ${remedy}`;
  }
}

describe("selectors", () => {
  const raw = source("sales");
  const staged = model("stg_sales", undefined, { parents: [raw], fqn: ["app", "staging", "stg_sales"] });
  const sales = model("sales", undefined, { parents: [staged], tags: ["lake"], original_file_path: "m\\sales.sql" });
  const top = model("top", undefined, { parents: [sales], tags: ["lake", "daily"] });
  const versions = [1, 2].map((version) =>
    model("dim", undefined, { unique_id: `dim.v${version}`, version, latest_version: 2 }),
  );
  const twins = ["app", "other"].map((owner) =>
    model("twin", undefined, { unique_id: owner, package_name: owner, fqn: [owner, "deep", "twin"] }),
  );
  const nodes = [raw, staged, sales, top, ...versions, ...twins];
  const manifest = { disabled: { off: [model("off")] } };
  const names = (select, exclude) => configure(nodes, { select, exclude }, { manifest }).tables.map(({ name }) => name);

  test.each([
    ["tag:lake", "sales top"],
    ["tag:lake,tag:daily stg_*", "stg_sales top"],
    ["+top", "sales stg_sales top"],
    ["1+top", "sales top"],
    ["source:raw.sales+2", "sales stg_sales"],
    ["staging", "stg_sales"],
    ["m/", "sales"],
    ["sales.sql", "sales"],
    ["dim", "dim_v1 dim_v2"],
    ["dim.v1", "dim_v1"],
    ["version:latest", "dim_v2"],
    ["other.twin", "twin"],
    ["+top", "sales", ["tag:daily", "staging", "off"]],
  ])("%s gives %s", (select, expected, exclude?) => expect(names(select, exclude).join(" ")).toBe(expected));

  test.each([
    ["tag:laek", "Did you mean tag:lake?"],
    ["off", "off, which is disabled"],
    ["source:raw", "only the source sales"],
    ["state:modified", "is not supported"],
    ["@top", "is not supported"],
    ["twin", "`exclude: other.deep.twin`"],
    ["+top", "selector salse matches no model", "salse"],
  ])("%s is refused", (select, text, exclude?) => expect(failureOf(() => names(select, exclude))).toContain(text));
});

test("a manifest that cannot be used is named, with the cure", () => {
  const withMetadata = (metadata) =>
    failureOf(() => configure([model("a")], { select: "a" }, { manifest: { metadata } }));
  expect(withMetadata({ adapter_type: "snowflake" })).toMatch(/^CONFIG_INVALID.* for snowflake.*--target/);
  expect(withMetadata({ dbt_schema_version: "dbt/manifest/v7.json" })).toContain("of version 7");
  expect(withMetadata({ dbt_schema_version: "dbt/run-results/v6.json" })).toContain("is not a dbt manifest");
  const folder = tempFolder();
  const read = () => defineConfig({ lake: "lake", dbt: { manifest: "m.json", select: "a" } }, folder);
  expect(failureOf(read)).toMatch(/no such file.*dbt compile/);
  writeFileSync(join(folder, "m.json"), '{"metadata": {');
  expect(failureOf(read)).toContain("is not whole JSON");
});

test("an entry adds settings to its model, or replaces it if it has rows of its own", () => {
  const [a, b] = ["a", "b"].map((name) => model(name, undefined, { resource_type: "snapshot" }));
  const nodes = [a, b, dataTest(a, "not_null", { column_name: "id" })];
  const tables = { a: { key: "id", checks: [{ row_count: true }] }, b: { table: "t" } };
  expect(configure(nodes, { select: "a b" }, { tables, defaults: { keep: "deleted" } }).tables).toMatchObject([
    { query: "select 1 as id", key: ["id"], keep: "history", checks: [{ not_null: ["id"] }, { row_count: true }] },
    { table: "t", query: undefined, keep: "deleted" },
  ]);
  expect(failureOf(() => configure(nodes, { select: "b" }, { tables }))).toContain("none of the selected models: b");
});

describe("keys", () => {
  const unique = (column_name, config?) => ["unique", { column_name }, config];
  test.each([
    ["a list in one text", { config: { unique_key: 'Day, "Shop"' } }, [], ["day", "Shop"]],
    ["a test, for an expression", { config: { unique_key: "a || b" } }, [unique("id")], ["id"]],
    ["a constraint before a test", { primary_key: ["b", "a"] }, [unique("name")], ["a", "b"]],
    ["one of the keys that dbt joins", { primary_key: ["email", "id"] }, [unique("email"), unique("id")], ["id"]],
    ["a combination", {}, [["unique_combination_of_columns", { combination_of_columns: ["b", "a"] }]], ["b", "a"]],
    ["no test of some rows", { primary_key: ["id"] }, [unique("id", { where: "live" })], undefined],
    ["no disabled test", { primary_key: ["id"] }, [unique("id", { enabled: false })], undefined],
  ])("%s", (_, fields, tests, key) => {
    const node = model("a", undefined, fields);
    const [table] = configure([node, ...tests.map((each) => dataTest(node, ...each))], { select: "a" }).tables;
    expect(table.key).toEqual(key);
    expect(table.model.warnings.join().includes("set tables.a.key")).toBe(!key);
  });
});

test("a test becomes a check only if verify would judge as dbt does", () => {
  const [a, b] = [model("a", undefined, { primary_key: ["id"] }), model("b")];
  const tests = [
    dataTest(a, "accepted_values", { column_name: "Kind", values: ["'it''s'", 2], quote: false }),
    dataTest(a, "accepted_values", { column_name: "v", values: ["{{ var('v') }}"] }),
    dataTest(a, "relationships", { column_name: "boss", field: "id" }),
    dataTest(a, "relationships", { column_name: "b_id", field: "id" }, { to: [b] }),
    dataTest(a, "not_null", { column_name: "w" }, { severity: "warn" }),
    dataTest(a, "unique", { column_name: "lower(name)" }),
    dataTest(a, "is_even", { column_name: "id" }),
  ];
  const [table] = configure([a, b, ...tests], { select: "a" }).tables;
  expect(table.checks).toEqual([
    { accepted_values: { kind: ["it's", 2] } },
    { relationships: { column: ["boss"], to: "a", field: ["id"] } },
  ]);
  expect(table.model.warnings.join().match(/\(it /g)).toHaveLength(5);
});

describe("a model downstream of one that", () => {
  const incremental = { config: { materialized: "incremental" }, macros: ["macro.app.recent"] };
  const macros = { "macro.app.recent": { depends_on: { macros: ["macro.dbt.is_incremental"] } } };
  const raw_code = "select 1 {% if is_incremental() %} where day > '2020-01-01' {% endif %}";
  const factsOf = (parent, folder = tempFolder()) => {
    const child = model("child", `select * from ${relation("up")}`, { parents: [parent] });
    const manifest = { macros, metadata: { invocation_id: "one" } };
    return configure([parent, child, source("far", { database: "other" })], { select: "child" }, { manifest, folder })
      .tables[0].model;
  };

  test.each([
    ["is not compiled", null, {}, /up is not compiled.*dbt compile --full-refresh/],
    ["is Python", "def model(): pass", { language: "python" }, /Python/],
    ["reads itself", `select max(a) from ${relation("up")}`, incremental, /incremental filter.*--full-refresh/],
    ["reads itself by a short name", "select max(a) from Marts.Up", incremental, /incremental filter/],
    ["has a constant filter", "select 1 where day > '2020-01-01'", { ...incremental, raw_code }, /incremental filter/],
    [
      "forbids a full refresh",
      `table ${relation("up")}`,
      { config: { materialized: "incremental", full_refresh: false } },
      /Take `full_refresh: false` off/,
    ],
    ["has a bare star", "select\n*\n/* No columns were returned. Maybe */", {}, /star.*dbt build --select \+up/],
    ["is empty", "select * from (select * from t where false limit 0) _dbt_limit_subq_t", {}, /--empty/],
    ["reads another database", `table ${relation("far", "public")}`, { parents: [source("far")] }, /one database/],
  ])("%s is refused", (_, code, fields, expected) => {
    expect(Object.values(factsOf(model("up", code, fields)).refusal).join()).toMatch(expected);
  });

  test("may hold a filter is doubted, unless the same call of dbt was a full refresh", () => {
    const folder = tempFolder();
    const doubts = (invocation_id, full_refresh) => {
      const results = { metadata: { invocation_id }, args: { full_refresh } };
      writeFileSync(join(folder, "run_results.json"), JSON.stringify(results));
      return factsOf(model("up", "select 1", { ...incremental, raw_code }), folder).doubts.length;
    };
    expect([doubts("one", true), doubts("one", false), doubts("two", true)]).toEqual([0, 1, 1]);
  });
});

test("a large manifest is parsed again only once it has changed", () => {
  const [folder, cache] = [tempFolder(), tempFolder()];
  vi.stubEnv("XDG_CACHE_HOME", cache);
  const write = (code) => writeManifest(folder, [model("a", code), model("b")], { docs: "x".repeat(3e6) });
  const manifest = write("select 1");
  const query = (select = "a") => defineConfig({ lake: "lake", dbt: { manifest, select } }).tables[0].query;
  expect(query()).toBe("select 1");
  const file = join(cache, "pg2delta", readdirSync(join(cache, "pg2delta"))[0]);
  writeFileSync(file, readFileSync(file, "utf8").replace("select 1", "cached"));
  expect([query(), query("b")]).toEqual(["cached", "select 1 as id"]);
  write("select 2");
  expect(query()).toBe("select 2");
  writeFileSync(file, "{");
  expect(query()).toBe("select 2");
});

test("a watch is told once when the manifest's models are no longer its own", () => {
  const folder = tempFolder();
  const config = configure([model("a")], { select: "a" }, { folder });
  const warningsAfter = (...nodes) => {
    if (nodes.length > 0) writeManifest(folder, nodes);
    const said = [];
    warnOfModels({ config, server: { database: "db" }, warnOnce: (text) => said.push(text) }, config.dbt);
    return said.join();
  };
  expect(warningsAfter(model("a"), model("b"))).toBe("");
  expect(warningsAfter(model("a", "select 2"))).toContain("Restart it");
  expect(warningsAfter()).toBe("");
  expect(warningsAfter(model("a", null))).toContain("A restart would fail: the dbt model a is not compiled");
});

test("inlining keeps the meaning of every name, and a refused model stops only itself", async () => {
  const p = await createPipeline();
  await p.sql(`create table t (id int primary key, v text); insert into t values (1, 'á'), (2, 'b');
    create schema marts; create table marts.stg as select 9 as id, 'stale' as v`);
  const [raw, name] = [source("t"), relation("stg")];
  const stg = model("stg", `select ${raw.relation_name}.id, v from ${raw.relation_name}; -- done`, { parents: [raw] });
  const bare = model("bare", "select id from t", { config: { materialized: "view" } });
  const passing = model("passing", "", { parents: [bare], relation_name: null, config: { materialized: "ephemeral" } });
  const code = `with t as (select 0 as id), stg as (select 0 as id), __dbt__cte__passing as (table ${relation("bare")})
    /* it's /* nested */ ${name} " */ -- ' ${name}
    select ${name}.id, stg.v, '${name}' as a, $é$ ' ${name}$é$ as b, E'\\' ${name}' as c, x.w, y.v as y
    from ${name} join ${name} x (id, w) using (id) join "marts"."stg" as y using (id)
    where id in (select id from __dbt__cte__passing)`;
  const seed = model("zones", null, { resource_type: "seed" });
  const nodes = [
    ...[raw, stg, bare, passing, seed, model("parsed", null)],
    model("mart", code, { parents: [stg, passing], primary_key: ["id"] }),
    model("zoned", `table ${relation("zones")}`, { parents: [seed] }),
  ];
  p.configure({}, { dbt: { manifest: writeManifest(p.folder, nodes), select: "mart parsed zoned" } });
  const { failures } = await p.failure();
  expect(failures.map(({ remedy }) => remedy)).toEqual([
    "Run `dbt compile --full-refresh`, with no --select.",
    "Build it with `dbt seed`.",
  ]);
  await p.expectEqual("mart", `select id, v, '${name}', ' '' ${name}', ''' ${name}', v, v from t`);
  expect(existsSync(join(p.lake, "parsed"))).toBe(false);
  expect((await status(p.config)).tables.map(({ rows }) => rows)).toEqual([2, null, null]);
});

test("the example's models follow their sources, with their keys, checks, comments and history", async () => {
  const p = await createPipeline();
  cpSync("examples/dbt", p.folder, { recursive: true, filter: (path) => !path.endsWith("lake") });
  const { nodes } = JSON.parse(readFileSync("examples/dbt/target/manifest.json", "utf8"));
  for (const { raw_code, original_file_path } of Object.values(nodes).filter(({ raw_code }) => raw_code))
    expect(readFileSync(join(p.folder, original_file_path), "utf8")).toContain(raw_code);
  await p.sql(readFileSync("examples/dbt/shop.sql", "utf8"));
  const { dbt, tables } = await loadConfig(join(p.folder, "pg2delta.yaml"), { DATABASE_URL: p.url });
  p.configure({}, { dbt: { manifest: dbt.manifest, select: dbt.select } });
  p.config.tables = tables;
  await p.sync();
  expect(p.warnings.filter((text) => text.includes("dbt"))).toEqual([
    `the dbt manifest was compiled for the database postgres, but its sources are read from ${p.name}`,
  ]);

  await p.sql(`update shop.order_lines set loaves = 9 where id = 7; update shop.customers set town = 'New' where id = 3;
    update shop.orders set state = 'lost' where id = 8`);
  const reports = await p.sync();
  expect(Object.values(reports).map(({ strategy }) => strategy)).toEqual(Array(4).fill("incremental"));
  await p.expectEqual(
    "customers",
    `select c.id, name, count(distinct o.id), sum(loaves * cents) from shop.customers as c
     join shop.orders as o on customer_id = c.id and state = 'paid' join shop.order_lines on order_id = o.id group by 1`,
  );
  expect(await p.rows("customer_history")).toHaveLength(41);
  const { snapshot, schema } = await p.table("customers");
  expect([snapshot.metadata.description, schema.fields[3].metadata.comment]).toEqual([
    "One row for each customer.",
    "What the customer has paid.",
  ]);
  const verified = (await verify(p.config)).tables;
  expect(verified.map(({ status }) => status)).toEqual(Array(4).fill("equal"));
  const failed = verified.flatMap(({ checks }) => checks).filter(({ status }) => status !== "passed");
  expect(failed.map(({ check }) => check)).toEqual(["accepted_values(state)"]);
  expect((await plan(p.config)).exit_code).toBe(0);
});
