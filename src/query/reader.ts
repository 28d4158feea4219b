import type { Values } from "../capture/changes.js";
import { type Batch, BatchBuilder, pick, rowsOf } from "../columnar/batch.js";
import type { Field } from "../columnar/types.js";
import { columnOf } from "../columnar/values.js";
import { Pg2DeltaError } from "../errors.js";
import { decodeBatches } from "../postgres/copy/batches.js";
import type { Misfit } from "../postgres/copy/values.js";
import { arrayLiteral, identifier, subquery } from "../postgres/sql.js";
import { fromText, lakeForm, sortForm } from "../postgres/types.js";
import type { Job } from "../sync/job.js";
import { plural } from "../units.js";
import type { SourceColumn } from "./analysis.js";
import { selectOf } from "./select.js";

const REPLACEMENTS: Record<Exclude<Misfit, "multi-dimensional" | "lower bound">, [string, string]> = {
  infinite: ["is infinite", "the first or last instant of years 1 to 9999"],
  "out of range": ["lies outside years 1 to 9999", "null"],
  NaN: ["is NaN", "null"],
  empty: ["is empty text in a partition column", "null"],
};

const ENDS_OF_TIME = [
  { spelling: /^(infinity|9999-12-31(.23:59:59\.999999.*)?)$/, values: ["infinity", "9999-12-31 23:59:59.999999"] },
  { spelling: /^(-infinity|0001-01-01(.00:00:00(\.0+)?(Z|\+00)?)?)$/, values: ["-infinity", "0001-01-01"] },
];

/** Text that is sure to fit both the type and a JavaScript number. */
const SAFE_INTEGERS: Record<string, RegExp | undefined> = {
  short: /^-?\d{1,4}$/,
  integer: /^-?\d{1,9}$/,
  long: /^-?\d{1,15}$/,
};

/** A table's query, read under the run's snapshot. */
export class Source {
  /** Rows read so far. */
  fetched = 0;
  /** The query as a FROM item, named `q`. */
  readonly from: string;
  readonly key: SourceColumn[];
  readonly #job: Job;
  readonly #replaced = new Map<string, { column: string; misfit: Misfit; count: number; row: string }>();

  constructor(job: Job) {
    this.#job = job;
    this.from = `${subquery(selectOf(job.config, job.analysis.origin))} as q`;
    this.key = pick(job.analysis.columns, job.analysis.key);
  }

  /** The rows that meet `condition`, in key order, with the columns in the query's order. */
  async *rows(condition?: string): AsyncGenerator<Batch> {
    const { analysis, config, pipeline } = this.#job;
    const { session, clock, runtime } = pipeline;
    // The key comes first, so that a row is known by its key before any of its values is refused.
    const order = [...new Set([...analysis.key, ...analysis.columns.keys()])];
    const columns = pick(analysis.columns, order);
    const sort = this.key.map((column) => sortForm(column, reference(column))).join(", ");
    const select = `select ${columns.map((column) => lakeForm(column, reference(column))).join(", ")}
      from ${this.from} ${condition ? `where ${condition}` : ""} ${sort && `order by ${sort}`}`;

    clock.enter("fetch");
    const progress = {
      task: config.name,
      unit: "rows",
      total: condition ? undefined : await this.#estimate(),
    } as const;
    const chunks = session.main.copyOut(`copy (${select}) to stdout (format binary)`, () => session.cancel());
    const batches = decodeBatches(chunks, fieldsOf(columns), {
      keyFields: this.key.length,
      partitionBy: pick(analysis.columns, analysis.partitionBy).map(({ name }) => name),
      onMisfit: (column, misfit, row) => this.#replace(column, misfit, row),
    });
    try {
      for await (const batch of batches) {
        this.fetched += rowsOf(batch);
        runtime.onProgress?.({ ...progress, done: this.fetched });
        clock.enter("merge");
        yield analysis.columns.map((_, index) => batch[order.indexOf(index)]);
        clock.enter("fetch");
      }
    } finally {
      clock.enter("merge");
      runtime.onProgress?.({ ...progress, done: this.fetched, finished: true });
    }
  }

  /** The condition for the rows with these keys, which are not null. */
  hasKeyIn(given: Values[]): string {
    const keys = this.key.reduce(withTwins, given);
    const typed = this.key.map((column) => fromText({ ...column, modifiers: [] }, reference(column)));
    // One list for each column lets Postgres push it into joins and indexes; the tuples then make it exact.
    const lists = this.key.flatMap((column, place) => {
      if (column.type.kind === "array") return [];
      const values = keys.map((key) => key[place]);
      return `${typed[place]} = any(${fromText(column, arrayLiteral(values))}[])`;
    });
    if (this.key.length === 1 && lists.length === 1) return lists[0];
    return [...lists, `(${typed.join(", ")}) in (select * from ${valuesTable(this.key, keys)})`].join(" and ");
  }

  hasNullKey(): string {
    return `(${this.key.map((column) => `${reference(column)} is null`).join(" or ")})`;
  }

  /** Keys given as text, as the lake spells them. Undefined if one of them has no exact form there. */
  async lakeKeys(keys: Values[]): Promise<Batch | undefined> {
    const lists = this.key.map((_, place) => keys.map((key) => key[place] as string));
    // The usual keys need no help from Postgres.
    if (this.key.every(({ type }, place) => lists[place].every((text) => SAFE_INTEGERS[type.kind]?.test(text))))
      return this.key.map(({ type }, place) => columnOf(type, lists[place].map(Number)));

    const select = `select ${this.key.map((column) => lakeForm(column, reference(column))).join(", ")}
      from ${valuesTable(this.key, keys)}`;
    const all = new BatchBuilder(this.key.length);
    let exact = true;
    const onMisfit = (_: string, misfit: Misfit): void => {
      exact &&= misfit === "infinite" && this.key.every(({ type }) => type.kind !== "array");
    };
    const chunks = this.#job.pipeline.session.main.copyOut(`copy (${select}) to stdout (format binary)`);
    const options = { keyFields: this.key.length, onMisfit };
    for await (const batch of decodeBatches(chunks, fieldsOf(this.key), options)) all.append(batch);
    return exact ? all.batch() : undefined;
  }

  /** One line for each column and kind of value that was replaced. */
  warnings(): string[] {
    return Array.from(this.#replaced.values(), ({ column, misfit, count, row }) => {
      const [problem, replacement] = REPLACEMENTS[misfit as keyof typeof REPLACEMENTS];
      const where = `table ${this.#job.config.name}, column ${column}`;
      return `${where}: in ${plural(count, "row")} the value ${problem}, and became ${replacement} (first at ${row})`;
    });
  }

  #replace(column: string, misfit: Misfit, row: () => string): void {
    const key = this.key.find(({ name }) => name === column);
    if (key?.type.kind === "array") {
      const fault = misfit === "lower bound" ? "does not start at index 1" : "holds a value that Delta cannot";
      throw new Pg2DeltaError(
        "INVALID_VALUE",
        `the array in the key column ${column} ${fault}, so it could pass for another key: ${row()}`,
        {
          remedy: "Mend the value, or key by this column cast to text.",
        },
      );
    }
    const [problem, replacement] = REPLACEMENTS[misfit as keyof typeof REPLACEMENTS];
    if (replacement === "null" && key) {
      throw new Pg2DeltaError("NULL_KEY", `the key column ${column} ${problem}, so it would be null: ${row()}`, {
        remedy: "Mend the value, filter that row out, or key or partition by a column computed from this one.",
      });
    }
    if (this.#job.config.invalid_values === "fail") {
      throw new Pg2DeltaError("INVALID_VALUE", `column ${column} ${problem} at ${row()}, which Delta cannot hold`, {
        remedy: "Mend the value, select the column as text, or set `invalid_values: replace`.",
      });
    }
    const id = `${misfit} ${column}`;
    const tally = this.#replaced.get(id) ?? { column, misfit, count: 0, row: row() };
    tally.count++;
    this.#replaced.set(id, tally);
  }

  async #estimate(): Promise<number | undefined> {
    const { saved, pipeline } = this.#job;
    if (saved?.rows || !pipeline.runtime.onProgress) return saved?.rows;
    type Explained = { "QUERY PLAN": [{ Plan: { "Plan Rows": number } }] };
    const plan = await pipeline.session.main.one<Explained>(`explain (format json) select from ${this.from}`);
    return plan["QUERY PLAN"][0].Plan["Plan Rows"];
  }
}

/** Adds the other value that becomes the same key in the lake, wherever `column` is at one end of time. */
function withTwins(keys: Values[], column: SourceColumn, place: number): Values[] {
  if (!/^(date|timestamp)/.test(column.type.kind)) return keys;
  return keys.flatMap((key) => {
    const end = ENDS_OF_TIME.find(({ spelling }) => spelling.test(key[place] ?? ""));
    return end ? end.values.map((value) => key.map((other, at) => (at === place ? value : other))) : [key];
  });
}

export function reference({ name }: SourceColumn): string {
  return `q.${identifier(name)}`;
}

/** Rows of text as a FROM item named `q`, with the names and types of `columns`; `extra` adds to its select list. */
export function valuesTable(columns: SourceColumn[], rows: Values[], extra = ""): string {
  const arrays = columns.map((_, place) => arrayLiteral(rows.map((row) => row[place])));
  const typed = columns.map((column, place) => `${fromText(column, `c${place}`)} as ${identifier(column.name)}`);
  const names = columns.map((_, place) => `c${place}`);
  return `(select ${typed.join(", ")}${extra} from unnest(${arrays.join(", ")}) with ordinality as t (${names.join(", ")}, place)) as q`;
}

function fieldsOf(columns: SourceColumn[]): Field[] {
  return columns.map(({ name, type }) => ({ name, type }));
}
