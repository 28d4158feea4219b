/** `pg2delta/kit`: what the programs in apps/ share with the `pg2delta` command. It is not published. */

export { collect } from "./cli/kit/parsers.js";
export { action, examples, type Invocation, runProgram } from "./cli/kit/program.js";
export { reportError } from "./cli/kit/reporting.js";
export { confirm, formatTable, paint, printable } from "./cli/kit/terminal.js";
export { aborted, asPg2DeltaError, hasCode, messageOf } from "./errors.js";
export { writeAtomically } from "./io/atomic-file.js";
export { parseCsv, readCsv } from "./io/csv.js";
export { download, type Reply } from "./io/http.js";
export { addMonths, type Month, monthOf, monthRange, parseMonth } from "./io/months.js";
export { decodeText, parseEncoding, readUtf8 } from "./io/text.js";
export { openInput, Zip, type ZipEntry } from "./io/zip.js";
export { RecordWriter } from "./parquet/foreign/records.js";
export { type Connection, withConnection } from "./postgres/connection.js";
export { DAY, formatBytes, formatCount, listSome, MINUTE, parseDuration, plural, SECOND } from "./units.js";
