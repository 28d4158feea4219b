import { mkdirSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Pg2DeltaError } from "pg2delta";
import { MINUTE, SECOND } from "pg2delta/kit";
import { dataPath, type Project } from "./project.js";

/** Lets one command at a time create, start, stop or replace the database. A killed one's lock expires in 5 seconds. */
export async function withLock<T>(project: Project, work: () => Promise<T>): Promise<T> {
  const release = await acquire(project);
  try {
    return await work();
  } finally {
    // This fails only for a lock that was already lost, which has been reported.
    await release().catch(() => {});
  }
}

async function acquire(project: Project): Promise<() => Promise<void>> {
  const { lock } = (await import("proper-lockfile")).default;
  const lockfilePath = dataPath(project, "server.lock");
  const onCompromised = (): void => project.logger?.warn(`${lockfilePath} expired while this command held it`);
  mkdirSync(dataPath(project), { recursive: true });
  const deadline = Date.now() + 10 * MINUTE;
  // The library's own retries cannot be interrupted.
  for (let first = true; Date.now() < deadline; first = false) {
    try {
      return await lock(dataPath(project), { lockfilePath, stale: 5 * SECOND, update: SECOND, onCompromised });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ELOCKED") throw error;
    }
    if (first) project.logger?.info(`Waiting for another conselhos command, which holds ${lockfilePath}`);
    await setTimeout(100, undefined, { signal: project.signal });
  }
  throw new Pg2DeltaError("BUSY", `another conselhos command still holds ${lockfilePath}`, {
    remedy: "Run again when it ends.",
  });
}
