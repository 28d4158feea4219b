/**
 * What a table should look like: its columns, their types and values, and how its rows are arranged in files.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#change-metadata
 */

import { randomUUID } from "node:crypto";
import { safeColumnName } from "../../columnar/names.js";
import type { ColumnType, Field } from "../../columnar/types.js";
import { Pg2DeltaError } from "../../errors.js";
import type { Action, Metadata } from "../log/actions.js";
import { EXCLUDED_STATISTICS_PROPERTY } from "../log/excluded-statistics.js";
import { protocolFor } from "../log/protocol.js";
import type { Snapshot } from "../log/snapshot.js";
import { diffColumns } from "./columns.js";
import { type Comments, withComments } from "./comments.js";
import { FIELD_IDS_PROPERTY, ICEBERG_PROPERTY, isIceberg, nextFieldIds } from "./field-ids.js";
import { closingColumn, KEEP_COLUMNS, type Keep } from "./keep.js";
import { KEY_PROPERTY, type Layout, schemaOf } from "./layout.js";

/** What a table should be once a merge has been committed. Its `fields` omit the system columns. */
export interface TableDefinition extends Layout {
  checksumColumn: string;
  ingestedAtColumn: string;
  changeFeed: boolean;
  keep?: Keep;
  /** Columns that the source no longer has, which stay for the sake of past rows. */
  retired?: Field[];
  /** Those that do not stay. */
  discardColumns?: string[];
  /** Columns whose minimum and maximum stay out of the log. Without it, or `comments`, the table keeps its own. */
  excludedStatistics?: string[];
  comments?: Comments;
  /** Whether it is published as Iceberg too. Without it, the table stays as it is in that. */
  iceberg?: boolean;
  /** Table properties to set; others are kept. */
  properties: Record<string, string>;
}

/** A JSON list of the columns that were added without a rewrite, oldest first. Checksums depend on it. */
const ADDED_COLUMNS_PROPERTY = "pg2delta.addedColumns";

const FEED_COLUMNS = ["_change_type", "_commit_version", "_commit_timestamp"];

/** The columns that a merge adds to the source's. */
export type SystemColumn = "checksum" | "ingestedAt";

export const SYSTEM_TYPES: Record<SystemColumn, ColumnType> = {
  checksum: { kind: "long" },
  ingestedAt: { kind: "timestamp" },
};

/** The layout of a table that is merged into: the data columns, those of `retired` and `keep`, then the system columns. */
export interface MergeLayout extends Layout {
  /** How many of `fields` come from the source. Checksums cover exactly these. */
  dataColumns: number;
  /** Where each system column is in `fields`. */
  system: Record<SystemColumn, number>;
}

/** `snapshot` is the table so far, on which only `fieldIds` depends. */
export function layoutFor(definition: TableDefinition, snapshot?: Snapshot): MergeLayout {
  const { key, partitionBy, fileSize, deletionVectors, keep = "current", retired = [] } = definition;
  const times = KEEP_COLUMNS[keep].map((name): Field => ({ name, type: { kind: "timestamp" } }));
  const fields = [...definition.fields, ...retired, ...times];
  const append = (role: SystemColumn, name: string): number => fields.push({ name, type: SYSTEM_TYPES[role] }) - 1;
  const system = {
    checksum: append("checksum", definition.checksumColumn),
    ingestedAt: append("ingestedAt", definition.ingestedAtColumn),
  };
  const dataColumns = definition.fields.length;
  const ids = wantsIceberg(definition, snapshot) ? nextFieldIds(snapshot, schemaOf(fields)) : undefined;
  const [closedAt, fieldIds] = [closingColumn(keep), ids?.columns.map(([, id]) => id)];
  return { fields, key, partitionBy, fileSize, deletionVectors, closedAt, dataColumns, system, fieldIds };
}

function wantsIceberg({ iceberg }: TableDefinition, snapshot: Snapshot | undefined): boolean {
  return iceberg ?? (snapshot !== undefined && isIceberg(snapshot.metadata));
}

export function validateDefinition(definition: TableDefinition, layout: Layout = layoutFor(definition)): void {
  const names = layout.fields.map(({ name }) => name);
  const taken = new Set(definition.changeFeed ? FEED_COLUMNS : []);
  for (const name of names) {
    if (taken.has(name.toLowerCase())) {
      refuse(
        `two columns would be named ${name} in the lake, where case does not count and spaces become _`,
        "Rename one in the query or exclude it. The keys checksum_column and ingested_at_column rename ours.",
      );
    }
    if (name !== safeColumnName(name))
      refuse(`Spark refuses the column name "${name}"`, `Use ${safeColumnName(name)}.`);
    taken.add(name.toLowerCase());
  }
  const own = names.slice(0, definition.fields.length);
  for (const [role, columns] of [
    ["key", definition.key],
    ["partition_by", definition.partitionBy],
  ] as const) {
    for (const [place, column] of columns.entries()) {
      if (!own.includes(column))
        refuse(`${role} names ${column}, which is not a column`, `Choose among ${own.join(", ")}.`);
      if (columns.indexOf(column) !== place) refuse(`${role} names ${column} twice`, "Name it once.");
    }
  }
  validatePartitions(layout);
}

export function validatePartitions({ fields, partitionBy }: Layout): void {
  for (const { name, type } of fields) {
    if (partitionBy.includes(name) && (type.kind === "array" || type.kind === "binary")) {
      refuse(`cannot partition by ${name}, whose type is ${type.kind}`, "Partition by a column computed from it.");
    }
  }
  if (fields.length === partitionBy.length) {
    refuse("the table's files would have no column", "Give it a column that is not a partition.");
  }
}

function refuse(message: string, remedy: string): never {
  throw new Pg2DeltaError("CONFIG_INVALID", message, { remedy });
}

/** Once the table has this layout: the data columns that older files may lack, in the order of their arrival. */
export function addedColumns(snapshot: Snapshot | undefined, layout: MergeLayout): string[] {
  if (!snapshot || !["none", "extended"].includes(diffColumns(snapshot, layout).kind)) return [];
  const names = layout.fields.slice(0, layout.dataColumns).map(({ name }) => name);
  const earlier: string[] = JSON.parse(snapshot.metadata.configuration[ADDED_COLUMNS_PROPERTY] ?? "[]");
  const arriving = names.filter((name) => !snapshot.schema.fields.some((field) => field.name === name));
  return [...new Set([...earlier.filter((name) => names.includes(name)), ...arriving])];
}

/** The protocol and metadata actions that make the table what its definition says; none if it is. */
export function definingActions(
  snapshot: Snapshot | undefined,
  definition: TableDefinition,
  layout: Layout | MergeLayout = layoutFor(definition),
): Action[] {
  const { deletionVectors, changeFeed } = definition;
  const timestampNtz = JSON.stringify(layout.fields.map(({ type }) => type)).includes("timestamp_ntz");
  const protocol = protocolFor(snapshot?.protocol, { deletionVectors, changeFeed, timestampNtz });

  const current = snapshot?.metadata;
  const configuration: Record<string, string> = { ...current?.configuration, ...definition.properties };
  configuration[KEY_PROPERTY] = JSON.stringify(layout.key);
  const added = "system" in layout ? addedColumns(snapshot, layout) : [];
  if (added.length > 0) configuration[ADDED_COLUMNS_PROPERTY] = JSON.stringify(added);
  else delete configuration[ADDED_COLUMNS_PROPERTY];
  const { excludedStatistics: excluded } = definition;
  if (excluded?.length) configuration[EXCLUDED_STATISTICS_PROPERTY] = JSON.stringify(excluded);
  else if (excluded) delete configuration[EXCLUDED_STATISTICS_PROPERTY];
  const iceberg = wantsIceberg(definition, snapshot);
  if (iceberg || FIELD_IDS_PROPERTY in configuration)
    configuration[FIELD_IDS_PROPERTY] = JSON.stringify(nextFieldIds(snapshot, schemaOf(layout.fields)));
  const switches = {
    "delta.enableDeletionVectors": deletionVectors,
    "delta.enableChangeDataFeed": changeFeed,
    [ICEBERG_PROPERTY]: iceberg,
  };
  for (const [property, on] of Object.entries(switches)) {
    if (on || property in configuration) configuration[property] = String(on);
  }
  // An unchanged schema keeps its text, and with it any metadata that another engine added.
  const keepSchema =
    snapshot &&
    diffColumns(snapshot, layout).kind === "none" &&
    snapshot.schema.fields.every(({ nullable }) => nullable);
  const uncommented: Metadata = {
    ...(current ?? { id: randomUUID(), format: { provider: "parquet", options: {} }, createdTime: Date.now() }),
    schemaString: keepSchema ? snapshot.metadata.schemaString : JSON.stringify(schemaOf(layout.fields)),
    partitionColumns: layout.partitionBy,
    configuration,
  };
  const metaData = withComments(uncommented, current, definition.comments);
  return [
    ...(protocol === snapshot?.protocol ? [] : [{ protocol }]),
    ...(JSON.stringify(metaData) === JSON.stringify(current) ? [] : [{ metaData }]),
  ];
}
