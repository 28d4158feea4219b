import { badInput } from "../../../io/bad-input.js";
import { type CsvDialect, readCsv } from "../../../io/csv.js";
import type { SheetRows } from "../sheet.js";

/** The rows of a CSV text. A fault is thrown once the rows before it have been handed out. */
export async function* readRecords(pieces: AsyncIterable<string>, dialect: CsvDialect): AsyncGenerator<SheetRows> {
  for await (const { fault, ...batch } of readCsv(pieces, dialect)) {
    yield batch;
    if (fault?.tooLong) {
      throw badInput(
        fault.message,
        "Check that each row ends with a line break. If this one is so long, shorten it, or load the data as Parquet.",
      );
    }
    if (fault) {
      throw badInput(
        fault.message,
        'If the file\'s quotes are part of its values, set quote: none. If the line is above the header, set header_line. Otherwise have the file corrected: a quote inside a quoted field must be doubled ("").',
      );
    }
  }
}
