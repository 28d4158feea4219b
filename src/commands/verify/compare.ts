import { type Batch, combine, pick, rowsOf } from "../../columnar/batch.js";
import { ABSENT, CellIndex } from "../../columnar/cell-index.js";
import { describeKey } from "../../columnar/values.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { KeyGuard } from "../../delta/merge/key-guard.js";
import { ALTERED, MISSING, SAME, Target } from "../../delta/merge/target.js";
import { layoutIn } from "../../delta/schema/conversion.js";
import type { PreparedTable } from "../../pipeline/prepare.js";
import type { QueryReader } from "../../query/reader.js";
import { leftovers, type Scope } from "../../sync/scope.js";
import { passOverPastRows } from "./past-rows.js";
import { type Comparison, emptyComparison, note, type Tally } from "./report.js";

/** One table as it is being verified. */
export interface Verifying {
  table: PreparedTable;
  snapshot: Snapshot;
  reader: QueryReader;
  /** The part to compare, if not all of it. */
  scope: Scope | undefined;
  signal: AbortSignal | undefined;
}

/** The keys whose rows the next sync may change; `all` when it is not known which. */
export type PendingKeys = Batch | "all" | undefined;

/** A row with no key is named by this many of its columns. */
const NAMING_COLUMNS = 4;

/** Compares every value, through checksums made afresh on both sides. It holds one round of rows at a time. */
export async function compare(
  { table, snapshot, reader, scope, signal }: Verifying,
  pending: PendingKeys,
): Promise<Comparison> {
  const layout = layoutIn(snapshot, table.definition);
  const { key, columns } = table.analysis;
  const naming = key.length > 0 ? key : [...columns.keys()].slice(0, NAMING_COLUMNS);
  const fields = pick(layout.fields, naming);
  const target = new Target({ storage: table.lake.storage, snapshot, layout, tolerant: true }, snapshot.files, true);
  await passOverPastRows(target, layout);
  const index = Array.isArray(pending) ? new CellIndex(combine(pending)) : undefined;
  const result = emptyComparison();

  /** Counts rows of `names` as wrong, unless a pending change explains them. */
  const recorder = (names: Batch): ((wrong: Tally, row: number, explicable?: boolean) => void) => {
    const cells = combine(names);
    return (wrong, row, explicable = true) => {
      const explained = explicable && (pending === "all" || (index?.find(cells, row) ?? ABSENT) !== ABSENT);
      note(explained ? result.pending : wrong, () => describeKey(fields, names, row));
    };
  };

  const guard = new KeyGuard(pick(layout.fields, key));
  for await (const round of target.rounds(reader.rows(scope?.condition))) {
    signal?.throwIfAborted();
    guard.check(pick(round, key));
    const { states } = await target.match(round);
    const record = recorder(pick(round, naming));
    for (let row = 0; row < rowsOf(round); row++) {
      if (states[row] !== SAME)
        record(states[row] === MISSING ? result.missing : result.differing, row, states[row] !== ALTERED);
    }
  }
  for await (const { rows, columns: names } of scope ? leftovers(target, scope, naming) : target.unmatched(naming)) {
    const record = recorder(names);
    for (const row of rows) record(result.extra, row);
  }
  result.rows = reader.fetched;
  result.damaged = target.files.filter((file) => file.damaged).map((file) => file.add.path);
  return result;
}
