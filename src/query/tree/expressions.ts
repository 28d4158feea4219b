/** Translates expressions into terms and conditions. The subqueries in them are left in the scope. */
import { descendants, type Node } from "../../postgres/catalog/nodes.js";
import { FIRST_USER_OID } from "../../postgres/catalog/oids.js";
import type { Condition, Equality, Rows } from "./algebra.js";
import { SUBLINK } from "./dictionary.js";
import type { Obstacle } from "./obstacles.js";
import { ENTRY, entryOf, outerScope, type Scope } from "./scope.js";
import { BOOLEAN_TESTS, type Form, identityOf, isConstant, type Operation, opaque, type Term } from "./terms.js";

const IS_NOT_NULL = 1;

/** How an expression's result is used: as a value, only for being true or not, or to drop the rows where it is not. */
type Use = "value" | "test" | "filter";

export function termOf(node: Node, scope: Scope, use: Use = "value"): Term {
  const term = translate(node, scope, use);
  return scope.grouped?.values.get(identityOf(term)) ?? term;
}

/** What holds for the rows that pass a WHERE, an ON or a HAVING. */
export function conditionsOf(node: Node, scope: Scope, use: Use = "filter"): Condition[] {
  const args = (): Node[] => node.nodes("args");
  if (isBoolean(node, "and")) return args().flatMap((conjunct) => conditionsOf(conjunct, scope, use));
  if (isBoolean(node, "or")) {
    const arms = args().map((arm) => conditionsOf(arm, scope, "test"));
    if (!arms.every((arm) => arm.some(({ kind }) => kind !== "not null"))) return [];
    return [{ kind: "or", arms: args().map((arm, at) => [...arms[at], filtersOf(arm, scope)]) }];
  }
  if (isBoolean(node, "not") && args()[0].tag === "DISTINCTEXPR") return compared(args()[0], scope, "equal");
  if (node.tag === "OPEXPR") return compared(node, scope, "excluded");
  if (node.tag === "NULLTEST" && node.number("nulltesttype") === IS_NOT_NULL)
    return [{ kind: "not null", term: termOf(node.node("arg"), scope) }];
  termOf(node, scope, use);
  return [];
}

/** The conjuncts of a WHERE, an ON or a HAVING as terms, but for those with a subquery. */
export function filtersOf(node: Node, scope: Scope): Condition {
  const conjuncts = (it: Node): Node[] => (isBoolean(it, "and") ? it.nodes("args").flatMap(conjuncts) : [it]);
  const plain = conjuncts(node).filter((it) => descendants([it]).every(({ tag }) => tag !== "SUBLINK"));
  return { kind: "true", terms: plain.map((it) => termOf(it, { ...scope, subqueries: [] })) };
}

function compared(node: Node, scope: Scope, nulls: Equality["nulls"], operator = node.number("opno")): Condition[] {
  const { dictionary } = scope.translator;
  const operands = node.nodes("args").map((operand) => termOf(operand, scope));
  const comparison = dictionary.comparison(operator, node.number("inputcollid"));
  if (comparison && !operands.some(isConstant))
    return [{ kind: "equality", left: operands[0], right: operands[1], comparison, nulls }];
  const strict = nulls === "excluded" && dictionary.isStrict(node.number("opfuncid"));
  return strict ? operands.map((term) => ({ kind: "not null", term })) : [];
}

function translate(node: Node, scope: Scope, use: Use): Term {
  const { dictionary } = scope.translator;
  const type = dictionary.typeOf(node);
  const operation = (form: Form, field: string, more: Pick<Operation, "name" | "field" | "strict"> = {}): Term => {
    const inner = use !== "value" && (form === "and" || form === "or") ? "test" : "value";
    return { kind: "operation", type, form, args: node.nodes(field).map((it) => termOf(it, scope, inner)), ...more };
  };
  const call = (form: Form, functionField: string): Term => {
    const entry = dictionary.repeatableFunction(node.number(functionField));
    if (!entry) return unknown(node, scope, "expressionKey");
    const { schema, name } = node.fields.has("opno") ? dictionary.operator(node.number("opno")) : entry;
    return operation(form, "args", {
      name: { schema, name },
      strict: entry.strict && form !== "any" && form !== "all",
    });
  };

  switch (node.tag) {
    case "VAR":
      return variable(node, scope);
    case "CONST": {
      const text = node.flag("constisnull") ? null : dictionary.constant(node);
      return text === undefined ? opaque("expressionKey", type) : { kind: "constant", type, text };
    }
    case "PARAM":
      if (scope.compared === undefined) break;
      return { kind: "variable", type, source: scope.compared, column: node.number("paramid") };
    case "CASETESTEXPR":
      if (!scope.caseOperand) break;
      return scope.caseOperand;
    case "FUNCEXPR":
      if (node.flag("funcretset")) return unknown(node, scope, "generatedKey");
      return call(node.flag("funcvariadic") ? "variadic call" : "call", "funcid");
    case "OPEXPR":
      return node.flag("opretset") ? unknown(node, scope, "generatedKey") : call("operator", "opfuncid");
    case "SCALARARRAYOPEXPR":
      return call(node.flag("useOr") ? "any" : "all", "opfuncid");
    case "RELABELTYPE":
      return operation("relabel", "arg", { strict: true });
    case "ARRAYCOERCEEXPR":
      if (node.node("elemexpr").tag !== "RELABELTYPE") break;
      return operation("cast", "arg", { strict: true });
    case "COERCEVIAIO":
    case "COERCETODOMAIN":
      return operation("cast", "arg", { strict: true });
    case "COLLATEEXPR":
      // Inside a subquery it yields to a column's collation, which it would override if it were written in its place.
      if (type.collation?.name === "default") break;
      return operation("collate", "arg", { strict: true });
    case "COALESCEEXPR":
      return operation("coalesce", "args");
    case "MINMAXEXPR":
      return operation(node.number("op") === 0 ? "greatest" : "least", "args");
    case "NULLIFEXPR":
      if (dictionary.operator(node.number("opno")).schema !== "pg_catalog") break;
      return operation("nullif", "args");
    case "DISTINCTEXPR":
      if (dictionary.operator(node.number("opno")).schema !== "pg_catalog") break;
      return operation("is distinct from", "args");
    case "BOOLEANTEST":
      return operation(BOOLEAN_TESTS[node.number("booltesttype")], "arg");
    case "BOOLEXPR":
      return operation(node.text("boolop") as Form, "args");
    case "NULLTEST":
      if (node.flag("argisrow")) break;
      return operation(node.number("nulltesttype") === IS_NOT_NULL ? "is not null" : "is null", "arg");
    case "ARRAYEXPR":
      return operation("array", "elements");
    case "SUBSCRIPTINGREF":
      return subscript(node, scope);
    case "FIELDSELECT": {
      const field = dictionary.field(node);
      if (field === undefined) break;
      return operation("field", "arg", { field, strict: true });
    }
    case "CASEEXPR":
      return { kind: "operation", type, form: "case", args: caseArguments(node, scope) };
    case "SUBLINK":
      return subquery(node, scope, use);
    case "AGGREF":
      return unknown(node, (node.number("agglevelsup") === 0 && scope.grouped?.before) || scope, "aggregateKey");
    case "WINDOWFUNC":
      return unknown(node, scope, "windowKey");
  }
  return unknown(node, scope, "expressionKey");
}

/** Its value is not known, but the subqueries in it still count. */
function unknown(node: Node, scope: Scope, obstacle: Obstacle): Term {
  for (const child of node.children()) termOf(child, scope);
  return opaque(obstacle, scope.translator.dictionary.typeOf(node));
}

function variable(node: Node, inner: Scope): Term {
  const scope = outerScope(inner, node.number("varlevelsup"));
  const entry = entryOf(scope, node.number("varno"));
  const type = scope.translator.dictionary.typeOf(node);
  const column = node.number("varattno");
  // A whole row, or a system column.
  if (column <= 0) return opaque("expressionKey", type);
  const kind = entry.number("rtekind");
  if (kind === ENTRY.join) return termOf(entry.nodes("joinaliasvars")[column - 1], scope);
  const term: Term =
    kind === ENTRY.group
      ? termOf(entry.nodes("groupexprs")[column - 1], { ...scope, grouped: undefined })
      : { kind: "variable", type, source: scope.translator.sourceOf(entry), column };
  return scope.grouped?.values.get(identityOf(term)) ?? term;
}

function subscript(node: Node, scope: Scope): Term {
  const type = scope.translator.dictionary.typeOf(node);
  const [lower, upper] = [node.nodes("reflowerindexpr"), node.nodes("refupperindexpr")];
  const bounds: (Node | null)[] = upper.flatMap((it, at) => (lower.length > 0 ? [lower[at], it] : [it]));
  const args = [node.node("refexpr"), ...bounds].map(
    (it): Term => (it ? termOf(it, scope) : { kind: "operation", type, form: "open", args: [] }),
  );
  // An extension's type decides for itself what a null gives.
  const strict = node.number("refcontainertype") < FIRST_USER_OID;
  return { kind: "operation", type, form: lower.length > 0 ? "slice" : "subscript", args, strict };
}

function caseArguments(node: Node, scope: Scope): Term[] {
  const testing = { ...scope, caseOperand: node.has("arg") ? termOf(node.node("arg"), scope) : undefined };
  const branches = node
    .nodes("args")
    .flatMap((when) => [termOf(when.node("expr"), testing, "test"), termOf(when.node("result"), scope)]);
  return [...branches, termOf(node.node("defresult"), scope)];
}

/** A subquery becomes a join to the outer rows: an inner join if they need a match, and else an outer one. */
function subquery(node: Node, scope: Scope, use: Use): Term {
  const { translator } = scope;
  const [kind, query] = [node.number("subLinkType"), node.node("subselect")];
  const source = translator.sourceOf(node);
  const testing = { ...scope, compared: source };
  const conditions = node.nodes("testexpr").flatMap((test) => matchesOf(test, kind, testing, use));
  const matching: Rows = { kind: "filter", conditions, input: translator.query(query, source, scope) };
  const mayBeNull = conditions.some((it) => it.kind === "equality" && it.nulls === "unknown");
  scope.subqueries.push({
    rows: { kind: "boundary", input: matching, obstacle: mayBeNull ? "nullableIn" : "subquery" },
    required: use === "filter" && (kind === SUBLINK.exists || kind === SUBLINK.any),
  });
  // After grouping it could pass for the grouped value that it repeats, which may be written differently.
  if (kind !== SUBLINK.scalar || scope.grouped?.values.size) return opaque("subqueryKey");
  return { kind: "variable", type: translator.dictionary.typeOf(node), source, column: 1 };
}

/** What is true of the rows of an IN's subquery that have a say in its result. */
function matchesOf(test: Node, kind: number, scope: Scope, use: Use): Condition[] {
  if (kind === SUBLINK.any && use !== "value") return conditionsOf(test, scope, "test").filter(isEquality);
  // Where false and null differ, a null on either side has a say too. `<> ALL` is NOT IN.
  const joiner = kind === SUBLINK.all ? "or" : "and";
  return (isBoolean(test, joiner) ? test.nodes("args") : [test]).flatMap((pair) => {
    if (pair.tag === "OPEXPR" && (kind === SUBLINK.any || kind === SUBLINK.all)) {
      const { negator } = scope.translator.dictionary.operator(pair.number("opno"));
      return compared(pair, scope, "unknown", kind === SUBLINK.all ? negator : undefined);
    }
    termOf(pair, scope);
    return [];
  });
}

function isEquality({ kind }: Condition): boolean {
  return kind === "equality";
}

function isBoolean(node: Node, operator: string): boolean {
  return node.tag === "BOOLEXPR" && node.text("boolop") === operator;
}
