/** Postgres names the bytes that it cannot send as UTF-8, but not where they are. This finds the column and the key. */
import { isUtf8 } from "node:buffer";
import { Pg2DeltaError } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import { serverError } from "../postgres/failures.js";
import { literal } from "../postgres/sql.js";
import type { Analysis } from "./analysis.js";
import { type QueryColumn, reference } from "./columns.js";

/** In SQL_ASCII the named bytes may also begin a valid character, so several rows are looked at. */
const MOST_CANDIDATES = 10_000;

interface Reader {
  connection: Connection;
  analysis: Analysis;
  from: string;
  key: QueryColumn[];
  parts(): AsyncIterable<Reader>;
}

/** The bytes that the server refused to convert, if that is what `error` says. */
export function refusedBytes(error: unknown): string | undefined {
  const { code = "", message = "" } = serverError(error) ?? {};
  return /^22(021|P05)$/.test(code) ? message.match(/(?<=0x)\w\w/g)?.join("") : undefined;
}

/** `error` with the column and the key of a row that holds `hex`, or as it is if none is found. */
export async function locateBadText(reader: Reader, hex: string, error: Pg2DeltaError): Promise<Pg2DeltaError> {
  for await (const part of reader.parts()) {
    const located = await locateIn(part, hex, error);
    if (located) return located;
  }
  return error;
}

async function locateIn(reader: Reader, hex: string, error: Pg2DeltaError): Promise<Pg2DeltaError | undefined> {
  const { connection, analysis, from, key } = reader;
  const raw = (column: QueryColumn): string =>
    `convert_to(format('%s', ${reference(column)}), ${literal(connection.encoding)})`;
  const keyBytes = `array[${key.map((column) => `encode(${raw(column)}, 'escape')`).join(", ")}]::text[]`;
  for (const column of analysis.columns.filter(({ type }) => type.kind === "string" || type.kind === "array")) {
    const rows = await connection.query<{ value: Buffer; key: string[] }>(
      `select ${raw(column)} as value, ${keyBytes} as key from ${from}
       where position(decode($1, 'hex') in ${raw(column)}) > 0 limit ${MOST_CANDIDATES}`,
      [hex],
    );
    const row = rows.find(({ value }) => connection.encoding !== "SQL_ASCII" || !isUtf8(value));
    if (!row) continue;
    const place = key.map(({ name }, at) => `${name} = E'${row.key[at].replaceAll("'", "''")}'`).join(" and ");
    const message = `column ${column.name} cannot be read as UTF-8${place && ` where ${place}`}: ${error.message}`;
    return new Pg2DeltaError("INVALID_VALUE", message, { remedy: error.remedy, cause: error });
  }
  return undefined;
}
