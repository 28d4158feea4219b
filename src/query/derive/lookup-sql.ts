/** A lookup as SQL: one statement for each hop, which takes the rows found so far as arrays of text. */
import { identifier, inStatement, literal, operatorName, type QualifiedName, qualified } from "../../postgres/sql.js";
import { printed } from "../../postgres/types.js";
import type { Column, Constant, Operation, Term, ValueType } from "../tree/terms.js";
import { dayRangeOf, inDayRange } from "./day-ranges.js";
import type { Computed, Hop, Match, TableName } from "./lookup.js";

/** How to write a column, a function's name, and so on. */
export interface Style {
  column(column: Column): string;
  constant(constant: Constant): string;
  name(name: QualifiedName): string;
  operator(name: QualifiedName): string;
}

/** One statement. Its parameters are an array for each of `given`, then for each of `oldColumns`. */
export interface Step {
  given: Column[];
  /** Absent if it only computes `results` from the given rows. */
  hop?: Hop;
  /** The columns of the rows that the hop's table had before its changes, if there are any. */
  oldColumns?: Column[];
  /** Those of the hop's columns that its table lacks. */
  computed?: Computed[];
  /** What the rows of the hop's table must pass; with no hop, the given rows. It is revealed. */
  guard?: Term[];
  results: Term[];
}

/** For a statement that reads one table. */
export const ROW_STYLE: Style = {
  column: ({ name }) => identifier(name),
  constant({ text, type }) {
    const value = text === null ? "null" : literal(text);
    return type.name === "unknown" ? value : typed(value, type);
  },
  name: qualified,
  operator: operatorName,
};

/** Selects the distinct results as text. */
export function stepSql({ given, hop, oldColumns, computed = [], guard = [], results }: Step): string {
  const style: Style = {
    ...ROW_STYLE,
    column({ occurrence, name }) {
      const place = given.findIndex((it) => it.occurrence === occurrence && it.name === name);
      return place >= 0 ? `given.c${place}` : `found.${identifier(name)}`;
    },
  };
  const tables = [`given as materialized (${typedRows(given, 0, (_, place) => `c${place}`)})`];
  const sources = hop ? [withComputed(hop.table, computed, guard)] : [];
  if (oldColumns) {
    tables.push(`old_rows as materialized (${typedRows(oldColumns, given.length, ({ name }) => identifier(name))})`);
    sources.push("old_rows");
  }
  const joins = hop
    ? sources.flatMap((source) => conditionsOf(hop.on, style).map((on) => `join ${source} as found on ${on}`))
    : [`where ${guardSql(guard, style)}`];
  const select = results.map((term, place) => `${printed(termSql(term, style))} collate "C" as c${place}`).join(", ");
  const arms = joins.map((join) => `select ${select} from given ${join}`);
  return `with ${tables.join(", ")} select distinct * from (${arms.join(" union all ")}) as reached`;
}

export function tableSql(table: TableName): string {
  return `${table.only ? "only " : ""}${qualified(table)}`;
}

/** Postgres flattens the subquery, so the table's indexes still serve. */
function withComputed(table: TableName, computed: Computed[], guard: Term[]): string {
  const values = computed.map(({ name, term }) => `${termSql(term, ROW_STYLE)} as ${identifier(name)}`);
  if (values.length + guard.length === 0) return tableSql(table);
  return `(select ${["*", ...values].join(", ")} from ${tableSql(table)} where ${guardSql(guard)})`;
}

export function guardSql(guard: Term[], style = ROW_STYLE): string {
  return guard.map((term) => termSql(term, style)).join(" and ") || "true";
}

function typedRows(columns: Column[], firstParameter: number, nameOf: (it: Column, place: number) => string): string {
  if (columns.length === 0) return "select";
  const values = columns.map((it, place) => `${typed(`c${place}`, it.type)} as ${nameOf(it, place)}`);
  const arrays = columns.map((_, place) => `$${firstParameter + place + 1}::text[]`);
  const names = columns.map((_, place) => `c${place}`);
  return `select ${values.join(", ")} from unnest(${arrays.join(", ")}) as t (${names.join(", ")})`;
}

/** Postgres cannot hash a join in which nulls match, so that one is apart, and runs only if there are nulls. */
function conditionsOf(matches: Match[], style: Style): string[] {
  const sql = (term: Term): string => termSql(term, style);
  const equal = ({ known, sought, operator, collation }: Match): string => {
    const value = `(${sql(known)}${collation ? ` collate ${style.name(collation)}` : ""})`;
    const range = dayRangeOf(sought);
    return `${sql(sought)} ${style.operator(operator)} ${value}${range ? ` and ${inDayRange(range, sql(range.column), value)}` : ""}`;
  };
  const plain = matches.map(equal).join(" and ");
  const nullable = matches.filter((match) => match.nullable);
  if (nullable.length === 0) return [plain];
  const hasNull = `num_nulls(${nullable.map(({ known }) => sql(known)).join(", ")}) > 0`;
  const alike = matches.map((it) =>
    it.nullable ? `(${equal(it)} or ${sql(it.sought)} is null and ${sql(it.known)} is null)` : equal(it),
  );
  return [plain, [`exists (select from given where ${hasNull})`, hasNull, ...alike].join(" and ")];
}

export function termSql(term: Term, style: Style): string {
  if (term.kind === "column") return style.column(term);
  if (term.kind === "operation") return operationSql(term, style);
  if (term.kind === "constant") return style.constant(term);
  throw new Error(`a lookup cannot compute a term of the kind ${term.kind}`);
}

function operationSql({ form, type, ...operation }: Operation, style: Style): string {
  const name = operation.name as QualifiedName;
  const args = operation.args.map((argument) => termSql(argument, style));
  switch (form) {
    case "call":
      return `${style.name(name)}(${args.join(", ")})`;
    case "variadic call":
      return `${style.name(name)}(${[...args.slice(0, -1), `variadic ${args.at(-1)}`].join(", ")})`;
    case "operator":
      return `(${args.length > 1 ? `${args[0]} ` : ""}${style.operator(name)} ${args.at(-1)})`;
    case "any":
    case "all":
      return `(${args[0]} ${style.operator(name)} ${form}(${args[1]}))`;
    case "cast":
    case "relabel":
      return `${args[0]}::${style.name(type)}`;
    case "collate":
      return `(${args[0]} collate ${style.name(type.collation as QualifiedName)})`;
    case "array":
      return `array[${args.join(", ")}]::${style.name(type)}`;
    case "subscript":
    case "slice": {
      const bounds = args.slice(1).map((it, at) => (form === "subscript" ? `[${it}]` : at % 2 ? `${it}]` : `[${it}:`));
      return `(${args[0]})${bounds.join("")}`;
    }
    case "open":
      return "";
    case "field":
      return `(${args[0]}).${inStatement(operation.field as string)}`;
    case "coalesce":
    case "nullif":
    case "greatest":
    case "least":
      return `${form}(${args.join(", ")})`;
    case "case": {
      const words = args.map((it, at) => `${at === args.length - 1 ? "else" : at % 2 ? "then" : "when"} ${it}`);
      return `(case ${words.join(" ")} end)`;
    }
    case "and":
    case "or":
      return `(${args.join(` ${form} `)})`;
    case "not":
      return `(not ${args[0]})`;
    case "is distinct from":
      return `(${args[0]} ${form} ${args[1]})`;
    case "is true":
    case "is not true":
    case "is false":
    case "is not false":
    case "is null":
    case "is not null":
      return `(${args[0]} ${form})`;
  }
}

function typed(value: string, type: ValueType): string {
  const cast = `${value}::${qualified(type)}`;
  return type.collation ? `(${cast} collate ${qualified(type.collation)})` : cast;
}
