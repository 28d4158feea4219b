/**
 * Where a lake's files live: a folder on a disk (`local.ts`), or a prefix in an object store (`bucket-storage.ts`).
 * A Delta commit needs one thing of either, the atomic creation of a file that does not exist yet:
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#delta-log-entries
 */

export interface S3Options {
  /** The address of an S3-compatible server. */
  endpoint?: string;
  region?: string;
}

export interface Entry {
  /** Relative to the storage's root, with `/` between folders. */
  path: string;
  size: number;
  /** Epoch milliseconds. */
  modified: number;
}

/** A new file, written piece by piece without being held in memory. Thousands may be open at once. */
export interface FileWriter {
  /** One call at a time. */
  write(pieces: Uint8Array[]): Promise<void>;
  /** When it resolves, the file and the folders above it are durable. */
  close(): Promise<void>;
  /** Removes what was written. Never fails. */
  abort(): Promise<void>;
}

/**
 * A folder on a disk or in a bucket. Paths are relative, not encoded, and cannot leave the root.
 * Folders appear as needed on writing. Failures are `Pg2DeltaError`s that name the path.
 */
export interface Storage {
  /** An absolute path, or a URL such as `s3://bucket/prefix`. */
  readonly location: string;
  /** In an object store, the same place in the form that every engine knows. */
  readonly uri?: string;
  /** The storage rooted at a folder of this one. */
  at(folder: string): Storage;
  /** The file, or its bytes from `start` up to `end`; undefined if there is no such file. */
  read(path: string, range?: { start: number; end: number }): Promise<Buffer | undefined>;
  stat(path: string): Promise<Entry | undefined>;
  /** A folder's files, sorted by path; only those whose path sorts after `after`, if given. */
  list(folder: string, options?: { after?: string; recursive?: boolean }): AsyncIterable<Entry>;
  /** The names of the folders directly under the root, sorted. */
  folders(): Promise<string[]>;
  /** Replaces the file atomically and durably. With `durable: false`, a power cut may lose or damage it. */
  put(path: string, bytes: Uint8Array, options?: { durable?: boolean }): Promise<void>;
  /** Creates the file atomically and durably; false if it exists. After a failure it may or may not exist. */
  putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean>;
  create(path: string): FileWriter;
  /** Succeeds when there is no such file. */
  delete(path: string): Promise<void>;
  /** Where folders outlast their files: removes the empty ones below the root. */
  removeEmptyFolders?(): Promise<void>;
}
