/** The types, functions and comparisons of a parse tree, in the algebra's terms. */
import type { FunctionEntry, Names, OperatorEntry } from "../../postgres/catalog/names.js";
import type { Node } from "../../postgres/catalog/nodes.js";
import { FIRST_USER_OID } from "../../postgres/catalog/oids.js";
import type { QualifiedName } from "../../postgres/sql.js";
import type { Comparison } from "./algebra.js";
import { constantText } from "./constants.js";
import type { ValueType } from "./terms.js";

const BOOL = 16;
const TEXT = 25;
const DEFAULT_COLLATION = 100;

/** Types whose equal values are written alike. Those in one list are also written alike from one type to the other. */
const EXACT_TYPES = [
  [20, 21, 23], // int8, int2, int4
  [19, TEXT], // name, text
  ...[BOOL, 17, 18, 26, 829, 869].map((oid) => [oid]), // bool, bytea, "char", oid, macaddr, inet
  ...[1082, 1083, 1114, 1184, 2950, 3500].map((oid) => [oid]), // date, time, timestamp, timestamptz, uuid, enums
];

/** Values of `subLinkType`. */
export const SUBLINK = { exists: 0, all: 1, any: 2, scalar: 4 };

const TYPE_FIELD =
  /^(var|const|param|funcresult|opresult|result|refres|case|coalesce|minmax|agg|win)type$|^array_typeid$/;
const COLLATION_FIELD = /^(?!input).*coll(id|Oid|ation)$/;

export interface DictionaryOptions {
  /** False if the server's bytes are in an order that `constantText` does not read. */
  littleEndian: boolean;
  /** Whether any function of the query reads a table, so that it may now answer differently for an old row. */
  functionsRead: boolean;
}

export class Dictionary {
  readonly #names: Names;
  readonly #options: DictionaryOptions;

  constructor(names: Names, options: DictionaryOptions) {
    this.#names = names;
    this.#options = options;
  }

  type(oid: number, collation = 0): ValueType {
    const { schema, name } = this.#names.types[oid] ?? { schema: "pg_catalog", name: "bool" };
    return { schema, name, collation: collation === DEFAULT_COLLATION ? undefined : this.#collation(collation) };
  }

  /** The type of an expression. Those that do not state one are tests, which are boolean. */
  typeOf(node: Node): ValueType {
    if (node.tag === "SUBLINK" && node.number("subLinkType") === SUBLINK.scalar)
      return this.typeOf(node.node("subselect").nodes("targetList")[0].node("expr"));
    const collation = collationOf(node);
    if (node.tag !== "COLLATEEXPR") return this.type(fieldOf(node, TYPE_FIELD) ?? BOOL, collation);
    return { ...this.typeOf(node.node("arg")), collation: this.#collation(collation) };
  }

  /** The name of the field that a FIELDSELECT takes. Undefined for one of an anonymous record. */
  field(node: Node): string | undefined {
    return this.#names.fields[fieldOf(node.node("arg"), TYPE_FIELD) ?? 0]?.[node.number("fieldnum")];
  }

  constant(node: Node): string | undefined {
    return this.#options.littleEndian ? constantText(node, this.#names) : undefined;
  }

  /** Undefined if a later call with the same arguments may give another result. Built-in ones are blind spots then. */
  repeatableFunction(oid: number): FunctionEntry | undefined {
    const entry = this.#names.functions[oid];
    return oid < FIRST_USER_OID || (entry.immutable && !this.#options.functionsRead) ? entry : undefined;
  }

  isStrict(oid: number): boolean {
    return this.#names.functions[oid]?.strict ?? false;
  }

  operator(oid: number): OperatorEntry {
    return this.#names.operators[oid];
  }

  /** Undefined unless the operator is an equality. `collation` is undefined where the tree does not tell it. */
  comparison(oid: number, collation: number | undefined): Comparison | undefined {
    const entry: OperatorEntry | undefined = this.#names.operators[oid];
    if (!entry?.family) return undefined;
    const { collations } = this.#names;
    if (collation === undefined && Object.values(collations).some((it) => !it.deterministic)) return undefined;
    const inexactCollation = collations[collation ?? 0]?.deterministic === false ? collation : undefined;
    return {
      operator: { schema: entry.schema, name: entry.name },
      collation: this.#collation(inexactCollation),
      // Only a built-in family is sure to have an operator of this name for each pair of its types.
      family: `${oid < FIRST_USER_OID ? entry.family : `operator ${oid}`} ${inexactCollation ?? ""}`,
      exact: !inexactCollation && EXACT_TYPES.some((types) => entry.operands.every((type) => types.includes(type))),
    };
  }

  /** Whether it is a column such as `numeric(9, 2)` or `char(3)`, whose modifiers make equal values look alike. */
  hasFixedForm(node: Node): boolean {
    if (node.tag !== "VAR" || node.number("vartypmod") < 0) return false;
    const { schema, name } = this.typeOf(node);
    const deterministic = this.#names.collations[node.number("varcollid")]?.deterministic ?? true;
    return deterministic && schema === "pg_catalog" && (name === "numeric" || name === "bpchar");
  }

  #collation(oid = 0): QualifiedName | undefined {
    const entry = this.#names.collations[oid];
    return entry && { schema: entry.schema, name: entry.name };
  }
}

/** The collation of an expression's result, if its node states one. */
export function collationOf(node: Node): number | undefined {
  return fieldOf(node, COLLATION_FIELD);
}

function fieldOf(node: Node, pattern: RegExp): number | undefined {
  const name = [...node.fields.keys()].find((field) => pattern.test(field));
  return name === undefined ? undefined : node.number(name);
}
