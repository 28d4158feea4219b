import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { withSelection } from "../../src/commands/no-file.js";
import { plan } from "../../src/commands/plan/plan.js";
import { status } from "../../src/commands/status.js";
import { sync } from "../../src/commands/sync.js";
import { verify } from "../../src/commands/verify/verify.js";
import { defineConfig } from "../../src/config/load.js";
import { createDatabase } from "../support/fixtures.js";
import { createPipeline, PLUGIN } from "../support/pipeline.js";

const tablesIn = (p) =>
  readdirSync(p.lake)
    .filter((name) => name !== "_pg2delta")
    .sort();
const forget = (p, file) => rmSync(join(p.lake, "_pg2delta", p.slot, file), { recursive: true });
const withheldBy = (p) => p.warnings.flatMap((line) => line.match(/^(\S+) is not mirrored/)?.[1] ?? []);
const noFile = (p, selection?, slot = p.slot) =>
  withSelection(defineConfig({ source: { url: p.url, slot, plugin: PLUGIN }, lake: p.lake }), selection);
const REFUSED = { code: "USAGE", message: expect.stringMatching("needs its configuration file") };

test("a run with no file keeps off a configured lake, whatever the lake has forgotten", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, v text); insert into t values (1, 'secret')");
  p.configure({ people: { query: "select id from t", key: "id" } });
  await p.sync();
  await expect(verify(await noFile(p))).rejects.toMatchObject(REFUSED);
  expect((await plan(await noFile(p))).exit_code).toBe(2);
  expect(await status(await noFile(p))).toMatchObject({ alerts: [], orphans: [] });
  for (const lose of [() => {}, () => forget(p, "scope.json"), () => forget(p, "state.json")]) {
    lose();
    for (const selection of [{}, { schemas: ["public"] }, { tables: ["t"] }])
      await expect(sync(await noFile(p, selection))).rejects.toMatchObject(REFUSED);
    await expect(sync(await noFile(p, { schemas: ["public"] }, "other"), { adopt: true })).rejects.toMatchObject(
      REFUSED,
    );
  }
  expect([tablesIn(p), await p.rows("people")]).toEqual([["people"], [[1]]]);
});

test("a lake with no record of its file is judged by its tables", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key); create table u (id int primary key, v text)");
  p.mirror("t", { retain: "forever" });
  await p.sync();
  forget(p, "scope.json");
  await expect(sync(await noFile(p))).rejects.toMatchObject(REFUSED);

  p.mirror("t");
  await p.sync();
  forget(p, "scope.json");
  p.config = await noFile(p, { schemas: ["public"] });
  expect([Object.keys(await p.sync()), withheldBy(p)]).toEqual([["t"], ["public.u"]]);
  await p.sql("create table later (id int primary key)");
  expect(Object.keys(await p.sync())).toEqual(["later", "t"]);
  await sync(await noFile(p, { tables: ["public.u"] }));
  expect([Object.keys(await p.sync()), p.warnings]).toEqual([["later", "t", "u"], []]);

  p.mirror("t");
  await p.sync();
  expect([(await status(p.config)).orphans, (await plan(p.config)).orphans]).toEqual(Array(2).fill(["later", "u"]));
  await expect(sync(await noFile(p))).rejects.toMatchObject(REFUSED);
  forget(p, "scope.json");
  await expect(sync(await noFile(p))).rejects.toMatchObject(REFUSED);
});

test("discovery follows what is left out through renames, swaps, detaches, a lost state and a restore", async () => {
  const p = await createPipeline();
  await p.sql(`
    create schema s; create schema aside;
    create table pay (id int primary key, card text) partition by range (id);
    create table aside.jan partition of pay for values from (0) to (10);
    create table users (id int primary key, password text); create table admin (rank int) inherits (users);
    create table masked (id int primary key, name text);
    create table tokens (id int primary key, token text);
    create table former (id int primary key)`);
  const entries = {
    pay: { table: "pay", exclude: "card" },
    users: { table: "users", where: "id > 0" },
    masked: { query: "select id from masked", key: "id" },
  };
  const schemas = { public: { exclude: "tokens" }, s: {} };
  p.configure(entries, { schemas });
  await p.sync();
  expect(p.warnings[0]).toMatch(/^public.admin .* own columns \(rank\)/);
  const after = `
    create table users_new (like users); create table feb (like pay); create table fresh (id int primary key);`;
  await p.sql(`
    alter table pay detach partition aside.jan; alter table aside.jan set schema s; alter table s.jan add note text;
    alter table admin no inherit users;
    drop table former; alter table users rename to former; create table users (like former including all);
    alter table masked rename to faces; create table masked (like faces including all);
    alter table tokens set schema aside; ${after}`);
  await p.sync();
  expect((await status(p.config)).alerts).toMatchObject([{ kind: "stopped_table", subject: "former" }]);
  forget(p, "state.json");
  await p.sql("alter table aside.tokens rename to keys; alter table aside.keys set schema s");
  const withheld = ["admin", "faces", "feb", "former", "users_new"].map((name) => `public.${name}`);
  const expected = [
    ["pay", "users", "masked", "fresh"],
    [...withheld, "s.jan", "s.keys"],
  ];
  expect([Object.keys(await p.sync()), withheldBy(p)]).toEqual(expected);

  await p.run("drop", "--yes");
  const restored = await createDatabase();
  const names = ["pay (card text,", "users (", "masked (", "fresh (", ...expected[1].map((name) => `${name} (x int,`)];
  await restored.sql(`create schema s; ${names.map((name) => `create table ${name} id int primary key);`).join("")}`);
  const source = { url: restored.url };
  p.configure(entries, { schemas, source });
  expect([Object.keys(await p.sync({ adopt: true })), withheldBy(p)]).toEqual(expected);

  p.configure({ ...entries, jan: { table: "s.jan" } }, { schemas: { public: { exclude: withheld }, s: {} }, source });
  expect([Object.keys(await p.sync()), p.warnings]).toEqual([["pay", "users", "masked", "jan", "fresh", "keys"], []]);
});

test("a child with columns of its own is mirrored, and a parent does not bring an excluded child's rows", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table vehicle (id int primary key); create table car () inherits (vehicle);
    create table truck (payload text) inherits (vehicle); insert into truck values (1, 'gravel');
    create table person (id int primary key); create table spy () inherits (person)`);
  p.configure({}, { schemas: { public: { exclude: "spy" } } });
  expect([Object.keys(await p.sync()), withheldBy(p)]).toEqual([["truck", "vehicle"], ["public.person"]]);
  expect([await p.rows("truck"), await p.rows("vehicle")]).toEqual([[[1, "gravel"]], [[1]]]);
});

test("a renamed table has an alert until an entry carries it on", async () => {
  const p = await createPipeline();
  await p.sql("create table invoice (id int primary key); create schema aside");
  p.configure({}, { schemas: ["public"] });
  await p.sync();
  await p.sql("alter table invoice set schema aside; insert into aside.invoice values (1)");
  await p.sync();
  expect((await status(p.config)).alerts).toMatchObject([{ message: expect.stringMatching("is now aside.invoice") }]);
  p.configure({ invoice: { table: "aside.invoice" } }, { schemas: ["public"] });
  await p.sync();
  expect([(await status(p.config)).alerts, await p.rows("invoice")]).toEqual([[], [[1]]]);
});

test("an excluded column stays out when it is renamed and another takes its name, or its table is copied", async () => {
  const p = await createPipeline();
  await p.sql(`
    create schema archive; create table users (id int primary key, email text, name text);
    insert into users values (1, 'secret', 'Ana')`);
  const configure = (exclude) =>
    p.configure({ users: { table: "users", exclude } }, { schemas: ["public", "archive"] });
  configure(["email"]);
  await p.sync();
  await p.sql(`
    create table archive.users as table users; create table "UsersBackup" as table users;
    create table users2 as select id, email from users; create table users_new as select *, 1 as more from users;
    create table users_roles (id int primary key, name text); create table users_invited (email text, by int)`);
  expect([Object.keys(await p.sync()), withheldBy(p)]).toEqual([
    ["users", "users_invited", "users_roles"],
    ['public."UsersBackup"', "public.users2", "public.users_new", "archive.users"],
  ]);

  await p.sql("alter table users rename email to former; alter table users add email text");
  expect(await p.failure()).toMatchObject({ message: expect.stringMatching("email .* was renamed to former") });
  configure(["email", "former"]);
  await p.sync();
  expect(await p.rows("users")).toEqual([[1, "Ana"]]);
  configure(["email"]);
  await p.sync();
  expect(await p.rows("users")).toEqual([[1, "secret", "Ana"]]);
});
