import { Pg2DeltaError } from "../errors.js";
import type { Bucket } from "./bucket.js";
import { insideRoot } from "./paths.js";
import { Spool } from "./spool.js";
import type { Entry, FileWriter, Storage } from "./storage.js";

/** A prefix in a bucket. */
export class BucketStorage implements Storage {
  readonly location: string;
  readonly #bucket: Bucket;
  /** Empty, or ending in `/`. */
  readonly #prefix: string;

  constructor(bucket: Bucket, prefix: string) {
    this.location = `${bucket.url}/${prefix}`.slice(0, -1);
    this.#bucket = bucket;
    this.#prefix = prefix;
  }

  at(folder: string): Storage {
    return new BucketStorage(this.#bucket, this.#folderKey(folder));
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
    const options = { after: after && this.#prefix + after, recursive };
    try {
      for await (const entry of this.#objects(this.#folderKey(folder), options)) {
        // Consoles make empty objects that stand for folders; keys with `.` or `..` parts are no paths either.
        if (/(?:^|\/)\.{0,2}(?:\/|$)/.test(entry.path)) continue;
        yield { ...entry, path: entry.path.slice(this.#prefix.length) };
      }
    } catch (error) {
      throw this.#failure("list", folder, error);
    }
  }

  folders(): Promise<string[]> {
    return this.#request("list", "", async (prefix) => {
      const names: string[] = [];
      for await (const below of this.#bucket.prefixes(prefix)) names.push(below);
      return names
        .sort()
        .map((below) => below.slice(prefix.length, -1))
        .filter((name) => !/^\.{0,2}$/.test(name));
    });
  }

  put(path: string, bytes: Uint8Array): Promise<void> {
    return this.#request("write", path, (key) => this.#bucket.put(key, bytes));
  }

  putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    return this.#request("write", path, (key) => this.#bucket.putIfAbsent(key, bytes));
  }

  create(path: string): FileWriter {
    insideRoot(this.location, path);
    const spool = new Spool();
    let sent = false;
    return {
      write: (pieces) => spool.append(pieces),
      close: async () => {
        sent = true;
        try {
          await this.#request("write", path, (key) => this.#bucket.upload(key, spool));
        } finally {
          await spool.discard();
        }
      },
      abort: async () => {
        await spool.discard();
        if (sent) await this.delete(path).catch(() => {});
      },
    };
  }

  delete(path: string): Promise<void> {
    return this.#request("delete", path, (key) => this.#bucket.delete(key));
  }

  async *#objects(prefix: string, { after, recursive }: { after?: string; recursive?: boolean }): AsyncIterable<Entry> {
    if (this.#bucket.listsInOrder) return yield* this.#bucket.objects(prefix, { after, recursive });
    const entries: Entry[] = [];
    for await (const entry of this.#bucket.objects(prefix, { recursive })) {
      if (entry.path > (after ?? "")) entries.push(entry);
    }
    yield* entries.sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  #folderKey(folder: string): string {
    const inside = insideRoot(this.location, folder);
    return this.#prefix + (inside && `${inside}/`);
  }

  async #request<T>(verb: string, path: string, work: (key: string) => Promise<T>): Promise<T> {
    try {
      return await work(this.#prefix + insideRoot(this.location, path));
    } catch (error) {
      throw this.#failure(verb, path, error);
    }
  }

  #failure(verb: string, path: string, error: unknown): Pg2DeltaError {
    if (error instanceof Pg2DeltaError) return error;
    const { code, reason, remedy } = this.#bucket.explain(error);
    return new Pg2DeltaError(code, `cannot ${verb} ${this.location}/${path}: ${reason}`, { remedy, cause: error });
  }
}
