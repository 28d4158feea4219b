/** Settings that a sync passes over, so that a mistake in them would show only in `status` or `verify`. */

import { safeColumnName } from "../../columnar/names.js";
import type { Field } from "../../columnar/types.js";
import { layoutFor } from "../../delta/schema/definition.js";
import { indexesOf } from "../../delta/schema/layout.js";
import type { PreparedTable } from "../../pipeline/prepare.js";

export function* laterFaults({ config, definition }: PreparedTable): Generator<string> {
  const layout = layoutFor(definition);
  const { fields } = layout;
  const find = (name: string): Field | undefined => fields[indexesOf(layout, [safeColumnName(name)])[0]];

  const column = config.freshness?.column;
  if (column && !/^(date|timestamp)/.test(find(column)?.type.kind ?? "")) {
    yield `status will alert, since freshness.column ${column} is not one of its date or timestamp columns`;
  }
  const checked = config.checks.flatMap(({ unique, not_null, accepted_values = {}, relationships, sums }) =>
    [unique, not_null, Object.keys(accepted_values), relationships?.column, sums].flatMap((names) => names ?? []),
  );
  for (const name of new Set(checked)) {
    if (!find(name)) yield `verify will fail, since a check names ${name}, which is not one of its columns`;
  }
}
