import { appendFile, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Upload } from "./bucket.js";
import { diskFailure, LocalStorage } from "./local.js";

/** A file's bytes on their way to the bucket, in a private temporary folder. */
export class Spool implements Upload {
  size = 0;
  #folder: string | undefined;

  async append(pieces: Uint8Array[]): Promise<void> {
    const bytes = Buffer.concat(pieces);
    try {
      this.#folder ??= await mkdtemp(join(tmpdir(), "pg2delta-upload-"));
      await appendFile(join(this.#folder, "spool"), bytes);
    } catch (error) {
      throw diskFailure("write a temporary file in", tmpdir(), error);
    }
    this.size += bytes.length;
  }

  async read(start: number, end: number): Promise<Uint8Array> {
    const bytes = this.#folder ? await new LocalStorage(this.#folder).read("spool", { start, end }) : Buffer.alloc(0);
    if (bytes?.length === end - start) return bytes;
    throw diskFailure("read a temporary file in", tmpdir(), new Error("something removed it"));
  }

  async discard(): Promise<void> {
    if (this.#folder) await rm(this.#folder, { recursive: true, force: true }).catch(() => {});
  }
}
