/** Runs derived lookups, one statement for each hop. */
import type { Connection } from "../../postgres/connection.js";
import type { TextRow } from "../key-sql.js";
import { type Column, isNull, subterms, type Term } from "../tree/terms.js";
import { columnsNeeded, columnsOf, type Hop, type Lookup, labelOf } from "./lookup.js";
import { type Step, stepSql } from "./lookup-sql.js";

/** The old and the new values of a table's changed rows, of which there is at least one. */
export interface ChangedRows {
  columns: string[];
  rows: TextRow[];
}

export interface LookupContext {
  connection: Connection;
  /** By the name that rules give the table; one that is absent has not changed. */
  changed: Map<string, ChangedRows>;
  /** A statement returns no more rows than this. */
  limit: number;
  /** Runs each statement, and may refuse its rows. */
  guard(hop: Hop | undefined, run: () => Promise<TextRow[]>): Promise<TextRow[]>;
}

/** The keys that the changed rows of `table` lead to. */
export async function runLookup(lookup: Lookup, table: string, context: LookupContext): Promise<TextRow[]> {
  const { hops, key } = lookup;
  let given = columnsOf(lookup, 0);
  let rows = project(context.changed.get(table) as ChangedRows, given);
  if (hops.length === 0 && key.every((term) => term.kind === "column" || isNull(term))) {
    const places = key.map((term) => given.findIndex(({ name }) => term.kind === "column" && name === term.name));
    return rows.map((row) => places.map((place) => row[place] ?? null));
  }
  if (hops.length === 0) return runStep({ given, results: key }, [rows], context);

  for (const [place, hop] of hops.entries()) {
    if (rows.length === 0) break;
    const occurrence = place + 1;
    const carried = columnsNeeded(lookup, occurrence, (other) => other <= occurrence);
    const step = { given, hop, results: occurrence === hops.length ? key : carried };
    const old = hop.withOldRows && context.changed.get(labelOf(hop.table));
    const oldColumns = columnsOf(lookup, occurrence);
    rows = old
      ? await runStep({ ...step, oldColumns }, [rows, project(old, oldColumns)], context)
      : await runStep(step, [rows], context);
    given = carried;
  }
  return rows;
}

/** Lookups come from the state, and whoever can write to the lake must not be able to call a function with side effects. */
export async function callsVolatile(connection: Connection, lookups: Lookup[]): Promise<boolean> {
  const termsOf = ({ hops, key }: Lookup): Term[] => [
    ...hops.flatMap(({ on }) => on.flatMap(({ known, sought }) => [known, sought])),
    ...key,
  ];
  const calls = lookups
    .flatMap(termsOf)
    .flatMap(subterms)
    .flatMap((term) => (term.kind === "operation" && term.form.endsWith("call") ? (term.name ?? []) : []));
  if (calls.length === 0) return false;
  // Version 14 marks one form of `at time zone` volatile, though it only reads the clock.
  const volatile = await connection.query(
    `select from unnest($1::name[], $2::name[]) as called (nspname, proname)
     join pg_namespace as n using (nspname)
     join pg_proc as p on p.proname = called.proname and pronamespace = n.oid and provolatile = 'v'
     where (called.nspname, called.proname) <> ('pg_catalog', 'timezone')`,
    [calls.map(({ schema }) => schema), calls.map(({ name }) => name)],
  );
  return volatile.length > 0;
}

export function distinctRows(rows: TextRow[]): TextRow[] {
  return [...new Map(rows.map((row) => [JSON.stringify(row), row])).values()];
}

function project({ columns, rows }: ChangedRows, wanted: Column[]): TextRow[] {
  const places = wanted.map(({ name }) => columns.indexOf(name));
  return distinctRows(rows.map((row) => places.map((place) => row[place])));
}

/** `inputs` are the given rows and then the old rows, neither empty. */
function runStep(step: Step, inputs: TextRow[][], { connection, limit, guard }: LookupContext): Promise<TextRow[]> {
  const arrays = inputs.flatMap((rows) => rows[0].map((_, place) => rows.map((row) => row[place])));
  return guard(step.hop, async () => {
    const found = await connection.query<Record<string, string | null>>(stepSql(step, limit), arrays);
    return found.map((row) => Object.values(row));
  });
}
