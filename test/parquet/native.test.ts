import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { columnOf } from "../../src/columnar/values.js";
import { addonZstd, wasmZstd, zstd } from "../../src/parquet/compression/zstd.js";
import { openValues } from "../../src/parquet/foreign/reader.js";
import { encodeChunk } from "../../src/parquet/native/chunk.js";
import { decodedSize } from "../../src/parquet/native/footer.js";
import { ParquetReader } from "../../src/parquet/native/reader.js";
import { ParquetWriter } from "../../src/parquet/native/writer.js";
import { LocalStorage } from "../../src/storage/local.js";

/** A file in memory, with enough of a storage to read it. */
function storageOf(bytes) {
  return { location: "memory", read: async (_, { start, end }) => bytes.subarray(start, end) };
}

async function write(fields, rows, chunks) {
  const pieces = [];
  const writer = new ParquetWriter({ write: async (more) => void pieces.push(...more), close: async () => {} }, fields);
  await writer.addRowGroup(rows, chunks);
  await writer.close();
  return Buffer.concat(pieces);
}

async function fileOf(type, values) {
  return write([{ name: "v", type }], values.length, [await encodeChunk(type, columnOf(type, values))]);
}

async function audited(bytes) {
  const reader = await ParquetReader.open(storageOf(bytes), "f", bytes.length, true);
  const [group] = reader.footer.rowGroups;
  return { group, column: (await reader.readColumns(group, [0]))[0] };
}

async function readByHyparquet(bytes) {
  const file = await openValues({ size: bytes.length, read: async (start, end) => bytes.subarray(start, end) });
  return Promise.all(file.fields.map((_, column) => file.read(0, column)));
}

const cells = (column) => Array.from({ length: column.rows }, (_, row) => column.cell(row).toString("hex")).join();
const range = (count, value) => Array.from({ length: count }, (_, n) => value(n));

const KINDS = [
  [{ kind: "string" }, (n) => (n === 1 ? "" : `é${n}`)],
  [{ kind: "short" }, (n) => -n || 0],
  [{ kind: "long" }, (n) => BigInt(n) << 40n],
  [{ kind: "double" }, (n) => [0, -0, Number.NaN][n] ?? n / 3],
  [{ kind: "decimal", precision: 38, scale: 1 }, (n) => `-${n}.5`],
];

test("repeated values come back the same from a dictionary, for us and for hyparquet", async () => {
  const distinct = fc.constantFrom(1, 2, 3, 5, 16, 17, 256, 257, 600);
  const property = fc.asyncProperty(
    fc.constantFrom(...KINDS),
    distinct,
    fc.nat(70),
    fc.constantFrom(0, 2, 7),
    async ([type, value], entries, extra, nullEvery) => {
      const values = range(64 + 8 * entries + extra, (row) =>
        row % nullEvery === 0 ? null : value(Math.floor(row / 2) % entries),
      );
      const bytes = await fileOf(type, values);
      const { group, column } = await audited(bytes);
      expect(group.chunks[0].dictionary).toBeDefined();
      expect(decodedSize(group)).toBe(column.data.length);
      expect(cells(column)).toBe(cells(columnOf(type, values)));
      expect(await readByHyparquet(bytes)).toEqual([values]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 80 });
});

test("runs of any length come back the same from a dictionary", async () => {
  const runs = fc.array(fc.tuple(fc.option(fc.nat(3), { freq: 20 }), fc.integer({ min: 1, max: 150 })), {
    minLength: 1,
  });
  const property = fc.asyncProperty(fc.constantFrom(...KINDS), runs, async ([type, value], lengths) => {
    const values = lengths.flatMap(([n, length]) => range(length, () => (n === null ? null : value(n))));
    const bytes = await fileOf(type, values);
    expect(cells((await audited(bytes)).column)).toBe(cells(columnOf(type, values)));
    expect(await readByHyparquet(bytes)).toEqual([values]);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test.each([
  ["distinct", range(5000, (n) => `${n}`)],
  ["distinct after a repetitive start", range(5000, (n) => `${n < 1000 ? 0 : n}`)],
  ["long", range(100, () => "x".repeat(1000))],
  ["few", range(10, () => "x")],
  ["all null", range(100, () => null)],
])("values that are %s stay plain", async (_, values) => {
  const bytes = await fileOf({ kind: "string" }, values);
  expect((await audited(bytes)).group.chunks[0].dictionary).toBeUndefined();
  expect(await readByHyparquet(bytes)).toEqual([values]);
});

test("damage to a dictionary's chunk is reported, or changes values, or is harmless to another reader too", async () => {
  const values = range(100, (n) => ["a", "bb", null, "ccc"][(n * n + (n >> 2)) % 4]);
  const whole = await fileOf({ kind: "string" }, values);
  const { group, column } = await audited(whole);
  let reported = 0;
  for (let bit = 8 * group.offset; bit < 8 * (group.offset + group.chunks[0].size); bit += 3) {
    const bytes = Buffer.from(whole);
    bytes[bit >> 3] ^= 1 << (bit & 7);
    const read = await audited(bytes).catch((error) => void expect(error.code).toBe("DAMAGED_FILE"));
    if (!read) reported++;
    else if (cells(read.column) === cells(column)) expect(await readByHyparquet(bytes)).toEqual([values]);
  }
  expect(reported).toBeGreaterThan(100);
});

test("files of version 1 pass an audit, and their chunks can be copied into a new file", async () => {
  const storage = new LocalStorage("test/fixtures/lake-format-1");
  const paths = readdirSync(storage.location, { recursive: true }).filter((path) => path.endsWith(".zstd.parquet"));
  expect(paths.length).toBeGreaterThan(10);
  for (const path of paths) {
    const bytes = readFileSync(join(storage.location, path));
    const reader = await ParquetReader.open(storage, path, bytes.length, true);
    const { version, fields, rowGroups } = reader.footer;
    expect(version).toBe(1);
    await reader.readColumns(rowGroups[0], [...fields.keys()]);
    const copy = await write(fields, rowGroups[0].rows, await reader.readChunks(rowGroups[0]));
    expect(await readByHyparquet(copy)).toEqual(await readByHyparquet(bytes));
  }
});

const noise = (length) => createHash("shake128", { outputLength: length }).digest();

test.each([
  ["text", Buffer.from(range(50_000, (n) => n * n).join())],
  ...[0, 1, 64, 65].map((length) => [`${length} zeros`, Buffer.alloc(length)]),
  ...[65, 2 ** 17 - 1, 2 ** 17, 2 ** 17 + 1].map((length) => [`${length} bytes of noise`, noise(length)]),
])("each zstd reads what the others write: %s", async (_, page) => {
  const codecs = [zstd(), addonZstd(), wasmZstd()].filter(Boolean);
  for (const writer of codecs) {
    const packed = await writer.compress(page);
    for (const reader of codecs) expect(page.equals(await reader.decompress(packed, page.length))).toBe(true);
  }
});

test("a value that is compressed in place is one zstd frame, which each decoder reads", async () => {
  const [type, value] = [{ kind: "string" }, range(50_000, String).join(" ")];
  const chunk = await encodeChunk(type, columnOf(type, [value]), true);
  const bytes = await write([{ name: "v", type }], 1, [chunk]);
  expect(await readByHyparquet(bytes)).toEqual([[value]]);
  expect(cells((await audited(bytes)).column)).toBe(cells(columnOf(type, [value])));
  for (const codec of [zstd(), wasmZstd()]) {
    const frame = Buffer.concat(await codec.compressAfter(Buffer.from("head"), Buffer.from(value)));
    expect(Buffer.from(await wasmZstd().decompress(frame, 4 + value.length)).toString()).toBe(`head${value}`);
  }
});
