import { Pg2DeltaError } from "../errors.js";
import { retrying } from "../io/retry.js";
import { backoff, isThrottled } from "./backoff.js";
import type { Bucket, Page, PageRequest, Retry, Upload } from "./bucket.js";
import { insideRoot } from "./paths.js";
import type { Entry, FileWriter, Storage } from "./storage.js";
import { TemporaryFile } from "./temporary-file.js";

const THROTTLED =
  "Run again later. If it repeats, lower source.connections, or spread the store's other clients over time.";

/** A prefix in a bucket. `signal` ends the wait before a retry. */
export class BucketStorage implements Storage {
  readonly location: string;
  readonly uri: string;
  readonly #bucket: Bucket;
  /** Empty, or ending in `/`. */
  readonly #prefix: string;
  readonly #signal: AbortSignal | undefined;
  readonly #retry: Retry = (request) => retrying(request, backoff(this.#bucket), this.#signal);

  constructor(bucket: Bucket, prefix: string, signal?: AbortSignal) {
    this.location = `${bucket.url}/${prefix}`.slice(0, -1);
    this.uri = `${bucket.uri ?? bucket.url}/${prefix}`.slice(0, -1);
    this.#bucket = bucket;
    this.#prefix = prefix;
    this.#signal = signal;
  }

  at(folder: string): Storage {
    return new BucketStorage(this.#bucket, this.#folderKey(folder), this.#signal);
  }

  async read(path: string, range?: { start: number; end: number }): Promise<Buffer | undefined> {
    // HTTP cannot ask for an empty range.
    if (range && range.end <= range.start) return (await this.stat(path)) && Buffer.alloc(0);
    return this.#request("read", path, (key) => this.#bucket.get(key, range));
  }

  async stat(path: string): Promise<Entry | undefined> {
    const found = await this.#request("read", path, (key) => this.#bucket.head(key));
    return found && { path, ...found };
  }

  async *list(
    folder: string,
    { after, recursive }: { after?: string; recursive?: boolean } = {},
  ): AsyncIterable<Entry> {
    const start = after && this.#prefix + after;
    for await (const entry of this.#objects(folder, { after: start, recursive })) {
      // Keys with empty, `.` or `..` parts are no paths.
      if (entry.path <= (start ?? "") || /(?:^|\/)\.{0,2}(?:\/|$)/.test(entry.path)) continue;
      yield { ...entry, path: entry.path.slice(this.#prefix.length) };
    }
  }

  async folders(): Promise<string[]> {
    const found: string[] = [];
    for await (const { prefixes } of this.#pages("", {})) found.push(...prefixes);
    return found
      .sort()
      .map((below) => below.slice(this.#prefix.length, -1))
      .filter((name) => !/^\.{0,2}$/.test(name));
  }

  put(path: string, bytes: Uint8Array): Promise<void> {
    return this.#request("write", path, (key) => this.#bucket.put(key, bytes));
  }

  putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    return this.#explained("write", path, (key) => this.#bucket.putIfAbsent(key, bytes, this.#retry));
  }

  create(path: string): FileWriter {
    insideRoot(this.location, path);
    const spool = new TemporaryFile();
    const content: Upload = { size: 0, read: (start, end) => spool.read(start, end - start) };
    let sent = false;
    return {
      write: (pieces) => {
        const bytes = Buffer.concat(pieces);
        content.size += bytes.length;
        return spool.write(content.size - bytes.length, bytes);
      },
      close: async () => {
        sent = true;
        try {
          await this.#explained("write", path, (key) => this.#bucket.upload(key, content, this.#retry));
        } finally {
          await spool.close();
        }
      },
      abort: async () => {
        await spool.close();
        if (sent) await this.delete(path).catch(() => {});
      },
    };
  }

  delete(path: string): Promise<void> {
    return this.#request("delete", path, (key) => this.#bucket.delete(key));
  }

  async removeEmptyFolders(): Promise<void> {
    const found: string[] = [];
    const occupied = new Set([this.#prefix]);
    for await (const { objects, markers } of this.#pages("", { recursive: true })) {
      found.push(...markers);
      for (const { path } of objects) {
        for (const { index } of path.matchAll(/\//g)) occupied.add(path.slice(0, index + 1));
      }
    }
    // The deepest first, since a real folder goes only when it is empty.
    for (const key of found.sort().reverse()) {
      if (occupied.has(key.replace(/\/?$/, "/"))) continue;
      await this.#request("delete", "", () => this.#bucket.delete(key));
    }
  }

  async *#objects(folder: string, request: PageRequest): AsyncIterable<Entry> {
    const unsorted: Entry[] = [];
    for await (const { objects } of this.#pages(folder, request)) {
      if (this.#bucket.listsInOrder) yield* objects;
      else unsorted.push(...objects);
    }
    yield* unsorted.sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  async *#pages(folder: string, request: PageRequest): AsyncIterable<Page> {
    const prefix = this.#folderKey(folder);
    let token: string | undefined;
    do {
      const page = await this.#request("list", folder, () => this.#bucket.page(prefix, { ...request, token }));
      yield page;
      token = page.next;
    } while (token);
  }

  #folderKey(folder: string): string {
    const inside = insideRoot(this.location, folder);
    return this.#prefix + (inside && `${inside}/`);
  }

  #request<T>(verb: string, path: string, work: (key: string) => Promise<T>): Promise<T> {
    return this.#explained(verb, path, (key) => this.#retry(() => work(key)));
  }

  async #explained<T>(verb: string, path: string, work: (key: string) => Promise<T>): Promise<T> {
    try {
      return await work(this.#prefix + insideRoot(this.location, path));
    } catch (error) {
      throw this.#failure(verb, path, error);
    }
  }

  #failure(verb: string, path: string, error: unknown): Pg2DeltaError {
    if (error instanceof Pg2DeltaError) return error;
    const { code, reason, remedy, status } = this.#bucket.explain(error);
    const throttled = isThrottled(status);
    const message = `cannot ${verb} ${this.location}/${path}: ${throttled ? "throttled for a minute: " : ""}${reason}`;
    return new Pg2DeltaError(code, message, { remedy: throttled ? THROTTLED : remedy, cause: error });
  }
}
