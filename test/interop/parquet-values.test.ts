import { expect, test } from "vitest";
import { openParquetFile } from "../../src/delta/log/parquet-file.js";
import { LocalStorage } from "../../src/storage/local.js";
import { tempFolder } from "../support/fixtures.js";
import { python } from "../support/python.js";

/** For each column: pyarrow's type, two values in Python, and the exact values that they are. */
const COLUMNS = {
  bool: ["bool_()", "True, False", [true, false]],
  byte: ["int8()", "-128, 127", [-128, 127]],
  long: ["int64()", "-2**63, 2**63 - 1", [-(2n ** 63n), 2n ** 63n - 1n]],
  uint32: ["uint32()", "0, 2**32 - 1", [0n, 2n ** 32n - 1n]],
  uint64: ["uint64()", "0, 2**64 - 1", ["0", "18446744073709551615"]],
  double: ["float64()", "float('nan'), -0.0", [Number.NaN, -0]],
  "a.b": ["string()", "'\\ufeffé😀', ''", ["\uFEFFé😀", ""]],
  binary: ["binary()", "b'\\xff\\x00', b''", [Uint8Array.of(255, 0), new Uint8Array()]],
  small: ["decimal128(9, 2)", "D('-0.01'), D('9999999.99')", ["-0.01", "9999999.99"]],
  wide: ["decimal128(38, 37)", `D('-9.${"9".repeat(37)}'), D(0)`, [`-9.${"9".repeat(37)}`, `0.${"0".repeat(37)}`]],
  date: ["date32()", "date(1, 1, 1), date(9999, 12, 31)", ["0001-01-01", "9999-12-31"]],
  time: ["time64('us')", "time(0, 0, 0, 1), time(23, 59)", ["00:00:00.000001", "23:59:00.000000"]],
  instant: [
    "timestamp('us', 'UTC')",
    "datetime(1, 1, 1, 0, 0, 0, 1), datetime(9999, 12, 31, 23, 59, 59, 999999)",
    ["0001-01-01T00:00:00.000001Z", "9999-12-31T23:59:59.999999Z"],
  ],
  millis: ["timestamp('ms', 'UTC')", "-1, 1", ["1969-12-31T23:59:59.999000Z", "1970-01-01T00:00:00.001000Z"]],
  nanos: ["timestamp('ns', 'UTC')", "-1, 1000", ["1969-12-31T23:59:59.999999999Z", "1970-01-01T00:00:00.000001Z"]],
  lists: ["list_(pa.list_(pa.int32()))", "[[1, None], [], None], []", [[[1, null], [], null], []]],
  map: ["map_(pa.int64(), pa.string())", "[(2**62 + 1, None)], []", [[[2n ** 62n + 1n, null]], []]],
  struct: ["struct([('x', pa.date32())])", "{'x': 0}, {'x': None}", [{ x: "1970-01-01" }, { x: null }]],
};

const LAYOUTS = [
  ...["none", "snappy", "gzip", "brotli", "lz4", "zstd"].flatMap((compression) => [
    { compression },
    { compression, data_page_version: "2.0", use_dictionary: false },
  ]),
  { use_deprecated_int96_timestamps: true, store_decimal_as_integer: true, use_compliant_nested_type: false },
  { data_page_size: 64, write_batch_size: 7 },
];

test("every type comes out exact, whatever the codec and the layout", async () => {
  const storage = new LocalStorage(tempFolder());
  const arrays = Object.entries(COLUMNS).map(
    ([name, [type, values]]) => `"${name}": pa.array([${values}, None] * 100, pa.${type})`,
  );
  await python(
    `
    import pyarrow.parquet as pq
    from datetime import date, datetime, time
    from decimal import Decimal as D
    table = pa.table({${arrays}})
    for index, layout in enumerate(args["layouts"]):
        pq.write_table(table, f"{args['at']}/{index}", row_group_size=150, **layout)`,
    { at: storage.location, layouts: LAYOUTS },
  );
  for (const [index, layout] of LAYOUTS.entries()) {
    const file = await openParquetFile(storage, String(index));
    expect([file.rowGroups, file.fields.map((field) => field.name)]).toEqual([[150, 150], Object.keys(COLUMNS)]);
    for (const [column, { name }] of file.fields.entries()) {
      const expected = Array.from({ length: 50 }, () => [...COLUMNS[name][2], null]).flat();
      expect(await file.read(1, column), `${name} under ${JSON.stringify(layout)}`).toEqual(expected);
    }
  }
});
