import { describe, expect, it } from "vitest";
import { drop } from "../../src/commands/drop.js";
import { createPipeline } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

const HOSTILE_SETTINGS = {
  array_nulls: "off",
  backslash_quote: "off",
  bytea_output: "escape",
  client_encoding: "LATIN1",
  client_min_messages: "debug1",
  datestyle: "German, DMY",
  debug_print_parse: "on",
  debug_print_plan: "on",
  default_transaction_deferrable: "on",
  default_transaction_isolation: "serializable",
  default_transaction_read_only: "on",
  exit_on_error: "on",
  extra_float_digits: "-10",
  gin_fuzzy_search_limit: "1",
  idle_in_transaction_session_timeout: "1",
  intervalstyle: "sql_standard",
  lock_timeout: "1",
  quote_all_identifiers: "on",
  search_path: "",
  standard_conforming_strings: "off",
  synchronous_commit: "off",
  timezone: "Asia/Kathmandu",
  transform_null_equals: "on",
};

describe.each(["test_decoding", "pgoutput"])("with %s", (plugin) => {
  it.each([
    ["LATIN1", "Ação"],
    ["WIN1252", "€uro"],
    ["EUC_JP", "日本語"],
    ["SQL_ASCII", "Ação"],
  ])("a %s database keeps its names, keys and values", async (encoding, word) => {
    const p = await createPipeline({ options: `encoding '${encoding}' template template0` });
    await p.sql("set client_encoding = 'UTF8'");
    await p.sql(
      `create table "${word}" ("${word}" text primary key, v text); insert into "${word}" values ('${word}', 'a')`,
    );
    p.configure({ t: { table: `"${word}"` } }, { source: { plugin } });
    await p.sync();
    const report = await p.step("t", `update "${word}" set "${word}" = '${word}2', v = '${word}'`, `table "${word}"`);
    expect(report).toMatchObject({ strategy: "incremental", inserted: 1, deleted: 1 });
    expect(await p.rows("t")).toEqual([[`${word}2`, word]]);
  });

  it("the database's own settings change nothing", async () => {
    const p = await createPipeline();
    await p.sql(`
      create table t (at timestamptz, day date, f float8, b bytea, s text, span interval, tags text[], primary key (at, day, f, b, s));
      insert into t values ('2024-03-04 05:06:07+00', '2024-03-04', 0.1234567890123, '\\x00ff', 'it''s \\ 日本', '1 day 2 s', '{a,NULL}')`);
    p.mirror("t", {}, { source: { plugin } });
    await p.sync();
    await p.sql("update t set span = '-3 days 4 hours'");
    for (const [name, value] of Object.entries(HOSTILE_SETTINGS))
      await p.sql(`alter database ${p.name} set ${name} = '${value}'`);
    await p.sql(
      `alter database ${p.name} set statement_timeout = '500ms'; alter database ${p.name} set idle_session_timeout = '2s'`,
    );
    const slow = { query: "select 1 as id from pg_sleep(0.6)", mode: "full" };
    p.configure({ t: { table: "public.t" }, slow }, { source: { plugin } });
    await p.sync();
    await drop(p.config);
    p.mirror("t", {}, { source: { plugin } });
    await p.sync();
    await p.sql("update t set f = f * 3, day = day + 1");
    expect((await p.sync()).t).toMatchObject({ strategy: "incremental", inserted: 1, deleted: 1 });

    await p.sql(`alter database ${p.name} reset all`);
    expect((await p.sync({ full: true })).t).toMatchObject({ unchanged: 1, inserted: 0, updated: 0, deleted: 0 });
  });

  it("a managed server needs only the documented grants", async () => {
    const p = await createPipeline();
    const owner = `${p.name}_app`;
    await p.sql(`
      create role ${owner}; create schema app authorization ${owner};
      create table app.t (id int primary key, v text); insert into app.t values (1, 'a'); alter table app.t owner to ${owner};
      revoke connect, temporary on database ${p.name} from public;
      do $$ declare f regprocedure; begin
        for f in select oid from pg_proc where proname in ('pg_control_system', 'pg_logical_emit_message') loop
          execute format('revoke execute on function %s from public', f);
        end loop;
      end $$`);
    const { url } = await createRole(
      p,
      `alter role $role replication; grant connect on database ${p.name} to $role;
       grant usage on schema app to $role; grant select on all tables in schema app to $role;
       ${plugin === "pgoutput" ? `grant create on database ${p.name} to $role; grant ${owner} to $role` : ""}`,
    );
    p.configure({ t: { table: "app.t" } }, { source: { url, plugin } });
    await p.sync();
    const report = await p.step("t", "set synchronous_commit = off; update app.t set v = 'b'", "table app.t");
    expect(report).toMatchObject({ strategy: "incremental", updated: 1 });
    expect(await drop(p.config)).toMatchObject({ slot_dropped: true, publication_dropped: plugin === "pgoutput" });
  });
});

it("a query reads dates in the database's order", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, day text); insert into t values (1, '01/02/03')");
  p.configure({ t: { query: "select id, day::date::text from t", key: "id" } });
  for (const [order, day] of Object.entries({ MDY: "2003-01-02", DMY: "2003-02-01" })) {
    await p.sql(`alter database ${p.name} set datestyle = 'SQL, ${order}'`);
    await p.sync();
    expect(await p.rows("t")).toEqual([[1, day]]);
  }
});

it("bytes that are not UTF-8 in a SQL_ASCII database stop the table, with the remedy", async () => {
  const p = await createPipeline({ options: "encoding 'SQL_ASCII' template template0" });
  await p.sql("create table t (id int primary key, v text)");
  p.mirror("t");
  await p.sync();
  await p.sql("insert into t values (1, convert_from('\\xe7e3', 'SQL_ASCII'))");
  expect(await p.failure()).toMatchObject({ exitCode: 3, remedy: expect.stringMatching("bytea") });
  expect((await p.step("t", "update t set v = 'ok'")).inserted).toBe(1);
});
