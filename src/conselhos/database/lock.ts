import { mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Pg2DeltaError } from "../../errors.js";
import { MINUTE } from "../../units.js";
import { dataPath, type Project } from "./project.js";
import { isAlive } from "./subprocess.js";

/** Lets one command at a time create, start, stop or replace the database. The lock is a link to its holder's pid. */
export async function withLock<T>(project: Project, work: () => Promise<T>): Promise<T> {
  const path = dataPath(project, "database.lock");
  mkdirSync(dataPath(project), { recursive: true });
  const deadline = Date.now() + 10 * MINUTE;
  for (let holder = take(path), told = false; holder; holder = take(path), told = true) {
    if (!told) project.logger?.info(`Waiting for process ${holder}, which holds ${path}`);
    if (Date.now() > deadline) {
      throw new Pg2DeltaError("BUSY", `process ${holder} still holds ${path}`, {
        remedy: "Run again when it ends. If it is not a conselhos command, delete that file.",
      });
    }
    await setTimeout(100, undefined, { signal: project.signal });
  }
  try {
    return await work();
  } finally {
    rmSync(path, { force: true });
  }
}

/** Takes the lock, from a dead holder too; or returns the pid of the live one. */
function take(path: string): number | undefined {
  for (;;) {
    try {
      const holder = Number(readlinkSync(path));
      // In a container, the next run often gets the pid of the one that was killed.
      if (holder !== process.pid && isAlive(holder)) return holder;
      rmSync(path, { force: true });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
    }
    try {
      symlinkSync(String(process.pid), path);
      return undefined;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
}
