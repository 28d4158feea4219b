import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { init } from "../../src/commands/init/init.js";
import { loadConfig } from "../../src/config/load.js";
import { withoutPassword } from "../../src/postgres/parameters.js";
import { identifier } from "../../src/postgres/sql.js";
import { runCommand } from "../support/fixtures.js";
import { createPipeline } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

async function database(schema) {
  const p = await createPipeline();
  await p.sql(schema);
  const file = join(p.folder, "pg2delta.yaml");
  return Object.assign(p, {
    file,
    text: () => readFileSync(file, "utf8"),
    init: (options = {}) => init(file, { source: p.url, ...options }),
    cli: (...args) => runCommand("pg2delta", args, { cwd: p.folder }),
    async uncommentExample() {
      const [head, tail] = p.text().split(/(?<=Uncomment this one.*\n)/);
      writeFileSync(file, head + tail.replace(/^ {2}# /gm, "  "));
      p.config = await loadConfig(file, {});
    },
  });
}

describe("init", () => {
  it("leaves out the control tables of load", async () => {
    const p = await database("create table t (a int); create schema _pg2delta; create table _pg2delta.files (a int)");
    expect((await p.init()).tables.map(({ name }) => name)).toEqual(["t"]);
  });

  it("mirrors every schema, with a join that is incremental once uncommented", async () => {
    const p = await database(`
      create schema "user";
      create table "user".customer (id int primary key, name text);
      create table "order" ("select" int primary key, "from" int references "user".customer);
      create table customer (id int primary key);
      create table example (v int) partition by list (v);
      create table example_1 partition of example default;
      insert into "user".customer values (1, 'Ann'); insert into "order" values (7, 1)`);
    const { tables } = await p.init();
    expect(tables.map(({ name }) => name)).toEqual(["customer", "example", "order", "user_customer"]);
    await p.uncommentExample();
    await p.sync();
    await p.sql(`update "user".customer set name = 'Bea'`);
    expect((await p.sync()).example_query).toMatchObject({ strategy: "incremental", updated: 1 });
    expect(await p.rows("example_query")).toEqual([[7, "Bea"]]);
  });

  it.each([
    ["a key", "create table t (a int, b int, primary key (a, b)); insert into t values (1, 2)", [[1, 2]]],
    ["no key", "create table t (a int); insert into t values (5)", [[1n]]],
  ])("has a working example for one table with %s", async (_, schema, rows) => {
    const p = await database(schema);
    await p.init();
    await p.uncommentExample();
    await p.sync();
    expect(await p.rows("example")).toEqual(rows);
  });

  const NAMES = [
    `\${HOME}`,
    `$\${X:-y}`,
    "a: b # c",
    'it\'s "so"',
    "line\nbreak\u2028",
    "<<",
    "null",
    "1e3",
    "../up",
    "__proto__",
    "Ação ",
    "ação ",
  ];

  it.each([NAMES.slice(0, 2), NAMES.slice(3, 5)])("keeps any name as it is: a join of %j and %j", async (...pair) => {
    const [parent, child] = pair.map(identifier);
    const others = NAMES.filter((name) => !pair.includes(name)).map(identifier);
    const p = await database(`
      create table ${parent} (${parent} int primary key);
      create table ${child} (${child} int primary key, ${parent} int references ${parent});
      insert into ${parent} values (1); insert into ${child} values (2, 1);
      ${others.map((name) => `create table ${name} (id int primary key)`).join(";")}`);
    const { tables } = await p.init();
    await p.uncommentExample();
    expect(p.config.tables.slice(0, -1)).toMatchObject(tables.map(({ name, table }) => ({ name, table })));
    expect(Object.keys(await p.sync())).toHaveLength(NAMES.length + 1);
    expect(await p.rows("example")).toEqual([[2, 1]]);
  });

  it.each([
    ["postgresql://ann:hush@db/x", "postgresql://ann@db/x"],
    ["postgres://ann:h@u:s?h@db:5/x?sslmode=require", "postgres://ann@db:5/x?sslmode=require"],
    ["postgres://ann@srv:hush@db/x", "postgres://ann@srv@db/x"],
    ["postgres://db:5/x?pass%77ord=hush&user=a@b&sslpassword=hush", "postgres://db:5/x?user=a@b"],
    ["postgres://ann@db:5/x", "postgres://ann@db:5/x"],
  ])("takes the password out of %s", (url, bare) => {
    expect(withoutPassword(url)).toBe(bare);
  });

  it("writes no password, replaces a file only with --force, and finds the lake from the file", async () => {
    const p = await database("create table t (id int primary key); create table u (id int primary key)");
    const args = ["init", "--source", p.url.replace("@", ":hush@"), "--lake", "data", "--config", "etc/p.yaml"];
    const first = await p.cli(...args, "--table", "u");
    const text = () => readFileSync(join(p.folder, "etc/p.yaml"), "utf8");
    expect(first).toMatchObject({ code: 0, stderr: expect.stringMatching("PGPASSWORD") });
    expect(text() + first.stdout + first.stderr).not.toMatch("hush");
    expect(text()).toMatch("lake: ../data");
    expect(await p.cli(...args)).toMatchObject({ code: 2, stderr: expect.stringMatching("--force") });
    expect(text()).not.toMatch("public.t ");
    expect((await p.cli(...args, "--force")).code).toBe(0);
    expect(text()).toMatch("public.t ");
  });

  it.each([false, true])(
    "takes unique keys, spares children and points out secrets; discover: %s",
    async (discover) => {
      const p = await database(`
      create table users (email text not null unique, "passwordHash" text, api_key text, token_expires_at date, passenger text);
      create table log (id int); create table log_2020 () inherits (log); insert into users values ('a', 'b', 'c')`);
      const { tables, sensitive } = await p.init({ discover });
      expect(tables.map(({ name, key }) => [name, key])).toEqual([
        ["log", []],
        ["users", ["email"]],
      ]);
      expect(sensitive).toEqual([{ table: "public.users", columns: ["passwordHash", "api_key"] }]);
      expect((await loadConfig(p.file)).tables).toHaveLength(discover ? 0 : 2);
      writeFileSync(
        p.file,
        p
          .text()
          .split("  # A lake table can be")[0]
          .replace(/# (users:|exclude: \[pass| {2}table: public.users| {2}key: \[email| {2}exclude: \[pass)/g, "$1"),
      );
      p.config = await loadConfig(p.file);
      expect(Object.keys(await p.sync()).sort()).toEqual(["log", "users"]);
      expect(await p.rows("users")).toEqual([["a", null, null]]);
    },
  );

  it("writes a configuration that keeps every digit", async () => {
    const p = await database("create table t (id int primary key, n numeric); insert into t values (1, 1e-12)");
    await p.init({ discover: true });
    p.config = await loadConfig(p.file);
    await p.sync();
    expect(await p.rows("t")).toEqual([[1, "0.000000000001"]]);
  });

  it("gives two databases different slots, which commands with no file find", async () => {
    const [p, other] = [await database("create table t (id int)"), await database("create table u (id int)")];
    await p.init();
    await init(join(p.folder, "other.yaml"), { source: other.url });
    p.config = await loadConfig(p.file);
    expect((await loadConfig(join(p.folder, "other.yaml"))).source.slot).not.toBe(p.config.source.slot);
    await p.sync();
    const noFile = ["--json", "--source", p.url, "--lake", "lake"];
    expect(JSON.parse((await p.cli("sync", ...noFile)).stdout).slot.name).toBe(p.config.source.slot);
    rmSync(p.lake, { recursive: true });
    const { stdout } = await p.cli("drop", "--yes", ...noFile);
    expect(JSON.parse(stdout)).toMatchObject({ slot: p.config.source.slot, slot_dropped: true });
  });

  it("points editors to the JSON schema only where it is installed", async () => {
    const p = await database("create table t (id int primary key)");
    await p.init();
    expect(p.text()).not.toMatch("yaml-language-server");
    mkdirSync(join(p.folder, "node_modules/pg2delta"), { recursive: true });
    writeFileSync(join(p.folder, "node_modules/pg2delta/pg2delta.schema.json"), "{}");
    await p.init({ force: true });
    expect(p.text()).toMatch(/^# yaml-language-server: \$schema=node_modules\/pg2delta\/pg2delta.schema.json\n/);
  });

  it("comments out what the role may not read, and writes nothing if that is all", async () => {
    const p = await database("create table t (id int primary key); create table secret (id int primary key)");
    const { role, url } = await createRole(p);
    await expect(p.init({ source: url })).rejects.toMatchObject({ code: "NOT_FOUND" });
    expect(existsSync(p.file)).toBe(false);
    await p.sql(`grant select on t to ${role}`);
    expect(await p.init({ source: url })).toMatchObject({ tables: [{ name: "t" }], unreadable: ["public.secret"] });
    expect((await loadConfig(p.file)).tables).toHaveLength(1);
  });

  it("with no file, leaves a table that the source has dropped as it is", async () => {
    const p = await database("create table t (id int primary key); create table u (id int); insert into u values (1)");
    const noFile = ["sync", "--source", p.url, "--lake", "lake"];
    await p.cli(...noFile, "--schema", "public");
    await p.sql("drop table u; insert into t values (2)");
    expect(await p.cli(...noFile)).toMatchObject({ code: 0, stderr: expect.stringMatching("public.u is no longer") });
    expect([await p.rows("t"), await p.rows("u")]).toEqual([[[2]], [[1]]]);
  });

  it("carries on from a lake that was synced with no file", async () => {
    const p = await database(
      "create schema s; create table s.t (id int primary key); create table t (id int primary key)",
    );
    const noFile = ["--source", p.url, "--lake", "lake", "--json"];
    expect((await p.cli("sync", ...noFile, "--schema", "s")).code).toBe(0);
    expect(JSON.parse((await p.cli("plan", ...noFile)).stdout).tables).toMatchObject([
      { name: "t", strategy: "incremental" },
    ]);
    expect((await p.cli("init", ...noFile)).code).toBe(0);
    p.config = await loadConfig(p.file);
    expect(await p.sync()).toMatchObject({ t: { strategy: "incremental" }, public_t: { strategy: "initial" } });
  });
});
