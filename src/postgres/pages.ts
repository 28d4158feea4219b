import type { Connection } from "./connection.js";

/** A statement returns at most this many rows at once. */
const PAGE_ROWS = 100_000;

let cursors = 0;

/**
 * The rows of a SELECT as arrays of text, a page at a time, for a caller that gives up after `wanted` of them. A row may
 * come twice: most results fit one page, so only a larger one is run again, through a cursor. Call it in a transaction.
 */
export async function* pagesOf(
  connection: Connection,
  sql: string,
  parameters: unknown[],
  wanted: number,
): AsyncGenerator<(string | null)[][]> {
  const read = async (statement: string, values?: unknown[]): Promise<(string | null)[][]> =>
    (await connection.query<Record<string, string | null>>(statement, values)).map((row) => Object.values(row));
  const most = Math.min(wanted, PAGE_ROWS);
  let page = await read(`${sql} limit ${most}`, parameters);
  yield page;
  if (page.length < most) return;
  const name = `pages_${cursors++}`;
  await connection.query("set local cursor_tuple_fraction = 1");
  await connection.query(`declare ${name} no scroll cursor for ${sql}`, parameters);
  do {
    page = await read(`fetch ${PAGE_ROWS} from ${name}`);
    yield page;
  } while (page.length === PAGE_ROWS);
  await connection.query(`close ${name}`);
}
