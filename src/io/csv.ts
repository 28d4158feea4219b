// CSV (https://www.rfc-editor.org/rfc/rfc4180), with any line end, spaces around fields, and quotes inside unquoted
// fields taken as text. ADR 0008 says why this is not a library.
import { formatBytes } from "../units.js";

export interface CsvDialect {
  delimiter: string;
  /** The lines before this one are skipped unread. */
  firstLine?: number;
  /** Quotes are ordinary characters, so no field holds a delimiter or a line break. */
  unquoted?: boolean;
  /** Take `"a" b` as text instead of failing. Only within one line: across lines, whole rows would be swallowed. */
  keepStrayQuotes?: boolean;
  /** `lines` numbers rows as a spreadsheet does, where a line break within quotes starts none. */
  countRows?: boolean;
}

/** Values are trimmed, an empty one is null, and rows with no value are dropped. */
export interface CsvRows {
  rows: (string | null)[][];
  /** Where each row starts, from 1. */
  lines: number[];
  /** What ended the reading. `rows` are those before it. */
  fault?: CsvFault;
}

export interface CsvFault {
  line: number;
  /** The row is over the limit with no quote open, so quoting is not at fault. */
  tooLong?: boolean;
  /** Starts with the place, as in "line 3: a quote opens and never closes". */
  message: string;
}

/** In characters. A row is held whole, and a quote that never closes would make one of the whole file. */
const LONGEST_RECORD = 2 ** 24;

const UNTIL_LINE_END = /[^\r\n]*/y;
const UNTIL_QUOTE_OR_LINE_END = /[^"\r\n]*/y;

interface Parsed {
  fields: string[];
  /** The position of the record's line end. */
  end: number;
  /** Line breaks inside quotes. */
  breaks: number;
  /** Text follows the closing quote of the last field. */
  strayQuote?: boolean;
}

/** Reads a whole text. */
export function parseCsv(text: string, dialect: CsvDialect): CsvRows {
  return createParser(dialect)(text, true);
}

/** Reads a text that comes in pieces, cut anywhere. A result with a `fault` is the last. */
export async function* readCsv(pieces: AsyncIterable<string>, dialect: CsvDialect): AsyncGenerator<CsvRows> {
  const parse = createParser(dialect);
  for await (const piece of pieces) {
    const result = parse(piece, false);
    yield result;
    if (result.fault) return;
  }
  yield parse("", true);
}

function createParser(dialect: CsvDialect): (piece: string, last: boolean) => CsvRows {
  const { firstLine = 1 } = dialect;
  let rest = "";
  let line = 1;
  let row = 1;
  let retryAt = 0;
  return (piece, last) => {
    rest += piece;
    const result: CsvRows = { rows: [], lines: [] };
    if (!last && rest.length < retryAt) return result;
    const text = rest;
    const broken = (what: string, tooLong?: boolean): CsvRows => ({
      ...result,
      fault: { line, tooLong, message: `line ${line}${what}` },
    });
    let start = 0;
    while (start < text.length) {
      const record = line < firstLine ? skipLine(text, start) : parseRecord(text, start, dialect);
      if (record?.strayQuote) return broken(`, field ${record.fields.length}: text follows the closing quote`);
      if ((record?.end ?? text.length) - start > LONGEST_RECORD) {
        const limit = `${formatBytes(LONGEST_RECORD)}, the limit for a row`;
        return record
          ? broken(`: the row is longer than ${limit}`, true)
          : broken(`: a quote opens and does not close within ${limit}`);
      }
      // Until the text is known to end, a field may go on, and a CR may be half of a CRLF.
      if (!last && (!record || record.end >= text.length - 1)) break;
      if (!record) return broken(": a quote opens and never closes");
      if (trimAll(record.fields)) {
        result.rows.push(record.fields);
        result.lines.push(dialect.countRows ? row : line);
      }
      line += record.breaks + 1;
      row++;
      start = record.end + (text.startsWith("\r\n", record.end) ? 2 : 1);
    }
    rest = text.slice(start);
    // An unfinished row is read again from its start. Waiting until its text has doubled keeps the work linear.
    retryAt = rest.length * 2;
    return result;
  };
}

/** Trims in place and turns empty fields into null; false if all are. */
function trimAll(fields: (string | null)[]): boolean {
  let filled = false;
  for (let index = 0; index < fields.length; index++) {
    const value = (fields[index] as string).trim();
    fields[index] = value === "" ? null : value;
    filled ||= value !== "";
  }
  return filled;
}

function endsLine(character: string | undefined): boolean {
  return character === undefined || character === "\n" || character === "\r";
}

function skipLine(text: string, start: number): Parsed {
  let end = start;
  while (!endsLine(text[end])) end++;
  return { fields: [], end, breaks: 0 };
}

/** Undefined if a quote is still open where the text ends. */
function parseRecord(text: string, start: number, dialect: CsvDialect): Parsed | undefined {
  const { delimiter, unquoted, keepStrayQuotes } = dialect;
  const plain = unquoted ? UNTIL_LINE_END : UNTIL_QUOTE_OR_LINE_END;
  plain.lastIndex = start;
  plain.test(text);
  const stop = plain.lastIndex;
  if (text[stop] !== '"') return { fields: text.slice(start, stop).split(delimiter), end: stop, breaks: 0 };

  const fields: string[] = [];
  let breaks = 0;
  let at = start;
  const skipBlanks = (): void => {
    while (text[at] !== delimiter && (text[at] === " " || text[at] === "\t")) at++;
  };
  for (; ; at++) {
    skipBlanks();
    const opening = at;
    if (text[opening] === '"') {
      at = text.indexOf('"', at + 1);
      while (at >= 0 && text[at + 1] === '"') at = text.indexOf('"', at + 2);
      if (at < 0) return undefined;
      const value = text.slice(opening + 1, at++);
      fields.push(value.replaceAll('""', '"'));
      breaks += value.match(/\r\n?|\n/g)?.length ?? 0;
      skipBlanks();
      if (text[at] !== delimiter && !endsLine(text[at])) {
        if (!keepStrayQuotes || breaks > 0) return { fields, end: at, breaks, strayQuote: true };
        while (text[at] !== delimiter && !endsLine(text[at])) at++;
        fields.push(`"${fields.pop()}"${text.slice(opening + value.length + 2, at)}`);
      }
    } else {
      while (text[at] !== delimiter && !endsLine(text[at])) at++;
      fields.push(text.slice(opening, at));
    }
    if (text[at] !== delimiter) return { fields, end: at, breaks };
  }
}
