import { type Batch, BatchBuilder } from "../../columnar/batch.js";
import type { Field } from "../../columnar/types.js";
import { describeKey } from "../../columnar/values.js";
import { Pg2DeltaError } from "../../errors.js";
import { formatBytes } from "../../units.js";
import { readable } from "../sql.js";
import { LARGEST_VALUE, type RowSink, RowSplitter } from "./rows.js";
import { type Misfit, type ValueDecoder, valueDecoder, type Wire } from "./values.js";

/** Small enough to stay in the processor's cache on its way through the merge. */
const BATCH_BYTES = 2 ** 20;

export interface DecodeOptions {
  /** How many of the first fields are the key, which names a row in messages. */
  keyFields?: number;
  partitionBy?: string[];
  /** Told of each value that was replaced; it may throw. `row` words where. */
  onMisfit?: (column: string, misfit: Misfit, row: () => string) => void;
}

/** Decodes a `COPY (FORMAT binary)` stream whose columns have the Postgres types that map to `fields`. */
export async function* decodeBatches(
  chunks: AsyncIterable<Buffer>,
  fields: Field[],
  options: DecodeOptions = {},
): AsyncGenerator<Batch> {
  const decoder = new BatchDecoder(fields, options);
  const splitter = new RowSplitter(decoder);
  for await (const chunk of chunks) {
    splitter.push(chunk);
    if (decoder.out.size < BATCH_BYTES) continue;
    yield decoder.out.batch();
    decoder.out.clear();
  }
  splitter.end();
  if (decoder.out.rows > 0) yield decoder.out.batch();
}

class BatchDecoder implements RowSink {
  readonly out: BatchBuilder;
  readonly #fields: Field[];
  readonly #options: DecodeOptions;
  readonly #decoders: ValueDecoder[];
  readonly #wire: Wire = { bytes: Buffer.alloc(0), view: new DataView(new ArrayBuffer(0)) };
  #rows = 0;

  constructor(fields: Field[], options: DecodeOptions) {
    this.out = new BatchBuilder(fields.length);
    this.#fields = fields;
    this.#options = options;
    this.#decoders = fields.map(({ name, type }, at) =>
      valueDecoder(type, { partition: options.partitionBy?.includes(name), key: at < (options.keyFields ?? 0) }),
    );
  }

  row(bytes: Buffer, view: DataView, at: number, fields: number = this.#decoders.length): void {
    const wire = this.#wire;
    wire.bytes = bytes;
    wire.view = view;
    this.#rows++;
    let misfits: [number, Misfit][] | undefined;
    for (let field = 0; field < fields; field++) {
      const out = this.out.columns[field];
      const length = view.getInt32(at);
      at += 4;
      if (length >= 0) {
        const misfit = this.#decoders[field](wire, at, length, out);
        if (misfit) misfits = [...(misfits ?? []), [field, misfit]];
        at += length;
      }
      out.endCell();
    }
    if (misfits) for (const [field, misfit] of misfits) this.#report(this.#fields[field].name, misfit, fields);
  }

  tooLarge(index: number, size: number, bytes: Buffer, view: DataView, at: number): never {
    this.row(bytes, view, at, index);
    const { name } = this.#fields[index];
    throw new Pg2DeltaError(
      "INVALID_VALUE",
      `column ${name} holds a value of ${formatBytes(size)} at ${this.#place(index)}; the limit is ${formatBytes(LARGEST_VALUE)}`,
      { remedy: "Exclude the column, filter out that row, or select a part of the value." },
    );
  }

  #report(column: string, misfit: Misfit, decoded: number): void {
    if (misfit !== "multi-dimensional") {
      this.#options.onMisfit?.(column, misfit, () => this.#place(decoded));
      return;
    }
    throw new Pg2DeltaError(
      "INVALID_VALUE",
      `column ${column} holds a multi-dimensional array at ${this.#place(decoded)}`,
      {
        remedy: `Select it as ${readable(column)}::text or to_jsonb(${readable(column)}), in the query or under computed.`,
      },
    );
  }

  #place(decoded: number): string {
    const count = Math.min(decoded, this.#options.keyFields ?? 0);
    if (count === 0) return `row ${this.#rows}`;
    return `key ${describeKey(this.#fields.slice(0, count), this.out.batch(), this.out.rows - 1)}`;
  }
}
