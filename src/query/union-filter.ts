/** What the `where` of a union depends on. Tenants whose columns are alike parse it alike, so one stands for them all. */

import type { TableConfig } from "../config/tables.js";
import { asPg2DeltaError, Pg2DeltaError } from "../errors.js";
import { type Dependencies, readDependencies } from "../postgres/catalog/dependencies.js";
import { FIRST_USER_OID } from "../postgres/catalog/oids.js";
import { type QueryTree, readQueryTree } from "../postgres/catalog/query-tree.js";
import type { TableParts } from "../postgres/catalog/tenants.js";
import type { Connection } from "../postgres/connection.js";
import { type QualifiedName, readable } from "../postgres/sql.js";
import { tenantRows } from "./union-sql.js";

export async function analyseFilter(
  connection: Connection,
  { where }: TableConfig,
  tenants: (TableParts & { table: QualifiedName })[],
): Promise<{ tree: QueryTree; dependencies: Dependencies }> {
  const shapeOf = ({ columns }: TableParts): string =>
    JSON.stringify(columns.map(({ name, dataTypeID }) => [name, Math.min(dataTypeID, FIRST_USER_OID)]).sort());
  const samples = [...new Map(where ? tenants.map((tenant) => [shapeOf(tenant), tenant.table]) : []).values()];
  const selects = samples.map((table) => `select null::text ${tenantRows(table, where)}`);
  for (const [place, select] of selects.entries()) {
    await connection.describe(`${select} limit 0`).catch((cause) => {
      const { code, message } = asPg2DeltaError(cause);
      if (code !== "QUERY_INVALID") throw cause;
      throw new Pg2DeltaError(code, `its where is not valid for ${readable(samples[place])}: ${message}`, {
        remedy:
          "Write a condition on columns that every tenant has. To leave out a tenant, use the schemas' `exclude`.",
        cause,
      });
    });
  }
  // With no filter, this stands for any query that only copies columns.
  const tree = await readQueryTree(connection, selects.join(" union all ") || "select null::text");
  const dependencies = await readDependencies(connection, tree, []);
  const { indirect, functions } = dependencies;
  if (tree.relations.length > samples.length || indirect.length > 0 || functions.opaque.length > 0) {
    throw new Pg2DeltaError("CONFIG_INVALID", "its where reads a table, or calls a function that may", {
      remedy: "In a union, write the condition on the row's own columns.",
    });
  }
  return { tree, dependencies };
}
