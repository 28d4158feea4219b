import { randomUUID } from "node:crypto";
import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { DeletionVectorFile } from "../../src/delta/deletion-vectors/deletion-vector.js";
import { commit } from "../../src/delta/log/commit.js";
import { newDataFile } from "../../src/delta/log/paths.js";
import { DeltaTable } from "../../src/delta/table.js";
import { RecordWriter } from "../../src/parquet/foreign/records.js";
import { LocalStorage } from "../../src/storage/local.js";
import { DAY } from "../../src/units.js";
import { tempFolder } from "./fixtures.js";

export function field(name, type, metadata = {}) {
  return { name, type, nullable: true, metadata };
}

/** The actions that create a table, by default of (id long, v string). */
export function creation({
  fields = [field("id", "long"), field("v", "string")],
  partitionColumns = [],
  configuration = {},
  protocol = { minReaderVersion: 1, minWriterVersion: 2 },
} = {}) {
  const schemaString = JSON.stringify({ type: "struct", fields });
  const format = { provider: "parquet", options: {} };
  return [{ protocol }, { metaData: { id: randomUUID(), format, schemaString, partitionColumns, configuration } }];
}

/** Objects as a Parquet file that is not laid out like our data files. */
export function encodeRecords(type, rows) {
  const writer = new RecordWriter(type);
  writer.write(rows, 50_000);
  return writer.finish();
}

/** Stores rows of (id, v) and gives their `add`, not yet committed. */
export async function dataFile(storage, rows, partitionValues = {}) {
  const columns = Object.entries({ id: "long", v: "string" }).filter(([name]) => !(name in partitionValues));
  const bytes = encodeRecords(Object.fromEntries(columns), rows);
  const { path, logPath } = newDataFile(Object.keys(partitionValues), partitionValues, `${randomUUID()}.parquet`);
  await storage.put(path, bytes);
  const [minValues, maxValues] = [rows[0], rows.at(-1)].map(({ id }) => ({ id: Number(id) }));
  const stats = JSON.stringify({ numRecords: rows.length, minValues, maxValues, tightBounds: false });
  return { path: logPath, partitionValues, size: bytes.length, modificationTime: 1, dataChange: true, stats };
}

export async function writeDeletionVector(storage, positions) {
  const file = new DeletionVectorFile();
  const descriptor = file.add(positions);
  await file.write((path) => storage.create(path));
  return descriptor;
}

/** A table whose log a test writes action by action. */
export async function createTable({ storage = new LocalStorage(tempFolder()), ...definition } = {}) {
  const table = {
    storage,
    snapshot: undefined,
    async commit(...actions) {
      const result = await commit(storage, table.snapshot, actions, { operation: "WRITE" }, { logger: STRICT });
      if (result.outcome !== "committed") throw new Error("unexpected conflict");
      table.snapshot = result.snapshot;
    },
    file: (rows, partitionValues?) => dataFile(storage, rows, partitionValues),
    async append(rows, partitionValues?) {
      const add = await table.file(rows, partitionValues);
      await table.commit({ add });
      return add;
    },
    /** Commits with no rows until the table is at `version`. */
    async advanceTo(version) {
      while (table.snapshot.version < version) await table.commit();
    },
  };
  await table.commit(...creation(definition));
  return table;
}

const STRICT = {
  debug() {},
  info() {},
  warn(message) {
    throw new Error(message);
  },
};

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

export async function rowsOf(location, { version, ...query } = {}) {
  return collect((await DeltaTable.open(location, { version })).rows(query));
}

/** The same storage, with every call passing through `around(method, args, proceed)`. */
export function intercepted(storage, around) {
  return new Proxy(storage, {
    get: (target, name) =>
      typeof target[name] === "function" ? (...args) => around(name, args, () => target[name](...args)) : target[name],
  });
}

/** Makes everything now in a folder look this many days old. */
export function age(folder, days) {
  const time = new Date(Date.now() - days * DAY);
  for (const path of readdirSync(folder, { recursive: true })) utimesSync(join(folder, path), time, time);
}
