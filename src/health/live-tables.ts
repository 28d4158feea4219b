/** What a watch knows of each table first-hand, and sooner than its next health check. */
import type { WatchedRun } from "../pipeline/watch.js";
import { SECOND } from "../units.js";
import type { Metric } from "./export/prometheus.js";
import type { StatusReport, TableStatus } from "./report.js";

const CHANGES = ["inserted", "updated", "deleted"] as const;

export class LiveTables {
  readonly #changed = new Map<string, Record<(typeof CHANGES)[number], number>>();
  /** The tables that the last turn brought in step, and that take part in the next. */
  #following = new Set<string>();
  /** When they last had every change, in epoch milliseconds. */
  #inStepAt = 0;

  record({ report, paced, durationMs }: WatchedRun): void {
    this.#inStepAt = Date.now() - durationMs;
    this.#following = new Set();
    for (const table of report?.tables ?? []) {
      const totals = this.#changed.get(table.name) ?? { inserted: 0, updated: 0, deleted: 0 };
      for (const change of CHANGES) totals[change] += table[change];
      this.#changed.set(table.name, totals);
      if (!table.error && !table.unfollowed) this.#following.add(table.name);
    }
    for (const { name } of paced) this.#following.delete(name);
  }

  /** Nothing has changed since the last turn. */
  noteQuiet(): void {
    this.#inStepAt = Date.now();
  }

  /** The tables of a check, with their delay as it is now. */
  tablesOf({ tables, checked_at }: StatusReport): TableStatus[] {
    const secondsSince = (time: number): number => Math.max(0, Date.now() - time) / SECOND;
    return tables.map((table) => {
      // The report of a table with `sync_every` may be a job's, from an older snapshot.
      const isLive = this.#following.has(table.name) && table.sync_every_seconds === null;
      const checked = table.delay_seconds === null ? null : table.delay_seconds + secondsSince(Date.parse(checked_at));
      return { ...table, delay_seconds: isLive ? secondsSince(this.#inStepAt) : checked };
    });
  }

  metric(): Metric {
    return {
      name: "table_changed_rows_total",
      help: "Rows changed in it since the watch began.",
      samples: [...this.#changed].flatMap(([table, totals]) =>
        CHANGES.map((change): Metric["samples"][number] => [{ table, change }, totals[change]]),
      ),
    };
  }
}
