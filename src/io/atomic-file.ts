import { randomUUID } from "node:crypto";
import { closeSync, openSync } from "node:fs";
import { type FileHandle, mkdir, open, rename, unlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fsync } from "./descriptor.js";

export interface AtomicOptions {
  /** Gives the finished file its name; false if it must not have it. By default it replaces what is there. */
  place?: (temporary: string, file: string) => Promise<boolean>;
  /** False skips the syncs, for a file that a power cut may lose. */
  durable?: boolean;
  mode?: number;
  /** Where to write first, on the same disk. By default a hidden name beside the file. */
  temporary?: string;
}

/** Has `fill` write under a temporary name, makes that durable, renames it, and makes the name durable. */
export async function writeAtomically(
  file: string,
  fill: (handle: FileHandle, temporary: string) => Promise<unknown>,
  options: AtomicOptions = {},
): Promise<boolean> {
  const folder = dirname(file);
  const { place = replace, durable = true, mode, temporary = join(folder, `.${randomUUID()}.tmp`) } = options;
  try {
    if (dirname(temporary) === folder) await makeFolder(folder);
    const handle = await open(temporary, "wx", mode);
    try {
      await fill(handle, temporary);
      if (durable) await handle.sync();
    } finally {
      await handle.close();
    }
    if (dirname(temporary) !== folder) await makeFolder(folder);
    const placed = await place(temporary, file);
    if (placed && durable) await syncFolder(folder);
    return placed;
  } finally {
    await unlink(temporary).catch(() => {});
  }
}

function replace(temporary: string, file: string): Promise<boolean> {
  return rename(temporary, file).then(() => true);
}

/** A new folder is durable once its parent is synced. */
export async function makeFolder(folder: string): Promise<void> {
  const first = await mkdir(folder, { recursive: true });
  if (first === undefined) return;
  for (let made = folder; made.length >= first.length; made = dirname(made)) await syncFolder(dirname(made));
}

export async function syncFolder(folder: string): Promise<void> {
  // Windows and some network file systems cannot sync a folder.
  if (process.platform === "win32") return;
  try {
    // It has just been written to, so opening it waits for no disk.
    const descriptor = openSync(folder, "r");
    await fsync(descriptor).finally(() => closeSync(descriptor));
  } catch (error) {
    if (!["EINVAL", "ENOTSUP"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
  }
}
