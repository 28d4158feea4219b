/**
 * Deletion vectors mark rows of a data file as deleted, so that the file need not be rewritten.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#deletion-vectors
 */

import { randomUUID } from "node:crypto";
import { crc32 } from "node:zlib";
import type { FileWriter, Storage } from "../../storage/storage.js";
import type { DeletionVector } from "../log/actions.js";
import { damaged, missing } from "../log/damage.js";
import { LOG_FOLDER } from "../log/files.js";
import { dataPath, vectorFileName, vectorLogPath } from "../log/paths.js";
import { decodeZ85, encodeZ85 } from "../log/z85.js";
import { decodeRoaring, encodeRoaring } from "./roaring.js";

const FORMAT_VERSION = 1;

/** The positions of a file's deleted rows, ascending. */
export async function readDeletionVector(storage: Storage, descriptor: DeletionVector): Promise<Uint32Array> {
  const { sizeInBytes: size, cardinality, offset = 1 } = descriptor;
  let path = LOG_FOLDER;
  try {
    const logPath = vectorLogPath(descriptor);
    if (!logPath) return decodeRoaring(decodeZ85(descriptor.pathOrInlineDv).subarray(0, size), cardinality);
    path = dataPath(storage, logPath);
    const framed = await storage.read(path, { start: offset, end: offset + size + 8 });
    if (!framed) throw missing(storage, path);
    if (framed.length < size + 8) throw new Error("it is truncated");
    const bitmap = framed.subarray(4, 4 + size);
    if (framed.readUInt32BE(0) !== size || framed.readUInt32BE(4 + size) !== crc32(bitmap)) {
      throw new Error("its checksum does not match");
    }
    return decodeRoaring(bitmap, cardinality);
  } catch (error) {
    throw damaged(storage, path, error);
  }
}

/** One file for all the deletion vectors of a commit. */
export class DeletionVectorFile {
  readonly #uuid = randomUUID();
  readonly #pieces: Uint8Array[] = [Uint8Array.of(FORMAT_VERSION)];
  #size = 1;

  /** `positions` must ascend. The descriptor is valid once the file is written. */
  add(positions: Uint32Array): DeletionVector {
    const bitmap = encodeRoaring(positions);
    const framed = Buffer.alloc(bitmap.length + 8);
    framed.writeUInt32BE(bitmap.length);
    framed.set(bitmap, 4);
    framed.writeUInt32BE(crc32(bitmap), 4 + bitmap.length);
    this.#pieces.push(framed);
    this.#size += framed.length;
    return {
      storageType: "u",
      pathOrInlineDv: encodeZ85(Buffer.from(this.#uuid.replaceAll("-", ""), "hex")),
      offset: this.#size - framed.length,
      sizeInBytes: bitmap.length,
      cardinality: positions.length,
    };
  }

  /** Makes it durable, unless it holds no vector. */
  async write(create: (path: string) => FileWriter): Promise<void> {
    if (this.#pieces.length === 1) return;
    const file = create(vectorFileName(this.#uuid));
    await file.write([Buffer.concat(this.#pieces)]);
    await file.close();
  }
}
