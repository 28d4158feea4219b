/**
 * Walks a pattern backwards, from its key to its seed, to find the rows of a table that some keys can depend on: its
 * _slice_. A database of slices is the real one after some deletes. A row of the query can then differ only if a deleted
 * row seeds a pattern that leads to its key, and every such row is kept. Any condition may be dropped on the way, since
 * a larger slice is just as safe. So outer joins, anti-joins and windows need no case of their own.
 */

import { rowsPerValue } from "../../postgres/catalog/statistics.js";
import type { QueryColumn } from "../columns.js";
import type { Obstacle } from "../tree/obstacles.js";
import {
  columnsIn,
  identityOf,
  isComputable,
  isConstant,
  isNull,
  occurrencesIn,
  ofOneRow,
  operandsOf,
  subterms,
  type Term,
} from "../tree/terms.js";
import type { Pattern } from "./equalities.js";
import { guardOf } from "./guards.js";
import { EQUALS, type Hop, type Match } from "./lookup.js";
import type { JoinGraph, TableFacts } from "./paths.js";
import { constantOf, type Template, templateOf } from "./templates.js";

/** Where a path takes a value from: a column of the wanted rows, or a slot of its template. */
export interface Start {
  /** An index into the query's columns. */
  column: number;
  template?: Template;
  slot?: number;
}

export interface SlicePath {
  /** The path matters only to keys that have these values, as an arm of a union does. */
  constants: { column: number; text: string | null }[];
  /** One for each match of the first hop. */
  starts: Start[];
  /** Each starts from the one before, and the last reaches the table. With none, such keys need the whole table. */
  hops: Hop[];
  /** Why it has no hops. */
  obstacle?: Obstacle;
}

/** The columns that the pattern's key terms stand for. */
export type KeyColumns = (QueryColumn & { index: number })[];

type Entry = Start & { match: Match; occurrence: number };

/** `isOpen` says whether lookups return the text under a hash. */
export function slicePathOf(graph: JoinGraph, columns: KeyColumns, isOpen: (hash: Term) => boolean): SlicePath {
  const { pattern, tables } = graph;
  const constants = pattern.key.flatMap((term, place) => {
    const text = isNull(term) ? null : columns[place].exact ? constantOf(term) : undefined;
    return text === undefined ? [] : { column: columns[place].index, text };
  });
  const entries = pattern.key.flatMap((term, place) => entriesOf(pattern, term, columns[place], isOpen));
  const computed = [...pattern.key, ...pattern.classes.flatMap(({ members }) => members)].flatMap(subterms);
  const hopTo = (to: number, matches: Match[]): Hop => ({
    table: tables[to].name,
    guard: guardOf(
      pattern.filters,
      to,
      computed.filter((term) => occurrencesIn(term).join() === String(to)),
    ),
    on: matches.map((match) => ({ ...match, known: ofOneRow(match.known), sought: ofOneRow(match.sought) })),
  });
  // The rows found multiply from hop to hop, and each hop is a statement.
  const costOf = (to: number, matches: Match[]): number => 1 + Math.log2(fanOut(tables[to], matches));

  const queue = [...new Set(entries.map(({ occurrence }) => occurrence))].map((to) => {
    const first = entries.filter(({ occurrence }) => occurrence === to);
    const matches = first.map(({ match }) => match);
    const starts = first.map(({ column, template, slot }) => ({ column, template, slot }));
    return { at: to, cost: costOf(to, matches), starts, hops: [hopTo(to, matches)] };
  });
  const reached = new Set<number>();
  while (queue.length > 0) {
    const { at, cost, starts, hops } = queue.sort((a, b) => b.cost - a.cost).pop() as (typeof queue)[number];
    if (at === pattern.seed) return { constants, starts, hops };
    if (reached.has(at) || !tables[at].readable) continue;
    reached.add(at);
    for (const to of tables.keys()) {
      const matches = reached.has(to) ? [] : graph.matches([at], to).filter(({ known }) => isScalar(known));
      if (matches.length > 0)
        queue.push({ at: to, cost: cost + costOf(to, matches), starts, hops: [...hops, hopTo(to, matches)] });
    }
  }
  const isMixed = entries.length === 0 && pattern.key.some((term) => isComputable(term) && !isConstant(term));
  const obstacle = tables.some(({ readable }) => !readable) ? "unreadable" : isMixed ? "mixedKey" : graph.obstacle();
  return { constants, starts: [], hops: [], obstacle };
}

/** The terms over single occurrences that a column's value gives. */
function entriesOf(pattern: Pattern, term: Term, column: KeyColumns[number], isOpen: (hash: Term) => boolean): Entry[] {
  const entries = (start: Start, value: Term, given: Term["type"], nullable: boolean, isExact: boolean): Entry[] => {
    const known: Term = { kind: "column", type: given, occurrence: 0, name: "given" };
    const own: Match = { known, sought: value, operator: (!start.template && column.equality) || EQUALS };
    const isValue = (member: Term): boolean =>
      [member, ...(operandsOf(member, "relabel") ?? [])].some((it) => identityOf(it) === identityOf(value));
    const alike = pattern.classes
      .filter(({ exact, members }) => isExact && exact && members.some(isValue))
      .flatMap(({ members, comparison: { operator } }) =>
        members.map((sought): Match => ({ known, sought, operator })),
      );
    const usable = [own, ...alike].filter(({ sought }) => isComputable(sought) && occurrencesIn(sought).length === 1);
    return [...new Map(usable.map((match) => [identityOf(match.sought), match])).values()].map((match) => {
      return {
        ...start,
        match: { ...match, nullable: nullable || undefined },
        occurrence: occurrencesIn(match.sought)[0],
      };
    });
  };
  if (column.type.kind === "array") return [];
  const start = { column: column.index };
  const { template, slots = [] } = (column.exact && isComputable(term) && templateOf(term)) || {};
  const inSlots = (template?.hashed && !isOpen(term) ? [] : slots).flatMap(({ form, value, standIn }, slot) =>
    form === "other" ? [] : entries({ ...start, template, slot }, value, value.type, standIn !== undefined, true),
  );
  if (inSlots.length > 0) return inSlots;
  return entries(start, term, { ...column.source, collation: term.type.collation }, pattern.nullable, column.exact);
}

/** A list of arrays cannot be written as one constant. */
function isScalar({ type }: Term): boolean {
  return !type.name.startsWith("_");
}

function fanOut({ key, statistics }: TableFacts, matches: Match[]): number {
  const columns = matches.flatMap(({ sought }) => (sought.kind === "column" ? sought.name : []));
  if (key.length > 0 && key.every((name) => columns.includes(name))) return 1;
  const inExpressions = columnsIn(matches.map(({ sought }) => sought)).map(({ name }) => name);
  // An expression is less likely to have an index, and has no more values than its columns.
  return rowsPerValue(statistics, inExpressions) * (columns.length > 0 ? 2 : 16);
}
