import { ColumnBuilder, viewOf } from "../../columnar/column.js";

/** A longer value would need several copies of itself in memory on its way to a page. */
export const LARGEST_VALUE = 256 * 2 ** 20;

const HEADER_BYTES = 19;

export interface RowSink {
  /** A whole row. From `at`, each field is a 32-bit length, -1 for null, and that many bytes. */
  row(bytes: Buffer, view: DataView, at: number): void;
  /** The field at `index` exceeds `LARGEST_VALUE`. The row starts at `at`, and its earlier fields are there. */
  tooLarge(index: number, size: number, bytes: Buffer, view: DataView, at: number): never;
}

/** Finds the rows of `COPY (FORMAT binary)` in chunks that are cut anywhere. */
export class RowSplitter {
  readonly #sink: RowSink;
  /** The start of a row whose end has not come yet. */
  readonly #pending = new ColumnBuilder();
  /** What must be pending before another look is worthwhile. */
  #needed = HEADER_BYTES;
  #skip = HEADER_BYTES;
  #ended = false;

  constructor(sink: RowSink) {
    this.#sink = sink;
  }

  push(chunk: Buffer): void {
    const pending = this.#pending;
    let rest = chunk;
    // Only the row that spans two chunks is copied.
    while (pending.length > 0 || this.#skip > 0) {
      const more = Math.min(rest.length, this.#needed - pending.length);
      const at = pending.reserve(more);
      rest.copy(pending.bytes, at, 0, more);
      rest = rest.subarray(more);
      if (pending.length < this.#needed) return;
      if (this.#split(pending.bytes.subarray(0, pending.length)) === pending.length) pending.clear();
      this.#skip = 0;
    }
    const used = this.#split(rest);
    pending.reserve(rest.length - used);
    rest.copy(pending.bytes, 0, used);
  }

  /** A stream that was cut must never pass for a short table. */
  end(): void {
    if (!this.#ended) throw new Error("the COPY stream ended before its trailer");
  }

  #split(bytes: Buffer): number {
    const view = viewOf(bytes);
    const size = bytes.length;
    for (let start = this.#skip; ; ) {
      let end = start + 2;
      const fields = end <= size ? view.getInt16(start) : 0;
      if (fields === -1) {
        this.#ended = true;
        return size;
      }
      for (let field = 0; field < fields; field++) {
        end += 4;
        if (end > size) break;
        const length = view.getInt32(end - 4);
        if (length > LARGEST_VALUE) this.#sink.tooLarge(field, length, bytes, view, start + 2);
        if (length > 0) end += length;
      }
      if (end > size) {
        this.#needed = end - start;
        return start;
      }
      this.#sink.row(bytes, view, start + 2);
      start = end;
    }
  }
}
