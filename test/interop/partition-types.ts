/** A table with a partition column of each type, published as Iceberg, and filters that its manifests might answer wrongly. */
import { plainPipeline } from "./engines.js";

/** Each in SQL and, where that differs, as pyiceberg takes it. */
export const PARTITION_FILTERS = [
  ["flag = false"],
  ["small = 0"],
  ["big = 9223372036854775807"],
  ["big < 0"],
  ["small <> 1"],
  ["flag <> true"],
  ["single <= 0"],
  ["single = 0.5"],
  ["dual > 0"],
  ["price < -1.00"],
  ["wide = 1.28"],
  ["\"região\" = 'a b/é%'"],
  ['"região" is null'],
  ["day < date '1970-01-01'", "day < '1970-01-01'"],
  ["at > timestamp '2024-01-01 00:00:00'", "at > '2024-01-01T00:00:00+00:00'"],
  ["wall = timestamp '1969-12-31 23:59:59.999999'", "wall = '1969-12-31T23:59:59.999999'"],
];

/** Its first files were written without Iceberg, and its manifest has been read and written again. */
export async function partitionedByEveryType() {
  const p = await plainPipeline();
  await p.sql(`
    create table parts (id int primary key, flag bool, small int2, big int8, single real, dual float8, price numeric(6, 2),
                        wide numeric(30, 2), "região" text, day date, at timestamptz, wall timestamp);
    insert into parts values
      (1, false, 0, 9223372036854775807, 0.5, 0, -1.29, 1.28, 'a b/é%', '1969-12-31', '9999-12-31 23:59:59.999999Z', '1969-12-31 23:59:59.999999'),
      (2, true, -1, -9223372036854775807, 0, 1e300, 0, -1e27, '😀', '2024-02-29', '1970-01-01Z', '2024-02-29');
    insert into parts (id) values (3)`);
  const partition_by = ["flag", "small", "big", "single", "dual", "price", "wide", "região", "day", "at", "wall"];
  for (const iceberg of [false, true]) {
    p.mirror("parts", { partition_by, timestamp_ntz: true, iceberg });
    await p.sync();
  }
  await p.sql("update parts set small = 0 where id = 2");
  await p.sync();
  return p;
}
