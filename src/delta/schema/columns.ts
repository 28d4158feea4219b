/** How the columns that a table should have differ from those that it has. */
import type { Snapshot } from "../log/snapshot.js";
import type { Layout } from "./layout.js";
import { dataTypeOf } from "./layout.js";
import { typeName } from "./types.js";

/**
 * `extended`: columns were only added, and the old files stay as they are. `evolved`: columns were dropped, renamed or
 * reordered, and the old files can be read but must be rewritten. `replaced`: a column's type or the partitioning
 * changed, and they cannot be read.
 */
export type SchemaChange = "none" | "extended" | "evolved" | "replaced";

interface NamedType {
  name: string;
  type: string;
}

/** With no `from` it is added, and with no `to` dropped. */
export interface ColumnChange {
  from?: NamedType;
  to?: NamedType;
}

export interface ColumnsDiff {
  kind: SchemaChange;
  changes: ColumnChange[];
}

/** `sources` names the old column that fills each new one; by default, that of its name. */
export function diffColumns(
  { schema, metadata }: Snapshot,
  { fields, partitionBy }: Layout,
  sources: (string | undefined)[] = fields.map(({ name }) => name),
): ColumnsDiff {
  const before = new Map(schema.fields.map(({ name, type }) => [name, { name, type: typeName(type) }]));
  const pairs = fields.map(({ name, type }, index): ColumnChange => {
    const source = sources[index];
    // Under a new `keep`, `_valid_from` starts as a copy of a column that stays.
    const isCopy = source !== name && fields.some((it, place) => it.name === source && sources[place] === source);
    return {
      from: source === undefined || isCopy ? undefined : before.get(source),
      to: { name, type: typeName(dataTypeOf(type)) },
    };
  });
  const continued = pairs.flatMap(({ from }) => from ?? []);
  const dropped = [...before.values()]
    .filter((column) => !continued.includes(column))
    .map((from): ColumnChange => ({ from }));
  const changes = [...pairs.filter(({ from, to }) => from?.name !== to?.name || from?.type !== to?.type), ...dropped];

  const isRetyped = changes.some(({ from, to }) => from && to && from.type !== to.type);
  if (isRetyped || JSON.stringify(metadata.partitionColumns) !== JSON.stringify(partitionBy))
    return { kind: "replaced", changes };
  const isReordered = [...before.values()].some((column, place) => continued[place] !== column);
  if (isReordered || changes.some(({ from }) => from)) return { kind: "evolved", changes };
  return { kind: changes.length > 0 ? "extended" : "none", changes };
}
