import type { Logger } from "../../runtime.js";
import { quoted, type SheetCell } from "../formats/sheet.js";

/** The column that says which month's file a row came from. No header can take its name. */
export const MONTH_COLUMN = "_month";

const SYSTEM_COLUMNS = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

const LONGEST_NAME = 63;

function shorten(name: string, bytes: number): string {
  const characters = [...name].slice(0, bytes);
  while (Buffer.byteLength(characters.join("")) > bytes) characters.pop();
  return characters.join("").replace(/_$/, "");
}

/** `Geração (MW)` becomes `geracao_mw`, so that a header still finds its column when its case or accents change. */
function columnName(header: string): string {
  const name = header
    .normalize("NFKD")
    .replace(/(?<=[a-z])\p{M}+/giu, "")
    .normalize("NFC")
    .toLowerCase()
    .replaceAll("%", " pct ")
    .replace(/[^\p{L}\p{M}\p{N}]+/gu, "_")
    .replace(/^_/, "");
  const short = shorten(name, LONGEST_NAME);
  return SYSTEM_COLUMNS.includes(short) ? `${short}_` : short;
}

/** A distinct name for each header. */
export function columnNames(headers: SheetCell[], rename: Record<string, string>, logger?: Logger): string[] {
  const renamed = new Map(Object.entries(rename).map(([from, to]) => [columnName(from), columnName(to)]));
  const taken = new Set<string>();
  return headers.map((header, index) => {
    const own = columnName(header ?? "") || `column_${index + 1}`;
    const wanted = renamed.get(own) || own;
    let name = wanted;
    for (let copy = 2; taken.has(name); copy++) name = `${shorten(wanted, LONGEST_NAME - 5)}_${copy}`;
    if (name !== wanted) logger?.warn(`two headers are named ${wanted}; ${quoted(header ?? "")} goes to ${name}`);
    taken.add(name);
    return name;
  });
}

/** A setting or a header finds its column whatever the case, accents and punctuation. */
export function findColumn<T extends { name: string }>(columns: T[], name: string): T | undefined {
  return (
    columns.find((column) => column.name === name) ??
    columns.find(
      (column) => ![column.name, name].includes(MONTH_COLUMN) && columnName(column.name) === columnName(name),
    )
  );
}
