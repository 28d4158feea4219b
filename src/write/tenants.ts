/** The step that compares some tenants of a union. No row moves between tenants, so the others need not be read. */

import type { ChangedTable } from "../capture/changed-table.js";
import { arrayLiteral } from "../postgres/sql.js";
import { reference } from "../query/columns.js";
import type { Rule } from "../query/follow.js";
import type { QueryReader } from "../query/reader.js";
import { tenantRule } from "../query/union.js";
import type { Decision } from "./decide.js";
import { exactScope, rankOfText, type Scope } from "./scope.js";

/** For the tenants that the decision names, and those whose changed keys the slot did not give. */
export async function tenantStep(
  table: ChangedTable,
  decision: Decision,
  reader: QueryReader,
): Promise<{ kind: "scope"; condition: string; tenants: string[]; scope?: Scope }> {
  const { analysis, changes, config } = table;
  const named = new Set(decision.tenants);
  for await (const rows of changes
    .byRule()
    .get(tenantRule(analysis) as Rule)
    ?.batches() ?? [])
    for (const [schema] of rows) named.add(schema as string);

  const [tenants, [column]] = [[...named], analysis.columns];
  const condition = `${reference(column)} = any(${arrayLiteral(tenants)})`;
  // The rows before a window may exist nowhere else.
  if (config.mode === "window") return { kind: "scope", condition, tenants };
  const ranks = new Set(tenants.map((schema) => rankOfText(column, schema)));
  const scope = exactScope(reader, condition, [0], (rangeOf) => {
    const range = rangeOf(0);
    if (!range) return true;
    return range.min === range.max
      ? ranks.has(range.min)
      : [...ranks].some((it) => !(it < range.min || it > range.max));
  });
  return { kind: "scope", condition, tenants, scope };
}
