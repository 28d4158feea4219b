/**
 * Finds the way from a pattern's seed to its key. The core is a connected set of occurrences that supplies the key, and
 * the stem is the path from the seed to the core. All else is dropped, and no filter is applied.
 *
 *  1. A lookup starts from both the old and the new values of changed rows.
 *  2. Hops along the stem read the snapshot, and each table on the stem also starts the rest of the lookup.
 *  3. Hops within the core read the snapshot, and the old values of changed rows too.
 *
 * That finds every key whose row differs. Such a row fits the pattern, with rows from either state. Take the last
 * changed row on the stem: by 1 and 2, a lookup starts from it. The stem's later rows are unchanged, so the snapshot
 * has them. Each other row of the core is in the snapshot or among the old values, so 3 finds it.
 *
 * Each of those rows passes the pattern's filters. So a changed row counts only in the states in which it passes them,
 * and a link index needs no other rows.
 *
 * None of this needs the key to be unique. So where only some of its columns can be found, as beside `unnest`, a lookup
 * gives those, and the sync compares all rows that share them.
 */
import type { TableStatistics } from "../../postgres/catalog/statistics.js";
import { qualified } from "../../postgres/sql.js";
import type { Obstacle } from "../tree/obstacles.js";
import {
  columnsIn,
  converted,
  identityOf,
  isComputable,
  isNull,
  nullOf,
  occurrencesIn,
  operandsOf,
  rewrite,
  subterms,
  type Term,
} from "../tree/terms.js";
import type { Pattern } from "./equalities.js";
import type { Hop, Lookup, Match, TableName } from "./lookup.js";

/** A hop along a unique key costs 1. Any other may fan out widely, and less so the more columns it matches. */
const FAN_OUT_COST = 12;

/** What is known of the table of an occurrence. */
export interface TableFacts {
  name: TableName;
  /** Its primary key; empty if it has none. */
  key: string[];
  statistics?: TableStatistics;
  /** The columns whose old values the WAL has. */
  logged: string[];
  readable: boolean;
}

/** A lookup, and the pattern's occurrence for each of its own. The changed rows of the first start it. */
export interface SeededLookup {
  occurrences: number[];
  lookup: Lookup;
}

/** The lookups that cover the graph's pattern, or what stands in the way. */
export function lookupsOf(graph: JoinGraph): SeededLookup[] | Obstacle {
  const { pattern, tables } = graph;
  const { seed, key } = pattern;
  if (key.every(isNull)) {
    return [{ occurrences: [seed], lookup: { hops: [], key: key.map(({ type }) => nullOf(type)), nullable: true } }];
  }
  const core = graph.smallestCore();
  if (!core) return graph.obstacle();
  const stem = [...graph.pathsFrom([seed]).values()].find((path) => core.includes(path.at(-1) as number)) as number[];
  const rest = graph.inJoinOrder(stem.at(-1) as number, core);
  if ([...stem.slice(1), ...rest].some((occurrence) => !tables[occurrence].readable)) return "unreadable";
  return stem.map((_, place) => ({
    occurrences: [...stem.slice(place), ...rest],
    lookup: graph.lookup(stem.slice(place), rest),
  }));
}

/** A pattern's occurrences, with an edge wherever an equality links two of them. */
export class JoinGraph {
  readonly pattern: Pattern;
  /** By occurrence. */
  readonly tables: TableFacts[];
  /** For each class, the best term over each single occurrence. */
  readonly #ends: Map<number, Term>[];
  readonly #costs: number[][];

  constructor(pattern: Pattern, tables: TableFacts[]) {
    this.pattern = pattern;
    this.tables = tables;
    this.#ends = pattern.classes.map(({ members }) => {
      const single = members.filter((term) => isComputable(term) && occurrencesIn(term).length === 1);
      const loggedLast = single.toSorted((a, b) => Number(this.#isLogged(a)) - Number(this.#isLogged(b)));
      return new Map(loggedLast.map((term) => [occurrencesIn(term)[0], term]));
    });
    this.#costs = tables.map((_, from) => tables.map((_, to) => this.#cost(from, to)));
  }

  /** The cheapest path from any of `starts` to each occurrence that can be reached, the nearest first. */
  pathsFrom(starts: number[]): Map<number, number[]> {
    const paths = new Map<number, number[]>();
    const queue = starts.map((start) => ({ path: [start], cost: 0 }));
    for (let next = queue.shift(); next; next = queue.shift()) {
      const { path, cost } = next;
      const end = path.at(-1) as number;
      if (paths.has(end)) continue;
      paths.set(end, path);
      for (const [to, step] of this.#costs[end].entries())
        if (Number.isFinite(step) && !paths.has(to)) queue.push({ path: [...path, to], cost: cost + step });
      queue.sort((a, b) => a.cost - b.cost);
    }
    return paths;
  }

  /** For each term of the key, whether the seed leads to it. */
  supplied(): boolean[] {
    const reachable = [...this.pathsFrom([this.pattern.seed]).keys()];
    return this.pattern.key.map((term) => this.#missing(reachable, [term]).length === 0);
  }

  /** Of equally small ones, that nearest to the seed. */
  smallestCore(): number[] | undefined {
    const reachable = [...this.pathsFrom([this.pattern.seed]).keys()];
    if (this.#missing(reachable).length > 0) return undefined;
    const single = reachable.find((occurrence) => this.#missing([occurrence]).length === 0);
    if (single !== undefined) return [single];
    return reachable.map((root) => this.#growCore([root])).sort((a, b) => a.length - b.length)[0];
  }

  /** The core's other occurrences, each linked to `entry` or to one before it. */
  inJoinOrder(entry: number, core: number[]): number[] {
    const order = [entry];
    const cost = (to: number): number => Math.min(...order.map((from) => this.#costs[from][to]));
    while (order.length < core.length)
      order.push(core.filter((it) => !order.includes(it)).reduce((a, b) => (cost(b) < cost(a) ? b : a)));
    return order.slice(1);
  }

  lookup(stem: number[], rest: number[]): Lookup {
    const order = [...stem, ...rest];
    const core = order.slice(stem.length - 1);
    const renumbered = (term: Term): Term =>
      rewrite(term, (it) => (it.kind === "column" ? { ...it, occurrence: order.indexOf(it.occurrence) } : it));
    const hop = (from: number[], to: number): Hop => ({
      table: this.tables[to].name,
      on: this.#withFewestOldValues(this.matches(from, to)).map((match) => {
        return { ...match, known: renumbered(match.known), sought: renumbered(match.sought) };
      }),
    });
    return {
      hops: [
        ...stem.slice(1).map((to, place) => hop([stem[place]], to)),
        ...rest.map((to, place): Hop => ({ ...hop(core.slice(0, place + 1), to), withOldRows: true })),
      ],
      key: this.pattern.key.map((term) => renumbered(this.#expressed(term, core))),
      nullable: this.pattern.nullable || undefined,
      inexact: this.pattern.inexact || undefined,
    };
  }

  /** Why there is no core. */
  obstacle(): Obstacle {
    const { seed, boundaries } = this.pattern;
    const [unknown] = this.#missing([...this.tables.keys()]);
    if (unknown?.kind === "opaque") return unknown.obstacle;
    if (unknown) return unknown.kind === "representative" ? "inexactKey" : "unknown";
    const linked = [...this.pathsFrom([seed]).keys()];
    return boundaries.find(({ from, to }) => linked.every((it) => it >= from && it < to))?.obstacle ?? "join";
  }

  /** Adds the nearest occurrences that supply more of the key, until they supply all of it. */
  #growCore(core: number[]): number[] {
    const missing = this.#missing(core).length;
    if (missing === 0) return core;
    const larger = [...this.pathsFrom(core).values()].map((path) => [...core, ...path.slice(1)]);
    const better = larger.find((it) => this.#missing(it).length < missing);
    return this.#growCore(better ?? (larger.find((it) => it.length > core.length) as number[]));
  }

  /** The parts of the key that cannot be had from these occurrences. */
  #missing(available: number[], key = this.pattern.key): Term[] {
    const parts = key.flatMap((term) => subterms(this.#expressed(term, available)));
    return parts.filter((part) =>
      part.kind === "column" ? !available.includes(part.occurrence) : !["operation", "constant"].includes(part.kind),
    );
  }

  /** The term, with equal terms over the available occurrences in the place of its other parts, where there are any. */
  #expressed(term: Term, available: number[]): Term {
    const isAvailable = (it: Term): boolean =>
      isComputable(it) && occurrencesIn(it).every((o) => available.includes(o));
    if (isAvailable(term)) return term;
    const unlabelled = (it: Term): Term => operandsOf(it, "relabel")?.[0] ?? it;
    const isTerm = (member: Term): boolean => [member, unlabelled(member)].map(identityOf).includes(identityOf(term));
    const collation = ({ type }: Term): string | undefined => type.collation && qualified(type.collation);
    const equal = this.pattern.classes
      .filter(({ exact, members }) => exact && members.some(isTerm))
      .flatMap(({ members }) => members.map(unlabelled))
      .filter((member) => isAvailable(member) && collation(member) === collation(term));
    if (equal.length > 0) return converted(equal.find((member) => this.#isLogged(member)) ?? equal[0], term.type);
    return term.kind === "operation" ? { ...term, args: term.args.map((it) => this.#expressed(it, available)) } : term;
  }

  matches(from: number[], to: number): Match[] {
    return this.pattern.classes.flatMap(({ comparison: { operator, collation }, nullable }, index) => {
      const ends = this.#ends[index];
      const [known] = from.flatMap((occurrence) => ends.get(occurrence) ?? []);
      const sought = ends.get(to);
      return known && sought ? { known, sought, operator, collation, nullable: nullable || undefined } : [];
    });
  }

  /** A whole primary key says all that there is to say, and other columns would need a link index. */
  #withFewestOldValues(matches: Match[]): Match[] {
    const logged = matches.filter(({ known }) => this.#isLogged(known));
    return this.#coverKey(logged.map(({ known }) => known)) ? logged : matches;
  }

  #cost(from: number, to: number): number {
    const matches = from === to ? [] : this.matches([from], to);
    const unique = (["known", "sought"] as const).some((side) => this.#coverKey(matches.map((match) => match[side])));
    return unique ? 1 : Math.max(1, FAN_OUT_COST / matches.length ** 2);
  }

  /** Whether the terms name the whole primary key of one occurrence. */
  #coverKey(terms: Term[]): boolean {
    const columns = columnsIn(terms);
    return columns.some(({ occurrence }) => {
      const names = columns.filter((column) => column.occurrence === occurrence).map(({ name }) => name);
      const { key } = this.tables[occurrence];
      return key.length > 0 && key.every((name) => names.includes(name));
    });
  }

  #isLogged(term: Term): boolean {
    return columnsIn([term]).every(({ occurrence, name }) => this.tables[occurrence].logged.includes(name));
  }
}
