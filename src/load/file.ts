import { open } from "node:fs/promises";
import type { FileConfig } from "../config/files.js";
import type { Logger, Runtime } from "../runtime.js";
import { openCsv } from "./csv/sheet.js";
import type { Download } from "./download.js";
import type { Month } from "./months.js";
import { columnNames } from "./names.js";
import { type ColumnProfile, profileRows } from "./profile.js";
import { type Batch, badInput, quoted, type Sheet } from "./sheet.js";

/** One column of a file. */
export interface Field {
  name: string;
  /** Its position in a row. */
  index: number;
  profile: ColumnProfile;
  /** Its Postgres type, where the format has types. */
  type?: string;
}

/** A downloaded file that has been read through once. */
export interface MonthFile {
  month: Month;
  label: string;
  download: Download;
  sheet: Sheet;
  fields: Field[];
  rows: number;
  /** Names the file in each message. */
  logger?: Logger;
}

const NOT_A_TABLE: [RegExp, string][] = [
  [/^(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)/i, "a web page or XML"],
  [/^(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"/, "JSON"],
  [/^PK\p{Cc}{2}/u, "a ZIP archive or an Excel workbook"],
  [/^\xd0\xcf/, "an Excel workbook"],
  [/^\p{Cc}\x8b/u, "compressed with gzip"],
  [/^%PDF/, "a PDF"],
];

export async function readMonthFile(
  source: FileConfig,
  { month, label, download }: Pick<MonthFile, "month" | "label" | "download">,
  runtime: Runtime,
): Promise<MonthFile> {
  const logger = runtime.logger && naming(label, runtime.logger);
  const sheet = await openSheet(download, source, logger);
  const batches = watched(sheet.batches(), `reading ${label}`, undefined, runtime);
  const { rows, profiles } = await profileRows(batches, sheet.headers.length, month);
  const fields = columnNames(sheet.headers, source.rename, logger)
    .map((name, index): Field => ({ name, index, profile: profiles[index], type: sheet.types?.[index] }))
    .filter(({ index, profile }) => {
      if (sheet.headers[index] !== null) return true;
      const first = profile.first(() => true);
      // Exports leave row numbers unnamed. Elsewhere a gap means that the wrong line was taken for the header.
      if (!first || index === 0 || source.header_line) return first !== undefined;
      throw badInput(
        `${sheet.unit} ${first.line}, field ${index + 1}: ${quoted(first.value)} is in a column with no name`,
        `Give the header's line as header_line. A column that has no name there is loaded as column_${index + 1}.`,
      );
    });
  return { month, label, download, sheet, fields, rows, logger };
}

/** By content, since names and content types mislead. */
async function openSheet({ path, bytes }: Download, source: FileConfig, logger?: Logger): Promise<Sheet> {
  const file = await open(path);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(512), 0, 512, 0).finally(() => file.close());
  const start = buffer.subarray(0, bytesRead);
  if (start.toString("latin1", 0, 4) === "PAR1") {
    const { openParquet } = await import("./parquet.js");
    return openParquet(path, bytes, source.null_values);
  }
  const other = NOT_A_TABLE.find(([signature]) => signature.test(start.toString("latin1")));
  if (other) throw badInput(`the file is ${other[1]}`, "Point url at a CSV or Parquet file.");
  return openCsv(path, start, source, logger);
}

/** Reports progress, and stops when asked to. */
export async function* watched(
  batches: AsyncIterable<Batch>,
  task: string,
  total: number | undefined,
  { signal, onProgress }: Runtime,
): AsyncGenerator<Batch> {
  let done = 0;
  try {
    for await (const batch of batches) {
      signal?.throwIfAborted();
      yield batch;
      done += batch.rows.length;
      onProgress?.({ task, unit: "rows", done, total });
    }
  } finally {
    onProgress?.({ task, unit: "rows", done, total, finished: true });
  }
}

function naming(label: string, logger: Logger): Logger {
  return {
    debug: (message) => logger.debug(`${label}: ${message}`),
    info: (message) => logger.info(`${label}: ${message}`),
    warn: (message) => logger.warn(`${label}: ${message}`),
  };
}
