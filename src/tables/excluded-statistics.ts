import { safeColumnName } from "../columnar/names.js";
import type { TableDefaults } from "../config/tables.js";
import type { TableDefinition } from "../delta/schema/definition.js";
import { Pg2DeltaError } from "../errors.js";
import { unknownName } from "../unknown-name.js";

/** A name that matches nothing stops the table: after a typo or a rename, the values would reach the log unnoticed. */
export function checkExcludedStatistics(definition: TableDefinition, defaults: TableDefaults): void {
  const { excludedStatistics = [], fields, partitionBy } = definition;
  const names = fields.map(({ name }) => name);
  // What `defaults` lists is meant for the tables that have such a column.
  const shared = [defaults.statistics?.exclude ?? []].flat().map(safeColumnName);
  for (const name of excludedStatistics) {
    if (partitionBy.includes(name)) {
      throw new Pg2DeltaError(
        "CONFIG_INVALID",
        `statistics.exclude has ${name}, but the log must hold a partition's value`,
        {
          remedy: "Partition by another column, or take this one out of statistics.exclude.",
        },
      );
    }
    if (!names.includes(name) && !shared.includes(name)) {
      throw unknownName("CONFIG_INVALID", "statistics.exclude: the table", "column", name, names);
    }
  }
}
