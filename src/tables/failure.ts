/** One table's failure is a value, which takes its place in each later step so that the other tables go on. */

import { forEachLimited } from "../concurrency.js";
import type { TableConfig } from "../config/tables.js";
import { asPg2DeltaError, type Pg2DeltaError } from "../errors.js";
import type { Context } from "./context.js";

export class TableFailure {
  readonly config: TableConfig;
  readonly error: Pg2DeltaError;

  constructor(config: TableConfig, error: Pg2DeltaError) {
    this.config = config;
    this.error = error;
  }
}

export type OrFailure<Table> = Table | TableFailure;

export function succeeded<Table>(tables: OrFailure<Table>[]): Table[] {
  return tables.filter((table): table is Table => !(table instanceof TableFailure));
}

export function failed<Table>(tables: OrFailure<Table>[]): TableFailure[] {
  return tables.filter((table) => table instanceof TableFailure);
}

/** Takes each table that has not failed through `step`, at most `limit` at once. The order is kept. */
export async function mapTables<From extends { config: TableConfig }, To>(
  context: Context,
  tables: OrFailure<From>[],
  step: (table: From) => To | Promise<To>,
  limit = 1,
): Promise<OrFailure<To>[]> {
  const { connection, runtime } = context;
  const results: OrFailure<To>[] = [];
  await forEachLimited(tables.entries(), limit, async ([index, table]) => {
    try {
      results[index] = table instanceof TableFailure ? table : await step(table);
    } catch (error) {
      // Only an interruption, or the loss of the main connection, ends the whole turn.
      runtime.signal?.throwIfAborted();
      if (connection.failure) throw connection.failure;
      const { explainFailure } = await import("./explain.js");
      const plain = asPg2DeltaError(error);
      const explained = await explainFailure(context, table.config, plain).catch(() => plain);
      results[index] = new TableFailure(table.config, explained.within(`table ${table.config.name}`));
    }
  });
  return results;
}
