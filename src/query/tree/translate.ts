/** Translates a SELECT into the algebra, clause by clause, in the order in which Postgres evaluates them. */
import type { Node } from "../../postgres/catalog/nodes.js";
import { type Comparison, type Grouping, type Rows, untraceableSummary } from "./algebra.js";
import { collationOf, type Dictionary } from "./dictionary.js";
import { conditionsOf, filtersOf, termOf } from "./expressions.js";
import { fromClause, fromItem } from "./from.js";
import { commonForm, numberFormOf } from "./number-forms.js";
import { type Obstacle, Untraceable } from "./obstacles.js";
import { ENTRY, entryOf, joinSubqueries, type Scope, type Translator } from "./scope.js";
import { converted, identityOf, isNull, opaque, type Term } from "./terms.js";

/** The source whose columns are the query's own. */
export const RESULT = 0;

/** Rows, and the terms for their columns. */
interface Selection {
  input: Rows;
  columns: Term[];
}

/** Throws `Untraceable` unless it has accounted for every table that the query reads. */
export function translateQuery(query: Node, dictionary: Dictionary): Rows {
  const sources = new Map<object, number>();
  const translator: Translator = {
    dictionary,
    ctes: new Map(),
    reached: new Set(),
    numberForms: new Map(),
    sourceOf: (node) => sources.get(node) ?? sources.set(node, RESULT + 1 + sources.size).size,
    query(query, source, parent) {
      const scope: Scope = { translator, query, parent, subqueries: [] };
      const [operation] = query.nodes("setOperations");
      const { input, columns } = operation ? setOperation(operation, scope) : select(scope);
      const forms = columns.map((term) => numberFormOf(term, translator.numberForms));
      translator.numberForms.set(source, forms);
      return { kind: "project", source, columns, input: limited(input, scope) };
    },
  };
  const rows = translator.query(query, RESULT, undefined);
  if (missesTable(query, translator)) throw new Untraceable("unknown");
  return rows;
}

/** Whether a table or a CTE is read somewhere that the translation did not reach. A CTE that nothing reads is not. */
function missesTable(node: Node, translator: Translator): boolean {
  if (node.tag === "COMMONTABLEEXPR" && !translator.ctes.has(node)) return false;
  if (node.fields.has("rtekind") && !translator.reached.has(node)) {
    const kind = node.number("rtekind");
    // Before version 16, an expanded view leaves two entries of its own behind.
    if (kind === ENTRY.cte || (kind === ENTRY.table && node.text("relkind") !== "v")) return true;
  }
  return node.children().some((child) => missesTable(child, translator));
}

function select(before: Scope): Selection {
  const { query } = before;
  const source = fromClause(query.node("jointree"), before);
  const isGrouped = query.flag("hasAggs") || ["groupClause", "groupingSets", "havingQual"].some((it) => query.has(it));
  const scope = isGrouped ? afterGrouping(before) : before;
  const having = query.nodes("havingQual").flatMap((it) => [...conditionsOf(it, scope), filtersOf(it, scope)]);
  const targets = query.nodes("targetList");
  const terms = new Map(targets.map((target) => [target, termOf(target.node("expr"), scope)]));
  const windows = query.nodes("windowClause");
  for (const offset of windows.flatMap((it) => [...it.nodes("startOffset"), ...it.nodes("endOffset")]))
    termOf(offset, scope);

  let input = joinSubqueries(source, before.subqueries.splice(0));
  if (query.has("groupingSets")) input = untraceableSummary(input, "groupingSets");
  else if (isGrouped && !query.has("groupClause")) input = { kind: "summary", input, obstacle: "aggregateKey" };
  input = { kind: "filter", conditions: having, input: joinSubqueries(input, scope.subqueries.splice(0)) };

  const partition = (clauses: Node[]): Grouping[] =>
    clauses.flatMap((clause) => {
      const comparison = comparisonOf(clause, scope);
      return comparison ? { term: terms.get(targetOf(clause, scope)) as Term, comparison } : [];
    });
  const partitions = windows.map((window) => partition(window.nodes("partitionClause")));
  if (windows.length > 0) input = peers(input, partitions, "window", scope);
  const distinct = query.nodes("distinctClause");
  if (query.flag("hasDistinctOn")) input = peers(input, [partition(distinct)], "distinctOn", scope);
  else {
    for (const clause of distinct) {
      const target = targetOf(clause, scope);
      terms.set(target, groupedValue(terms.get(target) as Term, clause, scope));
    }
  }
  return { input, columns: [...terms.values()] };
}

/** A group is known by any of its rows, so grouping changes no rows here: only what the grouped values stand for. */
function afterGrouping(before: Scope): Scope {
  const values = new Map<string, Term>();
  for (const clause of before.query.nodes("groupClause")) {
    const term = termOf(targetOf(clause, before).node("expr"), before);
    // A grouping set puts null in the place of the values that it leaves out.
    const value = before.query.has("groupingSets") ? opaque("groupingSets") : groupedValue(term, clause, before);
    if (value !== term) values.set(identityOf(term), value);
  }
  return { ...before, subqueries: [], grouped: { before, values } };
}

function groupedValue(term: Term, clause: Node, scope: Scope): Term {
  const { dictionary, numberForms } = scope.translator;
  const fixed = dictionary.hasFixedForm(targetOf(clause, scope).node("expr")) || numberFormOf(term, numberForms);
  return fixed ? term : representative(term, comparisonOf(clause, scope));
}

function representative(of: Term, comparison: Comparison | undefined): Term {
  return comparison?.exact ? of : { kind: "representative", type: of.type, of, family: comparison?.family ?? "" };
}

/** The entry of the select list that a GROUP BY, DISTINCT or PARTITION BY clause refers to. */
function targetOf(clause: Node, { query }: Scope): Node {
  const reference = clause.number("tleSortGroupRef");
  return query.nodes("targetList").find((target) => target.number("ressortgroupref") === reference) as Node;
}

function comparisonOf(clause: Node, scope: Scope): Comparison | undefined {
  const collation = collationOf(targetOf(clause, scope).node("expr"));
  return scope.translator.dictionary.comparison(clause.number("eqop"), collation);
}

function peers(input: Rows, partitions: Grouping[][], obstacle: Obstacle, { translator }: Scope): Rows {
  return { kind: "peers", source: translator.sourceOf(partitions), partitions, input, obstacle };
}

/** Under a LIMIT, any row can push out any other. `offset 0` and `limit all` only steer the planner. */
function limited(input: Rows, scope: Scope): Rows {
  const [offset] = scope.query.nodes("limitOffset").map((it) => termOf(it, scope));
  const [count] = scope.query.nodes("limitCount").map((it) => termOf(it, scope));
  const limits = (offset && !isZero(offset)) || (count && !isNull(count));
  return joinSubqueries(limits ? peers(input, [[]], "limit", scope) : input, scope.subqueries.splice(0));
}

function isZero(term: Term): boolean {
  if (term.kind === "operation") return term.name?.name === "int8" && term.args.every(isZero);
  return term.kind === "constant" && term.text === "0";
}

/** A row of a UNION, an INTERSECT or an EXCEPT comes from one of its arms, and depends only on the rows that equal it. */
function setOperation(node: Node, scope: Scope): Selection {
  const { dictionary, numberForms, sourceOf } = scope.translator;
  if (node.tag === "RANGETBLREF") {
    const entry = entryOf(scope, node.number("rtindex"));
    const targets = entry.node("subquery").nodes("targetList");
    const columns = targets.map((target, index): Term => {
      const type = dictionary.typeOf(target.node("expr"));
      return { kind: "variable", type, source: sourceOf(entry), column: index + 1 };
    });
    return { input: fromItem(node, scope), columns };
  }
  const source = sourceOf(node);
  const collations = node.numbers("colCollations");
  const types = node.numbers("colTypes").map((oid, index) => dictionary.type(oid, collations[index]));
  const arms = ["larg", "rarg"].map((side): Extract<Rows, { kind: "project" }> => {
    const { input, columns } = setOperation(node.node(side), scope);
    return { kind: "project", source, columns: types.map((type, index) => converted(columns[index], type)), input };
  });
  const forms = types.map((_, index) => commonForm([arms[0].columns[index], arms[1].columns[index]], numberForms));
  numberForms.set(source, forms);
  const clauses = node.nodes("groupClauses");
  const columns = types.map((type, index): Term => {
    const term: Term = { kind: "variable", type, source, column: index + 1 };
    if (clauses.length === 0 || forms[index]) return term;
    return representative(term, dictionary.comparison(clauses[index].number("eqop"), collations[index]));
  });
  return { input: { kind: "union", arms }, columns };
}
