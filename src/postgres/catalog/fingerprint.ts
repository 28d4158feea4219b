import type { Connection } from "../connection.js";
import { arrayLiteral, type QualifiedName } from "../sql.js";
import { type Placement, readableAmong, readExtensionTables, rowsKey } from "./extensions.js";
import type { Meaning } from "./meaning.js";
import { FIRST_USER_OID } from "./oids.js";

/** The catalog entries behind a query. Names count too: a new table or overload can change what a name means. */
export interface CatalogObjects {
  relations: number[];
  types: number[];
  relationNames: string[];
  functionNames: string[];
  /** Tables of the extensions whose functions it calls. Their rows count as part of the catalog. */
  extensionTables?: QualifiedName[];
  /** Those by which it may order text or change its case. A new version of their library can do that differently. */
  collations?: number[];
  /** Whether it handles money or formats a number, as `lc_monetary` says. */
  money?: true;
  /** Whether it reads a date or time from a row's text, which may be `today`. */
  parsesDates?: true;
  /** What they meant when the query was analysed. An earlier release's analysis lacks it. */
  meaning?: Meaning;
}

/** The key of the date in the session's zone. It is a trace, since midnight need not stop a read. */
export const DAY_KEY = "date-trace today";

export const DEFAULT_COLLATION = 100;

/** What each catalog entry looks like, under a key such as `columns 16384` or `function lower`. */
export type Fingerprint = Record<string, string>;

const digest = (text: string): string => `to_hex(hashtextextended(${text}, 0) & x'ffffffffffff'::int8)`;
const eachColumn = (entry: string): string => `(
  select string_agg(${entry}, ' ' order by attnum)
  from pg_attribute as a where attrelid = c.oid and attnum > 0 and not attisdropped)`;

/**
 * The aspects of a relation `c`, in namespace `n`. Any DDL gives a catalog row a new `xmin`, even DDL that is later
 * undone; VACUUM and ANALYZE write in place and do not. An aspect uses `xmin` wherever harmless DDL leaves it alone.
 */
const ASPECTS = {
  storage: "relfilenode::text",
  // A rename, or a move to another schema, also renames the table's row type. A GRANT does not touch that.
  rename: digest("concat_ws(' ', nspname, relname, (select xmin from pg_type where oid = reltype))"),
  definition: digest(`concat_ws(' ', relkind, relpersistence, relrowsecurity, relforcerowsecurity,
    case relkind when 'v' then reloptions end,
    (select string_agg(oid || ' ' || xmin, ' ' order by oid) from pg_rewrite where ev_class = c.oid and ev_type = '1'))`),
  // A primary key is known by its constraint, which outlives REINDEX CONCURRENTLY.
  identity: digest(`concat_ws(' ', relreplident, (
    select string_agg(concat_ws(' ', indkey, indimmediate, case when indisreplident then xmin end,
                                (select oid from pg_constraint where conrelid = indrelid and contype = 'p')),
                      ' ' order by indisprimary)
    from pg_index where indrelid = c.oid and (indisprimary or indisreplident)))`),
  // A word for each column. It ends in + if rows that are older than the column have a value in it.
  columns: eachColumn(`${digest(`concat_ws(' ', attnum, attname, atttypid, atttypmod, attcollation, attgenerated,
      case when attgenerated <> '' then (select xmin from pg_attrdef where adrelid = c.oid and adnum = attnum) end)`)}
    || case when atthasmissing or attgenerated <> '' then '+' else '' end`),
  partitions:
    "(select string_agg(inhrelid || ':' || xmin, ' ' order by inhrelid) from pg_inherits where inhparent = c.oid)",
  constraints: digest(`concat_ws(' ', ${eachColumn("attnotnull::text")},
    (select string_agg(oid || ' ' || convalidated, ' ' order by oid) from pg_constraint where conrelid = c.oid))`),
  "table-trace": "c.xmin::text",
  "column-trace": eachColumn("a.xmin::text"),
  "schema-trace": "n.xmin::text",
};

export type Aspect = keyof typeof ASPECTS;

export function isAspect(kind: string): kind is Aspect {
  return Object.hasOwn(ASPECTS, kind);
}

/** A trace shows only that some DDL touched the entry: harmless DDL, or harmful DDL that was undone. */
export function isTrace(key: string): boolean {
  return /^\w+-trace /.test(key);
}

export function aspectOf(fingerprint: Fingerprint, aspect: Aspect, oid: number): string | undefined {
  return fingerprint[`${aspect} ${oid}`];
}

export function placementOf(fingerprint: Fingerprint, oid: number): Placement | undefined {
  return (JSON.parse(fingerprint.placement) as Record<number, Placement>)[oid];
}

/**
 * Reads the rows themselves, since helpers such as `pg_get_viewdef` show the newest catalog and not the snapshot's.
 */
export async function readFingerprints(connection: Connection, all: CatalogObjects[]): Promise<Fingerprint[]> {
  const parameters: unknown[] = [];
  const anyOf = (values: string[], type: string): string => `any($${parameters.push([...new Set(values)])}::${type}[])`;
  const list = (
    key: Exclude<keyof CatalogObjects, "extensionTables" | "money" | "parsesDates" | "meaning">,
    type: string,
  ): string =>
    anyOf(
      all.flatMap((objects) => objects[key]?.map(String) ?? []),
      type,
    );
  const relations = list("relations", "oid");
  const extensionTables = all.flatMap((objects) => objects.extensionTables ?? []);
  const parts = [
    readableAmong(extensionTables, (names) => anyOf(names, "name")),
    `select 'name ' || relname, oid::text from pg_class
     where relname = ${list("relationNames", "name")} and relpersistence <> 't' and pg_table_is_visible(oid)`,
    `select 'session', concat(current_user, current_schemas(false), current_setting('datestyle'),
                              current_setting('server_version_num')::int / 10000)`,
  ];
  // Left out when they can find nothing, since planning them is most of this query's time.
  if (all.some((objects) => objects.types.length > 0)) {
    const types = list("types", "oid");
    parts.push(
      `select 'type ' || t.oid, t.xmin || ' ' || nspname
       from pg_type as t join pg_namespace as n on n.oid = typnamespace where t.oid = ${types}`,
      `select 'type ' || enumtypid, oid || ' ' || xmin from pg_enum where enumtypid = ${types}`,
    );
  }
  if (all.some(hasExpressions)) {
    parts.push(
      `select 'function ' || proname, p.oid || ' ' || p.xmin || ' ' || nspname
       from pg_proc as p join pg_namespace as n on n.oid = pronamespace
       where proname = ${list("functionNames", "name")} and p.oid >= ${FIRST_USER_OID}`,
      ...["pg_cast", "pg_operator", "pg_collation"].map(
        (catalog) => `select 'expressions', oid || ' ' || xmin from ${catalog} where oid >= ${FIRST_USER_OID}`,
      ),
      // Text search's own configurations and dictionaries, such as english, can be altered too.
      ...["pg_ts_config_map", "pg_ts_dict"].map(
        (catalog) => `select 'expressions', count(*) || ' ' || sum(xmin::text::int8) from ${catalog}`,
      ),
      "select 'expressions', current_setting(name) from unnest(array['lc_numeric', 'lc_time', 'default_text_search_config']) as name",
    );
  }
  if (all.some((objects) => objects.collations)) {
    parts.push(
      `select 'collation ' || oid, case when oid = ${DEFAULT_COLLATION} then (${defaultCollationVersion(connection)})
                                        else pg_collation_actual_version(oid) end
       from pg_collation where oid = ${list("collations", "oid")}`,
    );
  }
  if (all.some((objects) => objects.money)) {
    // Empty in the locales that write money as C does, the one in which an analysis without this key was made.
    parts.push("select 'money', it from current_setting('lc_monetary') as it where it !~ '^(C|POSIX|en_US)([.]|$)'");
  }
  if (all.some((objects) => objects.parsesDates)) parts.push(`select '${DAY_KEY}', current_date::text`);
  const rows = await connection.prepared<{ key: string; digest: string }>(
    `
    select key, ${digest(`string_agg(entry, ',' order by entry collate "C")`)} as digest
    from (${parts.join("\nunion all ")}) as entries (key, entry)
    group by key
    union all
    select aspect || ' ' || c.oid, value
    from pg_class as c
    join pg_namespace as n on n.oid = relnamespace
    cross join unnest(${arrayLiteral(Object.keys(ASPECTS))}, array[${Object.values(ASPECTS).join(", ")}]) as aspects (aspect, value)
    where c.oid = ${relations}`,
    parameters,
  );
  const digests = new Map(rows.map(({ key, digest }) => [key, digest]));
  for (const { key, digest } of await readExtensionTables(connection, extensionTables, (key) => digests.has(key)))
    digests.set(key, digest);
  return all.map((objects) => {
    // No two tables have the same keys, so V8 would make a hidden class for each key of a plain object.
    const fingerprint: Fingerprint = Object.create(null);
    for (const key of keysOf(objects)) fingerprint[key] = digests.get(key) ?? "";
    const placements = objects.relations.map((oid) => [oid, digests.get(`placement ${oid}`)]);
    return Object.assign(fingerprint, { placement: JSON.stringify(Object.fromEntries(placements)) });
  });
}

/** Postgres 14 tells only that of a named collation, and has one for each of the system's locales. */
function defaultCollationVersion({ version }: Connection): string {
  const database = "pg_database as d where datname = current_database()";
  if (version >= 15) return `select pg_database_collation_actual_version(d.oid) from ${database}`;
  return `select max(pg_collation_actual_version(c.oid)) from pg_collation as c, ${database}
          and collprovider = 'c' and collname = split_part(datcollate, '.', 1)`;
}

/** A cast of the user's type needs no function, until someone gives it one. */
function hasExpressions({ functionNames, types }: CatalogObjects): boolean {
  return functionNames.length > 0 || types.length > 0;
}

function keysOf(objects: CatalogObjects): string[] {
  const { relations, types, relationNames, functionNames } = objects;
  return [
    ...relations.flatMap((oid) => Object.keys(ASPECTS).map((aspect) => `${aspect} ${oid}`)),
    ...types.map((oid) => `type ${oid}`),
    ...functionNames.map((name) => `function ${name}`),
    ...relationNames.map((name) => `name ${name}`),
    ...(objects.extensionTables ?? []).map(rowsKey),
    ...(hasExpressions(objects) ? ["expressions"] : []),
    ...(objects.collations ?? []).map((oid) => `collation ${oid}`),
    ...(objects.money ? ["money"] : []),
    ...(objects.parsesDates ? [DAY_KEY] : []),
    "session",
  ];
}

/** The keys of `before` whose values differ in `after`. */
export function differences(before: Fingerprint, after: Fingerprint): string[] {
  return Object.keys(before).filter((key) => before[key] !== after[key]);
}
