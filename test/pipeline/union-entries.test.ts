import { expect, test } from "vitest";
import { erase } from "../../src/commands/erase/erase.js";
import { verify } from "../../src/commands/verify/verify.js";
import { defineConfig } from "../../src/config/load.js";
import { createPipeline } from "../support/pipeline.js";

const schemas = { "t_*": { union: "tenant", exclude: "t_template.*" } };
const tenant = (name, secret = "text") => `
  create schema ${name}; create type ${name}.rank as enum ('low', 'high');
  create table ${name}.users (id int primary key, rank ${name}.rank, secret ${secret}, age int);
  insert into ${name}.users values (1, 'low', '1', 20), (2, 'high', '2', 30), (3, 'high', '3', 40);`;
const unionOf = (names, columns, where = "true") =>
  names.map((name) => `select '${name}', ${columns} from ${name}.users where ${where}`).join(" union all ");

test("a setting that a union cannot take is refused by name", () => {
  const configOf = (users) => defineConfig({ lake: "lake", schemas, tables: { users } });
  expect(() => configOf({ computed: { a: "1" } })).toThrow("tables.users: computed needs table or query");
  expect(() => configOf({ key: "id" })).toThrow("tables.users: key needs table or query");
  expect(() => configOf({ columns: "a", exclude: "b" })).toThrow("takes columns or exclude, not both");
  expect(() => configOf({ exclued: "a" })).toThrow('did you mean "exclude"?');
});

test("what a union's entry leaves out stays out, through new tenants, copies and renames", async () => {
  const p = await createPipeline();
  await p.sql(tenant("t_a") + tenant("t_b", "int") + tenant("t_template"));
  const users = { exclude: "secret", where: "rank > 'low' and users.age < 99", partition_by: "tenant" };
  p.configure({ user: users }, { schemas });
  expect((await p.failure()).message).toMatch("tables.user has no table, query or query_file, and names no union");
  p.configure({ users: { exclude: "secrt" } }, { schemas });
  expect((await p.failure()).message).toMatch("secrt");

  p.configure({ users }, { schemas });
  const step = (sql, names) => p.step("users", sql, unionOf(names, "id, rank::text, age", "rank > 'low' and age < 99"));
  expect(await step("select", ["t_a", "t_b"])).toMatchObject({ inserted: 4 });
  expect(p.warnings.join()).not.toMatch("not mirrored");
  const changes = `${tenant("t_c")} alter schema t_b rename to t_d; update t_a.users set age = 99 where id = 2`;
  expect(await step(changes, ["t_a", "t_c", "t_d"])).toMatchObject({ reason: null, fetched: 4, deleted: 3 });
  expect(await verify(p.config)).toMatchObject({ ok: true });
  await expect(erase(p.config, { table: "users", key: "t_a,3" })).rejects.toThrow("the source still has this row");
  await erase(p.config, { table: "users", key: "t_a,2" });
  await expect(p.rows("users", 0)).rejects.toThrow();

  await p.sql("alter table t_a.users rename secret to token");
  expect((await p.failure()).message).toMatch("the excluded column secret of t_a.users was renamed to token");
  await p.sql("alter table t_a.users rename token to secret; alter table t_c.users drop age");
  expect((await p.failure()).message).toMatch(/its where is not valid for t_c.users: .*age/);

  await p.sql(`create table t_a.users_old as table t_a.users; alter table t_c.users rename to people;
    alter schema t_template rename to t_e`);
  expect(Object.keys(await p.sync())).toEqual(["users"]);
  for (const table of ["t_a.users_old", "t_c.people", "t_e.users"])
    expect(p.warnings).toContainEqual(expect.stringMatching(`${table} is not mirrored`));
  await step("select", ["t_a", "t_d"]);
});

test("a union's filter is followed as any other, and reads no other table", async () => {
  const p = await createPipeline();
  await p.sql(`${tenant("t_a")} ${tenant("t_b")} create function adult(int) returns bool immutable return $1 > 25`);
  const configure = (where) => p.configure({ users: { columns: ["tenant", "age", "id"], where } }, { schemas });
  const step = (sql) => p.step("users", sql, unionOf(["t_a", "t_b"], "age, id", "adult(age)"));
  configure("adult(age)");
  await step("select");
  expect(await step("create or replace function adult(int) returns bool immutable return $1 > 35")).toMatchObject({
    reason: "the function adult() changed",
    deleted: 2,
  });
  configure("age < extract(year from now())");
  await p.sync();
  expect((await p.sync()).users.reason).toMatch("depends on now()");
  configure("id in (select id from t_a.users)");
  expect((await p.failure()).message).toMatch("its where reads a table");
});
