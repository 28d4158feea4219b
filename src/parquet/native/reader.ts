import type { Column } from "../../columnar/column.js";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import type { Storage } from "../../storage/storage.js";
import { type ByteSource, readExactly, readTail, TRAILER_BYTES } from "../tail.js";
import { type Chunk, decodeChunk } from "./chunk.js";
import { chunkOffset, decodeFooter, encodeFooter, type Footer, type RowGroup } from "./footer.js";

/** Enough for most footers, and for the whole of a small file. */
const TAIL_BYTES = 32 * 1024;

/** Reads the files that `ParquetWriter` wrote, chunk by chunk, without making a value of any cell. */
export class ParquetReader {
  readonly footer: Footer;
  readonly #storage: Storage;
  readonly #path: string;
  readonly #source: ByteSource;

  private constructor(storage: Storage, path: string, size: number, footer: Footer) {
    this.#storage = storage;
    this.#path = path;
    this.#source = sourceOf(storage, path, size);
    this.footer = footer;
  }

  /** Undefined for a file that another program wrote. `thorough` also checks the footer's parts that only others read. */
  static open(storage: Storage, path: string, size: number, thorough = false): Promise<ParquetReader | undefined> {
    return guarded(storage, path, async () => {
      const { footer: bytes } = await readTail(sourceOf(storage, path, size), TAIL_BYTES);
      const footer = decodeFooter(bytes.subarray(0, -TRAILER_BYTES));
      if (thorough && footer && !Buffer.concat(encodeFooter(footer)).equals(bytes)) {
        throw new Error("its footer is not as it was written");
      }
      return footer && new ParquetReader(storage, path, size, footer);
    });
  }

  /** A row group's chunks from `first` up to `end`, still encoded. */
  readChunks(group: RowGroup, first = 0, end: number = group.chunks.length): Promise<Chunk[]> {
    return guarded(this.#storage, this.#path, async () => {
      const bytes = await readExactly(this.#source, chunkOffset(group, first), chunkOffset(group, end));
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
      const column = await decodeChunk(this.footer.fields[index].type, chunk.info, chunk.pieces[0]);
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

function sourceOf(storage: Storage, path: string, size: number): ByteSource {
  return {
    size,
    read: async (start, end) =>
      (await storage.read(path, { start, end })) ?? Promise.reject(new Error("it is missing")),
  };
}

async function guarded<T>(storage: Storage, path: string, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (cause) {
    // A failure of the storage does not mean that the file is damaged.
    if (cause instanceof Pg2DeltaError) throw cause;
    throw new Pg2DeltaError("DAMAGED_FILE", `cannot read ${storage.location}/${path}: ${messageOf(cause)}`, {
      remedy:
        "Run `pg2delta sync --full --table NAME`, which writes its rows again, and keeps only those that the source has.",
      cause,
    });
  }
}
