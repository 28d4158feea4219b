/** Finds the tables that a SELECT names, with Postgres's own parser, so that its text can be edited and not printed anew. */

import type { RangeVar, ScanToken, WithClause } from "libpg-query";

/** The parser counts in bytes of UTF-8. */
export interface Span {
  start: number;
  end: number;
}

/** A table or a view in a FROM clause. Its span covers its name, any ONLY, and any alias. */
export interface TableReference extends Span {
  /** The parts of its name as they are written, such as a schema and a table. */
  names: string[];
  only: boolean;
  alias?: string;
  /** False where a join cannot take its place: after TABLE, with TABLESAMPLE, or with aliases for its columns. */
  isPlain: boolean;
}

/** In the order of the text. A name that a CTE has taken is no table. */
export async function tablesNamedIn(sql: string): Promise<TableReference[]> {
  const { parse, scan } = await import("libpg-query");
  const found = [...rangeVarsIn(await parse(sql), [])];
  const tokens = (await scan(sql)).tokens.filter(({ tokenName }) => !tokenName.endsWith("_COMMENT"));
  return found.map(({ table, sampled }) => referenceOf(table, sampled, tokens)).sort((a, b) => a.start - b.start);
}

/** The text with each span replaced. They are in order, and `replace` gets what each held. */
export function spliced<Edit extends Span>(
  sql: string,
  edits: Edit[],
  replace: (edit: Edit, old: string) => string,
): string {
  const bytes = Buffer.from(sql);
  const text = (start: number, end?: number): string => bytes.toString("utf8", start, end);
  const parts = edits.map(
    (edit, place) => text(edits[place - 1]?.end ?? 0, edit.start) + replace(edit, text(edit.start, edit.end)),
  );
  return parts.join("") + text(edits.at(-1)?.end ?? 0);
}

function* rangeVarsIn(
  node: unknown,
  ctes: string[],
  sampled = false,
): Generator<{ table: RangeVar; sampled: boolean }> {
  if (typeof node !== "object" || node === null) return;
  // FOR UPDATE OF names aliases.
  const { withClause, lockingClause: _, RangeVar: table, ...rest } = node as ParsedNode;
  if (table && (table.schemaname || !ctes.includes(table.relname as string))) yield { table, sampled };
  const own = (withClause?.ctes ?? []).flatMap((cte) => ("CommonTableExpr" in cte ? cte.CommonTableExpr : []));
  const names = own.map(({ ctename }) => ctename as string);
  // A CTE sees those before it, or with RECURSIVE all of them.
  for (const [place, { ctequery }] of own.entries())
    yield* rangeVarsIn(ctequery, [...ctes, ...(withClause?.recursive ? names : names.slice(0, place))]);
  for (const [field, child] of Object.entries(rest))
    yield* rangeVarsIn(child, [...ctes, ...names], field === "relation");
}

interface ParsedNode {
  withClause?: WithClause;
  lockingClause?: unknown;
  RangeVar?: RangeVar;
}

/** The parse tree says only where the name starts: `[ONLY [(]] name [)] [*] [[AS] alias]`. */
function referenceOf(table: RangeVar, sampled: boolean, tokens: ScanToken[]): TableReference {
  const names = [table.catalogname, table.schemaname, table.relname].flatMap((name) => name ?? []);
  const isAt = (place: number, word: string): boolean => tokens[place]?.text.toLowerCase() === word;
  let first = tokens.findIndex(({ start }) => start === table.location);
  let last = first + 2 * (names.length - 1);
  const only = !table.inh;
  if (only && isAt(first - 1, "(")) [first, last] = [first - 1, last + 1];
  if (only) first--;
  if (isAt(last + 1, "*")) last++;
  if (table.alias) last += isAt(last + 1, "as") ? 2 : 1;
  return {
    start: tokens[first].start,
    end: tokens[last].end,
    names,
    only,
    alias: table.alias?.aliasname,
    isPlain: !sampled && !table.alias?.colnames && !isAt(first - 1, "table") && !isAt(last + 1, "uescape"),
  };
}
