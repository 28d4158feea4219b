/** Row counts and sums for each partition, with Postgres doing the source's arithmetic. */
import { type Batch, combine, pick, rowsOf, rowsWhere } from "../../columnar/batch.js";
import { decimalText } from "../../columnar/text.js";
import type { Field } from "../../columnar/types.js";
import { describeKey, textAt } from "../../columnar/values.js";
import { Pg2DeltaError } from "../../errors.js";
import { decodeBatches } from "../../postgres/copy/batches.js";
import { lakeForm } from "../../postgres/types.js";
import { columnIndex, type QueryColumn, reference } from "../../query/columns.js";
import type { Verifying } from "./compare.js";
import { LakeColumns } from "./lake-columns.js";
import { note, type Tally, tally } from "./report.js";

/** Floats add up differently in another order; the sums may differ by this share of their terms' sizes. */
const FLOAT_TOLERANCE = 1e-9;

/** Exact for decimal text; NaN and the infinities are left out. */
class Sum {
  #units = 0n;
  #scale = 0;
  #float = 0;
  #magnitude = 0;
  readonly #isFloat: boolean;

  constructor(isFloat: boolean) {
    this.#isFloat = isFloat;
  }

  add(text: string | null): void {
    if (text === null || !/\d/.test(text)) return;
    if (this.#isFloat) {
      this.#float += Number(text);
      this.#magnitude += Math.abs(Number(text));
      return;
    }
    const [whole, fraction = ""] = text.split(".");
    if (fraction.length > this.#scale) {
      this.#units *= 10n ** BigInt(fraction.length - this.#scale);
      this.#scale = fraction.length;
    }
    this.#units += BigInt(whole + fraction.padEnd(this.#scale, "0"));
  }

  equals(other: Sum): boolean {
    if (!this.#isFloat) return String(this) === String(other);
    return Math.abs(this.#float - other.#float) <= FLOAT_TOLERANCE * (this.#magnitude + other.#magnitude);
  }

  toString(): string {
    if (this.#isFloat) return String(this.#float);
    return decimalText(this.#units, this.#scale)
      .replace(/(\.\d*?)0*$/, "$1")
      .replace(/\.$/, "");
  }
}

/** The partitions whose sum of `name` differs; with no name, whose row count does. */
export async function unequalTotals({ table, snapshot, reader, scope }: Verifying, name?: string): Promise<Tally> {
  const { columns, partitionBy } = table.analysis;
  const summed = name === undefined ? undefined : numericColumn(columns, name);
  const isFloat = summed?.type.kind === "float" || summed?.type.kind === "double";
  const groups = pick(columns, partitionBy);
  const fields = groups.map(({ lakeName, type }): Field => ({ name: lakeName, type }));
  const totals = new Map<string, { label: string; source: Sum; lake: Sum }>();
  const add = (
    side: "source" | "lake",
    batch: Batch,
    rows: Uint32Array,
    term: (row: number) => string | null,
  ): void => {
    const cells = groups.length > 0 ? combine(batch.slice(0, groups.length)) : undefined;
    for (const row of rows) {
      const id = cells?.cell(row).toString("latin1") ?? "";
      let total = totals.get(id);
      if (!total) {
        total = {
          label: cells ? describeKey(fields, batch, row) : "the table",
          source: new Sum(isFloat),
          lake: new Sum(isFloat),
        };
        totals.set(id, total);
      }
      total[side].add(term(row));
    }
  };

  const value = summed && termOf(summed, isFloat);
  const aggregate = value
    ? `sum(${value}) filter (where ${value} not in ('NaN', 'Infinity', '-Infinity'))`
    : "count(*)";
  const selectFrom = (
    from: string,
  ): string => `select ${[...groups.map((column) => lakeForm(column, reference(column))), `(${aggregate})::text`].join(", ")}
    from ${from} where ${scope?.condition ?? "true"} group by ${groups.map((_, place) => place + 1).join(", ") || "()"}`;
  const text: Field = { name: "", type: { kind: "string" } };
  for await (const { from } of reader.parts()) {
    const blocks = reader.connection.copyOut(`copy (${selectFrom(from)}) to stdout (format binary)`);
    for await (const batch of decodeBatches(blocks, [...fields, text], {
      partitionBy: fields.map((field) => field.name),
    })) {
      add("source", batch, everyRow(batch), (row) => textAt(text.type, batch[groups.length], row));
    }
  }

  const read = [...groups, summed ?? columns[0], ...pick(columns, scope?.columns ?? [])].map(
    (column) => column.lakeName,
  );
  for await (const batch of new LakeColumns(table.lake.storage, snapshot, read).batches()) {
    const rows = (await scope?.filter(batch.slice(groups.length + 1), everyRow(batch))) ?? everyRow(batch);
    add("lake", batch, rows, (row) => (summed ? textAt(summed.type, batch[groups.length], row) : "1"));
  }

  const unequal = tally();
  for (const { label, source, lake } of totals.values()) {
    if (!source.equals(lake)) note(unequal, () => `${label}: ${source} in the source, ${lake} in the lake`);
  }
  return unequal;
}

/** A value as the lake holds it, so rounded if the `numeric` setting rounds it. */
function termOf(column: QueryColumn, isFloat: boolean): string {
  if (column.type.kind === "decimal") return `round(${lakeForm(column, reference(column))}, ${column.type.scale})`;
  return `${reference(column)}::${isFloat ? "float8" : "numeric"}`;
}

function everyRow(batch: Batch): Uint32Array {
  return rowsWhere(rowsOf(batch), () => true);
}

function numericColumn(columns: QueryColumn[], name: string): QueryColumn {
  const column = columns[columnIndex(columns, "sums", name)];
  if (column.type.kind === "decimal" || /^(int[248]|float[48]|numeric)$/.test(column.source.name)) return column;
  throw new Pg2DeltaError("CONFIG_INVALID", `sums names ${name}, which is ${column.label}`, {
    remedy: "Sum a numeric column.",
  });
}
