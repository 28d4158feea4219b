/** Reading a data file as the columns of a later schema, in which some have other names or types. */
import { type Batch, rowsOf } from "../../columnar/batch.js";
import { Column, ColumnBuilder } from "../../columnar/column.js";
import { parseDecimal } from "../../columnar/text.js";
import { type ColumnType, columnTypeText, type Field } from "../../columnar/types.js";
import { asText, type CellValue, columnOf, valueAt } from "../../columnar/values.js";
import { parseValue } from "../schema/value.js";
import type { DataFile } from "./data-file.js";

/** More digits after the point than any decimal has, or any double that is worth comparing with one. */
const COMPARED_SCALE = 40;

/** Told of a value that its new type cannot hold exactly. It becomes null, unless this throws. */
export type OnLoss = (from: Field, to: Field, value: string) => void;

/** `old` are the columns of the file's layout. `sources` names, for each of `fields`, the one that fills it. */
export async function* convertedRows(
  file: DataFile,
  old: Field[],
  fields: Field[],
  sources: (string | undefined)[],
  onLoss: OnLoss,
): AsyncGenerator<Batch> {
  const places = sources.map((source) => old.findIndex(({ name }) => name === source));
  for await (const batch of file.liveRows([...old.keys()])) {
    yield places.map((place, index) =>
      place < 0
        ? Column.repeat(new Uint8Array(), rowsOf(batch))
        : convertColumn(old[place], fields[index], batch[place], onLoss),
    );
  }
}

function convertColumn(from: Field, to: Field, column: Column, onLoss: OnLoss): Column {
  if (columnTypeText(from.type) === columnTypeText(to.type)) return column;
  const out = new ColumnBuilder(column.data.length, column.rows);
  for (let row = 0; row < column.rows; row++) {
    const value = valueAt(from.type, column, row);
    try {
      out.appendRange(columnOf(to.type, [convertValue(value, to.type)]), 0, 1);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      onLoss(from, to, asText(value).slice(0, 60));
      out.endCell();
    }
  }
  return out.column();
}

/** Throws a `TypeError` if digits would be lost, as `columnOf` does for what is out of range. */
function convertValue(value: CellValue, type: ColumnType): unknown {
  if (value === null) return null;
  if (type.kind === "array") return Array.isArray(value) ? value.map((it) => convertValue(it, type.element)) : value;
  const converted = fromText(asText(value), type);
  if (converted === undefined) throw new TypeError(`not a ${columnTypeText(type)}`);
  return converted;
}

function fromText(text: string, type: ColumnType): unknown {
  switch (type.kind) {
    case "short":
    case "integer":
    case "long":
      return text === "true" || text === "false" ? Number(text === "true") : parseDecimal(text, 0);
    case "boolean":
      return text === "0" || text === "1" ? text === "1" : parseValue("boolean", text);
    case "float":
    case "double": {
      const number = parseValue(type.kind, text);
      return parseDecimal(String(number), COMPARED_SCALE) === parseDecimal(text, COMPARED_SCALE) ? number : undefined;
    }
    case "binary":
      return Buffer.from(text);
    default:
      return text;
  }
}
