/**
 * query/derive/ finds, for each source table, the lookups that lead from its changed rows to the keys of every row
 * that they can affect. witnesses.ts and paths.ts have the reasoning. It fails closed: a table is traced only if every
 * witness that it seeds leads to the key. docs/queries.md says the same for users.
 */

import { pick } from "../../columnar/batch.js";
import type { Dependencies } from "../../postgres/catalog/dependencies.js";
import { type Names, readNames } from "../../postgres/catalog/names.js";
import { descendants, type Node } from "../../postgres/catalog/nodes.js";
import type { DescribedRelation } from "../../postgres/catalog/relations.js";
import { readStatistics, type TableStatistics } from "../../postgres/catalog/statistics.js";
import type { Connection } from "../../postgres/connection.js";
import type { QueryColumn } from "../columns.js";
import type { SourceTable } from "../tree/algebra.js";
import { Dictionary } from "../tree/dictionary.js";
import { type Obstacle, Untraceable } from "../tree/obstacles.js";
import {
  argumentsOf,
  identityOf,
  isComputable,
  isConstant,
  occurrencesIn,
  ofOneRow,
  rewrite,
  type Term,
} from "../tree/terms.js";
import { RESULT, translateQuery } from "../tree/translate.js";
import { Disclosure, isHashFunction } from "./disclosure.js";
import { type ColumnFacts, patternsOf } from "./equalities.js";
import { guardOf } from "./guards.js";
import type { Need } from "./link.js";
import { type Lookup, labelOf, termsOf } from "./lookup.js";
import { JoinGraph, lookupsOf, type SeededLookup, type TableFacts } from "./paths.js";
import { Shown } from "./shown.js";
import { type KeyColumns, type SlicePath, slicePathOf } from "./slice-paths.js";
import { preimageOf, templateOf, unhashedKey } from "./templates.js";
import { type ColumnName, witnessesOf } from "./witnesses.js";

/** What was derived for one table that the query reads. */
export interface Trace extends TableFacts {
  /** The table first, then its partitions or children. */
  family: DescribedRelation[];
  lookups: Lookup[];
  /** What is needed of its changed rows, old and new, by its own lookups or by other tables'. */
  needs: Need[];
  /** Set if the lookups do not cover all that a change to it can affect. */
  obstacle?: Obstacle;
  /** Whether `needs` has text that the query shows only under a hash. */
  hidesText?: true;
  /** From keys back to its rows, one for each way in which they can matter. */
  paths: SlicePath[];
}

/** The query's columns, and the indexes of those in its key. */
export interface Keyed {
  columns: QueryColumn[];
  key: number[];
}

/** `root` is the query as `readQueryTree` wraps it. */
export async function traceSources(
  connection: Connection,
  root: Node,
  keyed: Keyed,
  dependencies: Dependencies,
): Promise<Trace[]> {
  const nodes = descendants([root]);
  const names = await readNames(connection, nodes);
  const statistics = await readStatistics(connection, Object.keys(names.tables).map(Number));
  const traces = new Traces(names, dependencies.relations, statistics);
  for (const node of nodes.filter(isTable)) traces.of({ oid: node.number("relid"), only: !node.flag("inh") });
  try {
    const options = { littleEndian: firstByteOfTrue(root) === 1, functionsRead: dependencies.indirect.length > 0 };
    addLookups(traces, names, root, keyed, new Dictionary(names, options));
  } catch (error) {
    // A later version of Postgres may print a node in a way that is not known here.
    const obstacle = error instanceof Untraceable ? error.obstacle : "unknown";
    const paths = [{ constants: [], starts: [], hops: [], obstacle }];
    return traces.all().map((trace) => ({ ...trace, lookups: [], needs: [], obstacle, paths }));
  }
  return traces.all();
}

function addLookups(
  traces: Traces,
  { tables, functions }: Names,
  root: Node,
  keyed: Keyed,
  dictionary: Dictionary,
): void {
  const variables = root.nodes("targetList").map((target, index): Term => {
    return { kind: "variable", type: dictionary.typeOf(target.node("expr")), source: RESULT, column: index + 1 };
  });
  const rows = translateQuery(root, dictionary);
  const columnName: ColumnName = ({ oid }, number) => tables[oid].columns[number];
  const shown = new Shown(rows, variables, columnName);
  const watched = Object.values(functions).some(isHashFunction) ? variables : [];
  const indexes = [...new Set([...keyed.key, ...keyed.key.flatMap((index) => shown.partsOf(index))])];
  const columns = indexes.map((index) => ({ ...keyed.columns[index], index }));

  for (const witness of witnessesOf(rows, pick(variables, indexes), watched, columnName)) {
    const { occurrences, seed } = witness;
    const sources = occurrences.map((table) => traces.of(table));
    const disclosure = new Disclosure(witness, sources);
    const facts: ColumnFacts = {
      isNotNull: ({ occurrence, name }) => tables[occurrences[occurrence].oid].notNull.includes(name),
      isDisclosed: (value) => disclosure.has(value),
    };
    // A hash over several tables is computed from its values in any case.
    const isOpen = (hash: Term): boolean =>
      preimageOf(hash) !== undefined &&
      (occurrencesIn(hash).length > 1 || !!templateOf(hash)?.slots.every(({ value }) => disclosure.has(value)));
    for (const pattern of patternsOf(witness, facts)) {
      const graph = new JoinGraph(pattern, sources);
      traces.addPath(sources[seed], slicePathOf(graph, columns, isOpen));
      const found = lookupsTo(graph, columns, keyed.key, isOpen);
      if (typeof found === "string") sources[seed].obstacle ??= found;
      for (const seeded of typeof found === "string" ? [] : found) {
        traces.add(seeded, sources, pattern.filters);
        for (const term of keyOf(seeded)) for (const it of disclosure.hiding(term)) sources[it].hidesText = true;
      }
    }
  }
}

/** The lookup's key, over the pattern's occurrences. */
function keyOf({ occurrences, lookup }: SeededLookup): Term[] {
  return lookup.key.map((term) =>
    rewrite(term, (it) => (it.kind === "column" ? { ...it, occurrence: occurrences[it.occurrence] } : it)),
  );
}

/** Lookups to the whole key; or else to those of `columns` that the seed leads to, and that the lake can match exactly. */
function lookupsTo(
  graph: JoinGraph,
  columns: KeyColumns,
  key: number[],
  isOpen: (hash: Term) => boolean,
): SeededLookup[] | Obstacle {
  const { pattern, tables } = graph;
  const supplied = graph.supplied();
  const isWhole = key.every((_, place) => supplied[place]);
  const places = [...columns.keys()].filter(
    (place) => supplied[place] && (columns[place].exact || (isWhole && place < key.length)),
  );
  const terms = pick(pattern.key, places);
  if (!isWhole && terms.every(isConstant)) return graph.obstacle();
  const found = lookupsOf(places.length === columns.length ? graph : new JoinGraph({ ...pattern, key: terms }, tables));
  if (typeof found === "string") return found;
  const given = isWhole && places.length === key.length ? undefined : places.map((place) => columns[place].index);
  return found.map(({ occurrences, lookup }) => {
    const hashed = [...terms.keys()].filter((place) => isOpen(terms[place]) && preimageOf(lookup.key[place]));
    return { occurrences, lookup: { ...lookup, columns: given, hashed: hashed.length > 0 ? hashed : undefined } };
  });
}

/** The traces so far, one for each way in which the query names a table. */
class Traces {
  readonly #names: Names;
  readonly #relations: DescribedRelation[];
  readonly #statistics: Map<number, TableStatistics>;
  readonly #byLabel = new Map<string, Trace>();
  readonly #added = new Set<string>();

  constructor(names: Names, relations: DescribedRelation[], statistics: Map<number, TableStatistics>) {
    this.#statistics = statistics;
    this.#names = names;
    this.#relations = relations;
  }

  all(): Trace[] {
    return [...this.#byLabel.values()];
  }

  of({ oid, only }: SourceTable): Trace {
    const table = this.#relations.find((it) => it.oid === oid) as DescribedRelation;
    const name = { schema: table.schema, name: table.name, only: only || undefined };
    const known = this.#byLabel.get(labelOf(name));
    if (known) return known;
    const entry = this.#names.tables[oid];
    const family = [table, ...this.#relations.filter((it) => !only && it !== table && entry.family.includes(it.oid))];
    const stored = family.filter(({ kind }) => kind === "r");
    const logged = table.columns.filter((column) =>
      (stored.length > 0 ? stored : family).every((relation) => isLogged(relation, column)),
    );
    const key = family.find((it) => it.key.length > 0)?.key ?? [];
    const facts = { name, key, logged, readable: entry.readable, statistics: this.#statistics.get(oid) };
    const trace = { ...facts, family, lookups: [], needs: [], paths: [] };
    this.#byLabel.set(labelOf(name), trace);
    return trace;
  }

  /** `sources` is by the pattern's occurrences, which `filters` refer to. */
  add({ occurrences, lookup }: SeededLookup, sources: Trace[], filters: Term[]): void {
    const seed = sources[occurrences[0]];
    const terms = termsOf({ ...lookup, key: unhashedKey(lookup) });
    const values = occurrences.map((_, place) => terms.flatMap((term) => partsOf(term, place)));
    const guards = occurrences.map((occurrence, place) => guardOf(filters, occurrence, values[place]));
    const guarded = {
      ...lookup,
      guard: guards[0],
      hops: lookup.hops.map((it, at) => ({ ...it, guard: guards[at + 1] })),
    };
    if (this.#isNew(seed, guarded)) seed.lookups.push(guarded);
    for (const [place, occurrence] of occurrences.entries()) {
      if (place > 0 && !lookup.hops[place - 1].withOldRows) continue;
      const passed = filters.filter((term) => isComputable(term) && isOnlyOf(term, occurrence)).map(ofOneRow);
      const need: Need = {
        values: values[place],
        guard: guards[place],
        filters: [...new Map(passed.map((term) => [identityOf(term), term])).values()],
      };
      if (this.#isNew(sources[occurrence], need)) sources[occurrence].needs.push(need);
    }
  }

  addPath(seed: Trace, path: SlicePath): void {
    if (this.#isNew(seed, path)) seed.paths.push(path);
  }

  #isNew({ name }: Trace, item: Lookup | Need | SlicePath): boolean {
    const { size } = this.#added;
    return this.#added.add(JSON.stringify([name, item])).size > size;
  }
}

/** The largest parts of the term that one occurrence decides. */
function partsOf(term: Term, occurrence: number): Term[] {
  return isOnlyOf(term, occurrence) ? [ofOneRow(term)] : argumentsOf(term).flatMap((it) => partsOf(it, occurrence));
}

function isOnlyOf(term: Term, occurrence: number): boolean {
  const occurrences = occurrencesIn(term);
  return occurrences.length === 1 && occurrences[0] === occurrence;
}

/** Whether the WAL has the column's old value. pgoutput never sends a generated column. */
export function isLogged({ identity, identityKind, generated }: DescribedRelation, column: string): boolean {
  return identity.includes(column) && !(identityKind === "f" && Object.hasOwn(generated, column));
}

function isTable(node: Node): boolean {
  return node.fields.get("rtekind") === "0" && node.text("relkind") !== "v";
}

/** The wrapping query ends in `where not true`, whose constant shows the server's byte order. */
function firstByteOfTrue(root: Node): number {
  return root.node("jointree").node("quals").nodes("args")[0].numbers("constvalue")[0];
}
