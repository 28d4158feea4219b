import type { Entry, FileWriter, Storage } from "./storage.js";

const CACHE_BYTES = 16 * 2 ** 20;

/** What a segment takes beside its bytes, roughly. */
const SEGMENT_OVERHEAD = 512;

/** Bytes of a file that have been asked for. */
interface Segment {
  start: number;
  /** Infinity for a whole file. */
  end: number;
  bytes: Promise<Buffer | undefined>;
}

interface CachedFile {
  /** In order, and never overlapping. */
  segments: Segment[];
  size: number;
}

/**
 * Remembers what one run has read of files that never change, so that it fetches no byte twice. The files that were
 * used longest ago make room. That a file is missing is never remembered.
 */
export class ReadCache {
  readonly #files = new Map<string, CachedFile>();
  readonly #isImmutable: (path: string) => boolean;
  #size = 0;

  constructor(isImmutable: (path: string) => boolean) {
    this.#isImmutable = isImmutable;
  }

  /** The same storage, reading through this cache. */
  over(storage: Storage): Storage {
    const forgetting = <T>(path: string, result: Promise<T>): Promise<T> =>
      result.finally(() => this.#forget(`${storage.location}/${path}`));
    const remember = (path: string, bytes: Uint8Array): void => {
      if (!this.#isImmutable(path)) return;
      const whole = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      void this.#read(`${storage.location}/${path}`, undefined, async () => whole);
    };
    return {
      location: storage.location,
      uri: storage.uri,
      at: (folder): Storage => this.over(storage.at(folder)),
      stat: (path): Promise<Entry | undefined> => storage.stat(path),
      list: (folder, options): AsyncIterable<Entry> => storage.list(folder, options),
      folders: (): Promise<string[]> => storage.folders(),
      removeEmptyFolders: storage.removeEmptyFolders?.bind(storage),
      create: (path): FileWriter => storage.create(path),
      put: (path, bytes, options): Promise<void> => forgetting(path, storage.put(path, bytes, options)),
      delete: (path): Promise<void> => forgetting(path, storage.delete(path)),
      async putIfAbsent(path, bytes): Promise<boolean> {
        const created = await forgetting(path, storage.putIfAbsent(path, bytes));
        if (created) remember(path, bytes);
        return created;
      },
      read: (path, range): Promise<Buffer | undefined> => {
        const tooLarge = range !== undefined && range.end - range.start > CACHE_BYTES / 2;
        if (tooLarge || !this.#isImmutable(path)) return storage.read(path, range);
        return this.#read(`${storage.location}/${path}`, range, (part) => storage.read(path, part));
      },
    };
  }

  async #read(
    key: string,
    range: { start: number; end: number } | undefined,
    fetch: (range?: { start: number; end: number }) => Promise<Buffer | undefined>,
  ): Promise<Buffer | undefined> {
    const { start, end } = range ?? { start: 0, end: Number.POSITIVE_INFINITY };
    if (!range && this.#files.get(key)?.segments[0]?.end !== end) this.#forget(key);
    const file = this.#files.get(key) ?? { segments: [], size: 0 };
    this.#files.delete(key);
    this.#files.set(key, file);

    const parts: Segment[] = [];
    const fetchGap = (from: number, to: number): void => {
      if (from >= to) return;
      const bytes = fetch(range && { start: from, end: to }).then(
        (found) => {
          if (found) this.#count(key, file, found.length + SEGMENT_OVERHEAD);
          else this.#forget(key);
          return found;
        },
        (error) => {
          this.#forget(key);
          throw error;
        },
      );
      parts.push({ start: from, end: to, bytes });
    };
    let next = start;
    for (const segment of file.segments.filter((it) => it.start < end && it.end > start)) {
      fetchGap(next, segment.start);
      parts.push(segment);
      next = segment.end;
    }
    fetchGap(next, end);
    file.segments = [...new Set([...file.segments, ...parts])].sort((a, b) => a.start - b.start);

    const pieces = await Promise.all(
      parts.map(async (part) => (await part.bytes)?.subarray(Math.max(0, start - part.start), end - part.start)),
    );
    if (pieces.includes(undefined)) return undefined;
    return pieces.length === 1 ? pieces[0] : Buffer.concat(pieces as Buffer[]);
  }

  #count(key: string, file: CachedFile, bytes: number): void {
    if (this.#files.get(key) !== file) return;
    file.size += bytes;
    this.#size += bytes;
    for (const oldest of this.#files.keys()) {
      if (this.#size <= CACHE_BYTES) return;
      this.#forget(oldest);
    }
  }

  #forget(key: string): void {
    this.#size -= this.#files.get(key)?.size ?? 0;
    this.#files.delete(key);
  }
}
