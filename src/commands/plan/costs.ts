/** What would make a sync read a whole source table to follow one change, and how to avoid that. */
import { hasCode } from "../../errors.js";
import { descendants, oidsIn } from "../../postgres/catalog/nodes.js";
import { readQueryTree } from "../../postgres/catalog/query-tree.js";
import type { Connection } from "../../postgres/connection.js";
import { explain, type PlanNode } from "../../postgres/explain.js";
import { inStatement, type QualifiedName, qualified, readable } from "../../postgres/sql.js";
import { plainSql } from "../../query/derive/describe.js";
import type { Hop } from "../../query/derive/lookup.js";
import { forEachKey } from "../../query/key-sql.js";
import type { QueryReader } from "../../query/reader.js";
import { operandsOf, subterms } from "../../query/tree/terms.js";

/** To scan fewer rows than this costs too little to mention. */
const LARGE_TABLE_ROWS = 10_000;

export async function costWarnings(reader: QueryReader): Promise<string[]> {
  const lookups = reader.analysis.rules.flatMap((rule) => rule.derived ?? []);
  if (lookups.length === 0) return [];
  const warnings: string[] = [];
  for (const hop of lookups.flatMap(({ hops }) => hops)) warnings.push(...(await unindexedHop(reader.connection, hop)));
  return [...new Set([...warnings, ...(await wholeScans(reader))])];
}

/** An index serves a hop if it starts with one of the hop's columns. Any index on an expression is taken to serve one. */
async function unindexedHop(connection: Connection, { table, on }: Hop): Promise<string[]> {
  const terms = on.map(({ sought }) => operandsOf(sought, "relabel")?.[0] ?? sought);
  const columns = terms.flatMap((term) => (term.kind === "column" ? term.name : []));
  const { missing } = await connection.one<{ missing: boolean }>(
    `select exists (
         select from pg_class as c
         where c.oid in (select $1::regclass union select relid from pg_partition_tree($1::regclass)) and relkind = 'r'
           and not exists (
               select from pg_index left join pg_attribute on attrelid = indrelid and attnum = indkey[0]
               where indrelid = c.oid and indisvalid and (attname = any($2) or indkey[0] = 0 and $3))) as missing`,
    [qualified(table), columns, columns.length < terms.length],
  );
  if (!missing) return [];
  const sought = terms.map((term) => (term.kind === "column" ? plainSql(term) : `(${plainSql(term)})`));
  const [indexable, scans] = [[] as string[], `following a change scans ${readable(table)}`];
  for (const sql of sought) if (await isImmutable(connection, table, sql)) indexable.push(sql);
  if (indexable.length === 0)
    return [
      `${scans}, since no index can hold ${sought.join(" or ")}, which is not immutable; join on a stored column`,
    ];
  const isParsed = terms.flatMap(subterms).some((term) => operandsOf(term, "cast") && term.type.name !== "text");
  const price = isParsed ? ", if Postgres may refuse the rows on which the cast fails" : "";
  return [`${scans}; to avoid it${price}: create index on ${inStatement(table)} (${indexable.join(", ")})`];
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

/** The large tables that the fetch of one key reads whole, even when the planner is told to avoid that at any cost. */
async function wholeScans({ connection, from, key }: QueryReader): Promise<string[]> {
  await connection.query(
    "savepoint costs; set local enable_seqscan = off; set local enable_hashjoin = off; set local enable_mergejoin = off",
  );
  const oneKey = forEachKey(from, key, [key.map(() => null)]);
  const plan = await explain(connection, `select * from ${oneKey}`, true).catch(() => undefined);
  await connection.query("rollback to costs; release costs");
  const warnings: string[] = [];
  for (const [scan, ...above] of plan ? scansIn(plan, []) : []) {
    const table = { schema: scan.Schema as string, name: scan["Relation Name"] as string };
    const [large] = await connection.query(
      `select from pg_class join pg_namespace as n on n.oid = relnamespace
       where nspname = $1 and relname = $2 and reltuples >= ${LARGE_TABLE_ROWS}`,
      [table.schema, table.name],
    );
    if (large)
      warnings.push(`fetching a changed key reads all of ${readable(table)}; to avoid it: ${remedy(scan, above)}`);
  }
  return warnings;
}

/** Each scan that no index narrows, followed by the nodes above it. */
function scansIn(node: PlanNode, above: PlanNode[]): PlanNode[][] {
  const path = [node, ...above];
  const isWhole = node["Relation Name"] !== undefined && !isNarrow(node, above[0]);
  return [...(isWhole ? [path] : []), ...(node.Plans ?? []).flatMap((child) => scansIn(child, path))];
}

/** Nearly every row is not null. But that is also how min and max start, which stop at the first row. */
function isNarrow(scan: PlanNode, parent: PlanNode | undefined): boolean {
  const conditions = (scan["Index Cond"] ?? scan["Recheck Cond"])?.split(" AND ") ?? [];
  const stopsAtOnce = conditions.length > 0 && parent?.["Node Type"] === "Limit" && !scan.Filter;
  return stopsAtOnce || conditions.some((condition) => !/ IS NOT NULL\)*$/.test(condition));
}

function remedy(scan: PlanNode, above: PlanNode[]): string {
  const cte = [scan, ...above].find((node) => node["Subplan Name"]?.startsWith("CTE "))?.["Subplan Name"];
  if (cte) return `declare the ${cte} as not materialized`;
  const types = scan.Filter ? [] : above.map((node) => node["Node Type"]);
  const barrier = types.find((type) => ["WindowAgg", "Aggregate", "Unique"].includes(type));
  if (barrier === "WindowAgg") return "add the columns of the window's PARTITION BY to the key";
  if (barrier) return "turn the grouped subquery that reads it into a lateral one";
  return "index the columns or the expression by which the query reaches it";
}
