import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { pipeline } from "node:stream";
import zlib from "node:zlib";
import yauzl from "yauzl";
import { messageOf, Pg2DeltaError } from "../errors.js";
import { formatBytes } from "../units.js";

export interface ZipEntry {
  /** For messages and matching only; never a path to write to. */
  name: string;
  /** Unpacked. Reading fails if the data says otherwise. */
  size: number;
  crc: number;
  /** Only the numbers: yauzl's own entries hold several buffers each, and a month has thousands. */
  place: Pick<yauzl.Entry, "relativeOffsetOfLocalHeader" | "compressedSize" | "compressionMethod">;
  encrypted: boolean;
}

const STORED = 0;
const DEFLATED = 8;
const WINDOW_BYTES = 128 * 1024;

/** zlib.crc32 came with Node 20.15; before it, a gzip trailer holds the same sum. */
const crc32: (bytes: Buffer) => number =
  zlib.crc32 ?? ((bytes: Buffer) => zlib.gzipSync(bytes, { level: 0 }).subarray(-8).readUInt32LE());

/** Reads ahead, and without the thread pool, whose round trips would cost more than the many small reads. */
class FileReader extends yauzl.RandomAccessReader {
  readonly #window = Buffer.allocUnsafe(WINDOW_BYTES);
  #start = 0;
  #end = 0;

  constructor(readonly fd: number) {
    super();
  }

  /** Valid until the next read; shorter than asked at the end of the file. */
  view(position: number, length: number): Buffer {
    if (length > WINDOW_BYTES) {
      const bytes = Buffer.allocUnsafe(length);
      return bytes.subarray(0, readSync(this.fd, bytes, 0, length, position));
    }
    if (position < this.#start || position + length > this.#end) {
      this.#end = position + readSync(this.fd, this.#window, 0, WINDOW_BYTES, position);
      this.#start = position;
    }
    return this.#window.subarray(position - this.#start, Math.min(position + length, this.#end) - this.#start);
  }

  override read(
    buffer: Buffer,
    offset: number,
    length: number,
    position: number,
    done: (error: Error | null, count?: number) => void,
  ): void {
    try {
      const count = this.view(position, length).copy(buffer, offset);
      void Promise.resolve().then(() => done(null, count));
    } catch (error) {
      done(error as Error);
    }
  }

  *chunks(start: number, end: number): Generator<Buffer> {
    for (let position = start; position < end; position += WINDOW_BYTES) {
      yield Buffer.from(this.view(position, Math.min(WINDOW_BYTES, end - position)));
    }
  }
}

/** A ZIP on disk, read entry by entry. An entry that nobody asks for is never read. */
export class Zip {
  readonly #reader: FileReader;
  readonly #file: yauzl.ZipFile;

  private constructor(reader: FileReader, file: yauzl.ZipFile) {
    this.#reader = reader;
    this.#file = file;
  }

  /** Fails with BAD_INPUT, saying what the file is instead, if it is no whole ZIP. */
  static async open(path: string): Promise<Zip> {
    const reader = new FileReader(openInput(path));
    // Left to yauzl, one entry with an odd name or a wrong size would fail the whole archive.
    const options = { lazyEntries: true, autoClose: false, decodeStrings: false, validateEntrySizes: false };
    try {
      return new Zip(reader, await yauzl.fromRandomAccessReaderPromise(reader, fstatSync(reader.fd).size, options));
    } catch (cause) {
      const start = reader.view(0, 512).toString();
      closeSync(reader.fd);
      throw notAZip(start, cause);
    }
  }

  get entryCount(): number {
    return this.#file.entryCount;
  }

  async entries(): Promise<ZipEntry[]> {
    const entries: ZipEntry[] = [];
    try {
      for await (const entry of this.#file.eachEntry()) {
        const { relativeOffsetOfLocalHeader, compressedSize, compressionMethod } = entry;
        entries.push({
          name: entry.fileNameRaw.toString().replaceAll("\\", "/"),
          size: entry.uncompressedSize,
          crc: entry.crc32,
          place: { relativeOffsetOfLocalHeader, compressedSize, compressionMethod },
          encrypted: entry.isEncrypted(),
        });
      }
    } catch (cause) {
      throw damaged(`the ZIP's index is damaged (${messageOf(cause)})`, cause);
    }
    return entries;
  }

  /** The entry's bytes, checked against its size and CRC. */
  async read(entry: ZipEntry, limit: number): Promise<Buffer> {
    const { size, crc, place } = entry;
    if (Math.max(size, place.compressedSize) > limit) {
      throw damaged(`unpacks to ${formatBytes(size)}, above the limit of ${formatBytes(limit)}`);
    }
    const start = await this.#dataStart(entry);
    try {
      const packed = this.#reader.view(start, place.compressedSize);
      // One chunk that is just large enough spares zlib a second round and a copy.
      const bounds = { chunkSize: size + 64, maxOutputLength: size + 1 };
      const bytes = place.compressionMethod === DEFLATED ? zlib.inflateRawSync(packed, bounds) : Buffer.from(packed);
      if (bytes.length !== size || crc32(bytes) !== crc) throw new Error("wrong size or checksum");
      return bytes;
    } catch (cause) {
      throw damaged(`is damaged (${messageOf(cause)})`, cause);
    }
  }

  /** For an entry too large to hold in memory. It ends with an error rather than outgrow its stated size. */
  async *stream(entry: ZipEntry): AsyncGenerator<Buffer> {
    const start = await this.#dataStart(entry);
    const chunks = this.#reader.chunks(start, start + entry.place.compressedSize);
    const inflated = entry.place.compressionMethod === DEFLATED;
    let bytes = 0;
    try {
      for await (const chunk of inflated ? pipeline(chunks, zlib.createInflateRaw(), () => {}) : chunks) {
        bytes += chunk.length;
        if (bytes > entry.size) throw new Error("wrong size");
        yield chunk;
      }
    } catch (cause) {
      throw damaged(`is damaged (${messageOf(cause)})`, cause);
    }
  }

  close(): void {
    closeSync(this.#reader.fd);
  }

  async #dataStart({ place, encrypted }: ZipEntry): Promise<number> {
    if (encrypted) throw damaged("is protected by a password");
    if (place.compressionMethod !== STORED && place.compressionMethod !== DEFLATED) {
      throw damaged(`uses compression method ${place.compressionMethod}, not deflate`);
    }
    try {
      return (await this.#file.readLocalFileHeaderPromise(place as yauzl.Entry, { minimal: true })).fileDataStart;
    } catch (cause) {
      throw damaged(`is damaged (${messageOf(cause)})`, cause);
    }
  }
}

/** Opens a file that the user named. */
export function openInput(path: string): number {
  try {
    const fd = openSync(path, "r");
    if (fstatSync(fd).isFile()) return fd;
    closeSync(fd);
    throw new Error("not a file");
  } catch (cause) {
    const why = (cause as NodeJS.ErrnoException).code === "ENOENT" ? "no such file" : messageOf(cause);
    throw new Pg2DeltaError("NOT_FOUND", why, { remedy: "Check the path and its permissions.", cause });
  }
}

function notAZip(start: string, cause: unknown): Pg2DeltaError {
  if (start === "") return damaged("the file is empty", cause);
  if (start.startsWith("PK")) return damaged("the ZIP is cut short: its end is missing", cause);
  if (!/^\s*<.*(html|head|body|script)/is.test(start)) return damaged("the file is not a ZIP", cause);
  return new Pg2DeltaError("BAD_INPUT", "the file is an HTML page, not a ZIP", {
    remedy: "The site sends a page when the login has expired or the edition does not exist. Download it again.",
    cause,
  });
}

function damaged(message: string, cause?: unknown): Pg2DeltaError {
  return new Pg2DeltaError("BAD_INPUT", message, { remedy: "Download or save it again.", cause });
}
