/** Files by their descriptors. A run opens several for each table and file, and a `FileHandle` costs twice as much. */
import fs from "node:fs";
import { promisify } from "node:util";

const open = promisify(fs.open);
const close = promisify(fs.close);
export const read = promisify(fs.read);
export const writev = promisify(fs.writev);
export const fsync = promisify(fs.fsync);

export async function withDescriptor<T>(
  file: string,
  flags: string | number,
  work: (descriptor: number) => Promise<T>,
): Promise<T> {
  const descriptor = await open(file, flags);
  try {
    return await work(descriptor);
  } finally {
    // Only after writing can a close have to wait, as on NFS. The thread pool costs more than the call.
    if (flags === "r") fs.closeSync(descriptor);
    else await close(descriptor);
  }
}
