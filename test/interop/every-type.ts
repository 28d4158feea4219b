/** A table of every type, for Trino and Spark to read, and how each engine prints a column as the same text. */

const text = (column) => ({
  postgres: `${column}::text`,
  trino: `cast(${column} as varchar)`,
  spark: `string(${column})`,
});
const json = (column) => ({
  postgres: `to_json(${column})::text`,
  trino: `json_format(cast(${column} as json))`,
  spark: `to_json(${column})`,
});

const AS_TEXT = [
  ...["id", "b", "s", "i", "l", "d9", "d18", "d38", "t", "day"].map(text),
  ...["cast(f * 4 as int)", "cast(d * 4 as int)"].map(text),
  ...["a", "words"].map(json),
  { postgres: "upper(encode(y, 'hex'))", trino: "to_hex(y)", spark: "hex(y)" },
  {
    // Trino reads a timestamp to the millisecond.
    postgres: "(extract(epoch from case at when '-infinity' then '0001-01-01Z' else at end) * 1000)::bigint::text",
    trino: "cast(date_diff('millisecond', timestamp '1970-01-01 00:00:00 UTC', at) as varchar)",
    spark: "string(unix_millis(at))",
  },
  {
    postgres: "to_char(wall, 'YYYY-MM-DD HH24:MI:SS.US')",
    trino: "cast(wall as varchar)",
    spark: "date_format(wall, 'yyyy-MM-dd HH:mm:ss.SSSSSS')",
  },
];

/** Extreme values, then rows whose values repeat and so get dictionaries, then rows whose values do not. */
export const EVERY_TYPE = `
  create table kinds (id int primary key, b bool, s int2, i int, l int8, f float4, d float8, d9 numeric(9, 2), d18 numeric(18, 4),
                      d38 numeric(38, 6), t text, y bytea, day date, at timestamptz, wall timestamp, a int[], words text[]);
  insert into kinds values
      (1, true, -32768, 2147483647, 9223372036854775807, 0.5, -2, -9999999.99, 0.0001, -99999999999999999999999999999999.999999,
       repeat('é', 90), '\\x00ff', '0001-01-01', '-infinity', '1500-03-01 00:00:00.000001', '{1,null}', '{"",null}'),
      (2, false, 0, 0, -9223372036854775808, 0, 0, 0, 0, 0, '', '', '1500-03-01', '1899-12-30Z', '9999-12-31', '{}', '{}');
  insert into kinds (id) values (3);
  insert into kinds
  select g, n % 2 = 0, n, -n, n::int8 << 40, n / 4.0, n, n / 100.0, -n / 8.0, n * 1e25, 'ação ' || n, int4send(n), date '2020-01-01' + n,
         timestamptz '2020-01-01Z' + n * interval '1.001 s', timestamp '1969-12-31' + n * interval '1.000001 s', array[n, null], array['w' || n]
  from generate_series(4, 20000) as g,
       lateral (select case when g % 11 = 0 then null when g < 7000 then g % 5 when g < 15000 then g % 300 else g end) as v (n)`;

/** Conditions that statistics or dictionaries may answer wrongly. They mean the same to each engine. */
const FILTERS = [
  "l > 9223372036854775806",
  "s = -32768",
  "s = 3",
  "d = -2",
  "f = 0",
  "d9 < -9999999",
  "d18 = -0.375",
  "t = 'ação 299'",
  "t = 'ação 300'",
  `t > '${"é".repeat(89)}'`,
  "t is null",
  "day < date '1582-01-01'",
];

export function selectAsText(engine) {
  return `select ${AS_TEXT.map((column) => column[engine])} from kinds`;
}

/** One row for each filter: its number and the sum of the ids that it keeps. */
export const FILTERED = FILTERS.map((where, n) => `select ${n}, coalesce(sum(id), 0) from kinds where ${where}`).join(
  " union all ",
);
