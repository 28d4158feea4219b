/** A set of keys of any size. What outgrows memory goes to a temporary file in sorted runs, which reading merges. */
import type { TextRow } from "../query/key-sql.js";
import type { TemporaryFile } from "../storage/temporary-file.js";

/** The heap that a set may take before `addAll` spills it. */
const MEMORY_BYTES = 32 * 2 ** 20;
/** What a key costs on the heap, beside its text. */
const BYTES_PER_KEY = 64;
/** Up to so many keys go to Postgres in one statement. */
export const BATCH_KEYS = 100_000;
/** A merge holds one page of each run. */
const PAGE_KEYS = 4096;
const RECOUNT_GROWTH = 1.1;
/** Postgres text cannot hold it, so it can stand for null. */
const NULL = "\0";

const SMALL_INTEGER = /^(0|-?[1-9]\d{0,14})$/;

/** A key in memory. A lone integer is a number, which is smaller and quicker than its text, and sorts as the lake does. */
type Packed = string | number;

interface Page {
  position: number;
  length: number;
}

export function sizeOfAll(sets: Iterable<KeySet>): number {
  let sum = 0;
  for (const { size } of sets) sum += size;
  return sum;
}

export class KeySet {
  /** How many keys it holds, at most: one that is in two runs counts twice. */
  size = 0;
  /** The heap that `spill` would free. */
  bytes = 0;
  /** Whether each key is one integer, written in the one way that Postgres prints it. */
  hasOnlyIntegers = true;
  readonly #file: TemporaryFile;
  readonly #runs: Promise<Page[]>[] = [];
  #recent = new Set<Packed>();
  #isSingle = false;
  /** `size`, when it was last exact. */
  #counted = 0;

  /** Several sets may share `file`. */
  constructor(file: TemporaryFile) {
    this.#file = file;
  }

  /** Whether the sets together surely hold more than `limit` keys. */
  static async exceed(sets: KeySet[], limit: number): Promise<boolean> {
    if (sizeOfAll(sets) <= limit) return false;
    let least = 0;
    for (const set of sets) least += await set.#leastSize();
    return least > limit;
  }

  /** All keys have the same number of columns. Returns false if it is known to hold this one already. */
  add(key: TextRow): boolean {
    this.#isSingle = key.length === 1;
    const text = this.#isSingle ? (key[0] ?? NULL) : JSON.stringify(key);
    const packed = SMALL_INTEGER.test(text) ? Number(text) : text;
    if (packed === text) this.hasOnlyIntegers = false;
    const before = this.#recent.size;
    if (this.#recent.add(packed).size === before) return false;
    this.size++;
    this.bytes += BYTES_PER_KEY + text.length;
    return true;
  }

  async addAll(keys: TextRow[]): Promise<void> {
    for (const key of keys) this.add(key);
    if (this.bytes > MEMORY_BYTES) await this.spill();
  }

  async spill(): Promise<void> {
    if (this.#recent.size === 0) return;
    const run = this.#writeRun([...this.#recent].sort(inOrder));
    this.#runs.push(run);
    this.#recent = new Set();
    this.bytes = 0;
    await run;
  }

  /** Each key once, at most `most` at a time. Several batches come in order: integers by value, then the rest by text. */
  async *batches(most: number = BATCH_KEYS): AsyncGenerator<TextRow[]> {
    const unpack = (packed: Packed): TextRow =>
      this.#isSingle ? [packed === NULL ? null : String(packed)] : JSON.parse(packed as string);
    if (this.#runs.length === 0 && this.size <= most) {
      if (this.size > 0) yield Array.from(this.#recent, unpack);
      return;
    }
    if (this.#runs.length > 0) await this.spill();
    const sorted =
      this.#runs.length > 0 ? this.#merged(await Promise.all(this.#runs)) : [[...this.#recent].sort(inOrder)];
    let batch: TextRow[] = [];
    for await (const keys of sorted) {
      for (const packed of keys) {
        if (batch.push(unpack(packed)) < most) continue;
        yield batch;
        batch = [];
      }
    }
    if (batch.length > 0) yield batch;
  }

  /** Counting reads every run, so it is done again only after some growth. It makes `size` exact. */
  async #leastSize(): Promise<number> {
    if (this.#runs.length === 0) return this.size;
    if (this.size < RECOUNT_GROWTH * this.#counted) return this.#counted;
    await this.spill();
    let count = 0;
    for await (const keys of this.#merged(await Promise.all(this.#runs))) count += keys.length;
    this.size = count;
    this.#counted = count;
    return count;
  }

  async #writeRun(sorted: Packed[]): Promise<Page[]> {
    const pages: Page[] = [];
    for (let start = 0; start < sorted.length; start += PAGE_KEYS) {
      const bytes = Buffer.from(JSON.stringify(sorted.slice(start, start + PAGE_KEYS)));
      const position = this.#file.allocate(bytes.length);
      await this.#file.write(position, bytes);
      pages.push({ position, length: bytes.length });
    }
    return pages;
  }

  async *#merged(runs: Page[][]): AsyncGenerator<Packed[]> {
    let cursors = runs.map((pages) => ({ unread: [...pages], keys: [] as Packed[] }));
    for (;;) {
      for (const cursor of cursors) {
        const page = cursor.keys.length === 0 && cursor.unread.shift();
        if (page) cursor.keys = JSON.parse(String(await this.#file.read(page.position, page.length)));
      }
      cursors = cursors.filter(({ keys }) => keys.length > 0);
      if (cursors.length === 0) return;
      // No page that is still unread holds a key up to this one.
      const [bound] = cursors.map(({ keys }) => keys[keys.length - 1]).sort(inOrder);
      const parts = cursors.map(({ keys }) =>
        keys.splice(0, keys.findLastIndex((key) => inOrder(key, bound) <= 0) + 1),
      );
      const ready = ([] as Packed[]).concat(...parts);
      yield ready.sort(inOrder).filter((key, place) => key !== ready[place - 1]);
    }
  }
}

function inOrder(a: Packed, b: Packed): number {
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return a < b ? -1 : Number(a > b);
}
