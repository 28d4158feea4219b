import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { ago, failure, setUp } from "./support.js";

function parquet(columns, kvMetadata?) {
  const schema = [{ name: "root", num_children: columns.length }];
  for (const { data, ...element } of columns) schema.push({ repetition_type: "OPTIONAL", ...element });
  const columnData = columns.map(({ name, data }) => ({ name, data }));
  return Buffer.from(parquetWriteBuffer({ columnData, schema, kvMetadata, rowGroupSize: 2 }));
}

const ids = (...data) => ({ name: "ID", type: "INT64", data });
const texts = (name, ...data) => ({ name, type: "BYTE_ARRAY", converted_type: "UTF8", data });

test("a Parquet file keeps its types and its exact values", async () => {
  const { put, rows, types } = await setUp({ key: "id" });
  const micros = { type: "TIMESTAMP", isAdjustedToUTC: false, unit: "MICROS" };
  await put(
    parquet([
      ids(1n, 2n, 9223372036854775807n),
      texts("text", "", " 1.234\t\\", null),
      { name: "x", type: "DOUBLE", data: [1.234, Number.NaN, 1e-300] },
      { name: "price", type: "INT64", converted_type: "DECIMAL", precision: 9, scale: 3, data: [1234n, null, null] },
      { name: "at", type: "INT64", logical_type: micros, data: [1704067200000001n, null, null] },
      { name: "bytes", type: "BYTE_ARRAY", data: [new Uint8Array([0, 255]), null, null] },
    ]),
  );
  expect(await types()).toEqual({
    id: "bigint",
    text: "text",
    x: "double precision",
    price: "numeric(9,3)",
    at: "timestamp without time zone",
    bytes: "bytea",
  });
  expect(await rows("id, text, x, price, at, bytes")).toEqual([
    ["1", "", "1.234", "1.234", "2024-01-01 00:00:00.000001", "\\x00ff"],
    ["2", " 1.234\t\\", "NaN", null, null, null],
    ["9223372036854775807", null, "1e-300", null, null, null],
  ]);
});

test("a source may go from CSV to Parquet", async () => {
  const { files, put, rows } = await setUp({ key: "id", since: ago(1), null_values: [""] });
  files.set(ago(1), "id;amount\n1;0,5\n");
  await put(parquet([ids(2n, 3n), texts("amount", "2.5", "")]));
  expect(await rows("id, trim_scale(amount)")).toEqual([
    ["1", "0.5"],
    ["2", "2.5"],
    ["3", null],
  ]);
});

test("a repeated key is named by its row, and a cut file is refused", async () => {
  const { put } = await setUp({ key: "id" });
  const body = parquet([ids(1n, 2n, 1n)]);
  await expect(put(body)).rejects.toMatchObject(failure("DUPLICATE_KEY", /row 1 and row 3/));
  await expect(put(body.subarray(0, -9))).rejects.toMatchObject(failure("BAD_INPUT", /cut short/));
});

test("a string that is not UTF-8 is refused", async () => {
  const { put } = await setUp({ key: "id" });
  const body = parquet([ids(1n), texts("name", Uint8Array.of(0x61, 0xe3))]);
  await expect(put(body)).rejects.toMatchObject(failure("BAD_INPUT", /not valid for encoding utf-8/));
});

test("dates that Spark counted by the Julian calendar keep their year, month and day", async () => {
  const { put, rows } = await setUp();
  const days = [-354_280, -141_428, -141_427];
  const columns = [
    { name: "day", type: "INT32", converted_type: "DATE", data: days },
    { name: "at", type: "INT64", converted_type: "TIMESTAMP_MILLIS", data: days.map((day) => BigInt(day * 864e5 + 1)) },
  ];
  const written = async (value) => {
    await put(parquet(columns, [{ key: "org.apache.spark.version", value }]));
    return rows("day, (at at time zone 'UTC')::date");
  };
  expect(await written("2.4.8")).toEqual(["1000-01-01", "1582-10-04", "1582-10-15"].map((day) => [day, day]));
  expect(await written("3.5.0")).toContainEqual(["1582-10-14", "1582-10-14"]);
});
