import {
  closeSync,
  existsSync,
  fsyncSync,
  openSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { messageOf, Pg2DeltaError } from "../../errors.js";

/** Runs `work`, and words what the file system refuses as something that the user can mend. */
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

/** Gives `path` what `fill` writes to a descriptor: whole or not at all, durable, and for its owner's eyes only. */
export async function writePrivately(path: string, fill: (fd: number) => unknown): Promise<void> {
  const target = existsSync(path) ? realpathSync(path) : path;
  const partial = `${target}.${process.pid}.partial`;
  const fd = openSync(partial, "w", 0o600);
  try {
    await fill(fd);
    fsyncSync(fd);
    renameSync(partial, target);
  } finally {
    closeSync(fd);
    rmSync(partial, { force: true });
  }
  const folder = openSync(dirname(target), "r");
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}

export function writePrivateText(path: string, text: string): Promise<void> {
  return writePrivately(path, (fd) => writeFileSync(fd, text));
}
