/** Runs slice paths for some keys, which gives each table's slice as a condition with constants that the planner can judge. */

import { findInexactText } from "../../postgres/encoding.js";
import { arrayLiteral, literal, operatorName, qualified } from "../../postgres/sql.js";
import { dayRangeOf, inDayRange } from "../derive/day-ranges.js";
import { revealGuard } from "../derive/guards.js";
import type { Hop, Match } from "../derive/lookup.js";
import { guardSql, ROW_STYLE, stepSql, termSql } from "../derive/lookup-sql.js";
import type { SlicePath } from "../derive/slice-paths.js";
import { valuesIn } from "../derive/templates.js";
import type { TextRow, Wanted } from "../key-sql.js";
import type { QueryReader } from "../reader.js";
import type { Column, Term } from "../tree/terms.js";

/** An index scan tries every combination of two lists' values. */
const MOST_COMBINATIONS = 10_000;
/** Each range is an index scan of its own to plan. */
const MOST_RANGES = 200;

/** Values for the matches `on`. */
interface Reached {
  on: Match[];
  rows: TextRow[];
  guard?: Term[];
}

export class SliceFinder {
  readonly #reader: QueryReader;
  readonly #wanted: Wanted;
  /** Paths share their first hops. */
  readonly #found = new Map<string, TextRow[] | undefined>();
  readonly #limit: number;

  /** A table stays whole if a hop towards it finds more than `limit` rows. */
  constructor(reader: QueryReader, wanted: Wanted, limit: number) {
    this.#reader = reader;
    this.#wanted = wanted;
    this.#limit = limit;
  }

  /** Undefined if the table must stay whole. */
  async condition(paths: SlicePath[]): Promise<string | undefined> {
    const starts = paths.map((path) => this.#start(path));
    if (starts.includes(undefined)) return undefined;
    const ends = new Map<string, Reached>();
    for (const [place, { hops }] of paths.entries()) {
      let { on, rows } = starts[place] as Reached;
      for (const [at, next] of hops.slice(1).entries()) {
        const found = rows.length > 0 ? await this.#hop({ ...hops[at], on }, rows, next) : [];
        if (!found) return undefined;
        [on, rows] = [next.on, found];
      }
      if (rows.length === 0) continue;
      const guard = await revealGuard(this.#reader, hops.at(-1)?.guard);
      const id = JSON.stringify([guard, on.map(({ known, ...match }) => [known.type, match])]);
      ends.set(id, { on, guard, rows: rows.concat(ends.get(id)?.rows ?? []) });
    }
    return [...ends.values()].map((end) => `(${conditionOf(end)})`).join(" or ") || "false";
  }

  /** The first hop's values, without the matches that the keys tell nothing of. Undefined if that is all of them. */
  #start({ constants, starts, hops }: SlicePath): Reached | undefined {
    const { columns, values, preimages } = this.#wanted;
    const keys = values.filter((key) =>
      constants.every(({ column, text }) => !columns.includes(column) || key[columns.indexOf(column)] === text),
    );
    if (keys.length === 0) return { on: [], rows: [] };
    const on: Match[] = [];
    let rowsByKey: TextRow[][] = keys.map(() => [[]]);
    for (const [place, column] of columns.entries()) {
      const own = starts.flatMap((start, at) => (start.column === column ? { ...start, match: hops[0].on[at] } : []));
      const template = own[0]?.template;
      const readings = keys.map(({ [place]: value }) => {
        const text = value !== null && template?.hashed ? preimages?.get(value) : value;
        return template ? (typeof text === "string" ? valuesIn(template, text) : undefined) : [[value]];
      });
      if (own.length === 0 || readings.includes(undefined)) continue;
      on.push(...own.map(({ match }) => match));
      rowsByKey = rowsByKey.map((rows, key) =>
        rows.flatMap((row) => readings[key]?.map((read) => [...row, ...own.map(({ slot = 0 }) => read[slot])]) ?? []),
      );
    }
    return on.length > 0 ? { on, rows: rowsByKey.flat() } : undefined;
  }

  async #hop(hop: Hop, rows: TextRow[], next: Hop): Promise<TextRow[] | undefined> {
    const given = hop.on.map(
      ({ known: { type } }, place): Column => ({ kind: "column", type, occurrence: -1, name: `${place}` }),
    );
    const on = hop.on.map((match, place) => ({ ...match, known: given[place] }));
    const { connection } = this.#reader;
    const guard = await revealGuard(this.#reader, hop.guard);
    const sql = `${stepSql({ given, hop: { ...hop, on }, guard, results: next.on.map(({ known }) => known) })} limit ${this.#limit + 1}`;
    const arrays = given.map((_, place) => rows.map((row) => row[place]));
    const id = JSON.stringify([sql, arrays]);
    if (!this.#found.has(id)) {
      const found = (await connection.query<Record<string, string | null>>(sql, arrays)).map(Object.values);
      const isUsable = found.length <= this.#limit && (await findInexactText(connection, found)) === undefined;
      this.#found.set(id, isUsable ? found : undefined);
    }
    return this.#found.get(id);
  }
}

/** Each column is compared with its own list, which lets in more combinations than were found. */
function conditionOf({ on, rows, guard = [] }: Reached): string {
  const lists = on
    .map((match, place) => ({ match, values: [...new Set(rows.map((row) => row[place]))] }))
    .sort((a, b) => b.values.length - a.values.length);
  let combinations = 1;
  const listed = lists
    .filter(({ values }, place) => {
      combinations *= values.length;
      return place === 0 || combinations <= MOST_COMBINATIONS;
    })
    .map(({ match, values }) => `(${isAmong(match, values)})`)
    .join(" and ");
  return guard.length > 0 ? `${guardSql(guard)} and ${listed}` : listed;
}

function isAmong({ known, sought, operator, collation, nullable }: Match, given: TextRow): string {
  const values = given.filter((value) => value !== null);
  const [term, type] = [termSql(sought, ROW_STYLE), qualified(known.type)];
  const list = `${arrayLiteral(values, type)}${collation ? ` collate ${qualified(collation)}` : ""}`;
  const range = dayRangeOf(sought);
  const ranges = (range && values.length <= MOST_RANGES ? values : []).map(
    (value) => range && inDayRange(range, termSql(range.column, ROW_STYLE), `${literal(value)}::${type}`),
  );
  const listed = `${term} ${operatorName(operator)} any(${list})${ranges.length > 0 ? ` and (${ranges.join(" or ")})` : ""}`;
  return nullable && given.includes(null) ? `${listed} or ${term} is null` : listed;
}
