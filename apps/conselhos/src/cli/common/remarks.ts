import type { Logger } from "pg2delta";
import { formatCount, plural, printable } from "pg2delta/kit";
import type { Remark } from "../../sheet/records.js";
import { append } from "../../text.js";

/** As in "12 rows: 10 new, 2 rejected". */
export function countRows({ total, ...rows }: { total: number }): string {
  const counts = Object.entries<number>(rows).map(([heading, count]) => `${formatCount(count)} ${heading}`);
  return `${plural(total, "row")}: ${counts.join(", ")}`;
}

/** Warns in one line for the rows of a sheet that share a reason. */
export function warnOfRows(logger: Logger, remarks: Remark[], prefix = ""): void {
  const groups = new Map<string, Remark[]>();
  for (const remark of remarks) append(groups, JSON.stringify([remark.sheet, remark.reason]), remark);
  for (const group of groups.values()) {
    const [{ sheet, row, reason }] = group;
    const rows = row ? `, ${group.length > 1 ? "rows" : "row"} ${group.map((remark) => remark.row).join(", ")}` : "";
    logger.warn(printable(`${prefix}${sheet}${rows}: ${reason}`));
  }
}
