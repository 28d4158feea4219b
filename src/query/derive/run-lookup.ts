/** Runs derived lookups, one statement for each hop. */

import type { Connection } from "../../postgres/connection.js";
import { pagesOf } from "../../postgres/pages.js";
import type { TextRow } from "../key-sql.js";
import {
  type Column,
  columnsIn,
  identityOf,
  isNull,
  occurrencesIn,
  ofOneRow,
  subterms,
  type Term,
} from "../tree/terms.js";
import { type Computed, columnsNeeded, columnsOf, type Hop, type Lookup, labelOf } from "./lookup.js";
import { type Step, stepSql } from "./lookup-sql.js";
import { unhashedKey } from "./templates.js";

/** Distinct rows, of any number. */
export interface RowSet {
  batches(): AsyncIterable<TextRow[]>;
}

/** The old and the new values of a table's changed rows, of which there is at least one. */
export interface ChangedRows {
  columns: string[];
  rows: RowSet;
  /** Those of `columns` that are the values of terms, as a link index holds them. */
  computed?: Computed[];
}

export interface LookupContext {
  connection: Connection;
  /** By the name that rules give the table; one that is absent has not changed. */
  changed: Map<string, ChangedRows>;
  /** `collect` refuses more rows than this. */
  limit: number;
  reveal(guard: Term[] | undefined): Promise<Term[]>;
  /** Gathers what a hop finds. */
  collect(hop: Hop | undefined, pages: AsyncIterable<TextRow[]>): Promise<RowSet>;
}

/**
 * The keys that the changed rows of `table` lead to, each followed by the texts of its `hashed` columns. Joins
 * distribute over union, so each batch is joined by itself.
 */
export async function* runLookup(derived: Lookup, table: string, context: LookupContext): AsyncGenerator<TextRow[]> {
  const unhashed = unhashedKey(derived);
  const texts = derived.hashed?.map((place) => unhashed[place]) ?? [];
  const lookup = overComputed({ ...derived, key: [...derived.key, ...texts] }, table, context.changed);
  const { hops, key } = lookup;
  let given = columnsOf(lookup, 0);
  let rows = await passing(context.changed.get(table) as ChangedRows, lookup.guard, given, context);
  if (hops.length === 0 && key.every((term) => term.kind === "column" || isNull(term))) {
    const places = key.map((term) => given.findIndex(({ name }) => term.kind === "column" && name === term.name));
    for await (const batch of rows.batches()) yield batch.map((row) => places.map((place) => row[place] ?? null));
    return;
  }
  if (hops.length === 0) rows = await runStep({ given, results: key }, rows, undefined, context);

  for (const [place, hop] of hops.entries()) {
    const occurrence = place + 1;
    const carried = columnsNeeded(lookup, occurrence, (other) => other <= occurrence);
    const step = {
      given,
      hop,
      guard: await context.reveal(hop.guard),
      results: occurrence === hops.length ? key : carried,
    };
    const old = hop.withOldRows && context.changed.get(labelOf(hop.table));
    const oldColumns = columnsOf(lookup, occurrence);
    const oldRows = old && (await passing(old, hop.guard, oldColumns, context));
    rows = await runStep(old ? { ...step, oldColumns, computed: old.computed } : step, rows, oldRows, context);
    given = carried;
  }
  yield* rows.batches();
}

/** The lookup, with a column in the place of each term whose value comes with the changed rows. */
function overComputed(lookup: Lookup, table: string, changed: LookupContext["changed"]): Lookup {
  const sources = [changed.get(table), ...lookup.hops.map((hop) => hop.withOldRows && changed.get(labelOf(hop.table)))];
  const replaced = (term: Term): Term => {
    if (term.kind !== "operation") return term;
    const [occurrence, ...others] = occurrencesIn(term);
    const computed = others.length === 0 ? sources[occurrence]?.computed : undefined;
    const name = computed?.find((it) => identityOf(it.term) === identityOf(ofOneRow(term)))?.name;
    return name ? { kind: "column", type: term.type, occurrence, name } : { ...term, args: term.args.map(replaced) };
  };
  const hops = lookup.hops.map((hop) => {
    return { ...hop, on: hop.on.map((it) => ({ ...it, known: replaced(it.known), sought: replaced(it.sought) })) };
  });
  return { ...lookup, hops, key: lookup.key.map(replaced) };
}

/** Terms come from the state, and whoever can write to the lake must not be able to call a function with side effects. */
export async function callsVolatile(connection: Connection, terms: Term[]): Promise<boolean> {
  const calls = terms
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

/** These columns of the changed rows that pass the guard, as far as the WAL tells. A link index has applied it. */
async function passing(
  changed: ChangedRows,
  guard: Term[] | undefined,
  wanted: Column[],
  context: LookupContext,
): Promise<RowSet> {
  const isLogged = (term: Term): boolean => columnsIn([term]).every(({ name }) => changed.columns.includes(name));
  const logged = changed.computed ? [] : (await context.reveal(guard)).filter(isLogged);
  if (logged.length === 0) return project(changed, wanted);
  const results = wanted.map(ofOneRow);
  const given = [...new Map(columnsIn([...results, ...logged]).map((it) => [it.name, it])).values()];
  return runStep({ given, guard: logged, results }, project(changed, given), undefined, context);
}

function project({ columns, rows }: ChangedRows, wanted: Column[]): RowSet {
  const places = wanted.map(({ name }) => columns.indexOf(name));
  return {
    async *batches() {
      for await (const batch of rows.batches()) {
        const projected = batch.map((row) => places.map((place) => row[place]));
        yield [...new Map(projected.map((row) => [JSON.stringify(row), row])).values()];
      }
    },
  };
}

function runStep(step: Step, given: RowSet, old: RowSet | undefined, context: LookupContext): Promise<RowSet> {
  const { connection, limit } = context;
  const arraysOf = (rows: TextRow[]): TextRow[] => (rows[0] ?? []).map((_, place) => rows.map((row) => row[place]));
  async function* pages(): AsyncGenerator<TextRow[]> {
    for await (const rows of given.batches()) {
      let isJoined = false;
      for await (const oldRows of old?.batches() ?? []) {
        isJoined = true;
        yield* pagesOf(connection, stepSql(step), [...arraysOf(rows), ...arraysOf(oldRows)], limit + 1);
      }
      if (!isJoined) yield* pagesOf(connection, stepSql({ ...step, oldColumns: undefined }), arraysOf(rows), limit + 1);
    }
  }
  return context.collect(step.hop, pages());
}
