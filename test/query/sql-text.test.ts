import { expect, test } from "vitest";
import { spliced, tablesNamedIn } from "../../src/query/sql-text.js";

const marked = async (sql) =>
  spliced(sql, await tablesNamedIn(sql), ({ isPlain }, old) => (isPlain ? `<${old}>` : `{${old}}`));

test.each([
  `select 'ação from t', "é" from /* t */ <only /* 日本 */ public . t as "a b"> join <"D"."s"."t" x> on true`,
  "select from <only (t) a>, <u *>, <v * b>, lateral (select from <w>) as l for update of a",
  "with t as (select from <t>), u as (select from t, <u>, <v>), v as (select) select from t, u, v, <public.t>",
  "with recursive t as (select from u union select from t), u as (select from <v>) select from t",
  "(with t as (select) select from t) union select from <t> where exists (with u as (select) select from u) and 1 in (select 1 from <u>)",
  "select from {t as a} (x, y), {u} tablesample system ((select 1 from <w>)), (table {v}) as b -- from t",
])("finds the tables of %s", async (expected) => {
  expect(await marked(expected.replace(/[<>{}]/g, ""))).toBe(expected);
});

test("gives a table's name and alias as Postgres reads them", async () => {
  expect(await tablesNamedIn(`select from ONLY Raw."Hires" H`)).toEqual([
    { start: 12, end: 30, names: ["raw", "Hires"], only: true, alias: "h", isPlain: true },
  ]);
});
