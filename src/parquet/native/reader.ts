import type { Column } from "../../columnar/column.js";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import type { Storage } from "../../storage/storage.js";
import { type Chunk, decodeChunk } from "./chunk.js";
import { chunkOffset, decodeFooter, encodeFooter, type Footer, MAGIC, type RowGroup } from "./footer.js";

/** Enough for most footers, and for the whole of a small file. */
const TAIL_BYTES = 32 * 1024;

/** Reads the files that `ParquetWriter` wrote, chunk by chunk, without making a value of any cell. */
export class ParquetReader {
  readonly footer: Footer;
  readonly #storage: Storage;
  readonly #path: string;

  private constructor(storage: Storage, path: string, footer: Footer) {
    this.#storage = storage;
    this.#path = path;
    this.footer = footer;
  }

  /** Undefined for a file that another program wrote. `thorough` also checks the footer's parts that only others read. */
  static open(storage: Storage, path: string, size: number, thorough = false): Promise<ParquetReader | undefined> {
    return guarded(storage, path, async () => {
      let tail = await readRange(storage, path, Math.max(0, size - TAIL_BYTES), size);
      if (!tail.subarray(-4).equals(MAGIC)) throw new Error("it does not end as Parquet does");
      const length = tail.readUInt32LE(tail.length - 8) + 8;
      if (length > size) throw new Error("its footer is longer than the file");
      if (length > tail.length) tail = await readRange(storage, path, size - length, size);
      const footer = decodeFooter(tail.subarray(-length, -8));
      if (thorough && footer && !Buffer.concat(encodeFooter(footer)).equals(tail.subarray(-length))) {
        throw new Error("its footer is not as it was written");
      }
      return footer && new ParquetReader(storage, path, footer);
    });
  }

  /** A row group's chunks from `first` up to `end`, still encoded. */
  readChunks(group: RowGroup, first = 0, end: number = group.chunks.length): Promise<Chunk[]> {
    return guarded(this.#storage, this.#path, async () => {
      const bytes = await readRange(this.#storage, this.#path, chunkOffset(group, first), chunkOffset(group, end));
      let at = 0;
      return group.chunks.slice(first, end).map((info) => {
        at += info.size;
        return { info, pieces: [bytes.subarray(at - info.size, at)] };
      });
    });
  }

  /** Decodes a chunk that `readChunks` returned for the column at `index`. */
  decode(group: RowGroup, index: number, chunk: Chunk): Promise<Column> {
    return guarded(this.#storage, this.#path, async () => {
      const column = await decodeChunk(this.footer.fields[index].type, chunk.pieces[0]);
      if (column.rows !== group.rows) throw new Error("a column has the wrong number of rows");
      return column;
    });
  }

  async readColumns(group: RowGroup, indexes: number[]): Promise<Column[]> {
    const whole = indexes.length > group.chunks.length / 2 ? await this.readChunks(group) : undefined;
    return Promise.all(
      indexes.map(async (index) =>
        this.decode(group, index, whole?.[index] ?? (await this.readChunks(group, index, index + 1))[0]),
      ),
    );
  }
}

async function readRange(storage: Storage, path: string, start: number, end: number): Promise<Buffer> {
  const bytes = await storage.read(path, { start, end });
  if (bytes?.length !== end - start) throw new Error(bytes ? "it is cut short" : "it is missing");
  return bytes;
}

async function guarded<T>(storage: Storage, path: string, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (cause) {
    // The storage's own failure says nothing of the file.
    if (cause instanceof Pg2DeltaError) throw cause;
    throw new Pg2DeltaError("DAMAGED_FILE", `cannot read ${storage.location}/${path}: ${messageOf(cause)}`, {
      remedy: "Run `pg2delta sync --full`, which writes its rows again from the source.",
      cause,
    });
  }
}
