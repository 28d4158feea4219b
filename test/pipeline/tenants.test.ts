import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { erase } from "../../src/commands/erase/erase.js";
import { plan } from "../../src/commands/plan/plan.js";
import { status } from "../../src/commands/status.js";
import { verify } from "../../src/commands/verify/verify.js";
import { defineConfig } from "../../src/config/load.js";
import { entryFor, isSelected } from "../../src/config/schemas.js";
import { allRows } from "../support/kept.js";
import { createPipeline, onStorage } from "../support/pipeline.js";

const schemasOf = (schemas) => defineConfig({ lake: "lake", schemas }).schemas;
const tenant = (name, columns = "id int primary key, v text") => `
  create schema ${name}; create table ${name}.t (${columns});
  insert into ${name}.t select g from generate_series(1, 3) as g;`;
const unionOf = (names, columns = "*") =>
  names.map((name) => `select '${name}', ${columns} from ${name}.t`).join(" union all ");

async function united(sql, settings = {}, tables = {}) {
  const p = await createPipeline();
  await p.sql(sql);
  p.configure(tables, { schemas: { "t_*": { union: "tenant", ...settings } } });
  return p;
}

test("a schema has the settings of its own entry or of the first pattern, and the exclusions of all", () => {
  const schemas = schemasOf({ "a*": { exclude: "x" }, "*": { exclude: ["a?.y"] }, ab: { exclude: "z" } });
  const entries = ["ab", "ac", "b", "pg_catalog", "information_schema"].map((name) => entryFor(schemas, name)?.name);
  expect(entries).toEqual(["ab", "a*", "*", undefined, undefined]);
  const selected = (schema) => ["x", "y", "z"].filter((name) => isSelected(schemas, { schema, name })).join("");
  expect(["ab", "ac", "b"].map(selected)).toEqual(["", "z", "xyz"]);

  expect(() => schemasOf({ a: { keep: "all" } })).toThrow("schemas.a.keep: expected current or deleted or history");
  expect(() => schemasOf({ a: { unoin: "t" } })).toThrow('did you mean "union"?');
  expect(() => schemasOf({ a: { mode: "window" } })).toThrow("schemas.a: mode: window needs a watermark");
  expect(() => schemasOf({ a: { union: "t" }, b: { union: "t", keep: "history" } })).toThrow("need the same settings");
});

test("a pattern's tables are named after their schema, and what it excludes stays out under any name", async () => {
  const p = await createPipeline();
  await p.sql(`${tenant("s_a")} ${tenant("s_a_b")} ${tenant("other")}
    create table s_a.b_t (id int primary key); create table s_a.secret (pin int primary key)`);
  p.configure({}, { schemas: { "s_*": { exclude: "secret", change_feed: true }, "none*": {} } });
  expect(Object.keys(await p.sync())).toEqual(["s_a_b_t", "s_a_t", "s_a_b_t_2"]);
  expect(p.warnings).toContainEqual(expect.stringMatching(/no schema of .* matches none\* yet/));
  expect((await p.table("s_a_t")).properties["delta.enableChangeDataFeed"]).toBe("true");
  await p.sql(`${tenant("s_c")} alter table s_a.secret rename to plain; alter table s_a.plain set schema s_c`);
  expect(Object.keys(await p.sync())).toEqual(["s_a_b_t", "s_a_t", "s_a_b_t_2", "s_c_t"]);
  expect(p.warnings).toContainEqual(expect.stringMatching("s_c.plain is not mirrored"));
});

test("a tenant that comes, changes, is emptied, is renamed or goes costs its own rows", async () => {
  const p = await united(`${tenant("t_a")} ${tenant("t_b")} ${tenant("t_c")}`, { checks: [{ row_count: true }] });
  expect((await p.sync()).t).toMatchObject({ strategy: "initial", inserted: 9 });
  const step = async (sql, names, counts) =>
    expect(await p.step("t", sql, unionOf(names))).toMatchObject({ reason: null, ...counts });
  const all = ["t_a", "t_b", "t_c"];
  await step("update t_a.t set v = 'x' where id = 1; delete from t_b.t where id = 1", all, { fetched: 1, deleted: 1 });

  await p.sql(`${tenant("t_d")} truncate t_b.t; update t_c.t set v = 'y' where id = 2`);
  expect((await verify(p.config)).tables).toMatchObject([{ status: "pending", judged: true, pending: { count: 6 } }]);
  expect(await plan(p.config)).toMatchObject({ exit_code: 0, left_out: [], tables: [{ strategy: "incremental" }] });
  await step("select", [...all, "t_d"], { fetched: 4, inserted: 3, updated: 1, deleted: 2 });

  await p.sql("insert into t_b.t select generate_series(1, 11000)");
  expect((await p.sync()).t).toMatchObject({ reason: null, fetched: 11_000 });
  await step("truncate t_b.t", [...all, "t_d"], { fetched: 0 });

  const left = ["t_b", "t_d", "t_e"];
  await step("alter schema t_a rename to t_e; drop schema t_c cascade", left, { fetched: 3, deleted: 6 });
  expect(await verify(p.config)).toMatchObject({ ok: true });
  expect((await status(p.config)).tables).toMatchObject([{ name: "t", rows: 6 }]);

  rmSync(join(p.lake, "_pg2delta", p.slot, "state.json"));
  expect(await p.sync({ adopt: true })).toMatchObject({ t: { strategy: "reconcile", unchanged: 6 } });
  await p.sql("drop schema t_b, t_d, t_e cascade");
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", deleted: 6 });
});

test("a migration goes tenant by tenant, and a clash stops only its table", async () => {
  const own = (name) => `${tenant(name)} create type ${name}.mood as enum ('ok', '${name}');
    create domain ${name}.size as int; create table ${name}.u (id int primary key);
    alter table ${name}.t add m ${name}.mood default '${name}', add s ${name}.size;`;
  const p = await united(own("t_a"));
  await p.sync();
  const step = async (sql, [a, b], counts) => {
    const query = `${unionOf(["t_a"], `id, v, m::text, s${a}`)} union all ${unionOf(["t_b"], `id, v, m::text, s${b}`)}`;
    expect(await p.step("t", sql, query)).toMatchObject({ reason: null, ...counts });
  };
  await step(`${own("t_b")} alter table t_b.t alter v type varchar(9)`, ["", ""], { fetched: 3 });
  await step("alter table t_b.t add n int", [", null", ", n"], { fetched: 0 });
  await step("alter table t_a.t add n int default 7", [", n", ", n"], { fetched: 3, updated: 3 });
  await step("alter table t_a.t drop n; alter type t_a.mood rename value 't_a' to 'new'", [", null", ", n"], {
    fetched: 3,
  });

  const failure = async (sql) => {
    await p.sql(sql);
    const { message, report } = await p.failure();
    expect(report.tables.map(({ error }) => !!error)).toEqual([true, false]);
    return message;
  };
  expect(await failure("alter table t_a.t add n text")).toMatch(/table t: the column n .* text in t_a; integer in t_b/);
  expect(await failure("alter table t_a.t rename n to tenant")).toMatch("the column tenant of t_a has the name");
  expect(await failure("alter table t_a.t drop tenant, drop constraint t_pkey")).toMatch("none in t_a; (id) in t_b");
  await p.sql("alter table t_a.t add primary key (id); alter table t_b.t drop n");
  expect((await p.sync()).t).toMatchObject({ reason: "no tenant has the column n any more" });
  expect(await verify(p.config)).toMatchObject({ ok: true });
});

test("the entry's settings apply, a row can be erased, and other tenants may be locked or altered", async () => {
  const p = await united(
    `${tenant("t_a")} ${tenant("t_b")} ${tenant("t_template")} create table t_a.secret (pin int)`,
    { exclude: ["secret", "t_template.*"], keep: "deleted", partition_by: "tenant" },
  );
  await p.sync();
  expect(readdirSync(p.lake).sort()).toEqual(["_pg2delta", "t"]);
  expect(readdirSync(join(p.lake, "t")).sort()).toEqual(["_delta_log", "tenant=t_a", "tenant=t_b"]);

  await p.sql("drop schema t_a cascade");
  const touched = [];
  const storage = await onStorage(p, (method, path, proceed) => {
    touched.push(`${method} ${path}`);
    return proceed();
  });
  expect((await p.sync({ storage })).t).toMatchObject({ fetched: 0, deleted: 3 });
  expect(touched.filter((call) => call.includes("tenant=t_b"))).toEqual([]);
  expect(await allRows(p)).toHaveLength(6);
  await expect(erase(p.config, { table: "t", key: "t_b,1" })).rejects.toThrow("the source still has this row");
  expect(await erase(p.config, { table: "t", key: "t_a,1" })).toMatchObject({ rows_removed: 1 });

  const other = await p.session();
  await other.sql(`${tenant("t_c")} update t_b.t set v = 'x'; update t_template.t set v = 'x'`);
  await p.sync();
  await other.sql("update t_c.t set v = 'y'");
  await other.sql("begin; lock table t_b.t");
  expect((await p.sync()).t).toMatchObject({ fetched: 3 });
  await other.sql("rollback; update t_c.t set v = 'z'");
  let migration: Promise<unknown>;
  const migrating = await onStorage(p, async (_, path, proceed) => {
    if (path.includes("tenant=t_c")) migration ??= other.sql("alter table t_b.t add n int");
    await migration;
    return proceed();
  });
  await p.sync({ storage: migrating });
  expect([migration, p.notes]).toEqual([expect.any(Promise), []]);
});

test("with no key, or after a transaction that the slot may have missed, only that tenant is compared", async () => {
  const keyless = (name) => tenant(name, "id int, v text");
  const p = await united(`${keyless("t_a")} ${keyless("t_b")}`);
  await p.sync();
  const sql = "insert into t_a.t values (1); delete from t_a.t where id = 2";
  const counts = { reason: null, fetched: 3, inserted: 1 };
  expect(await p.step("t", sql, unionOf(["t_a", "t_b"]))).toMatchObject({ ...counts, deleted: 1 });

  const other = await p.session();
  await p.sql(keyless("t_c"));
  await other.sql("begin; insert into t_c.t values (9)");
  await p.sync();
  await other.sql("commit");
  expect(await p.step("t", "select", unionOf(["t_a", "t_b", "t_c"]))).toMatchObject({ ...counts, fetched: 4 });
});
