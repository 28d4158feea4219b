/**
 * How a table that keeps past rows follows a change of its definition. Those rows exist nowhere else, so they are
 * converted and never written again from the source. A change that they cannot follow is refused.
 */

import { columnTypeText, type Field } from "../../columnar/types.js";
import { Pg2DeltaError } from "../../errors.js";
import { EXCLUDED_STATISTICS_PROPERTY } from "../log/excluded-statistics.js";
import type { Snapshot } from "../log/snapshot.js";
import type { ColumnsDiff } from "./columns.js";
import { diffColumns } from "./columns.js";
import { layoutFor, type TableDefinition } from "./definition.js";
import {
  closingColumn,
  DELETED_AT,
  holdings,
  KEEP_COLUMNS,
  KEEP_PROPERTY,
  type Keep,
  keepOf,
  latestVersionTime,
  ORIGINS_PROPERTY,
  VALID_FROM,
  VALID_TO,
} from "./keep.js";
import { KEY_PROPERTY, type Layout, layoutOf } from "./layout.js";

export interface Conversion {
  /** With the columns that only the table still has. */
  definition: TableDefinition;
  before: Layout;
  /** For each column of the new layout, the old column that fills it, if any does. */
  sources: (string | undefined)[];
  columns: ColumnsDiff;
  /** The files that do not fit the new layout. A file may lack a column, which then reads as null. */
  outdated: "none" | "current" | "all";
  /** The columns that have just left the query, under the names that they stay by. */
  newlyRetired: string[];
}

type Origins = Map<string, string | null>;

/** Undefined if neither the table nor its definition keeps past rows. */
export function planConversion(snapshot: Snapshot, wanted: TableDefinition): Conversion | undefined {
  const { keep = "current", discardColumns = [] } = wanted;
  const isOurs = KEY_PROPERTY in snapshot.metadata.configuration;
  const was = isOurs ? keepOf(snapshot.metadata) : adoptedAs(snapshot, keep);
  if (was === "current" && keep === "current") return undefined;
  if (!isOurs && was === "history" && latestVersionTime(snapshot) > Date.now()) throw endsInTheFuture();
  const before = { ...layoutOf(snapshot), closedAt: closingColumn(was) };
  const hasPast = snapshot.files.some((add) => holdings(add, before.closedAt) !== "current");
  if (hasPast && was !== keep && keep !== "history") throw wouldDiscard(was, keep);

  const selected = wanted.fields.find(({ name }) => discardColumns.includes(name));
  if (selected) throw stillSelected(selected.name);

  const [checksum, ingestedAt] = systemColumns(before, wanted, isOurs);
  const ours = [checksum, ingestedAt, ...KEEP_COLUMNS[was]];
  const old = before.fields.filter(({ name }) => !ours.includes(name));
  const origins = was === "current" ? new Map() : originsIn(snapshot.metadata.configuration);
  const filled = matchColumns(old, origins, wanted);
  const stays = ({ name }: Field): boolean => !filled.includes(name) && !discardColumns.includes(name);
  const left = was === "current" || keep === "current" ? [] : old.filter(stays);
  const retired = withFreeNames(left, layoutFor(wanted).fields);
  // The configuration can no longer name such a column, but its values must still stay out of the log.
  const hidden: string[] = JSON.parse(snapshot.metadata.configuration[EXCLUDED_STATISTICS_PROPERTY] ?? "[]");
  const excludedStatistics = wanted.excludedStatistics?.concat(
    retired.filter((_, place) => hidden.includes(left[place].name)).map(({ name }) => name),
  );
  const definition = {
    ...wanted,
    retired,
    excludedStatistics,
    properties: { ...wanted.properties, [KEEP_PROPERTY]: keep },
  };

  const times: Record<string, string | undefined> = {
    [VALID_FROM]: was === "history" ? VALID_FROM : ingestedAt,
    [VALID_TO]: before.closedAt,
    [DELETED_AT]: before.closedAt,
  };
  const sources = [
    ...filled,
    ...left.map(({ name }) => name),
    ...KEEP_COLUMNS[keep].map((name) => times[name]),
    checksum,
    ingestedAt,
  ];
  const after = layoutFor(definition);
  const key = after.key.map((name) => sources[after.fields.findIndex((field) => field.name === name)]);
  if (keep !== "current" && !keyFits(before.key, key, hasPast && isOurs)) throw keyChanged(was, before.key, after.key);

  const newlyRetired = retired.filter((_, place) => origins.has(left[place].name)).map(({ name }) => name);
  // Checksums cover the query's columns in order, and only outlast added ones.
  const checksumsHold = JSON.stringify([...origins.keys()]) === JSON.stringify(filled.filter(Boolean));
  const columns = diffColumns(snapshot, after, sources);
  const staysReadable =
    columns.kind !== "replaced" && !columns.changes.some(({ from }) => from) && before.closedAt === after.closedAt;
  const outdated = !staysReadable ? "all" : checksumsHold ? "none" : "current";
  return { definition, before, sources, columns, outdated, newlyRetired };
}

/** For a value that a column's new type cannot hold. */
export function retypeRefused(snapshot: Snapshot, from: Field, to: Field, value: string): Pg2DeltaError {
  const change = `column ${to.name} went from ${columnTypeText(from.type)} to ${columnTypeText(to.type)}`;
  const remedy = `Cast it back in the query, or undo the setting that changed it. Or select it under a new name, as with exclude: [${to.name}] and computed: { ${to.name}_2: ${to.name} }; the old column then stays beside it.`;
  return refusal(keepOf(snapshot.metadata), `${change}, which cannot hold the stored value ${value}`, remedy);
}

/** Another engine's table may have kept past rows under the same column names. */
function adoptedAs({ schema }: Snapshot, keep: Keep): Keep {
  const has = (name: string): boolean => schema.fields.some((it) => it.name === name && it.type === "timestamp");
  return KEEP_COLUMNS[keep].every(has) ? keep : "current";
}

function originsIn(properties: Record<string, string>): Origins {
  return new Map(JSON.parse(properties[ORIGINS_PROPERTY] ?? "[]"));
}

/** They are known by name, or by place and type when the configuration has renamed them. */
function systemColumns({ fields }: Layout, wanted: TableDefinition, isOurs: boolean): (string | undefined)[] {
  const [checksum, ingestedAt] = fields.slice(-2);
  const isQueried = ({ name }: Field): boolean => wanted.fields.some((field) => field.name === name);
  const inPlace =
    isOurs &&
    checksum?.type.kind === "long" &&
    ingestedAt?.type.kind === "timestamp" &&
    ![checksum, ingestedAt].some(isQueried);
  const named = (name: string): string | undefined => fields.find((field) => field.name === name)?.name;
  return [
    named(wanted.checksumColumn) ?? (inPlace ? checksum.name : undefined),
    named(wanted.ingestedAtColumn) ?? (inPlace ? ingestedAt.name : undefined),
  ];
}

/** For each new column, the old one that it continues: by source column, so across a rename, or else by name. */
function matchColumns(
  old: Field[],
  were: Origins,
  { fields, key, properties }: TableDefinition,
): (string | undefined)[] {
  const are = originsIn(properties);
  const sameType = (a: Field, b: Field): boolean => columnTypeText(a.type) === columnTypeText(b.type);
  const sameOrigin = (a: Field, b: Field): boolean => Boolean(are.get(b.name)) && were.get(a.name) === are.get(b.name);
  const isRetired = ({ name }: Field): boolean => were.size > 0 && !were.has(name);
  const tests: ((a: Field, b: Field) => boolean)[] = [
    (a, b) => a.name === b.name && sameOrigin(a, b),
    // With both a new name and a new type it is a new column, which is the way past a type that cannot be converted.
    (a, b) => sameOrigin(a, b) && (sameType(a, b) || key.includes(b.name)),
    (a, b) => a.name === b.name && (!isRetired(a) || sameType(a, b)),
  ];
  const matched: (string | undefined)[] = fields.map(() => undefined);
  for (const test of tests) {
    for (const [index, field] of fields.entries()) {
      matched[index] ??= old.find((each) => !matched.includes(each.name) && test(each, field))?.name;
    }
  }
  return matched;
}

/** A column that has left the query gives up its name to one that is in it. */
function withFreeNames(retired: Field[], others: Field[]): Field[] {
  const used = new Set(others.map(({ name }) => name.toLowerCase()));
  const taken = new Set([...used, ...retired.map(({ name }) => name.toLowerCase())]);
  return retired.map((field) => {
    if (!used.has(field.name.toLowerCase())) return field;
    let name = `${field.name}_dropped`;
    for (let number = 2; taken.has(name.toLowerCase()); number++) name = `${field.name}_dropped_${number}`;
    taken.add(name.toLowerCase());
    return { ...field, name };
  });
}

/** A key may gain columns that the rows have: what was unique at each moment then still is. `key` is in the old names. */
function keyFits(old: string[], key: (string | undefined)[], hasPast: boolean): boolean {
  if (old.length === 0 && key.length > 0 && hasPast) return false;
  return !key.includes(undefined) && old.every((name) => key.includes(name));
}

function wouldDiscard(was: Keep, keep: Keep): Pg2DeltaError {
  return refusal(
    was,
    `keep: ${keep} would discard its ${was === "history" ? "history" : "deleted rows"}`,
    `Set keep: ${was}. For a table without them, give the entry a new name, or move this table's folder out of the lake.`,
  );
}

function stillSelected(column: string): Pg2DeltaError {
  return new Pg2DeltaError("CONFIG_INVALID", `discard_columns names ${column}, which the query still selects`, {
    remedy: "Exclude the column too, or take it off that list.",
  });
}

function endsInTheFuture(): Pg2DeltaError {
  return refusal(
    "history",
    `it has times in the future in ${VALID_FROM} or ${VALID_TO}, so it cannot be continued`,
    `With the engine that wrote it, set ${VALID_TO} to null in the current rows.`,
  );
}

function keyChanged(was: Keep, old: string[], key: string[]): Pg2DeltaError {
  const [from, to] = [old, key].map((names) => (names.length > 0 ? `(${names.join(", ")})` : "none"));
  return refusal(
    was,
    `its key went from ${from} to ${to}, so the stored rows could not be matched with the source's`,
    `Set key: [${old.join(", ")}]. Or give the entry a new name, which starts a new table and leaves this one as it is.`,
  );
}

function refusal(was: Keep, message: string, remedy: string): Pg2DeltaError {
  return new Pg2DeltaError("CONFIG_INVALID", message, {
    remedy: was === "current" ? "Sync that change with keep: current first, and then set keep." : remedy,
  });
}
