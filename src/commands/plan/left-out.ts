import { listRelations, userSchemas } from "../../postgres/catalog/tables.js";
import { readable } from "../../postgres/sql.js";
import type { Context } from "../../tables/context.js";
import type { PreparedTable } from "../../tables/prepare.js";

/** The tables that no lake table reads, such as those made since `init` wrote its list. */
export async function leftOut({ connection, config }: Context, tables: PreparedTable[]): Promise<string[]> {
  const read = new Set(tables.flatMap(({ analysis }) => analysis.relations.map(({ oid }) => oid)));
  // An entry that fails has no analysis, but it is not left out.
  const listed = new Set(
    config.tables.flatMap(({ table, union, tenants = [] }) =>
      union ? tenants.map(({ schema }) => readable({ schema, name: union.table })) : table,
    ),
  );
  const all = await listRelations(connection, await userSchemas(connection));
  return all
    .filter(
      (table) =>
        table.standalone && !read.has(table.oid) && !listed.has(readable(table)) && !listed.has(readable(table.name)),
    )
    .map((table) => readable(table));
}
