/** What `verify` does for a table that keeps deleted rows or history. */
import { type Batch, BatchBuilder, combine, rowsOf, rowsWhere } from "../../columnar/batch.js";
import { CellIndex, hashCell } from "../../columnar/cell-index.js";
import type { Column } from "../../columnar/column.js";
import { describeKey } from "../../columnar/values.js";
import { liveRows } from "../../delta/log/row-count.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import type { Target } from "../../delta/merge/target.js";
import { holdings, KEEP_COLUMNS, keepOf } from "../../delta/schema/keep.js";
import { allIndexes, indexesOf, type Layout, layoutOf } from "../../delta/schema/layout.js";
import type { Storage } from "../../storage/storage.js";
import { LakeColumns } from "./lake-columns.js";
import { type CheckResult, note, resultOf, tally } from "./report.js";

/** Keys and times are held for this many rows at once; more take several passes, each over a share of the keys. */
const PASS_ROWS = 500_000;

/** Takes the past rows out of the comparison with the source. It reads every column, so that damage shows. */
export async function passOverPastRows({ files }: Target, layout: Layout): Promise<void> {
  if (!layout.closedAt) return;
  const [closedAt] = indexesOf(layout, [layout.closedAt]);
  for (const file of files.filter(({ add }) => holdings(add, layout.closedAt) !== "current")) {
    for await (const { start, rows, columns } of file.scan(allIndexes(layout))) {
      const isPast = (row: number): boolean => !columns[closedAt].isNull(row) && !file.deleted.has(start + row);
      for (const row of rowsWhere(rows, isPast)) file.matched.add(start + row);
    }
  }
}

/** Under `keep: history` no two versions of a key may overlap. Under `keep: deleted` a key has one row. */
export async function* checkPastRows(
  storage: Storage,
  snapshot: Snapshot,
  passRows = PASS_ROWS,
): AsyncGenerator<CheckResult> {
  const keep = keepOf(snapshot.metadata);
  const { key } = layoutOf(snapshot);
  if (keep === "current" || key.length === 0) return;
  const times = keep === "history" ? KEEP_COLUMNS.history : [];
  const table = new LakeColumns(storage, snapshot, [...key, ...times], "all");
  const overlaps = tally();
  const passes = Math.ceil(liveRows(snapshot) / passRows) || 1;
  for (let pass = 0; pass < passes; pass++) {
    const held = new BatchBuilder(table.fields.length);
    for await (const batch of table.batches()) {
      const cells = combine(batch.slice(0, key.length));
      const inPass = (row: number): boolean => (hashCell(cells, row) >>> 16) % passes === pass;
      held.appendRows(batch, rowsWhere(rowsOf(batch), inPass));
    }
    const batch = held.batch();
    for (const versions of new CellIndex(combine(batch.slice(0, key.length))).groups()) {
      if (!overlap(batch.slice(key.length), versions)) continue;
      note(overlaps, () => describeKey(table.fields.slice(0, key.length), batch, versions[0]));
    }
  }
  yield resultOf(keep === "history" ? "no_overlapping_versions" : "one_row_per_key", overlaps);
}

/** A missing time leaves that end open. A version that ends before it starts counts too. */
function overlap([from, to]: Batch, rows: Uint32Array): boolean {
  const time = (column: Column | undefined, row: number, open: number): number =>
    !column || column.isNull(row) ? open : Number(column.cell(row).readBigInt64LE());
  const spans = Array.from(rows, (row) => [time(from, row, -Infinity), time(to, row, Infinity)]);
  spans.sort(([a], [b]) => a - b || 0);
  return spans.some(([start, end], place) => end < start || (place > 0 && start < spans[place - 1][1]));
}
