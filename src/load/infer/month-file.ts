// load/infer works out, from all of a file's values, its column names, their types, and how numbers and dates read.
import { type FileConfig, periodOf } from "../../config/files.js";
import { badInput } from "../../io/bad-input.js";
import type { Month } from "../../io/months.js";
import type { Logger, Progress, Runtime } from "../../runtime.js";
import type { Download } from "../fetch/published-file.js";
import { openSheet } from "../formats/open.js";
import { quoted, type Sheet, type SheetRows } from "../formats/sheet.js";
import { columnNames } from "./names.js";
import { ColumnProfile } from "./profile.js";

/** One column of a file. */
export interface FileColumn {
  name: string;
  /** Its position in a row. */
  index: number;
  profile: ColumnProfile;
  /** Its Postgres type, where the format has types. */
  type?: string;
}

export type Convention = "decimal" | "date_order";

/** What an earlier month's file proves of a convention. */
export interface Precedent {
  month: Month;
  choice: string;
}

/** Where a month's rows come from. */
type Provenance = Pick<MonthFile, "month" | "label" | "download">;

/** Enough to guess the types, and the whole of a small file. */
const SAMPLE_ROWS = 5000;

/** A downloaded file, and what is known so far of its values. */
export class MonthFile {
  readonly month: Month;
  readonly label: string;
  readonly download: Download;
  readonly sheet: Sheet;
  /** Until `complete`, `rows` and `fields` describe only the rows read so far. */
  complete = false;
  rows = 0;
  /** For each convention that earlier months were asked about, their answer if they had one. */
  readonly precedents: Map<Convention, Precedent | undefined> = new Map();
  readonly #fields: FileColumn[];
  readonly #series: FileConfig;
  readonly #runtime: Runtime;
  #batchesProfiled = 0;

  private constructor({ month, label, download }: Provenance, sheet: Sheet, series: FileConfig, runtime: Runtime) {
    this.month = month;
    this.label = label;
    this.download = download;
    this.sheet = sheet;
    this.#series = series;
    this.#runtime = runtime;
    this.#fields = columnNames(sheet.headers, series.rename, runtime.logger).map((name, index) => ({
      name,
      index,
      profile: new ColumnProfile(periodOf(series) === "month" ? month : undefined),
      type: sheet.types?.[index],
    }));
  }

  /** Reads the header and the first rows. */
  static async open(origin: Provenance, series: FileConfig, runtime: Runtime): Promise<MonthFile> {
    const logger = runtime.logger && naming(origin.label, runtime.logger);
    const sheet = await openSheet(origin.download, origin.month, series, { ...runtime, logger });
    const file = new MonthFile(origin, sheet, series, { ...runtime, logger });
    for await (const _ of file.batches()) if (file.rows >= SAMPLE_ROWS) break;
    return file;
  }

  /** The columns to load: those with a name or a value. */
  get fields(): FileColumn[] {
    const { headers, unit } = this.sheet;
    return this.#fields.filter(({ index, profile }) => {
      if (headers[index] !== null) return true;
      const first = profile.first(() => true);
      // Exports leave row numbers unnamed. Elsewhere a gap means that the wrong line was taken for the header.
      if (!first || index === 0 || this.#series.header_line) return first !== undefined;
      throw badInput(
        `${unit} ${first.line}, field ${index + 1}: ${quoted(first.value)} is in a column with no name`,
        `Give the header's line as header_line. A column that has no name there is loaded as column_${index + 1}.`,
      );
    });
  }

  /** All rows from the start. Each batch is in the profiles by the time that it is handed out. */
  async *batches(): AsyncGenerator<SheetRows> {
    const { signal, onProgress } = this.#runtime;
    const progress: Progress = { task: this.label, unit: "rows", done: 0 };
    let count = 0;
    try {
      for await (const batch of this.sheet.batches()) {
        signal?.throwIfAborted();
        if (++count > this.#batchesProfiled) {
          for (const { profile, index } of this.#fields) profile.add(batch, index);
          this.rows += batch.rows.length;
          this.#batchesProfiled = count;
        }
        yield batch;
        progress.done += batch.rows.length;
        onProgress?.({ ...progress });
      }
      this.complete = true;
    } finally {
      onProgress?.({ ...progress, finished: true });
    }
  }

  async readToEnd(): Promise<void> {
    if (!this.complete) for await (const _ of this.batches());
  }
}

function naming(label: string, logger: Logger): Logger {
  return {
    debug: (message) => logger.debug(`${label}: ${message}`),
    info: (message) => logger.info(`${label}: ${message}`),
    warn: (message) => logger.warn(`${label}: ${message}`),
  };
}
