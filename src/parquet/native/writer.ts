/**
 * Our own Parquet files, written and read a column chunk at a time with no JavaScript value made of any cell, so that
 * an edit can copy as bytes the chunks that it leaves alone. See docs/adr/0004-the-parquet-engine.md.
 * https://parquet.apache.org/docs/file-format/
 */
import type { Field } from "../../columnar/types.js";
import type { FileWriter } from "../../storage/storage.js";
import { MAGIC } from "../tail.js";
import type { Chunk } from "./chunk.js";
import { decodedSize, encodeFooter, type Footer, LATEST_VERSION } from "./footer.js";

/** Writes a Parquet file from chunks that are already encoded. */
export class ParquetWriter {
  readonly footer: Footer;
  size = 0;
  decodedSize = 0;
  readonly #file: FileWriter;

  constructor(file: FileWriter, fields: Field[]) {
    this.#file = file;
    this.footer = { version: LATEST_VERSION, fields, rowGroups: [] };
  }

  async addRowGroup(rows: number, chunks: Chunk[]): Promise<void> {
    const start = this.size === 0 ? [MAGIC] : [];
    const group = { rows, offset: this.size || MAGIC.length, chunks: chunks.map((chunk) => chunk.info) };
    this.footer.rowGroups.push(group);
    this.decodedSize += decodedSize(group);
    await this.#write([...start, ...chunks.flatMap((chunk) => chunk.pieces)]);
  }

  /** Makes the file durable. It must hold a row group. */
  async close(): Promise<void> {
    await this.#write(encodeFooter(this.footer));
    await this.#file.close();
  }

  async #write(pieces: Uint8Array[]): Promise<void> {
    for (const piece of pieces) this.size += piece.length;
    await this.#file.write(pieces);
  }
}
