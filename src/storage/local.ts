import fs, { constants } from "node:fs";
import { link, readdir, rmdir, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { messageOf, Pg2DeltaError } from "../errors.js";
import { type AtomicOptions, makeFolder, syncFolder, writeAtomically } from "../io/atomic-file.js";
import { fsync, read, withDescriptor, writev } from "../io/descriptor.js";
import { insideRoot } from "./paths.js";
import type { Entry, FileWriter, Storage } from "./storage.js";

// A run calls these for every table, and their twins in fs/promises are slower.
const readFile = promisify(fs.readFile);
const stat = promisify(fs.stat);

/** So much of a new file may wait in memory. */
const HELD_BYTES = 16 * 2 ** 10;

const FULL = "Free some space on that disk, then run again.";
const FORBIDDEN = "Give this user the right to read and write there, or choose another folder.";
const IN_THE_WAY = "A file stands where a folder is needed; move it away, or choose another folder.";
const REMEDIES: Record<string, string> = {
  ENOSPC: FULL,
  EDQUOT: FULL,
  EACCES: FORBIDDEN,
  EPERM: FORBIDDEN,
  EROFS: "That file system is read-only; mount it for writing, or choose another folder.",
  ENOTDIR: IN_THE_WAY,
  EEXIST: IN_THE_WAY,
  EISDIR: "A folder stands where a file is needed; move it away.",
  EMFILE: "Raise the limit on open files (ulimit -n).",
  ENAMETOOLONG: "Choose a shorter path.",
};
const NO_LINKS =
  "Commits need hard links, which FAT, exFAT and some network or bucket mounts lack; choose another disk.";

/** A folder on a disk. */
export class LocalStorage implements Storage {
  readonly location: string;

  constructor(folder: string) {
    this.location = resolve(folder);
  }

  at(folder: string): Storage {
    return new LocalStorage(this.#locate(folder));
  }

  async read(path: string, range?: { start: number; end: number }): Promise<Buffer | undefined> {
    const file = this.#locate(path);
    return unlessMissing("read", file, range ? readRange(file, range.start, range.end) : readFile(file));
  }

  async stat(path: string): Promise<Entry | undefined> {
    const file = this.#locate(path);
    const found = await unlessMissing("read", file, stat(file));
    return found?.isFile() ? { path, size: found.size, modified: Math.floor(found.mtimeMs) } : undefined;
  }

  async *list(folder: string, options: { after?: string; recursive?: boolean } = {}): AsyncIterable<Entry> {
    for (const path of await this.#children(folder)) {
      if (path.endsWith("/")) {
        if (options.recursive) yield* this.list(path, options);
      } else if (path > (options.after ?? "")) {
        const entry = await this.stat(path);
        if (entry) yield entry;
      }
    }
  }

  async folders(): Promise<string[]> {
    return (await this.#children("")).filter((path) => path.endsWith("/")).map((path) => path.slice(0, -1));
  }

  async put(path: string, bytes: Uint8Array, { durable = true } = {}): Promise<void> {
    await publish(this.#locate(path), bytes, { durable });
  }

  async putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    // A rename would overwrite; a link fails when the name is taken.
    const place = (temporary: string, file: string): Promise<boolean> =>
      link(temporary, file).then(
        () => true,
        (error) => (error.code === "EEXIST" ? false : Promise.reject(error)),
      );
    return publish(this.#locate(path), bytes, { place });
  }

  create(path: string): FileWriter {
    return new LocalWriter(this.#locate(path));
  }

  async delete(path: string): Promise<void> {
    const file = this.#locate(path);
    await unlessMissing("delete", file, unlink(file));
  }

  async removeEmptyFolders(): Promise<void> {
    for (const name of await this.folders()) {
      const folder = this.#locate(name);
      await new LocalStorage(folder).removeEmptyFolders();
      const removed = rmdir(folder).catch((error) => (error.code === "ENOTEMPTY" ? undefined : Promise.reject(error)));
      await unlessMissing("delete", folder, removed);
    }
  }

  #locate(path: string): string {
    return join(this.location, insideRoot(this.location, path));
  }

  /** Sorted paths of files and, ending in `/`, of folders. Symbolic links may lead anywhere, so they are left out. */
  async #children(folder: string): Promise<string[]> {
    const inside = insideRoot(this.location, folder);
    const place = join(this.location, inside);
    const entries = (await unlessMissing("list", place, readdir(place, { withFileTypes: true }))) ?? [];
    return entries
      .filter((entry) => entry.isFile() || entry.isDirectory())
      .map((entry) => `${inside && `${inside}/`}${entry.name}${entry.isDirectory() ? "/" : ""}`)
      .sort();
  }
}

/** Opens the file anew for each write, so that a table of many partitions does not run out of descriptors. */
class LocalWriter implements FileWriter {
  readonly #file: string;
  #created = false;
  /** Not written yet. A small file, which most are, is then opened only once. */
  #held: Uint8Array[] = [];

  constructor(file: string) {
    this.#file = file;
  }

  async write(pieces: Uint8Array[]): Promise<void> {
    this.#held = this.#held.concat(pieces);
    if (lengthOf(this.#held) > HELD_BYTES) await this.#append();
    else this.#held = [Buffer.concat(this.#held)];
  }

  async close(): Promise<void> {
    await this.#append(async (descriptor) => {
      await fsync(descriptor);
      await syncFolder(dirname(this.#file));
    });
  }

  async abort(): Promise<void> {
    if (this.#created) await unlink(this.#file).catch(() => {});
  }

  async #append(then?: (descriptor: number) => Promise<void>): Promise<void> {
    try {
      if (!this.#created) await makeFolder(dirname(this.#file));
      // Without O_CREAT, a file deleted half-way is an error instead of a file that lacks its beginning.
      await withDescriptor(
        this.#file,
        this.#created ? constants.O_WRONLY | constants.O_APPEND : "wx",
        async (descriptor) => {
          this.#created = true;
          await writeAll(descriptor, this.#held.splice(0));
          await then?.(descriptor);
        },
      );
    } catch (error) {
      throw diskFailure("write", this.#file, error);
    }
  }
}

function publish(file: string, bytes: Uint8Array, options: AtomicOptions): Promise<boolean> {
  return writeAtomically(file, ({ fd }) => writeAll(fd, [bytes]), options).catch((error) => {
    throw diskFailure("write", file, error);
  });
}

/** A disk that fills up first answers with a short write; writing the rest brings out the error. */
async function writeAll(descriptor: number, pieces: Uint8Array[]): Promise<void> {
  const { bytesWritten } = await writev(descriptor, pieces);
  if (bytesWritten < lengthOf(pieces)) await writeAll(descriptor, [Buffer.concat(pieces).subarray(bytesWritten)]);
}

function lengthOf(pieces: Uint8Array[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0);
}

function readRange(file: string, start: number, end: number): Promise<Buffer> {
  return withDescriptor(file, "r", async (descriptor) => {
    const bytes = Buffer.allocUnsafeSlow(end - start);
    let filled = 0;
    while (filled < bytes.length) {
      const { bytesRead } = await read(descriptor, bytes, filled, bytes.length - filled, start + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return bytes.subarray(0, filled);
  });
}

function unlessMissing<T>(verb: string, file: string, work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) => {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return undefined;
    throw diskFailure(verb, file, error);
  });
}

export function diskFailure(verb: string, file: string, error: unknown): Pg2DeltaError {
  const { code = "", syscall } = error as NodeJS.ErrnoException;
  const reason = /^\w+: ([^,]+)/.exec(messageOf(error))?.[1] ?? messageOf(error);
  const linkless = syscall === "link" && ["EPERM", "ENOTSUP", "ENOSYS"].includes(code);
  return new Pg2DeltaError("STORAGE_ERROR", `cannot ${verb} ${file}: ${reason}`, {
    remedy: linkless ? NO_LINKS : (REMEDIES[code] ?? "Check the disk and the folder, then run again."),
    cause: error,
  });
}
