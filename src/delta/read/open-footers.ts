/** A column chunk takes about 400 bytes in a footer, and V8's heap grows to a multiple of what is in use. */
const MOST_CHUNKS = 20_000;

interface Closable {
  close(): void;
}

/** Bounds the footers that stay in memory, by closing the files that were used longest ago. */
export class OpenFooters {
  readonly #chunks = new Map<Closable, number>();
  readonly #limit: number;
  #total = 0;

  /** `share`, from 0 to 1, is its part of the memory when several readers run side by side. */
  constructor(share = 1) {
    this.#limit = share * MOST_CHUNKS;
  }

  use(file: Closable, chunks: number): void {
    this.#total += chunks - (this.#chunks.get(file) ?? 0);
    this.#chunks.delete(file);
    this.#chunks.set(file, chunks);
    for (const [oldest, count] of this.#chunks) {
      if (this.#total <= this.#limit || oldest === file) return;
      oldest.close();
      this.#chunks.delete(oldest);
      this.#total -= count;
    }
  }
}
