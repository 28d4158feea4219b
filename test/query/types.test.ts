import { expect, test } from "vitest";
import { createPipeline } from "../support/pipeline.js";

const TYPES = `
  create type mood as enum ('sad', 'it''s ok');
  create type pair as (a int, b text);
  create domain price as numeric(9, 2);
  create domain dear as price check (value > 0);
  create domain tags as text[]`;
const FIRST = "0001-01-01T00:00:00.000000Z";
const LAST = "9999-12-31T23:59:59.999999Z";

/** Postgres type, literal, Delta type, the lake's value. */
const VALUES = [
  ["bool", "t", "boolean", true],
  ["int2", "-32768", "short", -32768],
  ["int4", "-2147483648", "integer", -2147483648],
  ["int8", "9223372036854775807", "long", 9223372036854775807n],
  ["float4", "1e-45", "float", Math.fround(1e-45)],
  ["float8", "-0", "double", -0],
  ["float8", "NaN", "double", Number.NaN],
  ["float8", "-Infinity", "double", Number.NEGATIVE_INFINITY],
  ["numeric(38,0)", "9".repeat(38), "decimal(38,0)", "9".repeat(38)],
  ["numeric(38,38)", `-0.${"0".repeat(37)}1`, "decimal(38,38)", `-0.${"0".repeat(37)}1`],
  ["numeric(39,1)", "1.5", "string", "1.5"],
  ["numeric", "1.2300", "string", "1.2300"],
  ["numeric", "-Infinity", "string", "-Infinity"],
  ["bytea", "\\x00ff", "binary", Uint8Array.of(0, 255)],
  ["date", "0001-01-01", "date", "0001-01-01"],
  ["date", "1582-10-10", "date", "1582-10-10"],
  ["date", "9999-12-31", "date", "9999-12-31"],
  ["timestamptz", "1969-12-31 20:59:59.999999-03", "timestamp", "1969-12-31T23:59:59.999999Z"],
  ["timestamp", "0001-01-01", "timestamp", FIRST],
  ["timestamp", "9999-12-31 23:59:59.999999", "timestamp", LAST],
  ["text", "\ufeff'\"\\\n😀", "string", "\ufeff'\"\\\n😀"],
  ["text", "", "string", ""],
  ["text", "NULL", "string", "NULL"],
  ["char(4)", "a", "string", "a   "],
  ['"char"', "x", "string", "x"],
  ["varchar(3)", "a ", "string", "a "],
  ["uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "string", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
  ["json", '{"b":1,  "a":1e400}', "string", '{"b":1,  "a":1e400}'],
  ["jsonb", '{"b":12345678901234567890,"a":null}', "string", '{"a": null, "b": 12345678901234567890}'],
  ["xml", "<a>b</a>", "string", "<a>b</a>"],
  ["time", "24:00", "string", "24:00:00"],
  ["timetz", "01:02:03.5-03", "string", "01:02:03.5-03"],
  ["interval", "14 months -1 day 1 s", "string", "1 year 2 mons -1 days +00:00:01"],
  ["inet", "10.0.0.1", "string", "10.0.0.1"],
  ["cidr", "10.1/16", "string", "10.1.0.0/16"],
  ["macaddr", "08002b:010203", "string", "08:00:2b:01:02:03"],
  ["money", "-1234.5", "string", "-$1,234.50"],
  ["bit(3)", "101", "string", "101"],
  ["oid", "4294967295", "string", "4294967295"],
  ["point", "0.1,2", "string", "(0.1,2)"],
  ["box", "0,0,1,1", "string", "(1,1),(0,0)"],
  ["tsvector", "b a", "string", "'a' 'b'"],
  ["int4range", "[1,3]", "string", "[1,4)"],
  ["tstzrange", "[2020-01-01 00:00-03,)", "string", '["2020-01-01 03:00:00+00",)'],
  ["int4multirange", "{[1,2),[2,5)}", "string", "{[1,5)}"],
  ["mood", "it's ok", "string", "it's ok"],
  ["pair", '(1,"a b")', "string", '(1,"a b")'],
  ["pair", "(,)", "string", "(,)"],
  ["dear", "12.5", "decimal(9,2)", "12.50"],
];

async function readBack(p, name) {
  const { fields } = (await p.table(name)).snapshot.schema;
  const rows = (await p.rows(name)).sort((a, b) => a[0] - b[0]);
  const plain = (value) => (Array.isArray(value) ? value.map(plain) : value?.buffer ? Uint8Array.from(value) : value);
  return { types: fields.slice(1, -2).map(({ type }) => type), rows: rows.map((row) => plain(row.slice(1))) };
}

test("every type, and an array of it, keeps its exact value in a first load and in a change", async () => {
  const p = await createPipeline();
  const columns = VALUES.flatMap(([type], at) => [`v${at} ${type}`, `a${at} ${type}[]`]);
  const literals = VALUES.map(([type, text]) => `${p.client.escapeLiteral(text)}::${type}`);
  const values = literals.flatMap((literal) => [literal, `array[${literal}, null]`]);
  await p.sql(`${TYPES}; create table t (id int primary key, ${columns}); insert into t values (1, ${values})`);
  p.mirror("t");
  await p.sync();
  await p.sql(
    `insert into t values (2, ${values}); insert into t values (3); insert into t values (4, ${VALUES.map(() => "null, '{}'")})`,
  );
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", inserted: 3 });

  const { types, rows } = await readBack(p, "t");
  const full = VALUES.flatMap(([, , , value]) => [value, [value, null]]);
  expect(types.map((type) => type.elementType ?? type)).toEqual(VALUES.flatMap(([, , type]) => [type, type]));
  expect(rows).toEqual([full, full, full.map(() => null), VALUES.flatMap(() => [null, []])]);
  expect((await p.sync({ full: true })).t).toMatchObject({ unchanged: 4, version: 1 });
  expect(p.warnings).toEqual([]);
});

test("numerics of every precision keep their extremes", async () => {
  const p = await createPipeline();
  const shapes = Array.from({ length: 40 }, (_, at) =>
    [0, (at + 1) >> 1, at + 1].map((scale) => [at + 1, scale]),
  ).flat();
  const largest = ([precision, scale]) => `${"9".repeat(precision - scale)}.${"9".repeat(scale)}`;
  await p.sql(`
    create table t (id int primary key, ${shapes.map((shape, at) => `n${at} numeric(${shape})`)});
    insert into t values (1, ${shapes.map(largest)}), (2, ${shapes.map((shape) => `-${largest(shape)}`)}),
      (3, ${shapes.map(([, scale]) => `1e-${scale}`)}), (4, ${shapes.map(() => 0)})`);
  p.mirror("t");
  await p.sync();
  await p.expectEqual("t");
});

test("a negative scale, and one above the precision, widen the decimal", async ({ skip }) => {
  const p = await createPipeline();
  skip((await p.sql("show server_version_num"))[0].server_version_num < 150000, "needs Postgres 15");
  await p.sql(`
    create table t (id int primary key, a numeric(2, -3), b numeric(2, 5), c numeric(30, -9));
    insert into t values (1, -98765, 0.00099, 1e38)`);
  p.mirror("t");
  await p.sync();
  expect(await readBack(p, "t")).toEqual({
    types: ["decimal(5,0)", "decimal(5,5)", "string"],
    rows: [["-99000", "0.00099", `1${"0".repeat(38)}`]],
  });
});

test("a domain over an array is an array, and an array of such domains holds their text", async () => {
  const p = await createPipeline();
  await p.sql(`${TYPES}; create table t (id int primary key, a tags, b tags[], c int[]);
    insert into t values (1, '{x}', array['{x,y}'::tags], '{1,2}')`);
  p.mirror("t");
  await p.sync();
  expect((await readBack(p, "t")).rows).toEqual([[["x"], ["{x,y}"], [1, 2]]]);
});

const MISFITS = `
  create table t (id int primary key, d date, ts timestamptz, n numeric(5, 2), days date[], part text);
  insert into t values (7, 'infinity', '-infinity', 'NaN', '{-infinity,10000-01-01}', ''),
    (8, '0001-12-31 BC', '10000-01-01', 1, null, 'a'), (9, 'infinity', 'infinity', 1, null, 'a')`;

test("what Delta cannot hold is replaced aloud, and then counts as unchanged", async () => {
  const p = await createPipeline();
  await p.sql(MISFITS);
  p.mirror("t", { partition_by: "part", invalid_values: "replace" });
  await p.sync();
  expect((await readBack(p, "t")).rows).toEqual([
    ["9999-12-31", FIRST, null, ["0001-01-01", null], null],
    [null, null, "1.00", null, "a"],
    ["9999-12-31", LAST, "1.00", null, "a"],
  ]);
  const warnings = p.warnings.join("\n");
  expect(warnings).toMatch(/table t, column d: in 2 rows the value is infinite.*id.*7/);
  for (const column of ["ts", "n", "days", "part"]) expect(warnings).toContain(`column ${column}:`);
  expect((await p.sync({ full: true })).t).toMatchObject({ unchanged: 3, version: 0 });
});

test("by default no value changes but an infinite date, and each remedy works", async () => {
  const p = await createPipeline();
  // Type, literal, and what `replace` makes of it.
  const cases = {
    nan: ["numeric(5, 2)", "NaN", null],
    endless: ["numeric", "Infinity", null],
    ancient: ["date", "0044-03-15 BC", null],
    late: ["timestamptz[]", "{infinity,10000-01-01}", [LAST, null]],
    shifted: ["int[]", "[0:1]={5,6}", [5, 6]],
    cash: ["money[]", "[0:1]={5,NULL}", ["5.00", null]],
    fine: ["numeric", "0.001", "0.00"],
  };
  for (const [name, [type, literal]] of Object.entries(cases)) {
    await p.sql(`create table ${name} (id int primary key, v ${type}); insert into ${name} values (7, '${literal}')`);
    p.mirror(name, { numeric: "decimal(9,2)" });
    expect(await p.failure(), name).toMatchObject({
      exitCode: 3,
      message: expect.stringMatching(/column v .* at key id = 7/),
      remedy: expect.stringContaining("invalid_values: replace"),
    });
    p.mirror(name, { numeric: "decimal(9,2)", exclude: "v", computed: { v: "v::text" } });
    await p.sync();
    await p.expectEqual(name, `select id, v::text from ${name}`);
    p.mirror(name, { numeric: "decimal(9,2)", invalid_values: "replace" });
    await p.sync();
    expect((await readBack(p, name)).rows, name).toEqual([[cases[name][2]]]);
  }
});

test("a change that would be replaced waits for the setting, which calls for no reconcile", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, d date, part text); insert into t values (1, 'infinity', 'a')");
  p.mirror("t", { partition_by: "part" });
  await p.sync();
  await p.sql("insert into t values (2, null, '')");
  expect(await p.failure()).toMatchObject({ exitCode: 3, remedy: expect.stringContaining("partition by a column") });
  p.mirror("t", { partition_by: "part", invalid_values: "replace" });
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", fetched: 1 });
  expect((await readBack(p, "t")).rows).toEqual([
    ["9999-12-31", "a"],
    [null, null],
  ]);
});

test("invalid_values: fail stops at an infinite date too", async () => {
  const p = await createPipeline();
  await p.sql(MISFITS);
  p.mirror("t", { invalid_values: "fail" });
  expect(await p.failure()).toMatchObject({ exitCode: 3, message: expect.stringMatching(/column d is infinite.*7/) });
  await expect(p.table("t")).rejects.toMatchObject({ code: "NOT_FOUND" });
});

test("a multi-dimensional array stops the run, and the cast that it names keeps it", async () => {
  const p = await createPipeline();
  await p.sql("create table t (grid int[], id int primary key); insert into t values ('{1}', 1), ('{{1},{2}}', 42)");
  p.mirror("t");
  const error = await p.failure();
  expect(error).toMatchObject({ exitCode: 3, message: expect.stringMatching(/grid.*multi-dimensional.*42/) });
  expect(error.remedy).toContain("grid::text");
  p.mirror("t", { exclude: "grid", computed: { grid: "grid::text" } });
  await p.sync();
  await p.expectEqual("t", "select id, grid from t");
});

test("names that Spark refuses are mended, and a clash is refused before a slot is made", async () => {
  const p = await createPipeline();
  await p.sql(`create table t ("the id" int primary key, "a b" int, a_b int, "A_B" int, _checksum int)`);
  for (const columns of [["a b", "a_b"], ["a_b", "A_B"], ["_checksum"]]) {
    p.mirror("t", { columns: ["the id", ...columns] });
    expect(await p.failure()).toMatchObject({
      code: "CONFIG_INVALID",
      message: expect.stringContaining("two columns"),
    });
  }
  expect(await p.confirmed()).toBeUndefined();
  p.mirror("t", { columns: ["the id", "a b"] });
  await p.sync();
  expect((await p.table("t")).snapshot.schema.fields.slice(0, 2).map(({ name }) => name)).toEqual(["the_id", "a_b"]);
});
