/** Translates FROM and WHERE. */
import type { Node } from "../../postgres/catalog/nodes.js";
import { type Rows, untraceableSummary } from "./algebra.js";
import { conditionsOf, filtersOf, termOf } from "./expressions.js";
import { Untraceable } from "./obstacles.js";
import { ENTRY, entryOf, joinSubqueries, outerScope, type Scope } from "./scope.js";
import type { Term } from "./terms.js";

/** Values of `jointype`. */
const JOIN = { inner: 0, left: 1, full: 2, right: 3 };

const ONE_ROW: Rows = { kind: "one row" };

export function fromClause(node: Node, scope: Scope): Rows {
  const items = node.nodes("fromlist").map((item) => fromItem(item, scope));
  return filterOf(node, scope)(items.reduce(innerJoin, ONE_ROW));
}

export function fromItem(node: Node, scope: Scope): Rows {
  if (node.tag === "RANGETBLREF") return entryRows(entryOf(scope, node.number("rtindex")), scope);
  if (node.tag !== "JOINEXPR") throw new Untraceable("unknown");
  const [left, right] = [fromItem(node.node("larg"), scope), fromItem(node.node("rarg"), scope)];
  const on = filterOf(node, scope);
  const outerJoin = (kept: Rows, other: Rows): Rows => ({ kind: "join", left: kept, right: on(other), optional: true });
  switch (node.number("jointype")) {
    case JOIN.inner:
      return on(innerJoin(left, right));
    case JOIN.left:
      return outerJoin(left, right);
    case JOIN.right:
      return outerJoin(right, left);
    case JOIN.full:
      return { kind: "union", arms: [outerJoin(left, right), outerJoin(right, left)] };
    default:
      throw new Untraceable("unknown");
  }
}

function innerJoin(left: Rows, right: Rows): Rows {
  return { kind: "join", left, right, optional: false };
}

/** A function that applies the node's WHERE or ON, with the subqueries in it. */
function filterOf(node: Node, scope: Scope): (input: Rows) => Rows {
  const conditions = node.nodes("quals").flatMap((it) => [...conditionsOf(it, scope), filtersOf(it, scope)]);
  const subqueries = scope.subqueries.splice(0);
  return (input) => ({ kind: "filter", conditions, input: joinSubqueries(input, subqueries) });
}

function entryRows(entry: Node, scope: Scope): Rows {
  const { translator } = scope;
  const source = translator.sourceOf(entry);
  const afterSubqueries = (rows: Rows): Rows => innerJoin(joinSubqueries(ONE_ROW, scope.subqueries.splice(0)), rows);
  translator.reached.add(entry);
  switch (entry.number("rtekind")) {
    case ENTRY.table:
      return { kind: "table", source, table: { oid: entry.number("relid"), only: !entry.flag("inh") } };
    case ENTRY.subquery:
      return translator.query(entry.node("subquery"), source, scope);
    case ENTRY.cte:
      return cteRows(entry, source, scope);
    case ENTRY.values: {
      const lists = entry.nodes("values_lists") as unknown as Node[][];
      return afterSubqueries({ kind: "values", source, rows: lists.map((row) => row.map((it) => termOf(it, scope))) });
    }
    case ENTRY.function:
    case ENTRY.tableFunction:
      for (const child of entry.children()) termOf(child, scope);
      return afterSubqueries({ kind: "generated", source, obstacle: "generatedKey" });
    default:
      throw new Untraceable("unknown");
  }
}

function cteRows(entry: Node, source: number, scope: Scope): Rows {
  if (entry.flag("self_reference")) return { kind: "generated", source, obstacle: "recursion" };
  const { ctes, dictionary, numberForms, query, sourceOf } = scope.translator;
  const owner = outerScope(scope, entry.number("ctelevelsup"));
  const [cte, namesake] = owner.query.nodes("cteList").filter((it) => it.text("ctename") === entry.text("ctename"));
  if (!cte || namesake) throw new Untraceable("unknown");
  const input = ctes.get(cte) ?? query(cte.node("ctequery"), sourceOf(cte), owner);
  ctes.set(cte, input);
  numberForms.set(source, numberForms.get(sourceOf(cte)) ?? []);

  const collations = entry.numbers("colcollations");
  const columns = entry.numbers("coltypes").map((oid, index): Term => {
    return {
      kind: "variable",
      type: dictionary.type(oid, collations[index]),
      source: sourceOf(cte),
      column: index + 1,
    };
  });
  const rows: Rows = { kind: "project", source, columns, input };
  if (!cte.flag("cterecursive")) return rows;
  // One row found early leads to any number of later ones.
  return untraceableSummary(rows, "recursion");
}
