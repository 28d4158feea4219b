import { pipeline } from "node:stream/promises";
import { asPg2DeltaError, Pg2DeltaError } from "../../errors.js";
import { badInput } from "../../io/bad-input.js";
import { firstDay } from "../../io/months.js";
import type { Connection } from "../../postgres/connection.js";
import { serverError } from "../../postgres/failures.js";
import { plainDate, plainNumber } from "../formats/forms.js";
import type { SheetRows } from "../formats/sheet.js";
import type { MonthFile } from "../infer/month-file.js";
import { MONTH_COLUMN } from "../infer/names.js";
import { columnList } from "./alter.js";
import type { Conversion, Mapping } from "./mapping.js";

/** In the staging table: where the row stands in its file. */
export const LINE_COLUMN = "_line";

const ESCAPES: Record<string, string> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };

/** Streams a file's rows into `table`, each with its month and, if `numbered`, its line. */
export async function copyRows(
  connection: Connection,
  table: string,
  file: MonthFile,
  mappings: Mapping[],
  numbered: boolean,
): Promise<void> {
  if (file.rows === 0) return;
  if (mappings.some(({ isMoney }) => isMoney)) await readMoneyAsPlain(connection);
  const columns = [...mappings.map(({ column }) => column), MONTH_COLUMN, ...(numbered ? [LINE_COLUMN] : [])];
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const batch of file.batches()) {
      if (batch.rows.length > 0) yield Buffer.from(copyText(batch, file, mappings, numbered));
    }
  }
  try {
    await connection.copyIn(`copy ${table} (${columnList(columns)}) from stdin`, (stream) => pipeline(chunks, stream));
  } catch (error) {
    throw (await locate(error, file)).within(file.label);
  }
}

/** Amounts are sent as the C locale reads them, which is right for every currency with two decimals. */
async function readMoneyAsPlain(connection: Connection): Promise<void> {
  await connection.query("set local lc_monetary to default");
  const { scale } = await connection.one<{ scale: number }>("select scale(0::money::numeric)");
  if (scale !== 2) {
    throw new Pg2DeltaError("CONFIG_INVALID", `money has ${scale} decimals in this database, and load writes two`, {
      remedy: "Give that column the type numeric.",
    });
  }
  await connection.query("set local lc_monetary = 'C'");
}

function copyText(
  { rows, lines }: SheetRows,
  { month, sheet }: MonthFile,
  mappings: Mapping[],
  numbered: boolean,
): string {
  const day = firstDay(month);
  let text = "";
  for (let row = 0; row < rows.length; row++) {
    for (const { field, conversion } of mappings) {
      let value = rows[row][field.index];
      if (value === null) value = "\\N";
      else if (conversion) value = convert(value, conversion);
      else if (field.profile.needsEscapes) {
        if (value.includes("\0")) {
          const place = `${sheet.unit} ${lines[row]}, column ${field.name}`;
          throw badInput(
            `${place}: the text holds a NUL character`,
            "Postgres cannot store it. Have the file corrected.",
          );
        }
        value = value.replace(/[\\\t\n\r]/g, (character) => ESCAPES[character]);
      }
      text += `${value}\t`;
    }
    text += numbered ? `${day}\t${lines[row]}\n` : `${day}\n`;
  }
  return text;
}

function convert(value: string, conversion: Conversion): string {
  if ("order" in conversion) return plainDate(value, conversion.order);
  const number = plainNumber(value, conversion.mark);
  return conversion.whole ? number.replace(/\.0+$/, "") : number;
}

/** Postgres counts the rows that it was sent; the user needs the file's own line. */
async function locate(error: unknown, file: MonthFile): Promise<Pg2DeltaError> {
  const refusal = serverError(error);
  // "COPY t, line 7, column c: …", in the server's language.
  const [, row, named] = /^COPY .*?, \S+ (\d+)(?:, \S+ (.+?) ?:)?/m.exec(refusal?.where ?? "") ?? [];
  if (!row || !/^2[23]/.test(refusal?.code ?? "")) return asPg2DeltaError(error);
  let skip = Number(row) - 1;
  let place = "";
  for await (const { lines } of file.sheet.batches()) {
    place = `${file.sheet.unit} ${lines[skip]}${named ? `, column ${named}` : ""}`;
    skip -= lines.length;
    if (skip < 0) break;
  }
  return refused(error).within(place);
}

/** A value that a type or a constraint turned away is the data's fault, not worth a retry. */
export function refused(error: unknown): Pg2DeltaError {
  const { code = "", message, detail } = serverError(error) ?? {};
  if (!/^2[23]/.test(code)) return asPg2DeltaError(error);
  return new Pg2DeltaError(
    code === "23505" ? "DUPLICATE_KEY" : "INVALID_VALUE",
    `${message}${detail ? `. ${detail}` : ""}`,
    {
      remedy: "Have the file corrected, or change the column's type or the table's constraint to accept it.",
      cause: error,
    },
  );
}
