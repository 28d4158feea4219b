import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { status } from "../../src/commands/status.js";
import { storedTables } from "../../src/commands/stored-tables.js";
import { verify } from "../../src/commands/verify/verify.js";
import { watch } from "../../src/commands/watch.js";
import { recordingLogger } from "../health/support.js";
import { createDatabase, until } from "../support/fixtures.js";
import { createPipeline, onStorage } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

const keyed = (...names) => names.map((name) => `create table ${name} (id int primary key, v text);`).join("");
const namesOf = (tables) => tables.map(({ name }) => name);

async function discovering(schema, settings = {}, tables = {}) {
  const p = await createPipeline();
  await p.sql(schema);
  p.configure(tables, { schemas: ["public"], ...settings });
  return p;
}

test("tables arrive and leave, under the defaults, and an entry replaces the discovered one", async () => {
  const p = await discovering(
    `${keyed("a", "gone", "old", "masked", "tmp_1")} insert into gone values (1, 'x'); create view w as select 1`,
    { schemas: { public: { exclude: "tmp_*" } }, defaults: { change_feed: true, freshness: { every: "1 day" } } },
    { alpha: { table: "A", exclude: "v", change_feed: false }, masked: { query: "select id from masked", key: "id" } },
  );
  expect(Object.keys(await p.sync())).toEqual(["alpha", "masked", "gone", "old"]);
  await p.sql(`${keyed("b")} insert into b values (7); drop table gone; alter table old rename to renamed`);
  expect((await verify(p.config)).tables.map(({ status }) => status)).toEqual(["equal", "equal", "pending", "pending"]);
  expect(Object.keys(await p.sync())).toEqual(["alpha", "masked", "b", "renamed"]);
  expect(p.warnings).toEqual(
    ["gone", "old"].map((name) => expect.stringMatching(`public.${name} .* dropped or renamed`)),
  );
  expect([await p.rows("gone"), await p.rows("b")]).toEqual([[[1, "x"]], [[7, null]]]);
  const feed = async (name) => (await p.table(name)).properties["delta.enableChangeDataFeed"];
  expect([await feed("alpha"), await feed("masked"), await feed("b")]).toEqual([undefined, "true", "true"]);

  const health = (await status(p.config)).tables.map(({ name, freshness }) => `${name} ${freshness}`);
  expect(health).toEqual(["alpha fresh", "masked fresh", "b fresh", "renamed fresh"]);
  expect(namesOf(await storedTables(p.config))).toEqual(["alpha", "masked", "b", "gone", "old", "renamed"]);
  expect((await plan(p.config)).left_out).toEqual(["public.tmp_1"]);

  rmSync(join(p.lake, "old"), { recursive: true });
  expect((await p.step("gone", `${keyed("gone")} insert into gone values (2)`)).strategy).toBe("reconcile");
  expect(p.warnings).toEqual([]);
  expect((await p.sync({ full: true, tables: ["b"] })).b.strategy).toBe("reconcile");
});

test("a renamed table does not get past its entry's exclude", async () => {
  const p = await discovering(keyed("users", "other"), {}, { users: { table: "users", exclude: "v" } });
  await p.sync();
  await p.sql("alter table users rename to accounts");
  expect((await p.failure()).message).toMatch("it is now public.accounts");
  expect(readdirSync(p.lake).sort()).toEqual(["_pg2delta", "other", "users"]);
});

test("a name is never given again, even when the state is lost", async () => {
  const p = await discovering(`create schema s; ${keyed("s.t")} insert into s.t values (1)`, {
    schemas: ["public", "s"],
  });
  await p.sync();
  await p.sql(`${keyed("t", '"T"')} insert into t values (2)`);
  expect(Object.keys(await p.sync())).toEqual(["public_T", "public_t_2", "t"]);
  rmSync(join(p.lake, "_pg2delta"), { recursive: true });
  await p.sql('drop table "T"');
  expect(Object.keys(await p.sync())).toEqual(["public_t_2", "t"]);
  await p.expectEqual("t", "select * from s.t");
  await p.expectEqual("public_t_2", "select * from public.t");
});

test("a unique index is the key of a new table only if no row escapes it", async () => {
  const p = await discovering(`
    create table sound (a int not null, b int not null, c int not null, unique (b, c), unique (a) include (b));
    create table nullable (a int unique);
    create table partial (a int not null); create unique index on partial (a) where a > 0;
    create table computed (a int not null, b text not null); create unique index on computed (a, lower(b));
    create table parent (a int not null unique); create table child () inherits (parent);
    create table grandchild () inherits (child); insert into parent values (1); insert into grandchild values (1)`);
  const keys = async () => Object.fromEntries((await plan(p.config)).tables.map((it) => [it.name, it.effect.key]));
  const none = { computed: [], nullable: [], parent: [], partial: [] };
  expect(await keys()).toEqual({ ...none, sound: ["a"] });
  await p.sync();
  await p.expectEqual("parent");
  await p.step("sound", "insert into sound values (1, 1, 1), (2, 2, 2)");
  await p.step("sound", "update sound set a = 3 where a = 1");
  await p.sql("alter table nullable alter a set not null; alter table sound drop constraint sound_a_b_key");
  expect(await keys()).toEqual({ ...none, sound: ["b", "c"] });
  await p.step("sound", "insert into sound values (2, 4, 4)");
});

test("a table that is dropped during the run is no failure", async () => {
  const p = await discovering(keyed("a", "b"));
  await p.sync();
  await p.sql("insert into b values (1)");
  let dropping: Promise<unknown>;
  const storage = await onStorage(p, async (_, path, proceed) => {
    if (path.startsWith("b/")) dropping ??= p.sql("drop table b");
    await dropping;
    return proceed();
  });
  expect(Object.keys(await p.sync({ storage }))).toEqual(["a"]);
  expect(p.warnings).toEqual([expect.stringMatching("public.b is no longer")]);
});

test("a wrong schema or a wrong database is not taken for dropped tables", async () => {
  const p = await discovering(keyed("a"), { schemas: ["pubic"] });
  expect(await p.failure()).toMatchObject({ code: "NOT_FOUND", remedy: expect.stringMatching("are public") });
  p.configure({}, { schemas: ["public"] });
  await p.sync();
  const other = await createDatabase();
  await other.sql(keyed("b"));
  p.configure({}, { schemas: ["public"], source: { url: other.url } });
  expect((await p.failure()).code).toBe("NOT_OURS");
  expect(readdirSync(p.lake).sort()).toEqual(["_pg2delta", "a"]);
});

test("a watch starts on an empty schema, finds new tables, and warns once of a dropped one", async () => {
  const p = await discovering("select");
  const [stop, logger, runs] = [new AbortController(), recordingLogger(), []];
  const onRun = ({ report, error }) => runs.push(error?.message ?? String(namesOf(report.tables)));
  const watching = watch(p.config, { signal: stop.signal, logger, intervalMs: 100, pollMs: 20, onRun });
  await until(() => runs.length > 0);
  await p.sql(keyed("a", "b"));
  await until(() => runs.includes("a,b"));
  await p.sql("drop table a");
  await until(() => runs.filter((run) => run === "b").length > 2);
  stop.abort();
  await watching;
  expect(new Set(runs)).toEqual(new Set(["", "a,b", "b"]));
  expect(logger.warnings.filter((line) => line.includes("public.a"))).toHaveLength(1);
});

test("a table that cannot be read stops neither a first sync nor a watch, and its GRANT works", async () => {
  const p = await createPipeline();
  await p.sql(
    `create schema "My App"; ${keyed("a", '"B b"', '"My App".c')} create publication ${p.slot} for all tables`,
  );
  const { url } = await createRole(p, "alter role $role replication; grant select on a to $role");
  p.configure({}, { schemas: ["public", "My App"], source: { url } });
  const { code, remedy, report } = await p.failure();
  expect([code, report.tables.map(({ version }) => version)]).toEqual(["PERMISSION_DENIED", [null, 0, null]]);
  const stop = new AbortController();
  await watch(p.config, { signal: stop.signal, onRun: () => stop.abort() });
  await p.sql(remedy.match(/grant .*;/g).join(""));
  expect(Object.keys(await p.sync())).toEqual(["B b", "a", "c"]);
});
