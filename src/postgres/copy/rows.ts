/**
 * Finds the rows of a `COPY (FORMAT binary)` in the server's stream, where each is one CopyData message.
 * https://www.postgresql.org/docs/current/protocol-flow.html#PROTOCOL-COPY
 */
import { LARGE_ROW } from "../../columnar/batch.js";
import { viewOf } from "../../columnar/column.js";

/** A value is in memory twice on its way to a page. */
export const LARGEST_VALUE = 256 * 2 ** 20;

/** A block ends at either, so that it stays in the processor's cache on its way through the merge. */
const BLOCK_BYTES = 2 ** 20;
const BLOCK_ROWS = 5000;
/** But each field has a cost for each block, so a block of very many fields has this much for each. */
const FIELD_BYTES = 4 * 2 ** 10;

const COPY_DATA = 0x64;
/** A message starts with its kind, and a 32-bit length that counts itself. */
const HEAD_BYTES = 5;
/** The format's own header, which comes in the first message. */
const HEADER_BYTES = 19;
/** A row starts with its number of fields, and the trailer is a row of -1 fields. */
const COUNT_BYTES = 2;

/** Whole rows, as they came. From its start, each field of a row is a 32-bit length, -1 for null, and that many bytes. */
export interface Block {
  bytes: Buffer;
  view: DataView;
  starts: Uint32Array;
  /** Set in the last block if a value exceeds `LARGEST_VALUE`. Its last row has only the fields before that one. */
  oversized?: Oversized;
}

export interface Oversized {
  field: number;
  size: number;
}

/** Gathers rows into blocks, from chunks that are cut anywhere. */
export class RowGatherer {
  readonly #emit: (block: Block) => void;
  readonly #pass: (bytes: Buffer) => void;
  /** Memory to use again, because each large buffer brings the next full garbage collection nearer. */
  readonly #spare: Buffer[] = [];
  #bytes: Buffer = Buffer.alloc(0);
  #view = viewOf(this.#bytes);
  #length = 0;
  /** Where the first message that is not whole yet starts. */
  #next = 0;
  #starts = new Uint32Array(0);
  #rows = 0;
  #earlierRows = 0;
  #header = HEADER_BYTES;
  /** What is still to come of an oversized row. It is dropped, and so are the rows after it. */
  #unwanted: number | undefined;
  /** What is still to come of a large row, which gets a block of just its size. */
  #missing = 0;
  #blockBytes = BLOCK_BYTES;
  #ended = false;

  /** `pass` gets every other message at once, even half of one: after an error the driver takes over at any byte. */
  constructor(emit: (block: Block) => void, pass: (bytes: Buffer) => void) {
    this.#emit = emit;
    this.#pass = pass;
  }

  /** `chunk` is not used after this returns. */
  push(chunk: Buffer): void {
    const rest = Math.min(chunk.length, this.#missing);
    if (rest > 0) this.#take(chunk.subarray(0, rest));
    if (rest < chunk.length) this.#take(chunk.subarray(rest));
  }

  #take(chunk: Buffer): void {
    const dropped = Math.min(chunk.length, this.#unwanted ?? 0);
    if (this.#unwanted) this.#unwanted -= dropped;
    const arrived = this.#length;
    this.#append(chunk.subarray(dropped));
    while (this.#next < this.#length) {
      if (this.#header === 0 && this.#unwanted === undefined) this.#findRows();
      if (!this.#takeMessage(arrived)) break;
    }
    const size = this.#unfinishedRow();
    const beginsLarge = size > LARGE_ROW && this.#missing === 0;
    this.#missing = size > LARGE_ROW ? this.#next + size - this.#length : 0;
    if (beginsLarge) this.#flush(Buffer.allocUnsafeSlow(size));
    else if (this.#next >= this.#blockBytes || this.#rows >= BLOCK_ROWS) this.#flush();
  }

  /** The size of the row that has begun to come, if one has. */
  #unfinishedRow(): number {
    const at = this.#next;
    return at + HEAD_BYTES <= this.#length && this.#bytes[at] === COPY_DATA ? 1 + this.#view.getUint32(at + 1) : 0;
  }

  /** A stream that was cut, or that a proxy framed anew, must never pass for a short table. `sent` is the server's count. */
  end(sent: number): void {
    if (!this.#ended) throw new Error("the COPY stream ended before its trailer");
    const found = this.#earlierRows + this.#rows;
    if (found !== sent && this.#unwanted === undefined) throw new Error(`the COPY stream had ${found} of ${sent} rows`);
    if (this.#rows > 0) this.#emit(this.#block());
  }

  /** For a block that is no longer used. */
  recycle({ bytes }: Block): void {
    if (bytes.length <= 2 * LARGE_ROW) this.#spare.push(bytes);
  }

  /** Takes the plain rows that come next, which nearly all messages are. */
  #findRows(): void {
    const view = this.#view;
    const starts = this.#starts;
    const length = this.#length;
    let at = this.#next;
    let rows = this.#rows;
    while (at + HEAD_BYTES + COUNT_BYTES <= length && view.getUint8(at) === COPY_DATA && rows < starts.length) {
      const end = at + 1 + view.getUint32(at + 1);
      if (end > length || view.getInt16(at + HEAD_BYTES) < 0) break;
      starts[rows++] = at + HEAD_BYTES + COUNT_BYTES;
      at = end;
    }
    this.#next = at;
    this.#rows = rows;
  }

  /** Takes any next message, and returns whether it was whole. The bytes before `arrived` were seen before. */
  #takeMessage(arrived: number): boolean {
    const at = this.#next;
    if (at === this.#length) return false;
    const hasHead = at + HEAD_BYTES <= this.#length;
    const end = hasHead ? at + 1 + this.#view.getUint32(at + 1) : Number.POSITIVE_INFINITY;
    const count = at + HEAD_BYTES + this.#header;
    if (this.#bytes[at] !== COPY_DATA) {
      this.#pass(Buffer.from(this.#bytes.subarray(Math.max(at, arrived), Math.min(end, this.#length))));
    } else if (end > this.#length) {
      if (hasHead && end - at > LARGEST_VALUE) this.#refuseOversized(count + COUNT_BYTES, end);
    } else {
      const fields = this.#view.getInt16(count);
      this.#header = 0;
      this.#blockBytes = Math.max(this.#blockBytes, Math.min(LARGE_ROW, FIELD_BYTES * fields));
      if (fields < 0) this.#ended = true;
      else if (this.#unwanted === undefined) this.#addRow(count + COUNT_BYTES);
    }
    if (end > this.#length) return false;
    this.#next = end;
    return true;
  }

  /** Looks at the lengths that have come of a row, so that too large a value is never held. */
  #refuseOversized(start: number, end: number): void {
    let oversized: Oversized | undefined;
    for (let at = start, field = 0; at + 4 <= this.#length && !oversized; field++) {
      const size = this.#view.getInt32(at);
      if (size > LARGEST_VALUE) oversized = { field, size };
      at += 4 + Math.max(0, size);
    }
    if (!oversized) return;
    this.#addRow(start);
    if (this.#unwanted === undefined) this.#emit({ ...this.#block(), oversized });
    this.#unwanted = end - this.#length;
    this.#header = 0;
    this.#startBlock(Buffer.alloc(0));
  }

  #addRow(start: number): void {
    if (this.#rows === this.#starts.length) {
      const larger = new Uint32Array(Math.max(16, 2 * this.#rows));
      larger.set(this.#starts);
      this.#starts = larger;
    }
    this.#starts[this.#rows++] = start;
  }

  #append(chunk: Buffer): void {
    const length = this.#length + chunk.length;
    if (length > this.#bytes.length) {
      const larger = Buffer.allocUnsafeSlow(2 * length);
      this.#bytes.copy(larger, 0, 0, this.#length);
      this.#use(larger);
    }
    this.#bytes.set(chunk, this.#length);
    this.#length = length;
  }

  #flush(memory?: Buffer): void {
    const block = this.#block();
    this.#startBlock(this.#bytes.subarray(this.#next, this.#length), memory);
    if (block.starts.length > 0) this.#emit(block);
  }

  #block(): Block {
    return { bytes: this.#bytes, view: this.#view, starts: this.#starts.slice(0, this.#rows) };
  }

  #startBlock(unfinished: Buffer, memory?: Buffer): void {
    this.#use(memory ?? this.#spare.pop() ?? Buffer.allocUnsafeSlow(this.#blockBytes + BLOCK_BYTES));
    this.#length = 0;
    this.#next = 0;
    this.#earlierRows += this.#rows;
    this.#rows = 0;
    this.#append(unfinished);
  }

  #use(bytes: Buffer): void {
    this.#bytes = bytes;
    this.#view = viewOf(bytes);
  }
}
