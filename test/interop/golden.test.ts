/** Tables that Spark wrote, against their published rows as pyarrow reads them. */
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DeltaTable } from "../../src/delta/table.js";
import { collect } from "../support/delta.js";
import { python } from "../support/python.js";

const samples = process.env.PG2DELTA_SAMPLES;

/** Each table's rows, with values in the form that `DeltaTable.rows` documents. */
const EXPECTED_ROWS = `
  import glob, pyarrow.parquet as pq
  def exact(value, type):
      if value is None: return None
      if pa.types.is_struct(type): return {f.name: exact(value[f.name], f.type) for f in type}
      if pa.types.is_map(type): return [[exact(k, type.key_type), exact(v, type.item_type)] for k, v in value]
      if pa.types.is_list(type): return [exact(item, type.value_type) for item in value]
      if pa.types.is_int64(type): return f"{value}n"
      if pa.types.is_decimal(type): return format(value, "f")
      if pa.types.is_binary(type): return value.hex()
      if pa.types.is_timestamp(type): return value.isoformat(timespec="microseconds")[:26]
      return value
  def rows(path):
      table = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
      return [exact(row, pa.struct(table.schema)) for row in table.to_pylist()]
  result = [[row for path in glob.glob(glob.escape(folder) + "/*.parquet") for row in rows(path)] for folder in args]`;

/** Rows as sorted text. pyarrow gives INT96 timestamps no zone, so the `Z` is left out. */
function comparable(rows) {
  const exact = (_, value) => {
    if (value instanceof Uint8Array) return Buffer.from(value).toString("hex");
    if (typeof value === "string") return value.replace(/(?<=T[\d:]{8}\.\d{6})Z$/, "");
    return typeof value === "bigint" ? `${value}n` : value;
  };
  const sorted = (row) => Object.entries(row).sort(([a], [b]) => (a < b ? -1 : 1));
  return rows.map((row) => JSON.stringify(sorted(row), exact)).sort();
}

test.skipIf(!samples)("the golden tables hold the rows that pyarrow reads (needs PG2DELTA_SAMPLES)", async () => {
  const root = join(samples, "delta-golden");
  const names = readdirSync(root).filter((name) => existsSync(join(root, name, "expected")));
  const expected = await python(
    EXPECTED_ROWS,
    names.map((name) => join(root, name, "expected")),
  );
  expect(names).not.toEqual([]);
  for (const [index, name] of names.entries()) {
    const table = await DeltaTable.open(join(root, name, "delta"));
    expect.soft(comparable(await collect(table.rows())), name).toEqual(comparable(expected[index]));
  }
});
