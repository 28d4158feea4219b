/** The index that a hop lacks, or why none would serve it. */

import { hasCode } from "../../errors.js";
import { descendants, oidsIn } from "../../postgres/catalog/nodes.js";
import { readQueryTree } from "../../postgres/catalog/query-tree.js";
import { readStatistics, rowsPerValue } from "../../postgres/catalog/statistics.js";
import type { Connection } from "../../postgres/connection.js";
import { explain, scansOf } from "../../postgres/explain.js";
import { inStatement, operatorName, type QualifiedName, qualified, readable } from "../../postgres/sql.js";
import { dayRangeOf } from "../../query/derive/day-ranges.js";
import { plainSql } from "../../query/derive/describe.js";
import { mayFail, revealGuard } from "../../query/derive/guards.js";
import type { Hop, Match } from "../../query/derive/lookup.js";
import { guardSql, ROW_STYLE, tableSql, termSql } from "../../query/derive/lookup-sql.js";
import type { QueryReader } from "../../query/reader.js";
import { operandsOf, subterms, type Term } from "../../query/tree/terms.js";

/** Postgres would scan a table of fewer rows, index or not. */
const SMALL_TABLE_ROWS = 50;
/** One value that has more than this share of a large table's rows makes a change dear, with any index. */
const WIDE_SHARE = 0.05;
const LARGE_TABLE_ROWS = 1000;

/** `step` is what the hop is for. With `mustNarrow`, it also tells of one that an index serves, but that finds too much. */
export async function hopWarning(
  reader: QueryReader,
  hop: Hop,
  step: string,
  mustNarrow: boolean,
): Promise<string | undefined> {
  const [{ connection }, { table, on }] = [reader, hop];
  const terms = on.map(({ sought }) => dayRangeOf(sought)?.column ?? operandsOf(sought, "relabel")?.[0] ?? sought);
  const columns = terms.flatMap((term) => (term.kind === "column" ? term.name : []));
  const { oid, unindexed } = await connection.one<{ oid: number; unindexed: boolean }>(
    `select $1::regclass::oid, exists (
         select from pg_class as c
         where c.oid in (select $1::regclass union select relid from pg_partition_tree($1::regclass)) and relkind = 'r'
           and not exists (
               select from pg_index join pg_attribute on attrelid = indrelid and attnum = indkey[0]
               where indrelid = c.oid and indisvalid and indpred is null and attname = any($2))) as unindexed`,
    [qualified(table), columns],
  );
  if (!unindexed && !mustNarrow) return undefined;
  const statistics = (await readStatistics(connection, [oid])).get(oid);
  const rows = statistics?.rows ?? SMALL_TABLE_ROWS;
  const share =
    columns.length === terms.length && rows >= LARGE_TABLE_ROWS ? rowsPerValue(statistics, columns) / rows : 0;
  if (share > WIDE_SHARE && (mustNarrow || (unindexed && share > 1 / 3))) {
    const values = `${columns.join(" and ")}, of which there are about ${Math.round(1 / share)} values`;
    return `${step} reads much of ${readable(table)}, since the query groups or joins its rows by ${values}; to avoid it, compute that part when reading the lake`;
  }
  if (!unindexed || rows < SMALL_TABLE_ROWS) return undefined;
  const guard = terms.flatMap(subterms).some(mayFail) ? await revealGuard(reader, hop.guard) : [];
  if (await hasExpressionIndex(connection, hop, guard)) return undefined;

  const sqlOf = (term: Term): string => (term.kind === "column" ? plainSql(term) : `(${plainSql(term)})`);
  const sought = [...new Set(terms.map(sqlOf))];
  const [indexable, scans] = [[] as string[], `${step} scans ${readable(table)}`];
  for (const sql of sought)
    if (!sql.startsWith("(") || (await isImmutable(connection, table, sql))) indexable.push(sql);
  if (indexable.length === 0)
    return `${scans}, since no index can hold ${sought.join(" or ")}, which is not immutable; join on a stored column`;
  const isParsed = terms.flatMap(subterms).some((term) => operandsOf(term, "cast") && term.type.name !== "text");
  const where: string[] = [];
  for (const term of guard) if (await isImmutable(connection, table, plainSql(term))) where.push(plainSql(term));
  const partial = where.length > 0 ? ` where ${where.join(" and ")}` : "";
  const price = isParsed && !partial ? ", if Postgres may refuse the rows on which the cast fails" : "";
  return `${scans}; to avoid it${price}: create index on ${inStatement(table)} (${indexable.join(", ")})${partial}`;
}

/** Only the planner can tell whether an index is on the same expression. */
async function hasExpressionIndex(connection: Connection, { table, on }: Hop, guard: Term[]): Promise<boolean> {
  const equal = ({ known, sought, operator }: Match): string =>
    `${termSql(sought, ROW_STYLE)} ${operatorName(operator)} (select null::${qualified(known.type)})`;
  const expressions = on.filter(({ sought }) => (operandsOf(sought, "relabel")?.[0] ?? sought).kind !== "column");
  if (expressions.length === 0) return false;
  await connection.query("savepoint costs; set local enable_seqscan = off");
  const plan = await explain(
    connection,
    `select * from ${tableSql(table)} where ${guardSql(guard)} and ${expressions.map(equal).join(" and ")}`,
  ).catch(() => undefined);
  await connection.query("rollback to costs; release costs");
  return !!plan && scansOf(plan).every(({ node }) => node["Index Cond"] ?? node["Recheck Cond"]);
}

/** An index asks this of each function in its expression, and of those that print and read values for a cast. */
async function isImmutable(connection: Connection, table: QualifiedName, expression: string): Promise<boolean> {
  const tree = await connection
    .savepoint(() => readQueryTree(connection, `select ${expression} from ${qualified(table)}`))
    .catch((error) => {
      if (!hasCode(error, "QUERY_INVALID", "PERMISSION_DENIED")) throw error;
    });
  if (!tree) return false;
  const casts = descendants([tree.root]).filter(({ tag }) => tag === "COERCEVIAIO");
  const printed = oidsIn(
    casts.map((cast) => cast.node("arg")),
    /^(var|const|coalesce|case|minmax|refres|(func|op)?result)type$/,
  );
  const mutable = await connection.query(
    `select from pg_proc where provolatile <> 'i' and oid in (
         select unnest($1::oid[]) union select typoutput from pg_type where oid = any($2)
         union select typinput from pg_type where oid = any($3))`,
    [tree.functions, printed, oidsIn(casts, /^resulttype$/)],
  );
  return mutable.length === 0;
}
