import fc from "fast-check";
import { expect, test } from "vitest";
import { plan } from "../../src/commands/plan/plan.js";
import { verify } from "../../src/commands/verify/verify.js";
import { defineConfig } from "../../src/config/load.js";
import { definitionDigest } from "../../src/query/definition-digest.js";
import { createPipeline } from "../support/pipeline.js";

const TABLE = `
  create domain price as numeric;
  create table t (id int primary key, n numeric, m money, ns price[], ms money[], sized numeric(5, 2), wide numeric(50, 0));
  insert into t values (1, 9.5, -1234.56, '{1.5,null}', '{2,null,3.01}', 1, 1), (2, null, null, '{}', null, null, null)`;

test("plan and the first sync name the numbers that become text, unless that was chosen", async () => {
  const p = await createPipeline();
  await p.sql(TABLE);
  p.mirror("t");
  const warning = expect.stringMatching(/n, m, ns, ms will be text.*numeric: decimal\(38,9\)/);
  expect((await plan(p.config)).tables[0].effect).toMatchObject({ warnings: [warning] });
  await p.sync();
  expect(p.warnings).toContainEqual(warning);
  await p.sql("alter table t add note text");
  await p.sync();
  expect(p.warnings).toEqual([]);

  const unset = definitionDigest(p.config.tables[0]);
  p.mirror("t", { numeric: "string" });
  expect(definitionDigest(p.config.tables[0])).toBe(unset);
  expect((await plan(p.config)).tables[0].effect).toMatchObject({ warnings: [] });
});

test("numeric, money and their arrays become decimals, rounded with a warning", async () => {
  const p = await createPipeline();
  await p.sql(TABLE);
  p.mirror("t");
  await p.sync();
  p.mirror("t", { numeric: "decimal(10, 2)", invalid_values: "replace", checks: [{ sums: ["n", "m"] }] });
  await p.sql("insert into t (id, n) values (3, 0.005), (4, -0.005), (5, 'NaN'), (6, '-Infinity'), (7, 0.001)");
  await p.sync();
  const rows = await p.rows("t");
  expect(rows.slice(0, 2)).toEqual([
    [1, "9.50", "-1234.56", ["1.50", null], ["2.00", null, "3.01"], "1.00", "1"],
    [2, null, null, [], null, null, null],
  ]);
  expect(rows.slice(2).map(([, n]) => n)).toEqual(["0.01", "-0.01", null, null, "0.00"]);
  expect(p.warnings).toEqual([
    expect.stringMatching(/column n: in 3 rows the value has more digits.*id = 3/),
    expect.stringMatching(/is NaN/),
    expect.stringMatching(/is infinite, and became null/),
  ]);
  expect(await verify(p.config)).toMatchObject({ ok: true });

  for (const [column, value] of [
    ["n", "99999999.995"],
    ["n", "-1e1000"],
    ["ns", "'{1e8,0.001}'"],
    ["m", "100000000"],
  ]) {
    await p.sql(`delete from t where id = 9; insert into t (id, ${column}) values (9, ${value})`);
    const message = expect.stringContaining(`column ${column} is too large for decimal(10,2) at key id = 9`);
    expect(await p.failure()).toMatchObject({ code: "INVALID_VALUE", message });
  }
});

test.each(["9,3", "18,6", "38,9", "38,0"])("decimal(%s) rounds as Postgres does", async (size) => {
  const [precision, scale] = size.split(",").map(Number);
  const digits = (maxLength) => fc.stringMatching(new RegExp(`^[0-9]{0,${maxLength}}$`));
  const number = fc.tuple(fc.constantFrom("", "-"), digits(precision - scale - 1), digits(scale + 12));
  const values = fc.sample(number, { seed: 1, numRuns: 400 }).map(([sign, whole, part]) => `${sign}0${whole}.${part}`);
  const p = await createPipeline();
  await p.sql("create table t (id serial primary key, n numeric)");
  await p.sql("insert into t (n) select unnest($1::numeric[])", [[...values, "1e-40", "0", "-0.5", "5000", "-4096"]]);
  // A computed value is rounded with no further setting.
  p.mirror("t", { numeric: `decimal(${size})`, exclude: "n", computed: { n: "n + 0" } });
  await p.sync();
  await p.expectEqual("t", `select id, n::numeric(${size}) from t`);
});

test("a query's average is rounded as `numeric` asks, and a stored value that it shows is not", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, n numeric); insert into t values (1, 1)");
  p.mirror("t", { table: undefined, query: "select id, n, n / 3 as third from t", key: "id", numeric: "decimal(9,2)" });
  await p.sync();
  expect(await p.rows("t")).toEqual([[1, "1.00", "0.33"]]);
  await p.sql("update t set n = 1.001");
  expect((await p.failure()).message).toContain("column n has more digits");
});

test.each(["numeric", "money"])("a %s key is followed, and never rounded", async (type) => {
  const p = await createPipeline();
  await p.sql(`create table t (id ${type} primary key, v text); insert into t values (1.0, 'a'), (1000.5, 'b')`);
  p.mirror("t", { numeric: "decimal(10,1)" });
  await p.sync();
  const query = "select id::numeric(10, 1), v from t";
  const report = await p.step(
    "t",
    "update t set id = 1.00, v = 'a2' where v = 'a'; delete from t where v = 'b'",
    query,
  );
  expect(report).toMatchObject({ strategy: "incremental", updated: 1, deleted: 1 });
  await p.sql("insert into t values (1.01, 'near')");
  expect((await p.failure()).message).toContain("the key column id would be rounded to fit decimal(10,1)");
});

test.each([
  ["decimal(39,0)", "at most 38 digits"],
  ["decimal(5,6)", "is not string"],
  ["decimal(38", "write it in quotes"],
])("numeric: %s is refused", (numeric, message) => {
  expect(() => defineConfig({ lake: "lake", tables: { t: { table: "t", numeric } } })).toThrow(message);
});
