/** Settings that a sync passes over, so that a mistake in them would show only in `status` or `verify`. */

import { safeColumnName } from "../../columnar/names.js";
import { layoutFor } from "../../delta/schema/definition.js";
import { indexesOf } from "../../delta/schema/layout.js";
import type { PreparedTable } from "../../tables/prepare.js";

export function* laterFaults({ config, definition }: PreparedTable): Generator<string> {
  const layout = layoutFor(definition);
  const { fields } = layout;

  const column = config.freshness?.column;
  const judged = fields.find(({ name }) => name.toLowerCase() === safeColumnName(column ?? "").toLowerCase());
  if (column && !/^(date|timestamp)/.test(judged?.type.kind ?? "")) {
    yield `status will alert, since freshness.column ${column} is not one of its date or timestamp columns`;
  }
  const checked = config.checks.flatMap(({ unique, not_null, accepted_values = {}, relationships, sums }) =>
    [unique, not_null, Object.keys(accepted_values), relationships?.column, sums].flatMap((names) => names ?? []),
  );
  for (const name of new Set(checked)) {
    if (indexesOf(layout, [safeColumnName(name)])[0] < 0)
      yield `verify will fail, since a check names ${name}, which is not one of its columns`;
  }
}
