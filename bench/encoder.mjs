// Our page encoder beside parquet-wasm, on the same 1M narrow rows that are already in memory.
import { createHash } from "node:crypto";
import { makeData, makeVector, Table, tableToIPC, Utf8 } from "apache-arrow";
import { Compression, Table as WasmTable, WriterPropertiesBuilder, writeParquet } from "parquet-wasm";
import { median } from "./measure.mjs";

const ROWS = 1_000_000;
const GROUP_ROWS = 25_000;

/** Processor time, since ours compresses in threads and parquet-wasm does not. */
async function cpuSeconds(work) {
  const runs = [];
  for (let turn = 0; turn < 3; turn++) {
    const start = process.cpuUsage();
    const bytes = await work();
    const { user, system } = process.cpuUsage(start);
    runs.push({ seconds: (user + system) / 1e6, bytes });
  }
  return { cpuSeconds: median(runs.map(({ seconds }) => seconds)), bytes: runs[0].bytes };
}

export async function benchEncoder({ sources: { columnOf, encodeChunk } }) {
  const ids = BigInt64Array.from({ length: ROWS }, (_, row) => BigInt(row));
  const amounts = Float64Array.from({ length: ROWS }, (_, row) => ((row * 7919) % 1e6) / 100);
  const names = Array.from({ length: ROWS }, (_, row) => createHash("md5").update(String(row)).digest("hex"));

  const columns = Object.entries({ long: ids, double: amounts, string: names }).map(([kind, values]) => [
    { kind },
    columnOf({ kind }, values),
  ]);
  const ours = await cpuSeconds(async () => {
    let bytes = 0;
    for (let row = 0; row < ROWS; row += GROUP_ROWS) {
      const chunks = await Promise.all(
        columns.map(([type, column]) => encodeChunk(type, column.slice(row, row + GROUP_ROWS))),
      );
      for (const { info } of chunks) bytes += info.size;
    }
    return bytes;
  });

  const valueOffsets = Int32Array.from({ length: ROWS + 1 }, (_, row) => 32 * row);
  const name = makeVector(
    makeData({ type: new Utf8(), length: ROWS, valueOffsets, data: Buffer.from(names.join("")) }),
  );
  const table = new Table({ id: makeVector(ids), amount: makeVector(amounts), name });
  const parquetWasm = await cpuSeconds(() => {
    const properties = new WriterPropertiesBuilder()
      .setCompression(Compression.ZSTD)
      .setDictionaryEnabled(false)
      .setMaxRowGroupSize(GROUP_ROWS);
    return writeParquet(WasmTable.fromIPCStream(tableToIPC(table, "stream")), properties.build()).length;
  });
  return { rows: ROWS, ours, parquetWasm };
}
