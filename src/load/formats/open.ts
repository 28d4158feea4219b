// load/formats turns a downloaded file, CSV or Parquet and perhaps in an archive, into a `Sheet` of text.
import type { FileConfig } from "../../config/files.js";
import { badInput } from "../../io/bad-input.js";
import { readStart } from "../../io/chunks.js";
import type { Month } from "../../io/months.js";
import type { Runtime } from "../../runtime.js";
import type { Download } from "../fetch/published-file.js";
import { openCsv } from "./csv/sheet.js";
import type { Sheet } from "./sheet.js";

const ZIP = /^PK\p{Cc}{2}/u;
const GZIP = /^\p{Cc}\x8b/u;

const NOT_A_TABLE: [RegExp, string][] = [
  [/^(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)/i, "a web page or XML"],
  [/^(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"/, "JSON"],
  [ZIP, "a ZIP archive or an Excel workbook"],
  [/^\xd0\xcf/, "an Excel workbook"],
  [GZIP, "compressed with gzip"],
  [/^%PDF/, "a PDF"],
  [/^.{257}ustar[\0 ]{2}|^.{257}ustar\0(?:00)/s, "a tar archive"],
  [/^(7z\xbc\xaf|Rar!\p{Cc}|BZh\d1AY|\xfd7zXZ|\(\xb5\/\xfd)/u, "an archive other than ZIP or gzip"],
];

/** The format is told by the content, since names and content types mislead. An archive is unpacked beside itself. */
export async function openSheet(
  download: Download,
  month: Month,
  series: FileConfig,
  runtime: Runtime,
): Promise<Sheet> {
  let { path, bytes } = download;
  let start = await signatureOf(path);
  if (ZIP.test(start) || GZIP.test(start)) {
    const { unpackGzip, unpackZip } = await import("./unpack.js");
    const unpacking = { archive: path, destination: `${path}.unpacked`, month, series, signal: runtime.signal };
    bytes = await (ZIP.test(start) ? unpackZip : unpackGzip)(unpacking);
    path = unpacking.destination;
    start = await signatureOf(path);
  }
  if (start.startsWith("PAR1")) {
    const { openParquet } = await import("./parquet.js");
    return openParquet(path, bytes, series.null_values);
  }
  const other = NOT_A_TABLE.find(([signature]) => signature.test(start));
  if (other) {
    throw badInput(
      `the ${path === download.path ? "file" : "file in the archive"} is ${other[1]}`,
      "Point url at a CSV or Parquet file, as it is or in one ZIP or gzip archive.",
    );
  }
  return openCsv(path, series, runtime.logger);
}

async function signatureOf(path: string): Promise<string> {
  return (await readStart(path, 512)).toString("latin1");
}
