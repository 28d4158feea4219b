import { existsSync, readFileSync, realpathSync } from "node:fs";
import type { FileHandle } from "node:fs/promises";
import { Pg2DeltaError } from "pg2delta";
import { messageOf, writeAtomically } from "pg2delta/kit";

/** Runs `work`, and turns what the file system refuses into an error with a remedy. */
export async function withFileErrors<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (!(cause instanceof Error && "syscall" in cause)) throw cause;
    throw new Pg2DeltaError("STORAGE_ERROR", messageOf(cause), {
      remedy: "Check that the path is there and the disk has room, and run as the user who set the project up.",
      cause,
    });
  }
}

export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

/** Writes a file atomically, readable only by its owner. A symbolic link is followed, not replaced. */
export async function writePrivately(path: string, fill: (handle: FileHandle) => Promise<void>): Promise<void> {
  await writeAtomically(existsSync(path) ? realpathSync(path) : path, fill, { mode: 0o600 });
}

export function writePrivateText(path: string, text: string): Promise<void> {
  return writePrivately(path, (handle) => handle.writeFile(text));
}
