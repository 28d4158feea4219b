/** Which Delta type holds each Postgres type, and the SQL that brings a value into that form. */
import type { ColumnType, PlainKind, ScalarType } from "../columnar/types.js";
import type { Connection } from "./connection.js";
import { type QualifiedName, qualified } from "./sql.js";

/** How a value becomes its lake form: as it is sent, by a cast to text, as its type prints it, or as money's amount. */
export type Conversion = "none" | "cast" | "print" | "amount";

export interface TypeOptions {
  timestampNtz: boolean;
  /** The type for `money`, and for `numeric` with no precision. Without it they are text. */
  numeric?: { precision: number; scale: number };
  /** The key's places among the columns. */
  key?: number[];
}

export interface TypeMapping {
  /** The Postgres type; for a domain, its base. */
  source: QualifiedName;
  /** Those that change how a value prints: `numeric(9, 2)`, `char(5)`. */
  modifiers: number[];
  /** As psql shows it. */
  label: string;
  type: ColumnType;
  conversion: Conversion;
  /** Whether values that Postgres calls equal are also the same bytes in the lake. 1.0 and 1.00 are not. */
  exact: boolean;
  /** Set if the `numeric` setting chooses its type. */
  unsized?: true;
}

type ScalarMapping = Omit<TypeMapping, "source" | "label" | "type"> & { type: ScalarType };

interface PgType extends QualifiedName {
  oid: number;
  /** `typtype`. */
  kind: string;
  base: number;
  baseModifier: number;
  /** The element type of a true array, else 0. */
  element: number;
  delimiter: string;
}

const PLAIN: Record<string, PlainKind> = {
  bool: "boolean",
  int2: "short",
  int4: "integer",
  int8: "long",
  float4: "float",
  float8: "double",
  bytea: "binary",
  date: "date",
  timestamptz: "timestamp",
  timestamp: "timestamp",
};
const SENT_AS_TEXT = ["text", "varchar", "bpchar", "name", "json"];
/** Their cast to text is their output function. For others it is not: inet's adds a netmask. */
const CAST_PRINTS = ["uuid", "numeric", "jsonb", "time", "timetz", "interval", "oid"];
const EXACT_TEXT = ["text", "varchar", "name", "uuid", "time", "oid", "inet", "cidr", "macaddr"];

/** Maps the columns of a result, as the server described them. */
export async function mapTypes(
  connection: Connection,
  columns: { dataTypeID: number; dataTypeModifier: number }[],
  options: TypeOptions,
): Promise<TypeMapping[]> {
  const [{ rows, labels }] = await connection.prepared<{ rows: PgType[]; labels: string[] }>(
    `with recursive used (oid) as (
         select unnest($1::oid[])
         union
         select unnest((select array[typbasetype, typelem] from pg_type where oid = used.oid)) from used)
     select
         array(select json_build_object(
                   'oid', t.oid::int8, 'schema', nspname, 'name', typname, 'kind', typtype, 'base', typbasetype::int8,
                   'baseModifier', typtypmod, 'delimiter', typdelim,
                   'element', coalesce((select oid::int8 from pg_type as e where e.oid = t.typelem and e.typarray = t.oid), 0))
               from pg_type as t join pg_namespace as n on n.oid = typnamespace
               where t.oid = any(array(table used))) as rows,
         array(select format_type(a, b) from unnest($1::oid[], $2::int[]) as t (a, b)) as labels`,
    [columns.map((column) => column.dataTypeID), columns.map((column) => column.dataTypeModifier)],
  );
  const types = new Map(rows.map((row) => [row.oid, row]));
  const unwrap = (oid: number, modifier: number): [PgType, number] => {
    const type = types.get(oid) as PgType;
    return type.kind === "d" ? unwrap(type.base, modifier < 0 ? type.baseModifier : modifier) : [type, modifier];
  };
  const misreadsAmounts = options.numeric && rows.some(({ name }) => name === "money") && !(await hasCents(connection));
  return columns.map((column, index): TypeMapping => {
    const [outer, outerModifier] = unwrap(column.dataTypeID, column.dataTypeModifier);
    const [inner, modifier] = outer.element ? unwrap(outer.element, outerModifier) : [outer, outerModifier];
    const mapping = { source: { schema: outer.schema, name: outer.name }, label: labels[index] };
    // A key goes back to Postgres as text, where another locale would misread a decimal as money.
    const misread = inner.name === "money" && misreadsAmounts && options.key?.includes(index);
    const scalar = mapScalar(inner, modifier, misread ? { ...options, numeric: undefined } : options);
    if (!outer.element) return { ...mapping, ...scalar };
    // A printed array reads back as text[], unless its type parts elements with something other than a comma.
    const conversion = scalar.conversion === "print" && inner.delimiter !== "," ? "cast" : scalar.conversion;
    return {
      ...mapping,
      ...scalar,
      modifiers: [],
      type: { kind: "array", element: scalar.type },
      conversion,
      exact: false,
    };
  });
}

/** Whether the session's `lc_monetary` writes a point and two decimals. */
async function hasCents(connection: Connection): Promise<boolean> {
  return (await connection.one<{ cents: boolean }>("select 1::money::text ~ '1[.]00(?!0)' as cents")).cents;
}

function mapScalar(source: PgType, modifier: number, { timestampNtz, numeric }: TypeOptions): ScalarMapping {
  const name = source.schema === "pg_catalog" ? source.name : "";
  if (Object.hasOwn(PLAIN, name)) {
    const kind = name === "timestamp" && timestampNtz ? "timestamp_ntz" : PLAIN[name];
    return { type: { kind }, conversion: "none", exact: !name.startsWith("float"), modifiers: [] };
  }
  if (name === "numeric" && modifier >= 4) {
    const declared = (modifier - 4) >> 16;
    // Eleven bits, signed: from version 15 a scale may be negative, or above the precision.
    const scale = ((modifier - 4) << 21) >> 21;
    const precision = scale < 0 ? declared - scale : Math.max(declared, scale);
    const modifiers = [declared, scale];
    if (precision > 38) return { type: { kind: "string" }, conversion: "cast", exact: true, modifiers };
    return {
      type: { kind: "decimal", precision, scale: Math.max(0, scale) },
      conversion: "none",
      exact: true,
      modifiers,
    };
  }
  const unsized = name === "numeric" || name === "money" ? true : undefined;
  if (unsized && numeric) {
    // It is exact because a key that would have to be rounded is refused.
    const decimal: ScalarMapping = {
      type: { kind: "decimal", ...numeric },
      conversion: "none",
      exact: true,
      modifiers: [],
      unsized,
    };
    return name === "money" ? { ...decimal, conversion: "amount" } : decimal;
  }
  const padded = name === "bpchar" && modifier >= 4;
  const asText = SENT_AS_TEXT.includes(name) || source.kind === "e";
  return {
    type: { kind: "string" },
    conversion: asText ? "none" : CAST_PRINTS.includes(name) ? "cast" : "print",
    exact: padded || source.kind === "e" || EXACT_TEXT.includes(name),
    modifiers: padded ? [modifier - 4] : [],
    ...(unsized && { unsized }),
  };
}

/** The expression whose binary COPY form `valueDecoder` reads. */
export function lakeForm({ source, type, conversion }: TypeMapping, value: string): string {
  if (conversion === "none") return value;
  if (conversion === "amount") return `${value}::${type.kind === "array" ? "numeric[]" : "numeric"}`;
  const target = type.kind === "array" ? "text[]" : "text";
  if (conversion === "cast") return `${value}::${target}`;
  // A link index finds its rows by this text, so it is in UTC whatever the session's zone.
  if (source.schema === "pg_catalog" && source.name === "timestamptz")
    return `regexp_replace((${value} at time zone 'UTC')::text, '(:[0-9.]+)( BC)?$', '\\1+00\\2')`;
  return `${printed(value)}::${target}`;
}

/** The value as its type prints it, and reads it back. */
export function printed(value: string): string {
  // `is null` would also be true of a composite whose fields are all null.
  return `(case when num_nulls(${value}) = 0 then format('%s', ${value}) end)`;
}

/** The expression that sorts as the lake form does, so that file statistics are tight and duplicates adjacent. */
export function sortForm(mapping: TypeMapping, value: string): string {
  const { type, source } = mapping;
  const text = (type.kind === "array" ? type.element : type).kind === "string";
  // A uuid sorts as its text, and may have an index.
  if (!text || source.name === "uuid") return value;
  if (mapping.conversion !== "none") return `(${lakeForm(mapping, value)}) collate "C"`;
  return `${value}::${type.kind === "array" ? "text[]" : "text"} collate "C"`;
}

/** Text read as a value of the mapped type, printing as the column's own values do. */
export function fromText({ source, modifiers }: TypeMapping, text: string): string {
  return `${text}::${qualified(source)}${modifiers.length > 0 ? `(${modifiers.map(Number).join(", ")})` : ""}`;
}
