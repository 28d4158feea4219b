const INTEGER = /^-?\d+$/;

export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** A string constant that reads the same whatever `standard_conforming_strings` says. */
export function literal(text: string): string {
  return `E'${text.replace(/['\\]/g, "$&$&")}'`;
}

/** An array constant of the given element type, for statements such as COPY that take no parameters. */
export function arrayLiteral(values: (string | null)[], type = "text"): string {
  // The usual keys need no quoting, and there may be hundreds of thousands.
  if (values.every((value) => value !== null && INTEGER.test(value))) return `'{${values.join(",")}}'::${type}[]`;
  const elements = values.map((value) => (value === null ? "NULL" : `"${value.replace(/["\\]/g, "\\$&")}"`));
  return `${literal(`{${elements.join(",")}}`)}::${type}[]`;
}

/** A value for a time-out setting, where Postgres reads 0 as for ever and takes no more than 32 bits. */
export function timeoutValue(ms: number): number {
  return Math.min(2 ** 31 - 1, Math.max(1, Math.round(ms)));
}

export interface QualifiedName {
  schema: string;
  name: string;
}

export function qualified({ schema, name }: QualifiedName): string {
  return `${identifier(schema)}.${identifier(name)}`;
}

/** An operator, which is then found whatever the search path. Its name cannot be quoted, so it is checked. */
export function operatorName({ schema, name }: QualifiedName): string {
  if (!/^(?!.*(--|\/\*))[-+*/<>=~!@#%^&|`?]+$/.test(name)) throw new Error(`${name} is not the name of an operator`);
  return `operator(${identifier(schema)}.${name})`;
}

/** A name as a person would write it: quoted only where it must be. */
export function readable(name: string | QualifiedName): string {
  if (typeof name !== "string") return `${readable(name.schema)}.${readable(name.name)}`;
  return /^[a-z_][a-z0-9_]*$/.test(name) ? name : identifier(name);
}

/** The key words that cannot name a column, a schema or a role. https://www.postgresql.org/docs/current/sql-keywords-appendix.html */
const RESERVED = `all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate
  collation column concurrently constraint create cross current_catalog current_date current_role current_schema
  current_time current_timestamp current_user default deferrable desc distinct do else end except false fetch for foreign
  freeze from full grant group having ilike in initially inner intersect into is isnull join lateral leading left like
  limit localtime localtimestamp natural not notnull null offset on only or order outer overlaps placing primary
  references returning right select session_user similar some symmetric system_user table tablesample then to trailing
  true union unique user using variadic verbose when where window with`.split(/\s+/);

/** As `readable`, for a statement that the user is to run. */
export function inStatement(name: string | QualifiedName): string {
  if (typeof name !== "string") return `${inStatement(name.schema)}.${readable(name.name)}`;
  return RESERVED.includes(name) ? identifier(name) : readable(name);
}

const COMMENT = /--[^\n]*(?=\n|$)|\/\*(?:[^*]|\*(?!\/))*\*\//.source;
const QUOTED = /\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(?<![\w$])(\$\w*\$).*?\1/.source;
/** Comments and quoted text are matched only to step over the semicolons in them. */
const CLOSING = new RegExp(`${COMMENT}|${QUOTED}|;(?:[\\s;]|${COMMENT})*$`, "gs");

/** The user's SELECT in parentheses, safe from a closing semicolon or comment. */
export function subquery(sql: string): string {
  return `(\n${sql.replace(CLOSING, (match) => (match.startsWith(";") ? "" : match))}\n)`;
}
