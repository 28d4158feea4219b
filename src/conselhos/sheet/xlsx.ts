import { posix } from "node:path";
import { SaxesParser } from "saxes";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import { withoutControls } from "../text.js";
import { Zip, type ZipEntry } from "../zip.js";
import { type Cell, type Grid, hasContent, type Row } from "./grid.js";
import { serialToDate } from "./values.js";

const PART_BYTES = 256 * 2 ** 20;
const COLUMNS = 16_384;

type Attributes = Record<string, string | undefined>;

/** Called as each element ends, with its own text and the names of the elements around it. */
type Visitor = (name: string, attributes: Attributes, text: string, parents: string[]) => void;

interface Workbook {
  strings: string[];
  /** By cell style. */
  showsDate: boolean[];
  from1904: boolean;
}

/** Reads the values of every sheet. Formulas count by their saved result. */
export async function readXlsx(path: string): Promise<Grid[]> {
  const zip = await Zip.open(path);
  try {
    const parts = new Map<string, ZipEntry>();
    for (const entry of await zip.entries()) parts.set(entry.name.toLowerCase(), entry);
    if (!parts.has("xl/workbook.xml")) throw notAWorkbook("the file is not an xlsx workbook");
    const visit = async (name: string, visitor: Visitor): Promise<void> => {
      const entry = parts.get(name.toLowerCase());
      try {
        if (entry) walk(await zip.read(entry, PART_BYTES), visitor);
        else if (!/(styles|sharedStrings)\.xml$/.test(name)) throw new Error("is missing");
      } catch (error) {
        throw notAWorkbook(`the workbook's ${name}: ${messageOf(error)}`);
      }
    };

    const workbook: Workbook = { strings: [], showsDate: [], from1904: false };
    const targets = new Map<string | undefined, string>();
    const sheets: { name: string; part: string }[] = [];
    await visit("xl/_rels/workbook.xml.rels", (_, { Id, Target }) => {
      if (Target) targets.set(Id, posix.resolve("/xl", Target).slice(1));
    });
    await visit("xl/workbook.xml", (element, attributes) => {
      if (element === "workbookPr") workbook.from1904 ||= /^(1|true)$/.test(attributes.date1904 ?? "");
      if (element !== "sheet") return;
      const id = Object.entries(attributes).find(([key]) => key.endsWith(":id"))?.[1];
      sheets.push({ name: attributes.name ?? "", part: targets.get(id) ?? `sheet ${attributes.name}` });
    });
    await visit("xl/styles.xml", styleReader(workbook));
    await visit("xl/sharedStrings.xml", stringReader(workbook));

    const grids: Grid[] = [];
    for (const { name, part } of sheets) {
      const rows: Row[] = [];
      await visit(part, rowReader(workbook, rows));
      grids.push({ name, format: "xlsx", rows });
    }
    return grids;
  } finally {
    zip.close();
  }
}

export function notAWorkbook(message: string): Pg2DeltaError {
  return new Pg2DeltaError("BAD_INPUT", message, {
    remedy: "Open it and save it as .xlsx, with no password, or as CSV.",
  });
}

function walk(xml: Buffer, visit: Visitor): void {
  const parser = new SaxesParser({ position: false, xmlns: false as const });
  const parents: string[] = [];
  let text = "";
  const collect = (piece: string): void => {
    text += piece;
  };
  parser.on("opentag", ({ name }) => {
    parents.push(name.slice(name.indexOf(":") + 1));
    text = "";
  });
  parser.on("text", collect);
  parser.on("cdata", collect);
  parser.on("closetag", ({ attributes }) => visit(parents.pop() ?? "", attributes, text, parents));
  parser.write(xml.toString()).close();
}

function styleReader({ showsDate }: Workbook): Visitor {
  const custom = new Map<number, string>();
  return (element, { numFmtId, formatCode = "" }, _, parents) => {
    const id = Number(numFmtId);
    if (element === "numFmt" && parents.at(-1) === "numFmts") custom.set(id, formatCode);
    if (element !== "xf" || parents.at(-1) !== "cellXfs") return;
    const code = custom.get(id)?.replace(/"[^"]*"|\[[^\]]*\]|\\./g, "");
    showsDate.push(code === undefined ? (id >= 14 && id <= 17) || id === 22 : /[dy]/i.test(code));
  };
}

function stringReader({ strings }: Workbook): Visitor {
  let runs = "";
  return (element, _, text, parents) => {
    if (element === "t" && !parents.includes("rPh")) runs += text;
    if (element !== "si") return;
    strings.push(decodeEscapes(runs));
    runs = "";
  };
}

function rowReader(workbook: Workbook, rows: Row[]): Visitor {
  let row: Row = { number: 1, cells: [] };
  let column = 0;
  let value = "";
  return (element, { r, t, s = "0" }, text, parents) => {
    if (element === "v" || (element === "t" && parents.includes("is") && !parents.includes("rPh"))) value += text;
    if (element === "c") {
      const letters = /^[A-Z]+/.exec(r ?? "")?.[0];
      if (letters) column = [...letters].reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0) - 1;
      if (value !== "" && column < COLUMNS) row.cells[column] = cellOf(workbook, value, t, Number(s));
      column++;
      value = "";
    }
    if (element === "row" && parents.at(-1) === "sheetData") {
      row.number = Number(r ?? row.number);
      if (hasContent(row)) rows.push(row);
      row = { number: row.number + 1, cells: [] };
      column = 0;
    }
  };
}

function cellOf({ strings, showsDate, from1904 }: Workbook, value: string, type = "n", style: number): Cell {
  if (type === "s") return strings[Number(value)] ?? "";
  if (type === "d") return { date: value.slice(0, 10) };
  if (type !== "n") return decodeEscapes(value);
  const date = showsDate[style] ? serialToDate(Number(value), from1904) : undefined;
  // Excel shows 15 digits; the rest is binary noise.
  return date ? { date } : String(Number(Number(value).toPrecision(15)));
}

/** Excel writes a character that XML cannot hold as `_x000D_`. */
function decodeEscapes(text: string): string {
  const decoded = text.replace(/_x([\dA-F]{4})_/g, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
  return withoutControls(decoded);
}
