import { type Batch, LARGE_ROW } from "../../columnar/batch.js";
import { Column, ColumnBuilder, viewOf } from "../../columnar/column.js";
import { type ColumnType, type Field, scalarOf, widthOf } from "../../columnar/types.js";
import { describeKey } from "../../columnar/values.js";
import { Pg2DeltaError } from "../../errors.js";
import { formatBytes } from "../../units.js";
import { readable } from "../sql.js";
import { type ColumnDecoder, columnDecoder } from "./columns.js";
import { type Block, LARGEST_VALUE, type Oversized } from "./rows.js";
import { type Misfit, type ValueDecoder, valueDecoder } from "./values.js";

export interface DecodeOptions {
  /** How many of the first fields are the key, which names a row in messages. */
  keyFields?: number;
  partitionBy?: string[];
  /** Told of each value that was replaced; it may throw. `row` words where. */
  onMisfit?: (column: string, misfit: Misfit, row: () => string) => void;
}

/** Decodes the blocks of a binary COPY whose columns have the Postgres types that map to `fields`. */
export async function* decodeBatches(
  blocks: AsyncIterable<Block>,
  fields: Field[],
  options: DecodeOptions = {},
): AsyncGenerator<Batch> {
  const decoder = new BatchDecoder(fields, options);
  for await (const block of blocks) yield decoder.decode(block);
}

interface FieldDecoder {
  column: ColumnDecoder | undefined;
  value: ValueDecoder;
  isBytes: boolean;
  /** For the cells of `value`. */
  builder: ColumnBuilder;
}

interface FoundMisfit {
  row: number;
  field: number;
  misfit: Misfit;
}

class BatchDecoder {
  readonly #fields: Field[];
  readonly #options: DecodeOptions;
  readonly #decoders: FieldDecoder[];
  /** The memory of all the columns that a `ColumnDecoder` makes of one block. */
  #cells = Buffer.alloc(0);
  #offsets = new Uint32Array(0);
  #earlierRows = 0;

  constructor(fields: Field[], options: DecodeOptions) {
    this.#fields = fields;
    this.#options = options;
    this.#decoders = fields.map(({ name, type }) => {
      const role = { partition: options.partitionBy?.includes(name) };
      const isBytes = type.kind === "string" || type.kind === "binary";
      return {
        column: columnDecoder(type, role),
        value: valueDecoder(type, role),
        isBytes,
        builder: new ColumnBuilder(),
      };
    });
  }

  decode(block: Block): Batch {
    const rows = block.starts.length;
    const decoders = this.#decoders.slice(0, block.oversized?.field);
    if (this.#cells.length < block.bytes.length) this.#cells = Buffer.allocUnsafeSlow(block.bytes.length);
    if (this.#offsets.length < (rows + 1) * decoders.length)
      this.#offsets = new Uint32Array(2 * (rows + 1) * decoders.length);
    const misfits: FoundMisfit[] = [];
    let [starts, next]: Uint32Array[] = [new Uint32Array(rows), block.starts];
    let free = this.#cells;
    const batch = decoders.map((decoder, field) => {
      [starts, next] = [next, starts];
      const offsets = this.#offsets.subarray(field * (rows + 1), (field + 1) * (rows + 1));
      offsets[0] = 0;
      const large = rows === 1 && decoder.isBytes && cellInPlace(block, starts[0]);
      if (large) {
        next[0] = starts[0] + large.length;
        return new Column(large, Uint32Array.of(0, large.length));
      }
      if (!decoder.column?.({ wire: block.view, starts, next, cells: viewOf(free), offsets }))
        return decodeValues(decoder, block, starts, next, (row, misfit) => misfits.push({ row, field, misfit }));
      const cells = free.subarray(0, offsets[rows]);
      free = free.subarray(cells.length);
      return columnOfType(this.#fields[field].type, cells, offsets);
    });
    for (const { row, field, misfit } of misfits.sort((a, b) => a.row - b.row))
      this.#report(this.#fields[field].name, misfit, () => this.#place(batch, row));
    if (block.oversized) throw this.#oversized(block.oversized, this.#place(batch, rows - 1));
    this.#earlierRows += rows;
    return batch;
  }

  #oversized({ field, size }: Oversized, place: string): Pg2DeltaError {
    const { name } = this.#fields[field];
    return new Pg2DeltaError(
      "INVALID_VALUE",
      `column ${name} holds a value of ${formatBytes(size)} at ${place}; the limit is ${formatBytes(LARGEST_VALUE)}`,
      { remedy: "Exclude the column, filter out that row, or select a part of the value." },
    );
  }

  #report(column: string, misfit: Misfit, place: () => string): void {
    if (misfit !== "multi-dimensional") {
      this.#options.onMisfit?.(column, misfit, place);
      return;
    }
    throw new Pg2DeltaError("INVALID_VALUE", `column ${column} holds a multi-dimensional array at ${place()}`, {
      remedy: `Select it as ${readable(column)}::text or to_jsonb(${readable(column)}), in the query, or under \`computed\` with the column left out.`,
    });
  }

  #place(batch: Batch, row: number): string {
    const count = Math.min(batch.length, this.#options.keyFields ?? 0);
    if (count === 0) return `row ${this.#earlierRows + row + 1}`;
    return `key ${describeKey(this.#fields.slice(0, count), batch, row)}`;
  }
}

/** A large text or binary field becomes its cell where it lies: the two differ only in the byte order of the length. */
function cellInPlace({ bytes, view }: Block, at: number): Buffer | undefined {
  const length = view.getInt32(at);
  if (length < LARGE_ROW) return undefined;
  view.setInt32(at, length, true);
  return bytes.subarray(at, at + 4 + length);
}

function columnOfType(type: ColumnType, cells: Buffer, offsets: Uint32Array): Column {
  const width = widthOf(scalarOf(type));
  const hasNoNull = width > 0 && cells.length === width * (offsets.length - 1);
  return new Column(cells, offsets, hasNoNull ? width : undefined);
}

function decodeValues(
  { value, builder }: FieldDecoder,
  wire: Block,
  starts: Uint32Array,
  next: Uint32Array,
  onMisfit: (row: number, misfit: Misfit) => void,
): Column {
  builder.clear();
  for (let row = 0; row < starts.length; row++) {
    const at = starts[row] + 4;
    const length = wire.view.getInt32(at - 4);
    const misfit = length < 0 ? undefined : value(wire, at, length, builder);
    if (misfit) onMisfit(row, misfit);
    next[row] = length < 0 ? at : at + length;
    builder.endCell();
  }
  return builder.column();
}
