import { expect, test } from "vitest";
import { defineConfig } from "../../src/config/load.js";
import { load } from "../../src/load/run.js";
import { ago, failure, NOW, setUp } from "./support.js";

test("types widen as later months need, and earlier months keep their values", async () => {
  const { files, put, rows, types } = await setUp({ since: ago(1), key: "id" });
  files.set(ago(1), "id;amount;fine;code;at;later;huge\n1;10;0.5;123;2024-01-31;;7\n");
  await put("id;amount;fine;code;at;later;huge\n2;1.25;0.1234567;007;2024-02-01 10:30;2.5;12345678901234567890\n");
  expect(await types()).toEqual({
    id: "bigint",
    amount: "numeric(38,6)",
    fine: "numeric(38,12)",
    code: "text",
    at: "timestamp without time zone",
    later: "numeric(38,6)",
    huge: "numeric(38,0)",
  });
  expect(await rows("trim_scale(amount), trim_scale(fine), code, at, trim_scale(later), huge")).toEqual([
    ["1.25", "0.1234567", "007", "2024-02-01 10:30:00", "2.5", "12345678901234567890"],
    ["10", "0.5", "123", "2024-01-31 00:00:00", null, "7"],
  ]);
});

test("a type never narrows, and text stays as written", async () => {
  const { put, rows } = await setUp({ key: "id" });
  await put("id;amount;code;count\n1;1.5;A1;3\n");
  expect(await put("id;amount;code;count\n1;2;1,50;4.0\n")).toMatchObject({ alterations: [] });
  expect(await rows("amount, code, count")).toEqual([["2.000000", "1,50", "4"]]);
});

test("a column declared as text later holds every month as written", async () => {
  const { files, put, rows, run, source } = await setUp({ since: ago(6) });
  files.set(ago(6), "id;size\n1;1,50\n");
  const refusal = failure("INVALID_VALUE", /line 2, column size: "large" is not a number/, /columns: \{ size: text \}/);
  await expect(put("id;size\n2;large\n")).rejects.toMatchObject(refusal);
  source.columns = { size: "text" };
  await run();
  expect(await rows("size")).toEqual([["1,50"], ["large"]]);
});

test("a change of type that would round, or that a view forbids, stops", async () => {
  const { put, source, sql } = await setUp();
  await put("a;b\n1.25;1\n");
  await sql("create view v as select b from raw.data");
  await expect(put("a;b\n1.5;1.5\n")).rejects.toMatchObject(failure("INVALID_VALUE", /column b from bigint/, /views/));
  source.columns = { a: "numeric(5,1)" };
  await expect(put("a;b\n1.5;1\n")).rejects.toMatchObject(failure("INVALID_VALUE", /1.250000 would change/));
});

test("declared types apply", async () => {
  const columns = { Day: "date", n: "int", x: "float8", at: "timestamptz", doc: "json", v: "varchar(3)" };
  const { put, rows } = await setUp({ key: "n", columns, timezone: "America/Sao_Paulo" });
  await put('day;n;x;at;doc;v\n20240131;007;NaN;2024-01-31 12:00;"{""a"": 1}";abc\n');
  expect(await put('day;n;x;at;doc;v\n20240131;7;NaN;2024-01-31T15:00Z;"{""a"": 1}";abc\n')).toMatchObject({
    updated: 0,
  });
  expect(await rows("day, n, x, at, doc")).toEqual([["2024-01-31", "7", "NaN", "2024-01-31 15:00:00+00", '{"a": 1}']]);
  await expect(put("n;v\n1;abcd\n")).rejects.toMatchObject(failure("INVALID_VALUE", /line 2, column v: .*too long/));
});

test("headers are data", async () => {
  const { put, types, warnings } = await setUp({ rename: { "Old Name": "name" } });
  const long = "é".repeat(70);
  await put(
    `Geração (MW),"x""; drop table y; --",select,xmin,_month,Taxa %,a,A,OLD NAME,名前,${long}\n${"z,".repeat(10)}z\n`,
  );
  expect(Object.keys(await types())).toEqual([
    "geracao_mw",
    "x_drop_table_y",
    "select",
    "xmin_",
    "month",
    "taxa_pct",
    "a",
    "a_2",
    "name",
    "名前",
    "e".repeat(63),
  ]);
  expect(warnings).toEqual([expect.stringMatching(/"A" goes to a_2/)]);
});

test("columns named like the words of the merge are only columns", async () => {
  const { put } = await setUp({ key: ["key", "line"] });
  await put("key,line,month,t,c,s,done,holder,count\n1,1,a,b,c,d,e,f,g\n");
  expect(await put("key,line,month,t,c,s,done,holder,count\n1,1,z,b,c,d,e,f,g\n")).toMatchObject({ updated: 1 });
});

const OWN_TABLE = `
  create schema raw;
  create domain price as numeric(6,2) check (value >= 0);
  create table raw.data (
    serial integer generated always as identity primary key, "Código" integer not null, price price, day date,
    at timestamp, note text, twice integer generated always as ("Código" * 2) stored);
  insert into raw.data ("Código", note) values (1, 'mine'), (99, 'also mine')`;

test("the user's table keeps its types, its own columns and its other rows", async () => {
  const { put, rows, sql, types } = await setUp({ key: "codigo" });
  await sql(OWN_TABLE);
  const before = await types();
  expect(await put("CODIGO;price\n1;1,5\n2;3\n")).toMatchObject({ inserted: 1, updated: 1 });
  await put("CODIGO;price\n1;2,5\n");
  expect(await rows('"Código", price, note, twice')).toEqual([
    ["1", "2.50", "mine", "2"],
    ["99", null, "also mine", "198"],
  ]);
  expect(await types()).toEqual(before);
});

test("the user's table gets no value that it would change", async () => {
  const { put, sql, source } = await setUp({ key: "codigo" });
  await sql(OWN_TABLE);
  for (const [body, message] of [
    ["codigo;price\n1;0.125\n", /line 2, column price: "0.125" would be rounded to fit numeric\(6,2\)/],
    ["codigo;price\n1;1\n2;-1\n", /line 3, column price: .*check constraint/],
    ["codigo;day\n1;2024-01-01 10:00\n", /would lose its time/],
    ["codigo;at\n1;2024-01-01 10:00-03\n", /would lose its zone/],
    ["codigo;day\n1;01/02/03\n", /is not a date/],
    ["codigo\n3000000000\n", /line 2, column Código: .*out of range/],
  ]) {
    await expect(put(body)).rejects.toMatchObject(failure("INVALID_VALUE", message));
  }
  source.columns = { price: "text" };
  await expect(put("codigo;price\n1;1\n")).rejects.toMatchObject({ code: "CONFIG_INVALID" });
});

test("a column that one month lacks is null there, whatever its default", async () => {
  const { files, put, rows, sql } = await setUp({ since: ago(1) });
  await sql("create schema raw; create table raw.data (id int, size int default 5, mine int default 7)");
  files.set(ago(1), "id,size\n1,1\n");
  await put("id\n2\n");
  expect(await rows("id, size, mine")).toEqual([
    ["1", "1", "7"],
    ["2", null, "7"],
  ]);
});

test("a partitioned table takes revisions", async () => {
  const { put, rows, sql } = await setUp({ key: "id" });
  await sql(`create schema raw; create table raw.data (id int primary key, name text) partition by list (id);
    create table raw.odd partition of raw.data for values in (1); create table raw.rest partition of raw.data default`);
  await put("id,name\n1,a\n2,b\n");
  await put("id,name\n1,c\n3,d\n");
  expect(await rows("id, name")).toEqual([
    ["1", "c"],
    ["3", "d"],
  ]);
});

test("a table belongs to one source, under whatever name", async () => {
  const { database, files, source } = await setUp();
  files.set(NOW, "id\n1\n");
  const run = (sources) => load(defineConfig({ source: { url: database.url }, files: sources }));
  await expect(run({ a: source, b: { ...source, table: '"raw".DATA' } })).rejects.toThrow("a and b both load raw.data");
  await run({ a: source });
  expect((await run({ renamed: source })).sources[0].files).toMatchObject([{ outcome: "unchanged" }]);
  await expect(run({ other: { ...source, url: `${source.url}?other` } })).rejects.toMatchObject({ code: "NOT_OURS" });
});

test.each([
  [{ columns: { a: "nonsense" } }, /files.data.columns.a/],
  [{ columns: { a: "int; drop table x" } }, /files.data.columns.a/],
  [{ timezone: "-03:00" }, /files.data.timezone/],
  [{ table: "two words" }, /files.data.table/],
  [{ url: "data_{mm}.csv" }, /needs \{yyyy\} and \{mm\}/],
  [{ url: "s3://bucket/{yyyy}{mm}" }, /http/],
  [{ since: "2024-13" }, /not a month/],
  [{ until: "2001-01" }, /until comes before since/],
  [{ window: "10 days" }, /number of months/],
  [{ encoding: "klingon" }, /not an encoding/],
])("%o is refused before any request", async (settings, message) => {
  const { requests, run } = await setUp(settings);
  await expect(run()).rejects.toMatchObject(failure("CONFIG_INVALID", message));
  expect(requests).toEqual([]);
});
