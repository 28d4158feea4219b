/** Each statement that a remedy prints is run as printed. Then it has helped, and the application can still write. */
import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { inStatement } from "../../src/postgres/sql.js";
import { setUp as setUpLoad } from "../load/support.js";
import { createPipeline } from "../support/pipeline.js";
import { createRole } from "../support/roles.js";

/** Its names are key words, which a statement must quote. */
const LINE = `
  create schema "order"; create table "order".line (id int primary key, "group" int, n int);
  insert into "order".line select g, g % 5, g from generate_series(1, 50) as g`;
const QUERY = `select "group", sum(n) from "order".line group by 1`;
const WRITES = `
  insert into "order".line (id, "group", n) select max(id) + 1, 1, 1 from "order".line;
  update "order".line set n = n + 1 where id % 7 = 0; delete from "order".line where id = (select min(id) from "order".line)`;
const GENERATED = `alter table "order".line add twice int generated always as (n * 2) stored`;

async function grouped(setUp, source = {}, settings = {}) {
  const p = await createPipeline();
  await p.sql(`${LINE}; ${setUp.replaceAll("$slot", p.slot)}`);
  p.configure({ q: { query: QUERY, key: "group", ...settings } }, { source });
  return Object.assign(p, { write: () => p.step("q", WRITES, QUERY) });
}

/** The statements in a remedy, which end at a backquote or with the line. */
const statementsIn = (text) =>
  /\b(alter|create|grant) (table|publication|role|index|select|usage|execute|connect|create)\b[^`\n]*/.exec(text)?.[0];

async function versionOf(p) {
  return Number((await p.sql("show server_version_num"))[0].server_version_num);
}

test.for([
  ["a plain table", "", {}],
  ["our list of columns", "", { plugin: "pgoutput", key_columns_only: true }],
  ["a generated column", GENERATED, { plugin: "pgoutput" }, 180000],
  [
    "a generated column that another publishes",
    `${GENERATED}; create publication theirs for all tables`,
    { plugin: "test_decoding" },
    180000,
  ],
  ["another's list of columns", `create publication theirs for table "order".line (id, n)`, {}, 150000],
])(
  "the remedy for a missing old value breaks no update: %s",
  async ([, setUp, source, unsafeFrom = Infinity], { skip }) => {
    const p = await grouped("", source, { link_index: false });
    const version = await versionOf(p);
    if (unsafeFrom === 150000 && version < unsafeFrom) skip();
    await p.sql(setUp);
    await p.sync();
    const { remedy } = await p.write();
    expect((await plan(p.config)).tables[0].effect.reconciles_if).toMatchObject([{ remedy }]);
    if (version >= unsafeFrom) {
      expect(statementsIn(remedy)).toBeUndefined();
      await p.sql(`alter table "order".line replica identity full`);
      await expect(p.sql(WRITES)).rejects.toMatchObject({ code: "42P10" });
      return;
    }
    await p.sql(statementsIn(remedy));
    await p.write();
    expect((await p.write()).strategy).toBe("incremental");
  },
);

test("a role with no rights gets to an incremental sync by the remedies alone", async () => {
  const p = await grouped(
    `revoke connect on database $slot from public; alter table "order".line set unlogged, enable row level security;
     create function twice(int) returns int immutable language sql as 'select $1 * 2'; revoke execute on function twice from public`,
  );
  const { url } = await createRole(p);
  const query = QUERY.replace("sum(n)", "sum(twice(n))");
  p.configure({ q: { query, key: "group" } }, { source: { url, plugin: "pgoutput" } });
  const followed = [];
  for (;;) {
    await p.sql(WRITES);
    const { remedy, strategy } = await p.sync().then(
      ({ q }) => q,
      (error) => error,
    );
    if (strategy === "incremental") break;
    expect(followed.length, followed.join("\n")).toBeLessThan(14);
    followed.push(statementsIn(remedy) ?? remedy);
    if (statementsIn(remedy)) await p.sql(followed.at(-1));
  }
  await p.expectEqual("q", query);
  for (const kind of [
    "grant connect",
    "grant usage",
    "grant select",
    "grant execute",
    "bypassrls",
    "replication",
    "grant create",
    "set logged",
    "add table",
  ])
    expect(followed.join("\n")).toMatch(kind);
});

test("an administrator's publication takes a table without its child, which has no replica identity", async () => {
  const p = await grouped(`create table child () inherits ("order".line); insert into child values (99, 1, 1)`);
  const { url } = await createRole(
    p,
    `alter role $role replication; grant usage on schema "order" to $role; grant select on "order".line to $role`,
  );
  const query = QUERY.replace("from", "from only");
  p.configure({ q: { query, key: "group" } }, { source: { url, plugin: "pgoutput" } });
  await p.sql(/create publication \w+/.exec((await p.failure()).remedy)[0]);
  await p.sync();
  await p.sql(statementsIn((await p.sync()).q.remedy));
  await p.sql("update child set n = 2");
  await p.sync();
  expect((await p.step("q", WRITES, query)).updated).toBeGreaterThan(0);
});

test("plan names only indexes that Postgres accepts, and sees through a scan of the rows that are not null", async () => {
  const p = await grouped(`
    alter table "order".line add day date default '2020-01-01'; create table tag (code text primary key);
    create table big (id int primary key, n int); create index on big (n);
    insert into big select g, g from generate_series(1, 10000) as g; analyze big`);
  const joined = (on) => ({ key: "id", query: `select id, code from "order".line join tag on code = ${on}` });
  p.configure({
    number: joined(`md5("group"::text)`),
    day: joined("md5(day::text)"),
    filled: { key: "k", query: "select n % 7 as k, count(*) from big where n is not null group by 1" },
  });
  const warnings = async () =>
    Object.fromEntries((await plan(p.config)).tables.map((it) => [it.name, it.effect.warnings]));
  const { number, day, filled } = await warnings();
  expect(day).toEqual([expect.stringMatching(/no index can hold \(md5\(day::text\)\)/)]);
  expect(filled).toEqual([expect.stringContaining("create index on public.big (((n % 7)))")]);
  await p.sql(`${statementsIn(number[0])}; ${WRITES}`);
  expect((await warnings()).number).toEqual([]);
});

test("a role that may not create schemas loads files once it has the control tables' schema", async () => {
  const source = {};
  const scene = await setUpLoad({}, { source });
  const { role, url } = await createRole(scene.database, "create schema raw authorization $role");
  Object.assign(source, { url });
  const { remedy } = await scene.put("id\n1\n").catch((error) => error);
  await scene.sql(/create schema [^,]*/.exec(remedy)[0].replace("<role>", role));
  await scene.run();
  expect(await scene.sql("select id::int from raw.data")).toEqual([{ id: 1 }]);
});

test("every key word that cannot be a name is quoted", async () => {
  const p = await createPipeline();
  const words = await p.sql("select word from pg_get_keywords() where catcode in ('R', 'T')");
  expect(words.filter(({ word }) => inStatement(word) === word)).toEqual([]);
});
