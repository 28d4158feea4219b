/** Decoded rows, of any number. What outgrows memory goes to a temporary file. */

import { createCipheriv, randomBytes } from "node:crypto";
import type { TextRow } from "../query/key-sql.js";
import type { TemporaryFile } from "../storage/temporary-file.js";

/** So much goes to Postgres in one statement. */
const PAGE_BYTES = 2 * 2 ** 20;
/** The memory that it may take before `addAll` spills it. */
const MEMORY_BYTES = 8 * 2 ** 20;

interface SpilledPage {
  position: number;
  length: number;
  /** Rows may hold what the lake leaves out, so each page is encrypted, with a key that is only in memory. */
  key: Buffer;
}

/** Each row starts with the 64-bit id of its transaction, and the oid of its table. */
export class InsertedRows {
  count = 0;
  /** Of all rows, as JSON. */
  size = 0;
  /** The memory that `spill` would free. */
  bytes = 0;
  readonly #file: TemporaryFile;
  readonly #pages: (Buffer | SpilledPage)[] = [];
  #recent: string[] = [];
  #recentBytes = 0;

  constructor(file: TemporaryFile) {
    this.#file = file;
  }

  add(row: TextRow): void {
    const json = JSON.stringify(row);
    this.#recent.push(json);
    this.count++;
    this.size += json.length;
    this.bytes += json.length;
    this.#recentBytes += json.length;
    if (this.#recentBytes >= PAGE_BYTES) this.#endPage();
  }

  async addAll(rows: TextRow[]): Promise<void> {
    for (const row of rows) this.add(row);
    if (this.bytes > MEMORY_BYTES) await this.spill();
  }

  async spill(): Promise<void> {
    this.#endPage();
    for (const [index, page] of this.#pages.entries()) {
      if (!Buffer.isBuffer(page)) continue;
      const spilled = { position: this.#file.allocate(page.length), length: page.length, key: randomBytes(32) };
      await this.#file.write(spilled.position, cipher(spilled.key, page));
      this.#pages[index] = spilled;
    }
    this.bytes = 0;
  }

  async *batches(): AsyncGenerator<TextRow[]> {
    this.#endPage();
    for (const page of this.#pages) {
      const bytes = Buffer.isBuffer(page) ? page : cipher(page.key, await this.#file.read(page.position, page.length));
      yield JSON.parse(String(bytes));
    }
  }

  #endPage(): void {
    if (this.#recent.length > 0) this.#pages.push(Buffer.from(`[${this.#recent.join(",")}]`));
    this.#recent = [];
    this.#recentBytes = 0;
  }
}

/** In counter mode, decrypting is encrypting again. A key serves one page, so the counter may start at zero. */
function cipher(key: Buffer, bytes: Buffer): Buffer {
  return createCipheriv("aes-256-ctr", key, Buffer.alloc(16)).update(bytes);
}
