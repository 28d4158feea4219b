/** How the changed rows of a source table lead to keys. The state stores these, so they hold names and never SQL. */
import type { QualifiedName } from "../../postgres/sql.js";
import { readable } from "../../postgres/sql.js";
import { type Column, columnsIn, type Term } from "../tree/terms.js";

export const EQUALS: QualifiedName = { schema: "pg_catalog", name: "=" };

export interface TableName extends QualifiedName {
  /** Without its partitions or children. */
  only?: true;
}

/** Its terms call the changed rows occurrence 0, and the table of each hop 1, 2 and so on. */
export interface Lookup {
  hops: Hop[];
  key: Term[];
  /** What its changed rows must pass, as guards.ts gives it. */
  guard?: Term[];
  /** The query's columns that `key` gives, if they are not just the key. The rows that share those are then all fetched. */
  columns?: number[];
  /** The places in `key` of the hashes whose texts it gives too, for slices. */
  hashed?: number[];
  /** Whether a key with a null may be a row's. If not, it is only a by-product. */
  nullable?: true;
  /** Whether a key may equal a row's and yet be written differently. */
  inexact?: true;
}

/** A join of the rows found so far to one more table. */
export interface Hop {
  table: TableName;
  on: Match[];
  guard?: Term[];
  /** Whether it also reads the rows that the table had before its changes. */
  withOldRows?: true;
}

export interface Match {
  /** Of the rows found so far, and of the hop's table. */
  known: Term;
  sought: Term;
  operator: QualifiedName;
  collation?: QualifiedName;
  /** Whether a null matches a null. */
  nullable?: true;
}

/** The table as a person would write it, which is also how a rule names it. */
export function labelOf(table: TableName): string {
  return `${table.only ? "only " : ""}${readable(table)}`;
}

/** The terms that are still to be computed once `done` hops are made. */
export function termsOf({ hops, key }: Lookup, done = 0): Term[] {
  return [...hops.slice(done).flatMap(({ on }) => on.flatMap(({ known, sought }) => [known, sought])), ...key];
}

/** A value that is computed from one row of a table, and stands as a column of that name. */
export interface Computed {
  name: string;
  term: Term;
}

/** The distinct columns that are still needed once `done` hops are made, of the occurrences that pass `wanted`. */
export function columnsNeeded(lookup: Lookup, done: number, wanted: (occurrence: number) => boolean): Column[] {
  const columns = columnsIn(termsOf(lookup, done)).filter(({ occurrence }) => wanted(occurrence));
  return [...new Map(columns.map((column) => [`${column.occurrence} ${column.name}`, column])).values()];
}

/** The columns that the lookup reads of one occurrence. */
export function columnsOf(lookup: Lookup, occurrence: number): Column[] {
  return columnsNeeded(lookup, 0, (other) => other === occurrence);
}
