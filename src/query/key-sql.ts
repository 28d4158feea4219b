/** SQL that selects rows by key. */
import { arrayLiteral, identifier } from "../postgres/sql.js";
import { fromText } from "../postgres/types.js";
import { type QueryColumn, reference } from "./columns.js";

/** Some columns of one row, as Postgres prints them. */
export type TextRow = (string | null)[];

/** The lake stores an infinite time as the first or last instant that it can hold, so both values are one key there. */
const ENDS_OF_TIME = [
  { pattern: /^(infinity|9999-12-31(.23:59:59\.999999.*)?)$/, values: ["infinity", "9999-12-31 23:59:59.999999"] },
  { pattern: /^(-infinity|0001-01-01(.00:00:00(\.0+)?(Z|\+00)?)?)$/, values: ["-infinity", "0001-01-01"] },
];

/** The condition for the rows with these keys, which are not null. */
export function hasKeyIn(key: QueryColumn[], given: TextRow[]): string {
  const keys = key.reduce(withBothEndsOfTime, given);
  const typed = key.map((column) => fromText({ ...column, modifiers: [] }, reference(column)));
  // One list for each column lets Postgres push it into joins and indexes; the tuples then make it exact.
  const lists = key.flatMap((column, place) => {
    if (column.type.kind === "array") return [];
    const values = keys.map((row) => row[place]);
    return `${typed[place]} = any(${fromText(column, arrayLiteral(values))}[])`;
  });
  if (key.length === 1 && lists.length === 1) return lists[0];
  return [...lists, `(${typed.join(", ")}) in (select * from ${valuesTable(key, keys)})`].join(" and ");
}

export function hasNullKey(key: QueryColumn[]): string {
  return `(${key.map((column) => `${reference(column)} is null`).join(" or ")})`;
}

/** Rows of text as a FROM item named `q`, with the names and types of `columns`; `extra` adds to its select list. */
export function valuesTable(columns: QueryColumn[], rows: TextRow[], extra = ""): string {
  const arrays = columns.map((_, place) => arrayLiteral(rows.map((row) => row[place])));
  const typed = columns.map((column, place) => `${fromText(column, `c${place}`)} as ${identifier(column.name)}`);
  const names = columns.map((_, place) => `c${place}`);
  return `(select ${typed.join(", ")}${extra} from unnest(${arrays.join(", ")}) with ordinality as t (${names.join(", ")}, place)) as q`;
}

function withBothEndsOfTime(keys: TextRow[], column: QueryColumn, place: number): TextRow[] {
  if (!/^(date|timestamp)/.test(column.type.kind)) return keys;
  return keys.flatMap((key) => {
    const end = ENDS_OF_TIME.find(({ pattern }) => pattern.test(key[place] ?? ""));
    return end ? end.values.map((value) => key.map((other, at) => (at === place ? value : other))) : [key];
  });
}
