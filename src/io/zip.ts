// ZIP archives (https://pkware.cachefly.net/webdocs/casestudies/APPNOTE.TXT), read by yauzl. It leaves the CRC to us.
import { close, closeSync, fstatSync, openSync, readSync } from "node:fs";
import { Readable } from "node:stream";
import { crc32, inflateRawSync } from "node:zlib";
import yauzl from "yauzl";
import { messageOf, Pg2DeltaError } from "../errors.js";
import { formatBytes } from "../units.js";

export interface ZipEntry {
  /** For messages and matching only; never a path to write to. A folder's ends in a slash. */
  name: string;
  /** Unpacked. Reading fails if the data says otherwise. */
  size: number;
  crc: number;
  source: yauzl.Entry;
}

const STORED = 0;
const DEFLATED = 8;
const LOCAL_HEADER_BYTES = 30;
const CHUNK_BYTES = 2 ** 16;
const MISMATCH = "wrong size or checksum";

type Done = (error: Error | null, count?: number) => void;

/** Reads without the thread pool, whose round trips cost more than the index's two small reads for each entry. */
class FileReader extends yauzl.RandomAccessReader {
  constructor(readonly fd: number) {
    super();
  }

  override read(buffer: Buffer, offset: number, length: number, position: number, done: Done): void {
    const reading = async (): Promise<number> => readSync(this.fd, buffer, offset, length, position);
    reading().then((count) => done(null, count), done);
  }

  override _readStreamForRange(start: number, end: number): Readable {
    return Readable.from(this.#chunks(start, end), { objectMode: false });
  }

  override close(done: Done): void {
    close(this.fd, done);
  }

  *#chunks(start: number, end: number): Generator<Buffer> {
    for (let position = start; position < end; position += CHUNK_BYTES) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, end - position));
      yield chunk.subarray(0, readSync(this.fd, chunk, 0, chunk.length, position));
    }
  }
}

/** A ZIP on disk, read entry by entry. An entry that nobody asks for is never read. */
export class Zip {
  readonly #fd: number;
  readonly #file: yauzl.ZipFile;

  private constructor(fd: number, file: yauzl.ZipFile) {
    this.#fd = fd;
    this.#file = file;
  }

  /** Fails with BAD_INPUT, saying what the file is instead, if it is not a complete ZIP. */
  static async open(path: string): Promise<Zip> {
    const fd = openInput(path);
    // Left to yauzl, one entry with an odd name or a wrong size would fail the whole archive.
    const options = { lazyEntries: true, autoClose: false, decodeStrings: false, validateEntrySizes: false };
    try {
      return new Zip(fd, await yauzl.fromRandomAccessReaderPromise(new FileReader(fd), fstatSync(fd).size, options));
    } catch (cause) {
      const start = Buffer.alloc(512);
      const length = readSync(fd, start, 0, start.length, 0);
      closeSync(fd);
      throw notAZip(start.toString("utf8", 0, length), cause);
    }
  }

  get entryCount(): number {
    return this.#file.entryCount;
  }

  /** Call it once. */
  async entries(): Promise<ZipEntry[]> {
    const entries: ZipEntry[] = [];
    try {
      for await (const source of this.#file.eachEntry()) {
        const name = source.fileNameRaw.toString().replaceAll("\\", "/");
        entries.push({ name, size: source.uncompressedSize, crc: source.crc32, source });
      }
    } catch (cause) {
      throw damaged(`the ZIP's index is damaged (${messageOf(cause)})`, cause);
    }
    return entries;
  }

  /** The entry's bytes, unless there are more than `limit`. For thousands of entries, streams cost too much (ADR 0006). */
  async read({ size, crc, source }: ZipEntry, limit: number): Promise<Buffer> {
    if (Math.max(size, source.compressedSize) > limit) {
      throw damaged(`unpacks to ${formatBytes(size)}, above the limit of ${formatBytes(limit)}`);
    }
    requireReadable(source);
    try {
      // The local header ends with the lengths of the name and the extra field, which stand before the data.
      const header = Buffer.alloc(LOCAL_HEADER_BYTES);
      const position = source.relativeOffsetOfLocalHeader;
      readSync(this.#fd, header, 0, header.length, position);
      const fileDataStart = position + header.length + header.readUInt16LE(26) + header.readUInt16LE(28);
      const packed = Buffer.alloc(source.compressedSize);
      readSync(this.#fd, packed, 0, packed.length, fileDataStart);
      const bounds = { chunkSize: size + 64, maxOutputLength: size + 1 };
      const bytes = source.compressionMethod === DEFLATED ? inflateRawSync(packed, bounds) : packed;
      if (bytes.length !== size || crc32(bytes) !== crc) throw new Error(MISMATCH);
      return bytes;
    } catch (cause) {
      throw damaged(`is damaged (${messageOf(cause)})`, cause);
    }
  }

  /** Never yields more than the entry's stated size, and ends with an error if that or the CRC is wrong. */
  async *stream({ size, crc, source }: ZipEntry): AsyncGenerator<Buffer> {
    requireReadable(source);
    let bytes = 0;
    let sum = 0;
    try {
      for await (const chunk of await this.#file.openReadStreamPromise(source)) {
        bytes += chunk.length;
        if (bytes > size) break;
        sum = crc32(chunk, sum);
        yield chunk;
      }
    } catch (cause) {
      throw damaged(`is damaged (${messageOf(cause)})`, cause);
    }
    if (bytes !== size || sum !== crc) throw damaged(`is damaged (${MISMATCH})`);
  }

  close(): void {
    this.#file.close();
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

function requireReadable(entry: yauzl.Entry): void {
  if (entry.isEncrypted()) throw damaged("is protected by a password");
  if (entry.compressionMethod !== STORED && entry.compressionMethod !== DEFLATED) {
    throw damaged(`uses compression method ${entry.compressionMethod}, not deflate`);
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
