/**
 * query/derive/ finds, for each source table, the lookups that lead from its changed rows to the keys of every row
 * that they can affect. witnesses.ts and paths.ts have the reasoning. It fails closed: a table is traced only if every
 * witness that it seeds leads to the key. docs/queries.md says the same for users.
 */

import type { Dependencies } from "../../postgres/catalog/dependencies.js";
import { type Names, readNames } from "../../postgres/catalog/names.js";
import { descendants, type Node } from "../../postgres/catalog/nodes.js";
import type { DescribedRelation } from "../../postgres/catalog/relations.js";
import type { Connection } from "../../postgres/connection.js";
import type { SourceTable } from "../tree/algebra.js";
import { Dictionary } from "../tree/dictionary.js";
import { type Obstacle, Untraceable } from "../tree/obstacles.js";
import { argumentsOf, identityOf, isComputable, occurrencesIn, ofOneRow, type Term } from "../tree/terms.js";
import { RESULT, translateQuery } from "../tree/translate.js";
import { patternsOf } from "./equalities.js";
import type { Need } from "./link.js";
import { type Lookup, labelOf, termsOf } from "./lookup.js";
import { lookupsOf, type SeededLookup, type TableFacts } from "./paths.js";
import { witnessesOf } from "./witnesses.js";

/** What was derived for one table that the query reads. */
export interface Trace extends TableFacts {
  /** The table first, then its partitions or children. */
  family: DescribedRelation[];
  lookups: Lookup[];
  /** What is needed of its changed rows, old and new, by its own lookups or by other tables'. */
  needs: Need[];
  /** Set if the lookups do not cover all that a change to it can affect. */
  obstacle?: Obstacle;
}

/** `root` is the query as `readQueryTree` wraps it, and `key` holds indexes of its columns. */
export async function traceSources(
  connection: Connection,
  root: Node,
  key: number[],
  dependencies: Dependencies,
): Promise<Trace[]> {
  const nodes = descendants([root]);
  const names = await readNames(connection, nodes);
  const traces = new Traces(names, dependencies.relations);
  for (const node of nodes.filter(isTable)) traces.of({ oid: node.number("relid"), only: !node.flag("inh") });
  try {
    const options = { littleEndian: firstByteOfTrue(root) === 1, functionsRead: dependencies.indirect.length > 0 };
    addLookups(traces, names, root, key, new Dictionary(names, options));
  } catch (error) {
    // A later version of Postgres may print a node in a way that is not known here.
    const obstacle = error instanceof Untraceable ? error.obstacle : "unknown";
    return traces.all().map((trace) => ({ ...trace, lookups: [], needs: [], obstacle }));
  }
  return traces.all();
}

function addLookups(traces: Traces, { tables }: Names, root: Node, key: number[], dictionary: Dictionary): void {
  const keyTerms = key.map((index): Term => {
    const type = dictionary.typeOf(root.nodes("targetList")[index].node("expr"));
    return { kind: "variable", type, source: RESULT, column: index + 1 };
  });
  const rows = translateQuery(root, dictionary);
  for (const witness of witnessesOf(rows, keyTerms, ({ oid }, number) => tables[oid].columns[number])) {
    const { occurrences, seed } = witness;
    const sources = occurrences.map((table) => traces.of(table));
    const patterns = patternsOf(witness, (it) => tables[occurrences[it.occurrence].oid].notNull.includes(it.name));
    for (const pattern of patterns) {
      const found = lookupsOf(pattern, sources);
      if (typeof found === "string") sources[seed].obstacle ??= found;
      else for (const seeded of found) traces.add(seeded, sources, pattern.filters);
    }
  }
}

/** The traces so far, one for each way in which the query names a table. */
class Traces {
  readonly #names: Names;
  readonly #relations: DescribedRelation[];
  readonly #byLabel = new Map<string, Trace>();
  readonly #added = new Set<string>();

  constructor(names: Names, relations: DescribedRelation[]) {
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
    const trace = { name, family, key, logged, readable: entry.readable, lookups: [], needs: [] };
    this.#byLabel.set(labelOf(name), trace);
    return trace;
  }

  /** `sources` is by the pattern's occurrences, which `filters` refer to. */
  add({ occurrences, lookup }: SeededLookup, sources: Trace[], filters: Term[]): void {
    const seed = sources[occurrences[0]];
    if (this.#isNew(seed, lookup)) seed.lookups.push(lookup);
    for (const [place, occurrence] of occurrences.entries()) {
      if (place > 0 && !lookup.hops[place - 1].withOldRows) continue;
      const passed = filters.filter((term) => isComputable(term) && isOnlyOf(term, occurrence)).map(ofOneRow);
      const need: Need = {
        values: termsOf(lookup).flatMap((term) => partsOf(term, place)),
        filters: [...new Map(passed.map((term) => [identityOf(term), term])).values()],
      };
      if (this.#isNew(sources[occurrence], need)) sources[occurrence].needs.push(need);
    }
  }

  #isNew({ name }: Trace, item: Lookup | Need): boolean {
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
