import { closeSync, createReadStream, fstatSync, openSync, readSync } from "node:fs";
import type { Readable } from "node:stream";
import zlib from "node:zlib";
import yauzl from "yauzl";
import { messageOf, Pg2DeltaError } from "../errors.js";
import { formatBytes } from "../units.js";

export interface ZipEntry {
  /** For messages and matching only; never a path to write to. */
  name: string;
  /** Unpacked. Reading fails if the data says otherwise. */
  size: number;
  header: yauzl.Entry;
}

const DEFLATED = 8;

/** zlib.crc32 came with Node 20.15; before it, a gzip trailer holds the same sum. */
const crc32: (bytes: Buffer) => number =
  zlib.crc32 ?? ((bytes: Buffer) => zlib.gzipSync(bytes, { level: 0 }).subarray(-8).readUInt32LE());

/** Reads without the thread pool, whose round trips would cost more than the thousands of small reads themselves. */
class FileReader extends yauzl.RandomAccessReader {
  constructor(readonly fd: number) {
    super();
  }

  override read(
    buffer: Buffer,
    offset: number,
    length: number,
    position: number,
    done: (error: Error | null, count?: number) => void,
  ): void {
    try {
      queueMicrotask(done.bind(null, null, readSync(this.fd, buffer, offset, length, position)));
    } catch (error) {
      done(error as Error);
    }
  }

  override _readStreamForRange(start: number, end: number): Readable {
    return createReadStream("", { fd: this.fd, start, end: end - 1, autoClose: false });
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

  /** Fails with BAD_INPUT, saying what the file is instead, if it is no whole ZIP. */
  static async open(path: string): Promise<Zip> {
    const fd = openInput(path);
    // With decodeStrings, one entry with an odd name would fail the whole archive.
    const options = { lazyEntries: true, autoClose: false, decodeStrings: false };
    try {
      return new Zip(fd, await yauzl.fromRandomAccessReaderPromise(new FileReader(fd), fstatSync(fd).size, options));
    } catch (cause) {
      const head = Buffer.alloc(512);
      const start = head.toString("utf8", 0, readSync(fd, head, 0, head.length, 0));
      closeSync(fd);
      throw notAZip(start, cause);
    }
  }

  async *entries(): AsyncGenerator<ZipEntry> {
    try {
      for await (const header of this.#file.eachEntry()) {
        const { generalPurposeBitFlag, fileNameRaw, extraFields, uncompressedSize: size } = header;
        yield { name: yauzl.getFileNameLowLevel(generalPurposeBitFlag, fileNameRaw, extraFields, false), size, header };
      }
    } catch (cause) {
      throw damaged(`the ZIP's index is damaged (${messageOf(cause)})`, cause);
    }
  }

  /** The entry's bytes, checked against its size and CRC. */
  async read({ header, size }: ZipEntry, limit: number): Promise<Buffer> {
    if (Math.max(size, header.compressedSize) > limit) {
      throw damaged(`unpacks to ${formatBytes(size)}, above the limit of ${formatBytes(limit)}`);
    }
    if (header.isEncrypted()) throw damaged("is protected by a password");
    if (!header.canDecodeFileData()) throw damaged(`uses compression method ${header.compressionMethod}, not deflate`);
    try {
      const { fileDataStart } = await this.#file.readLocalFileHeaderPromise(header, { minimal: true });
      const packed = Buffer.allocUnsafe(header.compressedSize);
      readSync(this.#fd, packed, 0, packed.length, fileDataStart);
      // One chunk that is just large enough spares zlib a second round and a copy.
      const bounds = { chunkSize: size + 64, maxOutputLength: size + 1 };
      const bytes = header.compressionMethod === DEFLATED ? zlib.inflateRawSync(packed, bounds) : packed;
      if (bytes.length !== size || crc32(bytes) !== header.crc32) throw new Error("wrong size or checksum");
      return bytes;
    } catch (cause) {
      throw damaged(`is damaged (${messageOf(cause)})`, cause);
    }
  }

  /** For an entry too large to hold in memory. */
  stream({ header }: ZipEntry): Promise<Readable> {
    return this.#file.openReadStreamPromise(header);
  }

  close(): void {
    closeSync(this.#fd);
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
