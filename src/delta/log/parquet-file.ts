import { openValues, type ValueReader } from "../../parquet/foreign/reader.js";
import type { Storage } from "../../storage/storage.js";
import { damaged, missing } from "./damage.js";

/** Opens a Parquet file of a table. Whatever is wrong with it, now or when read, is DAMAGED_FILE naming it. */
export async function openParquetFile(
  storage: Storage,
  path: string,
  options: { ignore?: string[] } = {},
): Promise<ValueReader> {
  const gone = (): never => {
    throw missing(storage, path);
  };
  const fail = (error: unknown): never => {
    throw damaged(storage, path, error);
  };
  // The size in the log is not always the file's.
  const { size } = (await storage.stat(path)) ?? gone();
  const read = async (start: number, end: number): Promise<Uint8Array> =>
    (await storage.read(path, { start, end })) ?? gone();
  const file = await openValues({ size, read }, options).catch(fail);
  return { ...file, read: (group, column) => file.read(group, column).catch(fail) };
}
