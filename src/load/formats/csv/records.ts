// RFC 4180, with any line end, spaces around fields, and quotes inside unquoted fields taken as text.
import { formatBytes } from "../../../units.js";
import { type Batch, badInput, type Cell } from "../sheet.js";

/** Bounds what a quote that never closes can pile up. */
const LONGEST_RECORD = 2 ** 24;

const UNTIL_QUOTE_OR_LINE_END = /[^"\r\n]*/y;

const QUOTE_REMEDY = 'A quote inside a quoted field must be doubled (""). Have the file mended, or set delimiter.';

interface Parsed {
  fields: string[];
  /** The position of the record's line end. */
  end: number;
  /** Line breaks inside quotes. */
  breaks: number;
}

/** Splits text into records, skipping the lines before `firstLine`. Values are trimmed; empty rows are dropped. */
export async function* readRecords(
  pieces: AsyncIterable<string>,
  delimiter: string,
  firstLine = 1,
): AsyncGenerator<Batch> {
  let rest = "";
  let line = 1;

  function parse(text: string, last: boolean): Batch {
    const batch: Batch = { rows: [], lines: [] };
    let start = 0;
    while (start < text.length) {
      const record = line < firstLine ? skipLine(text, start) : parseRecord(text, start, delimiter, line);
      // Until the text is known to end, a field may go on, and a CR may be half of a CRLF.
      if (!last && (!record || record.end >= text.length - 1)) break;
      if (!record) throw badInput(`line ${line}: a quote opens and never closes`, QUOTE_REMEDY);
      if (trimAll(record.fields)) {
        batch.rows.push(record.fields);
        batch.lines.push(line);
      }
      line += record.breaks + 1;
      start = record.end + (text.startsWith("\r\n", record.end) ? 2 : 1);
    }
    rest = text.slice(start);
    if (rest.length > LONGEST_RECORD) {
      throw badInput(`line ${line}: the row goes on for more than ${formatBytes(LONGEST_RECORD)}`, QUOTE_REMEDY);
    }
    return batch;
  }

  for await (const piece of pieces) yield parse(rest + piece, false);
  yield parse(rest, true);
}

/** Trims in place and turns empty fields into null; false if all are. */
function trimAll(fields: Cell[]): boolean {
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
function parseRecord(text: string, start: number, delimiter: string, line: number): Parsed | undefined {
  UNTIL_QUOTE_OR_LINE_END.lastIndex = start;
  UNTIL_QUOTE_OR_LINE_END.test(text);
  const stop = UNTIL_QUOTE_OR_LINE_END.lastIndex;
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
        throw badInput(`line ${line}, field ${fields.length}: text follows the closing quote`, QUOTE_REMEDY);
      }
    } else {
      while (text[at] !== delimiter && !endsLine(text[at])) at++;
      fields.push(text.slice(opening, at));
    }
    if (text[at] !== delimiter) return { fields, end: at, breaks };
  }
}
