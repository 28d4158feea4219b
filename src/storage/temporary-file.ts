import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { diskFailure } from "./local.js";

/** Disk space for what does not fit in memory. It is opened at its first use, and must be closed. */
export class TemporaryFile {
  #handle: Promise<FileHandle> | undefined;
  #end = 0;

  /** Returns where a new part of this size starts. The file is sparse, so only what is written takes space. */
  allocate(bytes: number): number {
    this.#end += bytes;
    return this.#end - bytes;
  }

  write(position: number, bytes: Buffer): Promise<void> {
    return this.#transfer("write", position, bytes);
  }

  async read(position: number, length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(length);
    await this.#transfer("read", position, bytes);
    return bytes;
  }

  async close(): Promise<void> {
    const handle = this.#handle;
    this.#handle = undefined;
    await handle?.then((file) => file.close()).catch(() => {});
  }

  async #transfer(direction: "read" | "write", position: number, bytes: Buffer): Promise<void> {
    try {
      for (let done = 0; done < bytes.length; ) {
        this.#handle ??= openNameless();
        const file = await this.#handle;
        const range = [bytes, done, bytes.length - done, position + done] as const;
        const moved =
          direction === "read" ? (await file.read(...range)).bytesRead : (await file.write(...range)).bytesWritten;
        if (moved === 0) throw new Error("it is truncated");
        done += moved;
      }
    } catch (error) {
      throw diskFailure(`${direction} a temporary file in`, tmpdir(), error);
    }
  }
}

/** With no name, it is gone even if the process is killed. */
async function openNameless(): Promise<FileHandle> {
  const path = join(tmpdir(), `pg2delta-spill-${randomUUID()}`);
  const file = await open(path, "wx+", 0o600);
  await unlink(path);
  return file;
}
