import type { Connection } from "../connection.js";
import { arrayLiteral } from "../sql.js";
import { FIRST_USER_OID } from "./query-tree.js";

/** The catalog entries behind a query. Names count too: a new table or overload can change what a name means. */
export interface CatalogObjects {
  relations: number[];
  types: number[];
  relationNames: string[];
  functionNames: string[];
}

/** A short digest of each entry's catalog rows, under a key such as `relation 16384`. */
export type Fingerprint = Record<string, string>;

/**
 * Reads the rows themselves, since helpers such as `pg_get_viewdef` show the newest catalog and not the snapshot's.
 * Any DDL gives a row a new `xmin`, even DDL that is later undone; VACUUM and ANALYZE write in place and do not.
 */
export async function readFingerprints(connection: Connection, all: CatalogObjects[]): Promise<Fingerprint[]> {
  const list = (key: keyof CatalogObjects, type: string): string =>
    `any(${arrayLiteral([...new Set(all.flatMap((objects) => objects[key].map(String)))], type)})`;
  const relations = list("relations", "oid");
  const parts = [
    `select 'relation ' || c.oid, c.xmin || ' ' || n.xmin
     from pg_class as c join pg_namespace as n on n.oid = relnamespace where c.oid = ${relations}`,
    `select 'storage ' || oid, relfilenode::text from pg_class where oid = ${relations}`,
    `select 'relation ' || attrelid, attnum || ' ' || xmin from pg_attribute where attrelid = ${relations} and attnum > 0`,
    `select 'relation ' || adrelid, oid || ' ' || xmin from pg_attrdef where adrelid = ${relations}`,
    `select 'relation ' || ev_class, oid || ' ' || xmin from pg_rewrite where ev_class = ${relations}`,
    `select 'relation ' || inhparent, inhrelid || ' ' || xmin from pg_inherits where inhparent = ${relations}`,
    // While an identity is away, an UPDATE of the key logs no old key. A primary key is known by its constraint, which
    // outlives REINDEX CONCURRENTLY.
    `select 'relation ' || indrelid, concat_ws(' ', indkey, indimmediate, case when indisreplident then xmin end,
                (select oid from pg_constraint where conrelid = indrelid and contype = 'p'))
     from pg_index where indrelid = ${relations} and (indisprimary or indisreplident)`,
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
  const rows = await connection.query<{ key: string; digest: string }>(`
    select key, to_hex(hashtextextended(string_agg(entry, ',' order by entry collate "C"), 0)) as digest
    from (${parts.join("\nunion all ")}) as entries (key, entry)
    group by key`);
  const digests = new Map(rows.map(({ key, digest }) => [key, digest]));
  return all.map((objects) => Object.fromEntries(keysOf(objects).map((key) => [key, digests.get(key) ?? ""])));
}

/** A cast of the user's type needs no function, until someone gives it one. */
function hasExpressions({ functionNames, types }: CatalogObjects): boolean {
  return functionNames.length > 0 || types.length > 0;
}

function keysOf(objects: CatalogObjects): string[] {
  const { relations, types, relationNames, functionNames } = objects;
  return [
    ...relations.flatMap((oid) => [`storage ${oid}`, `relation ${oid}`]),
    ...types.map((oid) => `type ${oid}`),
    ...functionNames.map((name) => `function ${name}`),
    ...relationNames.map((name) => `name ${name}`),
    ...(hasExpressions(objects) ? ["expressions"] : []),
    "session",
  ];
}

/** The first key at which two fingerprints differ. */
export function firstDifference(before: Fingerprint, after: Fingerprint): string | undefined {
  return [...Object.keys(before), ...Object.keys(after)].find((key) => before[key] !== after[key]);
}
