/** With hundreds of tables, a command prints totals and the exceptions. --verbose and --json have every table. */
import { listSome, plural } from "../../units.js";

/** Up to this many tables are all shown. */
export const FEW_TABLES = 20;

export interface Remark {
  table: string;
  /** The lines to say of it. */
  lines: string[];
}

/**
 * Says the same thing once for all the tables that it is true of. A remark usually names its own table, so that name is
 * left out of the comparison, and the first table's wording stands for the rest.
 */
export function groupRemarks(remarks: Remark[]): string[] {
  const groups = new Map<string, Remark[]>();
  for (const remark of remarks) {
    const shape = remark.lines[0]
      .replace(/(?:"[^"]*"|[\w$]+)\.(?:"[^"]*"|[\w$]+)/g, "")
      .split(/([\s/:,]+)/)
      .filter((word) => word !== remark.table)
      .join("");
    groups.set(shape, [...(groups.get(shape) ?? []), remark]);
  }
  const lines = [...groups.values()]
    .slice(0, FEW_TABLES)
    .flatMap(([{ table, lines }, ...others]) => [
      `${table}: ${lines[0]}`,
      ...lines.slice(1),
      ...(others.length > 0
        ? [`  Likewise ${plural(others.length, "other table")}: ${listSome(others.map((it) => it.table))}.`]
        : []),
    ]);
  return groups.size > FEW_TABLES ? [...lines, `And ${groups.size - FEW_TABLES} more, which --verbose shows.`] : lines;
}
