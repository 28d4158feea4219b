import { Column } from "../../columnar/column.js";

const MOST_BYTES = 8 * 2 ** 20;
/** What an entry takes beside its keys, roughly. */
const ENTRY_BYTES = 1024;

/**
 * The keys of files that a search has opened in vain. Until they are compacted, the files of updated rows span all keys,
 * so statistics rule none of them out, and a watch would open more of them with each hour.
 *
 * A file of ours never changes, and its name is never used again. So one whose keys are known, deleted ones included,
 * need not be opened for any other. Those that were used longest ago make room.
 */
export class KnownKeys {
  readonly #keys = new Map<string, Column>();
  #bytes = 0;

  /** `id` names the file, and the columns that its keys are made of. */
  get(id: string): Column | undefined {
    const keys = this.#keys.get(id);
    if (keys && this.#keys.delete(id)) this.#keys.set(id, keys);
    return keys;
  }

  /** Most of them soon belong to files that were compacted away. */
  clear(): void {
    this.#keys.clear();
    this.#bytes = 0;
  }

  add(id: string, keys: Column): void {
    if (this.#keys.has(id)) return;
    // A copy, since a decoded page may hold on to far more memory than its size.
    this.#keys.set(id, new Column(new Uint8Array(keys.bytes), keys.offsets));
    this.#bytes += ENTRY_BYTES + keys.size;
    for (const [oldest, { size }] of this.#keys) {
      if (this.#bytes <= MOST_BYTES) return;
      this.#keys.delete(oldest);
      this.#bytes -= ENTRY_BYTES + size;
    }
  }
}
