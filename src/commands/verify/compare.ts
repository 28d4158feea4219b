import { type Batch, combine, pick, rowsOf, rowsWhere } from "../../columnar/batch.js";
import { ABSENT, CellIndex } from "../../columnar/cell-index.js";
import { describeKey, textAt, valueAt } from "../../columnar/values.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { KeyGuard } from "../../delta/merge/key-guard.js";
import { differingColumns, storedRows } from "../../delta/merge/stored-rows.js";
import { ALTERED, MISSING, SAME, Target } from "../../delta/merge/target.js";
import type { TableFiles } from "../../delta/read/data-file.js";
import type { MergeLayout } from "../../delta/schema/definition.js";
import type { TextRow, Wanted } from "../../query/key-sql.js";
import type { QueryReader } from "../../query/reader.js";
import type { PreparedTable } from "../../tables/prepare.js";
import { leftovers, type Scope } from "../../write/scope.js";
import { passOverPastRows } from "./past-rows.js";
import { type Comparison, emptyComparison, note, type Tally } from "./report.js";

/** One table as it is being verified. */
export interface Verifying {
  table: PreparedTable;
  snapshot: Snapshot;
  layout: MergeLayout;
  reader: QueryReader;
  /** The part to compare, if not all of it. */
  scope: Scope | undefined;
  /** The tenants of a union that the next sync compares, so that any of their rows may be pending. */
  tenants: Set<string | null> | undefined;
  signal: AbortSignal | undefined;
}

/**
 * The keys whose rows the next sync may change, with a few of them as `sample`; `all` when it is not known which. With
 * no key, how many rows of each checksum it will append.
 */
export type PendingKeys = { keys: Batch; sample: Wanted } | Map<bigint, number> | "all" | undefined;

/** So many keys of a table, and of its pending changes, are fetched again as a sync would fetch them. */
export const SAMPLE_KEYS = 8;

/** A row with no key is named by this many of its columns. */
const NAMING_COLUMNS = 4;

/** Compares every value, through checksums made afresh on both sides. It holds one round of rows at a time. */
export async function compare(
  { table, snapshot, layout, reader, scope, tenants, signal }: Verifying,
  pending: PendingKeys,
): Promise<Comparison & { samples: Wanted[] }> {
  const { key, columns, floatSums = [] } = table.analysis;
  const naming = key.length > 0 ? key : [...columns.keys()].slice(0, NAMING_COLUMNS);
  const fields = pick(layout.fields, naming);
  const target = new Target({ storage: table.lake.storage, snapshot, layout, tolerant: true }, snapshot.files, true);
  await passOverPastRows(target, layout);
  const known = pending === "all" || pending instanceof Map ? undefined : pending;
  const index = known && new CellIndex(combine(known.keys));
  const read = [...naming, ...(known?.sample.columns ?? [])];
  const sample: TextRow[] = [];
  const result = emptyComparison();

  /** Counts rows of the columns `read` as wrong, unless a pending change explains them, and says whether it did. */
  const recorder = (batch: Batch): ((wrong: Tally, row: number, explicable?: boolean) => boolean) => {
    const names = batch.slice(0, naming.length);
    const cells = combine(known ? batch.slice(naming.length) : names);
    return (wrong, row, explicable = true) => {
      const isOpen = pending === "all" || tenants?.has(textAt(fields[0].type, names[0], row));
      const explained = explicable && (isOpen || (index?.find(cells, row) ?? ABSENT) !== ABSENT);
      note(explained ? result.pending : wrong, () => describeKey(fields, names, row));
      return !explained;
    };
  };

  const differing = new Set<number>();
  const guard = new KeyGuard(pick(layout.fields, key));
  for await (const round of target.rounds(reader.rows(scope?.read ?? scope?.condition))) {
    signal?.throwIfAborted();
    guard.check(pick(round, key));
    const step = Math.ceil(rowsOf(round) / SAMPLE_KEYS);
    for (let row = 0; row < rowsOf(round) && sample.length < SAMPLE_KEYS; row += step)
      sample.push(key.map((index) => textAt(columns[index].type, round[index], row)));
    const matches = await target.match(round);
    const { states } = matches;
    const record = recorder(pick(round, read));
    for (const row of rowsWhere(rowsOf(round), (it) => states[it] === MISSING))
      record(pending instanceof Map && count(pending, round, row, -1) >= 0 ? result.pending : result.missing, row);
    const unequal = rowsWhere(rowsOf(round), (it) => states[it] !== MISSING && states[it] !== SAME);
    if (unequal.length === 0) continue;
    const stored = await storedRows(target, layout, matches, unequal);
    for (const [place, row] of unequal.entries()) {
      const found = differingColumns(layout, floatSums, [round, row], [stored, place]);
      const isAltered = states[row] === ALTERED;
      if ((found.length > 0 || isAltered) && record(result.differing, row, !isAltered))
        for (const index of found) differing.add(index);
    }
  }
  for await (const { rows, columns: names } of scope ? leftovers(target, scope, read) : target.unmatched(read)) {
    const record = recorder(names);
    for (const row of rows) record(result.extra, row);
  }
  result.columns = layout.fields.filter((_, index) => differing.has(index)).map(({ name }) => name);
  result.rows = reader.fetched;
  result.damaged = [
    ...new Set(target.files.filter((file) => file.damaged).map((file) => file.damagedVector ?? file.add.path)),
  ];
  return { ...result, samples: [{ columns: key, values: sample }, ...(known ? [known.sample] : [])] };
}

/** The checksums of rows that have yet to be appended. */
export async function pendingInserts(
  files: TableFiles & { layout: MergeLayout },
  rows: AsyncIterable<Batch>,
): Promise<PendingKeys> {
  const counts = new Map<bigint, number>();
  for await (const round of new Target(files, [], true).rounds(rows))
    for (let row = 0; row < rowsOf(round); row++) count(counts, round, row, 1);
  return counts;
}

/** Changes the count of a row's checksum, and returns it. */
function count(counts: Map<bigint, number>, round: Batch, row: number, by: number): number {
  const checksum = valueAt({ kind: "long" }, round[round.length - 1], row) as bigint;
  const total = (counts.get(checksum) ?? 0) + by;
  if (by > 0 || total >= 0) counts.set(checksum, total);
  return total;
}
