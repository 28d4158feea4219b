// load/formats turns a downloaded file, CSV or Parquet, into a `Sheet`: a header and rows of text.
import type { FileConfig } from "../../config/files.js";
import { badInput } from "../../io/bad-input.js";
import { readStart } from "../../io/chunks.js";
import type { Logger } from "../../runtime.js";
import type { Download } from "../fetch/published-file.js";
import { openCsv } from "./csv/sheet.js";
import type { Sheet } from "./sheet.js";

const NOT_A_TABLE: [RegExp, string][] = [
  [/^(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)/i, "a web page or XML"],
  [/^(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"/, "JSON"],
  [/^PK\p{Cc}{2}/u, "a ZIP archive or an Excel workbook"],
  [/^\xd0\xcf/, "an Excel workbook"],
  [/^\p{Cc}\x8b/u, "compressed with gzip"],
  [/^%PDF/, "a PDF"],
];

/** The format is told by the content, since names and content types mislead. */
export async function openSheet({ path, bytes }: Download, series: FileConfig, logger?: Logger): Promise<Sheet> {
  const start = await readStart(path, 512);
  if (start.toString("latin1", 0, 4) === "PAR1") {
    const { openParquet } = await import("./parquet.js");
    return openParquet(path, bytes, series.null_values);
  }
  const other = NOT_A_TABLE.find(([signature]) => signature.test(start.toString("latin1")));
  if (other) throw badInput(`the file is ${other[1]}`, "Point url at a CSV or Parquet file.");
  return openCsv(path, series, logger);
}
