import { type Period, periodOf } from "../config/files.js";
import type { Config } from "../config/schema.js";
import type { Month } from "../io/months.js";
import { withConnection } from "../postgres/connection.js";
import type { Runtime } from "../runtime.js";
import { monthsPast } from "./fetch/schedule.js";
import { type LoadOptions, selectSeries } from "./run.js";
import { resolveTable } from "./table/catalog.js";
import { Control, type LoadedFile } from "./table/control.js";

export interface MonthStatus {
  month: Month;
  file: string;
  etag: string | null;
  bytes: number;
  rows: number;
  loaded_at: Date;
  changed_at: Date;
  checked_at: Date;
  revisions: number;
  /** How many months after the file's last month the latest revision came: 0 is no later than that month. */
  revised_after_months: number | null;
}

export interface SeriesStatus {
  name: string;
  table: string;
  period: Period;
  last_success: Date | null;
  window_months: number;
  /** The shortest window that covers every revision seen; null when there was none. */
  needed_window_months: number | null;
  months: MonthStatus[];
}

export interface LoadStatus {
  sources: SeriesStatus[];
}

/** Says when each month last changed, and how far back revisions have reached. Reads only the control tables. */
export async function loadStatus(
  config: Config,
  options: Pick<LoadOptions, "sources"> & Runtime = {},
): Promise<LoadStatus> {
  const selected = selectSeries(config, options.sources);
  return withConnection(config.source, { signal: options.signal }, async (connection) => {
    const sources: SeriesStatus[] = [];
    for (const series of selected) {
      const { sql: table } = await resolveTable(connection, series);
      const control = new Control(connection, series, table);
      const started = await control.exists();
      const period = periodOf(series);
      const months = started ? (await control.files()).map((file) => monthStatus(file, period)) : [];
      const delays = months.flatMap((month) => month.revised_after_months ?? []);
      sources.push({
        name: series.name,
        table,
        period,
        last_success: started ? await control.lastSuccess() : null,
        window_months: series.window,
        needed_window_months: delays.length > 0 ? Math.max(...delays) + 1 : null,
        months,
      });
    }
    return { sources };
  });
}

function monthStatus(
  { month, file, etag, bytes, rows, revisions, revisedAt, ...times }: LoadedFile,
  period: Period,
): MonthStatus {
  return {
    month,
    file,
    etag,
    bytes,
    rows,
    loaded_at: times.loadedAt,
    changed_at: times.changedAt,
    checked_at: times.checkedAt,
    revisions,
    revised_after_months: revisedAt && Math.max(0, monthsPast(period, month, revisedAt)),
  };
}
