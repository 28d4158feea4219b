import { plural } from "pg2delta/kit";
import { parseTypology } from "../acts/classify.js";
import { TYPOLOGIES, type Typology } from "../model.js";
import { fold, oneLine } from "../text.js";
import { type Columns, FIELDS, type Field, findColumns, type Headers, isHeader } from "./columns.js";
import { type Cell, type Grid, type Row, textOf } from "./grid.js";
import { apparentOrder, type DateOrder, readDate, readId, readReference, statedOrder } from "./values.js";

export interface SheetRecord {
  row: number;
  id: string;
  date: string;
  /** As the row names it; usually empty, as each council has its own sheet. */
  council: string;
  reference: string;
  summary: string;
  content: string;
  typology?: Typology;
  /** The header of the column that each field came from. */
  headers: Partial<Record<Field, string>>;
}

export interface Remark {
  sheet: string;
  /** Absent when it is about the whole sheet. */
  row?: number;
  reason: string;
}

export interface SheetContents {
  name: string;
  format: Grid["format"];
  /** The text above the header. */
  titles: string[];
  /** Rows with data, whether read or rejected. */
  rows: number;
  records: SheetRecord[];
  /** The columns that hold something, and that no field reads. */
  unread: string[];
  rejected: Remark[];
  notes: Remark[];
}

interface Header {
  columns: Columns;
  names: string[];
  order?: DateOrder;
}

export const REQUIRED: Field[] = ["id", "date"];
/** A TEMA this long, or of several paragraphs, is the act's whole text. */
const FULL_TEXT = /^.{500}|\n/s;
const EXPECTED: Field[] = ["reference", "summary", "typology"];
const NO_VALUE = /^(|na|n a|n d|null|nan|none)$/;

/** Turns each row under a header into a record, or into the reason why it is none. */
export function readRecords(grid: Grid, headers: Headers): SheetContents {
  const contents: SheetContents = {
    name: grid.name,
    format: grid.format,
    titles: [],
    rows: 0,
    records: [],
    unread: [],
    rejected: [],
    notes: [],
  };
  const remark = (reason: string, row?: Row): Remark => ({ sheet: grid.name, row: row?.number, reason });

  // A header may come again further down, as where two tables were pasted together.
  const body: ({ row: Row } & Header)[] = [];
  const above: Row[] = [];
  let header: Header | undefined;
  for (const row of grid.rows) {
    const columns = findColumns(row, headers, REQUIRED);
    const names = Array.from(columns ? row.cells : [], (cell) => oneLine(textOf(cell)));
    if (columns) header = { columns, names, order: statedOrder(names[columns.date ?? -1]) };
    else if (header) body.push({ row, ...header });
    else above.push(row);
  }
  if (!header && grid.format === "xlsx" && !grid.rows.some(({ cells }) => cells.some((cell) => readDate(cell)))) {
    if (grid.rows.length > 0) contents.notes.push(remark("left out, as it has neither a header nor any date"));
    return contents;
  }
  if (!header) {
    const wanted = `${headers.id[0] ?? "the id"} and ${headers.date.at(-1) ?? "the date"}`;
    const reason = `no row is a header with both ${wanted}; name yours with --column id=… --column date=…`;
    if (grid.rows.length > 0) contents.rejected.push(remark(`${reason}, or choose sheets with --sheet`));
    return { ...contents, rows: grid.rows.length };
  }
  // Acts whose own header was not recognised must not pass for a title.
  const isAct = ({ cells }: Row): boolean =>
    cells.filter(textOf).length > 2 && !!readDate(cells[header.columns.date ?? -1]);
  const strays = above.filter(isAct);
  contents.rejected = strays.map((row) => remark("it stands above the header; give it one, or move it below", row));
  contents.titles = above.flatMap((row) => (isAct(row) ? [] : row.cells.map(textOf).filter(Boolean)));
  for (const field of EXPECTED.filter((name) => header.columns[name] === undefined)) {
    contents.notes.push(remark(`no column holds the ${field}; if one does, name it with --column ${field}=…`));
  }
  // Spreadsheets may drop empty fields at a row's end, but one lost in the middle shifts the rest.
  const short = body.filter(({ row, columns }) => Object.values(columns).some((index) => index >= row.cells.length));
  if (grid.format === "csv" && short.length > 0) {
    const count = plural(short.length, "row");
    contents.notes.push(
      remark(`it has too few fields (${count} in all); check that only the last are missing`, short[0].row),
    );
  }

  const orders = body.map(({ row, columns, order }) =>
    order ? undefined : apparentOrder(row.cells[columns.date ?? -1]),
  );
  const monthFirst = orders.includes("day") ? undefined : body[orders.indexOf("month")]?.row;
  for (const [index, { row, ...rowHeader }] of body.entries()) {
    const { columns, names } = rowHeader;
    const cell = (field: Field): Cell | undefined => row.cells[columns[field] ?? -1];
    const reference = readReference(cell("reference"));
    let read = readRow(row.number, cell, reference.text, rowHeader);
    if (grid.format === "csv" && row.cells.slice(names.length).some(textOf)) {
      read = "it has more fields than the header; put quotes around text that holds the separator";
    } else if (monthFirst && (orders[index] === "either" || orders[index] === "month")) {
      const evidence = `row ${monthFirst.number} has the month first`;
      read = `the date "${textOf(cell("date"))}" is in doubt, as ${evidence}; if all have, make the header DATA (MM/DD/AAAA)`;
    }
    if (typeof read === "string") contents.rejected.push(remark(read, row));
    else contents.records.push(read);
    if (typeof read !== "string" && reference.doubtful) {
      contents.notes.push(remark(`the reference is a date, ${reference.text}; Excel may have changed it`, row));
    }
  }
  // An id is kept as written, since 1.100 can also be a version of act 1.
  const grouped = contents.records.find(({ id }) => /^[1-9]\d{0,2}([., ]\d{3})+$/.test(id));
  if (grouped) {
    const reason = `the id ${grouped.id} seems to have a thousands separator; without it, the row would be another act`;
    contents.notes.push({ sheet: grid.name, row: grouped.row, reason });
  }
  return { ...contents, rows: strays.length + body.length, unread: [...new Set(body.flatMap(unreadColumns))] };
}

function unreadColumns({ row, columns, names }: { row: Row } & Header): string[] {
  const read = Object.values(columns);
  return row.cells.flatMap((cell, index) =>
    textOf(cell) && !read.includes(index) ? names[index] || `column ${index + 1} (no header)` : [],
  );
}

function readRow(
  row: number,
  cell: (field: Field) => Cell | undefined,
  reference: string,
  { columns, names, order }: Header,
): SheetRecord | string {
  const text = (field: Field): string => textOf(cell(field)).normalize("NFC");
  const quoted = (field: Field): string => `"${oneLine(text(field)).slice(0, 60)}"`;
  const id = readId(cell("id"));
  if (NO_VALUE.test(fold(id))) return "it has no id";
  if (id.length > 200 || /^#.*[!?]$|^\d(\.\d+)?E\+\d+$/i.test(id))
    return `${quoted("id")} is not a usable id; format its cell as text, and type it again`;
  const date = readDate(cell("date"), order);
  const format = [...(order ?? "dmy")].map((part) => ({ d: "DD", m: "MM" })[part] ?? "YYYY").join("/");
  if (!date) return text("date") ? `${quoted("date")} is not a plausible day; write it as ${format}` : "it has no date";
  const typology = parseTypology(text("typology"));
  if (!typology && !NO_VALUE.test(fold(text("typology")))) {
    return `${quoted("typology")} is not one of ${TYPOLOGIES.join(", ")}`;
  }
  const headers = Object.fromEntries(FIELDS.map((field) => [field, names[columns[field] ?? -1]]));
  const isFullText =
    columns.content === undefined && isHeader(headers.summary ?? "", "TEMA") && FULL_TEXT.test(text("summary"));
  if (isFullText) headers.content = headers.summary;
  return {
    row,
    id,
    date,
    council: oneLine(text("council")),
    reference: reference.normalize("NFC"),
    summary: oneLine(text("summary")),
    content: text("content") || (isFullText ? text("summary") : ""),
    typology,
    headers,
  };
}
