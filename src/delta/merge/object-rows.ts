/** Writing a table from rows given as objects, for programs that use it without Postgres. */

import { type Batch, pick, rowsOf, rowsWhere } from "../../columnar/batch.js";
import type { Field } from "../../columnar/types.js";
import { columnOf, describeKey } from "../../columnar/values.js";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import type { Operation } from "../log/commit.js";
import { isEnabled } from "../log/properties.js";
import { assertWritable } from "../log/protocol.js";
import type { DataType } from "../log/schema.js";
import type { Snapshot } from "../log/snapshot.js";
import {
  definingActions,
  layoutFor,
  SYSTEM_TYPES,
  type SystemColumn,
  type TableDefinition,
  validateDefinition,
  validatePartitions,
} from "../schema/definition.js";
import { keepOf } from "../schema/keep.js";
import { columnTypeOf, DEFAULT_FILE_SIZE, indexesOf, inKeyOrder, type Layout, layoutOf } from "../schema/layout.js";
import { Transaction } from "../transaction.js";
import { RowWriter } from "../write/row-writer.js";
import { describeMerge, Merge, type MergeCounts } from "./merge.js";

/** Values as `rows` gives them; a safe integer also serves as a long, and a Date as a timestamp. Absent is null. */
export type InputRow = Record<string, unknown>;

export interface NewTable {
  /** Each column's Delta type, such as `long`, `string` or `decimal(10,2)`. */
  columns: Record<string, DataType>;
  /** With a key the table takes `merge`; without one, `append`. */
  key?: string[];
  partitionBy?: string[];
  deletionVectors?: boolean;
  changeFeed?: boolean;
  properties?: Record<string, string>;
}

export interface Changes {
  upsert?: InputRow[];
  /** Rows of which only the key matters. A key that is also upserted stays. */
  delete?: InputRow[];
}

const APPEND_ROWS = 4096;
const CHECKSUM = "_checksum";

export async function createTable(storage: Storage, table: NewTable): Promise<Snapshot> {
  const definition: TableDefinition = {
    fields: Object.entries(table.columns).map(([name, type]) => ({ name, type: columnTypeOf(name, type) })),
    key: table.key ?? [],
    partitionBy: table.partitionBy ?? [],
    fileSize: DEFAULT_FILE_SIZE,
    checksumColumn: CHECKSUM,
    ingestedAtColumn: "_ingested_at",
    deletionVectors: table.deletionVectors ?? table.properties?.["delta.enableDeletionVectors"] === "true",
    changeFeed: table.changeFeed ?? table.properties?.["delta.enableChangeDataFeed"] === "true",
    properties: table.properties ?? {},
  };
  // Only a merge has a use for the system columns.
  const layout = definition.key.length > 0 ? layoutFor(definition) : definition;
  validateDefinition(definition, layout);
  const transaction = new Transaction(storage, undefined);
  transaction.add(...definingActions(undefined, definition, layout));
  const created = await transaction.tryCommit({ operation: "CREATE TABLE" });
  if (created) return created;
  throw new Pg2DeltaError("NOT_OURS", `there is a Delta table at ${storage.location} already`, {
    remedy: "Open it with DeltaTable.open, or choose another location.",
  });
}

export async function appendRows(
  storage: Storage,
  snapshot: Snapshot,
  rows: Iterable<InputRow> | AsyncIterable<InputRow>,
  runtime: Runtime,
): Promise<Snapshot> {
  assertWritable(snapshot);
  assertKeepsNoPast(storage, snapshot);
  const layout = layoutOf(snapshot);
  if (layout.key.length > 0)
    throw new Pg2DeltaError("USAGE", `${storage.location} has a key, which an append could repeat`, {
      remedy: "Use merge instead.",
    });
  validatePartitions(layout);
  const transaction = new Transaction(storage, snapshot);
  const writer = new RowWriter(transaction, layout);
  let count = 0;
  await transaction.write(async () => {
    const pending: InputRow[] = [];
    const flush = (): Promise<void> => writer.write(batchOf(snapshot, layout.fields, pending.splice(0)));
    for await (const row of rows) {
      runtime.signal?.throwIfAborted();
      count++;
      if (pending.push(row) === APPEND_ROWS) await flush();
    }
    await flush();
    await writer.close();
  });
  const operation = {
    operation: "WRITE",
    operationParameters: { mode: "Append" },
    operationMetrics: { numOutputRows: String(count) },
  };
  return commitOrRefuse(transaction, operation, runtime);
}

export async function mergeRows(
  storage: Storage,
  snapshot: Snapshot,
  changes: Changes,
  runtime: Runtime,
): Promise<MergeCounts & { snapshot: Snapshot }> {
  assertKeepsNoPast(storage, snapshot);
  const layout = layoutOf(snapshot);
  if (layout.key.length === 0) {
    throw new Pg2DeltaError("USAGE", `${storage.location} has no key to merge by`, {
      remedy: "Create the table with a key, or use append.",
    });
  }
  const definition: TableDefinition = {
    ...layout,
    ...splitSystemColumns(storage, layout),
    changeFeed: isEnabled(snapshot.metadata, "delta.enableChangeDataFeed"),
    properties: {},
  };
  const keyFields = pick(layout.fields, indexesOf(layout, layout.key));
  const rows = inKeyOrder(layout, batchOf(snapshot, definition.fields, changes.upsert ?? []));
  const keys = batchOf(snapshot, keyFields, changes.delete ?? []);
  for (const given of [pick(rows, indexesOf(layout, layout.key)), keys]) refuseNullKeys(keyFields, given);
  const transaction = new Transaction(storage, snapshot);
  // Another engine may have changed values and left their checksums.
  const merge = new Merge(transaction, definition, { audit: true, signal: runtime.signal });
  await transaction.write(async () => {
    await merge.replaceKeys(keys, only(rows));
    await merge.finish();
  });
  return { ...merge.counts, snapshot: await commitOrRefuse(transaction, describeMerge(merge.counts), runtime) };
}

/** An object that lacks its key is a mistake more often than it is the row whose key is null. */
function refuseNullKeys(fields: Field[], keys: Batch): void {
  const [row] = rowsWhere(rowsOf(keys), (it) => keys.some((column) => column.isNull(it)));
  if (row === undefined) return;
  throw new Pg2DeltaError("NULL_KEY", `a row has a null in its key: ${describeKey(fields, keys, row)}`, {
    remedy: "Fill that value, filter such rows out, or choose a key that is never null.",
  });
}

function assertKeepsNoPast({ location }: Storage, { metadata }: Snapshot): void {
  if (keepOf(metadata) === "current") return;
  throw new Pg2DeltaError(
    "UNSUPPORTED_FEATURE",
    `${location} has keep: ${keepOf(metadata)}, which only a sync writes`,
    {
      remedy: "Change the rows in the source, and sync.",
    },
  );
}

/** The log does not name the system columns, and a pipeline may have renamed them. They are known by place and type. */
function splitSystemColumns(
  storage: Storage,
  layout: Layout,
): Pick<TableDefinition, "fields" | "checksumColumn" | "ingestedAtColumn"> {
  const fields = [...layout.fields];
  const takeLast = (role: SystemColumn): string | undefined =>
    fields.at(-1)?.type.kind === SYSTEM_TYPES[role].kind ? fields.pop()?.name : undefined;
  const [ingestedAtColumn, checksumColumn] = [takeLast("ingestedAt"), takeLast("checksum")];
  if (checksumColumn && ingestedAtColumn && !fields.some(({ name }) => name === CHECKSUM)) {
    return { fields, checksumColumn, ingestedAtColumn };
  }
  throw new Pg2DeltaError("UNSUPPORTED_FEATURE", `${storage.location} no longer ends with its system columns`, {
    remedy: "Another engine changed its columns. Merge with that engine, or copy the rows into a new table.",
  });
}

async function* only(batch: Batch): AsyncGenerator<Batch> {
  if (rowsOf(batch) > 0) yield batch;
}

function batchOf({ schema, metadata }: Snapshot, fields: Field[], rows: InputRow[]): Batch {
  const refuse = (message: string, cause?: unknown): never => {
    throw new Pg2DeltaError("INVALID_VALUE", message, { remedy: "Give values that fit the table's schema.", cause });
  };
  const known = new Set(schema.fields.map(({ name }) => name));
  for (const row of rows)
    for (const name of Object.keys(row)) if (!known.has(name)) refuse(`the table has no column ${name}`);
  return fields.map(({ name, type }) => {
    const values = rows.map((row) => (Object.hasOwn(row, name) ? row[name] : null) ?? null);
    if (values.includes(null) && !schema.fields.find((field) => field.name === name)?.nullable)
      refuse(`column ${name} may not be null`);
    if (values.includes("") && metadata.partitionColumns.includes(name))
      refuse(`the partition column ${name} cannot hold empty text`);
    try {
      return columnOf(type, values);
    } catch (error) {
      return refuse(`column ${name}: ${messageOf(error)}`, error);
    }
  });
}

async function commitOrRefuse(transaction: Transaction, operation: Operation, runtime: Runtime): Promise<Snapshot> {
  const committed = await transaction.tryCommit(operation, runtime);
  if (committed) return committed;
  const { storage, base } = transaction;
  throw new Pg2DeltaError("COMMIT_CONFLICT", `${storage.location} has changed since version ${base?.version}`, {
    remedy: "Open the table again, and repeat the write.",
  });
}
