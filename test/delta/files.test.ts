import { pathToFileURL } from "node:url";
import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { readDeletionVector } from "../../src/delta/deletion-vectors/deletion-vector.js";
import { decodeRoaring, encodeRoaring } from "../../src/delta/deletion-vectors/roaring.js";
import { dataPath, newDataFile, removeAction, vectorLogPath } from "../../src/delta/log/paths.js";
import { encodeZ85 } from "../../src/delta/log/z85.js";
import { scanFile } from "../../src/delta/read/scan.js";
import { mayHold } from "../../src/delta/read/statistics.js";
import { parseValue } from "../../src/delta/schema/value.js";
import { LocalStorage } from "../../src/storage/local.js";
import { collect, createTable, field, intercepted, rowsOf, writeDeletionVector } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";

const SEEDED = { seed: 4, numRuns: 100 };

test("any partition value gives one short folder inside the table, which the log's path leads back to", () => {
  const storage = new LocalStorage("/lake/t");
  const values = fc.oneof(
    fc.string({ unit: "binary", maxLength: 300, size: "max" }),
    fc.string(),
    fc.constant("../.."),
  );
  const property = fc.property(values, (v) => {
    const { path, logPath } = newDataFile(["v"], { v }, "f.parquet");
    expect(path).toMatch(/^(v=|long-)[^/]+\/f\.parquet$/);
    expect(Buffer.byteLength(path.split("/")[0])).toBeLessThanOrEqual(255);
    expect(dataPath(storage, logPath)).toBe(path);
  });
  fc.assert(property, SEEDED);
  expect(newDataFile(["x"], { x: "A/A b" }, "f")).toEqual({ path: "x=A%2FA%20b/f", logPath: "x=A%252FA%2520b/f" });
});

test("absolute paths are accepted inside the table only", () => {
  const storage = new LocalStorage("/my lake/t");
  for (const path of ["file:///my%20lake/t/a+b", "file:/my%20lake/t/a+b", "/my%20lake/t/a+b", "./x/../a+b"]) {
    expect(dataPath(storage, path)).toBe("a+b");
  }
  expect(dataPath({ location: "s3://b/t" }, "s3a://b/t/f")).toBe("f");
  for (const path of [
    "../u/f",
    "%2E%2E/f",
    "%2Ff",
    "/my%20lake/t2/f",
    "/my%20lake/t/../f",
    "s3://b/f",
    "file://h/my%20lake/t/f",
  ]) {
    expect(() => dataPath(storage, path)).toThrow("outside itself");
  }
});

test("a deletion vector's file is the protocol's, byte for byte, and is read by any of the three descriptors", async () => {
  const storage = new LocalStorage(tempFolder());
  const vector = await writeDeletionVector(storage, Uint32Array.of(0, 9));
  const path = vectorLogPath(vector);
  const bytes = await storage.read(path);
  expect(bytes.toString("hex")).toBe(
    "0100000024d1d339640100000000000000000000003a300000010000000000010010000000000009002a671846",
  );
  const absolute = { ...vector, storageType: "p", pathOrInlineDv: pathToFileURL(`${storage.location}/${path}`).href };
  const inline = { ...vector, storageType: "i", pathOrInlineDv: encodeZ85(bytes.subarray(5, 41)), offset: undefined };
  for (const each of [vector, absolute, inline]) expect([...(await readDeletionVector(storage, each))]).toEqual([0, 9]);
  expect(vectorLogPath({ storageType: "u", pathOrInlineDv: "abvBn[lx{q8@P<9BNH/isA" })).toBe(
    "ab/deletion_vector_61d16c75-6994-46b7-a15b-8b538852e50e.bin",
  );

  bytes[39] ^= 1;
  await storage.put(path, bytes);
  await expect(readDeletionVector(storage, vector)).rejects.toThrow(`${path} is damaged: its checksum does not match`);
});

test("bitmaps keep sparse and dense positions, and runs are read", () => {
  const stretch = fc.tuple(fc.nat(2 ** 18), fc.constantFrom(1, 4096, 4097, 9000), fc.integer({ min: 1, max: 9 }));
  const property = fc.property(fc.array(stretch, { maxLength: 3 }), (stretches) => {
    const all = stretches.flatMap(([start, length, step]) => Array.from({ length }, (_, n) => start + n * step));
    const positions = Uint32Array.from(new Set(all)).sort();
    expect(decodeRoaring(encodeRoaring(positions), positions.length).join()).toBe(positions.join());
  });
  fc.assert(property, SEEDED);
  const runs = [
    "d1d33964",
    "0100000000000000",
    "00000000",
    "3b300000",
    "01",
    "01000300",
    "0200",
    "05000200",
    "0a000000",
  ];
  expect([...decodeRoaring(Buffer.from(runs.join(""), "hex"), 4)]).toEqual([65541, 65542, 65543, 65546]);
  expect(() => encodeRoaring(Uint32Array.of(2, 2))).toThrow("must ascend");
});

test("a scan fills in partitions and new columns, and drops deleted rows across row groups", async () => {
  const fields = [field("id", "long"), field("v", "string"), field("day", "date"), field("new", "double")];
  const table = await createTable({ fields, partitionColumns: ["day"] });
  const rows = Array.from({ length: 50_003 }, (_, id) => ({ id, v: "\uFEFFx" }));
  const add = await table.file(rows, { day: "2024-02-29" });
  add.deletionVector = await writeDeletionVector(table.storage, Uint32Array.of(0, 49_999, 50_001));
  const scan = (options) => collect(scanFile(table.storage, table.snapshot, add, ["day", "ID", "new", "v"], options));
  const [first, second] = await scan();
  expect([first.rows, first.columns[1][0], first.columns[1].at(-1)]).toEqual([49_998, 1n, 49_998n]);
  expect(second.columns.map((column) => column[1])).toEqual(["2024-02-29", 50_002n, null, "\uFEFFx"]);
  expect((await scan({ physical: true })).map((batch) => batch.rows)).toEqual([50_000, 3]);
});

test.each([
  ["is missing", () => undefined],
  ["is damaged", (bytes) => bytes.subarray(0, -20)],
  ["is damaged", (bytes) => bytes.subarray(0, 0)],
  ["is damaged", (bytes) => bytes.fill(0xff, 4, 30)],
])("a data file that %s is named", async (words, spoil) => {
  const table = await createTable();
  const { path } = await table.append([{ id: 1, v: "a" }]);
  const bytes = spoil(await table.storage.read(path));
  await (bytes ? table.storage.put(path, bytes) : table.storage.delete(path));
  const message = expect.stringContaining(`${path} ${words}`);
  await expect(rowsOf(table.storage)).rejects.toMatchObject({ code: "DAMAGED_FILE", message });
});

test("a column of another type than the table's is refused, not misread", async () => {
  const table = await createTable({ fields: [field("id", "timestamp")] });
  await table.append([{ id: 1 }]);
  await expect(rowsOf(table.storage)).rejects.toThrow("its column id is not of the table's type, timestamp");
});

test("columns are found by their physical name, or by their field id, as the table says", async () => {
  const mapped = (name, id, physical) =>
    field(name, "long", { "delta.columnMapping.id": id, "delta.columnMapping.physicalName": physical });
  const fields = [mapped("first", 1, "a"), mapped("second", 2, "b")];
  const column = (name, field_id) => ({ name, field_id, type: "INT64", repetition_type: "OPTIONAL" });
  const bytes = parquetWriteBuffer({
    schema: [{ name: "root", num_children: 2 }, column("a", 2), column("b", 1)],
    columnData: [
      { name: "a", data: [10n] },
      { name: "b", data: [20n] },
    ],
  });
  const readBy = async (mode) => {
    const protocol = { minReaderVersion: 2, minWriterVersion: 5 };
    const table = await createTable({ fields, protocol, configuration: { "delta.columnMapping.mode": mode } });
    const { path } = await table.append([{ id: 1 }]);
    await table.storage.put(path, new Uint8Array(bytes));
    return rowsOf(table.storage);
  };
  expect(await readBy("name")).toEqual([{ first: 10n, second: 20n }]);
  expect(await readBy("id")).toEqual([{ first: 20n, second: 10n }]);
});

test("a look-up opens only the files that may hold the value", async () => {
  const table = await createTable();
  const adds = [];
  for (const id of [10n, 20n, 2n ** 62n]) adds.push(await table.append([{ id }, { id: id + 1n, v: "found" }]));
  await table.commit({ remove: removeAction(adds[0], true) });
  const opened = new Set();
  const storage = intercepted(table.storage, (_, [path], go) => opened.add(path) && go());
  expect(await rowsOf(storage, { where: { id: 2n ** 62n + 1n } })).toEqual([{ id: 2n ** 62n + 1n, v: "found" }]);
  expect(await rowsOf(storage, { where: { id: "11" } })).toEqual([]);
  expect(adds.map((add) => opened.has(add.path))).toEqual([false, false, true]);
});

test.each([
  ["string", "a", "zz", "zzz", true],
  ["string", "a", "\uFFFC", "😀", false],
  ["string", "a", "z\uFFFD", "z😀", true],
  ["string", "\uFFFD", "😀", "\uFFFE", true],
  ["timestamp", "2024-01-01T00:00:00.000Z", "2024-01-01T03:00:00.000+03:00", "2024-01-01T00:00:00.000900Z", true],
  ["timestamp_ntz", "2024-01-01T00:00:00.000", "2024-01-01 00:00:01", "2024-01-01T00:00:02.000000", false],
  ["date", "2024-01-01", "2024-01-31", "2024-02-01", false],
  ["decimal(38,20)", 0.1, 0.1, "0.10000000000000000999", true],
  ["double", 1, 2, Number.NaN, true],
  ["long", null, 5, 9n, true],
])("a %s column from %s to %s may hold %s: %s", (type, min, max, value, expected) => {
  const snapshot = { protocol: {}, metadata: { partitionColumns: [], configuration: {} } };
  const stats = JSON.stringify({ minValues: { c: min }, maxValues: { c: max } });
  expect(mayHold(snapshot, { path: "f.parquet", stats }, field("c", type), value)).toBe(expected);
});

test.each([
  ["decimal(5,2)", "-.5", "-0.50"],
  ["decimal(38,10)", "1E-10", "0.0000000001"],
  ["decimal(5,2)", "1.234", undefined],
  ["long", "-9223372036854775808", -(2n ** 63n)],
  ["integer", "1.5", undefined],
  ["float", "-Infinity", Number.NEGATIVE_INFINITY],
  ["double", "NaN", Number.NaN],
  ["timestamp", "1969-12-31 23:59:59.9", "1969-12-31T23:59:59.900000Z"],
  ["timestamp", "0001-01-01T00:00:00.000001-03", "0001-01-01T03:00:00.000001Z"],
  ["timestamp_ntz", "9999-12-31 23:59:59.999999", "9999-12-31T23:59:59.999999"],
])("the %s written %s is %s", (type, text, expected) => {
  expect(parseValue(type, text)).toBe(expected);
});
