/**
 * A witness is a pattern of source rows: some occurrences of tables, equalities between their columns, and the key
 * that such rows give. Every row that differs between two results of the query fits one of the query's witnesses, with
 * a changed row as the seed and rows from either state for the rest.
 *
 * They are found from the top down. A witness starts as the result's key, and unfolding a node of the algebra replaces
 * the node's variables by what they stand for. So a node that is unfolded twice gives separate occurrences.
 */
import { type Condition, type Equality, type Rows, type SourceTable, sourcesOf } from "../tree/algebra.js";
import { type Obstacle, Untraceable } from "../tree/obstacles.js";
import { isConstant, isNull, nullOf, opaque, rewrite, subterms, type Term, type Variable } from "../tree/terms.js";
import { bypass, isCorrelated, isUnknown, isVariableOf, needs, refersTo } from "./bypass.js";

/** Unions and outer joins multiply witnesses. Past these, the query counts as untraceable. */
const MOST_WITNESSES = 2000;
const MOST_WORK = 2_000_000;
/** Past this, it leaves out rows that could be the only link, since the query might not be traced at all otherwise. */
const EASY_WORK = 20_000;

export interface Witness {
  occurrences: SourceTable[];
  /** The occurrence whose row changed. */
  seed: number;
  equalities: Equality[];
  notNull: Term[];
  /** True of its rows, each in the state that it is from. The innermost come first, since they may guard the others. */
  filters: Term[];
  key: Term[];
  /** Values that the query's columns show for that key. They ask for no rows. */
  shown: Term[];
  /** The constructs around the seed, innermost first, each with the range of occurrences inside it. */
  boundaries: { obstacle: Obstacle; from: number; to: number }[];
}

/** Whether to cover all rows of a node, or those that differ between two states. */
type Cover = "all" | "changed";

type Of<Kind extends Rows["kind"]> = Extract<Rows, { kind: Kind }>;

export function witnessesOf(rows: Rows, key: Term[], shown: Term[], columnName: ColumnName): Witness[] {
  const start = { occurrences: [], seed: -1, equalities: [], notNull: [], filters: [], key, shown, boundaries: [] };
  return new Unfolder(columnName).unfold(rows, "changed", [start]);
}

export type ColumnName = (table: SourceTable, number: number) => string;

class Unfolder {
  readonly #columnName: ColumnName;
  /** Counts the conditions that it has rewritten, and so differs in each step. */
  #work = 0;

  constructor(columnName: ColumnName) {
    this.#columnName = columnName;
  }

  unfold(rows: Rows, cover: Cover, witnesses: Witness[]): Witness[] {
    const found: Witness[] = [];
    for (const witness of witnesses) {
      this.#work += 1 + witness.equalities.length + witness.notNull.length + witness.filters.length;
      if (this.#work > MOST_WORK) throw new Untraceable("size");
      found.push(...((cover === "all" && this.#without(rows, witness)) || this.#unfoldOne(rows, cover, witness)));
      if (found.length > MOST_WITNESSES) throw new Untraceable("size");
    }
    return found;
  }

  /** Undefined if the witness cannot do without these rows. */
  #without(rows: Rows, witness: Witness): Witness[] | undefined {
    const sources = sourcesOf(rows);
    const links = !isCorrelated(rows) && bypass(witness, sources, this.#work > EASY_WORK);
    if (!links) return undefined;
    const equalities = [...witness.equalities, ...links];
    return bind({ ...witness, equalities }, sources, ({ type }) => opaque("join", type));
  }

  #unfoldOne(rows: Rows, cover: Cover, witness: Witness): Witness[] {
    switch (rows.kind) {
      case "one row":
        return cover === "all" ? [witness] : [];
      case "table":
        return this.#table(rows, cover, witness);
      case "generated":
        return cover === "all" ? this.#generated(rows.source, rows.obstacle, witness) : [];
      case "values":
        return cover === "all" ? this.#values(rows, witness) : [];
      case "project":
        return this.unfold(rows.input, cover, this.#project(rows, witness));
      case "filter":
        return this.unfold(rows.input, cover, assume(witness, rows.conditions));
      case "join":
        return this.#join(rows, cover, witness);
      case "union":
        return rows.arms.flatMap((arm) => this.unfold(arm, cover, [witness]));
      case "peers":
        return cover === "all" ? this.unfold(rows.input, cover, [witness]) : this.#changedPeers(rows, witness);
      case "summary": {
        const above = bind(witness, sourcesOf(rows.input), ({ type }) => opaque(rows.obstacle, type));
        return cover === "all" ? above : this.unfold(rows.input, cover, above);
      }
      case "boundary":
        if (cover === "all") return this.unfold(rows.input, cover, [witness]);
        return this.#changedWithin(rows.obstacle, rows.input, witness);
    }
  }

  #table({ source, table }: Of<"table">, cover: Cover, witness: Witness): Witness[] {
    const occurrence = witness.occurrences.length;
    const occurrences = [...witness.occurrences, table];
    const seed = cover === "changed" ? occurrence : witness.seed;
    return bind({ ...witness, occurrences, seed }, [source], ({ type, column }) => {
      return { kind: "column", type, occurrence, name: this.#columnName(table, column) };
    });
  }

  /** A column has one value in each row, so even one that cannot be computed, as a date spine's, gets an identity. */
  #project({ source, columns }: Of<"project">, witness: Witness): Witness[] {
    return bind(witness, [source], ({ column }) => {
      let place = 0;
      return rewrite(columns[column - 1], (it) =>
        isUnknown(it) ? { ...it, id: `${this.#work}.${column}.${place++}` } : it,
      );
    });
  }

  /** Its values keep an identity, so that an equality with a table's column can still tell what they are. */
  #generated(source: number, obstacle: Obstacle, witness: Witness): Witness[] {
    return bind(witness, [source], ({ type, column }) => ({
      ...opaque(obstacle, type),
      id: `${this.#work}.${column}`,
    }));
  }

  /** Each row is a case of its own, which is worth it only if the rows give the key, or repeat other columns. */
  #values({ source, rows }: Of<"values">, witness: Witness): Witness[] {
    const matters = refersTo(witness.key, [source]) || (needs(witness, [source]) && !rows.flat().every(isConstant));
    if (!matters) return this.#generated(source, "generatedKey", witness);
    return rows.flatMap((row) => bindColumns(witness, source, row));
  }

  /** The right side goes first, since it may refer to the left. */
  #join({ left, right, optional }: Of<"join">, cover: Cover, witness: Witness): Witness[] {
    const sources = sourcesOf(right);
    let withRight = [witness];
    let withoutRight: Witness[] = [];
    // If nothing depends on an optional side's values, one witness covers rows with it and rows without.
    const ignored = optional && !needs(witness, sources);
    if (ignored) withRight = withoutRight = bind(witness, sources, ({ type }) => opaque("join", type));
    else if (optional) withoutRight = bind(witness, sources, ({ type }) => nullOf(type));

    const anyRight = ignored ? withoutRight : [...this.unfold(right, "all", withRight), ...withoutRight];
    const byLeft = this.unfold(left, cover, anyRight);
    if (cover === "all") return byLeft;
    // A row that comes or goes on an optional side also takes away or brings the row that has nulls in its place.
    const changedRight = this.unfold(right, "changed", ignored ? withRight : [...withRight, ...withoutRight]);
    return [...byLeft, ...this.unfold(left, "all", changedRight)];
  }

  /** Any row of the input, and a changed row of the same partition. */
  #changedPeers({ source, partitions, input, obstacle }: Of<"peers">, witness: Witness): Witness[] {
    return partitions.flatMap((partition) => {
      const samePartition = partition.map(({ term, comparison }, index): Equality => {
        const right: Term = { kind: "variable", type: term.type, source, column: index + 1 };
        return { kind: "equality", left: term, right, comparison, nulls: "equal" };
      });
      const terms = partition.map(({ term }) => term);
      return this.unfold(input, "all", assume(witness, samePartition))
        .flatMap((anyRow) => bindColumns(anyRow, source, terms))
        .flatMap((anyRow) => this.#changedWithin(obstacle, input, anyRow));
    });
  }

  #changedWithin(obstacle: Obstacle, input: Rows, witness: Witness): Witness[] {
    const from = witness.occurrences.length;
    return this.unfold(input, "changed", [witness]).map((found) => {
      return { ...found, boundaries: [...found.boundaries, { obstacle, from, to: found.occurrences.length }] };
    });
  }
}

function assume(start: Witness, conditions: Condition[]): Witness[] {
  const add = (witness: Witness, condition: Condition): Witness[] => {
    if (condition.kind === "or") return condition.arms.flatMap((arm) => assume(witness, arm));
    if (condition.kind === "true") return [{ ...witness, filters: [...condition.terms, ...witness.filters] }];
    if (condition.kind === "not null") return [{ ...witness, notNull: [...witness.notNull, condition.term] }];
    const sides = condition.nulls === "excluded" ? [condition.left, condition.right] : [];
    return [{ ...witness, equalities: [...witness.equalities, condition], notNull: [...witness.notNull, ...sides] }];
  };
  return conditions.reduce(
    (witnesses, condition) => {
      if (witnesses.length > MOST_WITNESSES) throw new Untraceable("size");
      return witnesses.flatMap((witness) => add(witness, condition));
    },
    [start],
  );
}

/** Rewrites every term. The result is empty if no rows can fit the witness any more. */
export function rewriteWitness(witness: Witness, change: (term: Term) => Term): Witness[] {
  const changed = (term: Term): Term => rewrite(term, change);
  const notNull = witness.notNull.map(changed).filter((term) => !isUnknown(term));
  if (notNull.some(isNull)) return [];
  const equalities = witness.equalities
    .map((it) => {
      const [left, right] = [changed(it.left), changed(it.right)];
      return left === it.left && right === it.right ? it : { ...it, left, right };
    })
    .filter(({ left, right }) => !(isUnknown(left) && isUnknown(right)));
  const [filters, shown] = [witness.filters, witness.shown].map((terms) =>
    terms
      .map(changed)
      .filter((term, at) => term === terms[at] || subterms(term).every(({ kind }) => kind !== "opaque")),
  );
  return [{ ...witness, equalities, notNull, filters, shown, key: witness.key.map(changed) }];
}

function bind(witness: Witness, sources: number[], meaning: (variable: Variable) => Term): Witness[] {
  return rewriteWitness(witness, (term) => (isVariableOf(term, sources) ? meaning(term) : term));
}

function bindColumns(witness: Witness, source: number, columns: Term[]): Witness[] {
  return bind(witness, [source], ({ column }) => columns[column - 1]);
}
